"""Standard errors for the rows of new slices: from their own noise, and from the error of the fit."""

from typing import Any

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.data.measurements import Measurements
from tcbook.infer.correlated import forces
from tcbook.infer.covariance import corrected_squares, row_degrees
from tcbook.infer.factors import FactorInference
from tcbook.infer.inference import Inference, Numbers
from tcbook.infer.new_rows import NewRows
from tcbook.infer.slices import SliceNumbers, SliceScales
from tcbook.model.cp import Model
from tcbook.model.fibres import lines_along
from tcbook.model.layout import Layout
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray


def project(
    inference: Inference, factors: FactorInference, new: Measurements, mode: int
) -> tuple[Numbers, SliceNumbers]:
    """Return the rows on the scale of the unit factor, and how well each slice fits."""
    solution, count = inference.solution, new.observations.shape[mode]
    (rows, signs), rank, group = solution.model, solution.rank, solution.problem.layout.group(mode)
    shape = (count, inference.rank)
    result = Numbers(np.full(shape, np.nan), np.full(shape, np.inf), np.ones(shape))
    if rank == 0:
        counts = np.bincount(new.observations.index[:, mode], minlength=count)
        return result, SliceNumbers(counts, *np.full((2, count), np.nan))
    found = NewRows(solution, new, mode)
    stack, fresh, cells, weights = found.stack, found.fresh, found.cells, found.weights
    inverse, blocks, errors = found.inverse, found.blocks, found.residuals.copy()
    squares = corrected_squares(errors, weights, found.leverages, solution.variance)
    if found.censoring:
        censored = found.censoring.cells
        squares[censored] = solution.variance
        errors[censored] = np.hypot(
            errors[censored] * found.censoring.shares,
            np.sqrt(solution.variance * found.censoring.shares / weights[censored]),
        )
    meat = _meat(solution, new, found, mode, squares)
    meat += found.penalty @ solution.prior.covariance[found.group] @ found.penalty
    own = normal.diagonal(inverse[fresh] @ meat @ inverse[fresh])
    slices = SliceScales(solution, mode).of_new(stack[fresh], found.slices, found.places, errors)
    counts = slices.counts
    own_degrees = row_degrees(kernels.effective_counts(stack, cells, weights, inverse, signs)[fresh], counts)

    jacobian = _jacobian(stack, cells, signs)
    crossed = (jacobian[:, rows.size :].T * weights) @ jacobian[:, : rows.size]
    gradients = sparse.csr_array(-normal.block_diagonal(inverse[fresh]) @ crossed)
    inherited, inherited_degrees = inference.covariance.of_scaled_rows(gradients, stack[fresh], mode)

    norms, variance = np.linalg.norm(rows[group.rows], axis=0), own + inherited
    result.value[counts > 0, :rank] = (stack[fresh] / norms)[counts > 0]
    result.standard_error[:, :rank] = np.sqrt(variance) / norms
    result.degrees[:, :rank] = variance**2 / (
        own**2 / own_degrees + inherited**2 / inherited_degrees + 1e-300
    )
    lengths = np.sqrt(kernels.jitter(blocks))
    sizes = np.linalg.eigvalsh(blocks / (lengths[:, :, None] * lengths[:, None, :]))
    result.standard_error[sizes[:, 0] <= 1e-10 * sizes[:, -1]] = np.inf
    unknown_columns = np.isinf(normal.diagonal(factors.row_spread(mode).variance)).all(axis=0)
    result.standard_error[:, unknown_columns] = np.inf
    return result, slices


def _meat(solution: Solution, new: Measurements, found: NewRows, mode: int, squares: Array) -> Array:
    """Return the covariance of the noise's pull on each new row."""
    model, correlation = Model(found.stack, solution.model.signs), solution.problem.noise.correlation
    meat = kernels.row_blocks(model.rows, found.cells, found.weights * squares, model.signs)[found.fresh]
    if not correlation or correlation.mode == mode or len(squares) == 0:
        return meat
    layout = Layout.of(new.observations)
    lines = lines_along(
        layout, layout.cells(new.observations.index[found.used]), new.observations.labels, correlation.mode
    )
    # A slice's own variance is the fit's, unless its residuals show more.
    variances = np.bincount(found.slices, squares) / np.maximum(np.bincount(found.slices), 1)
    sizes = np.sqrt(found.weights * np.maximum(variances, solution.variance)[found.slices])
    pulls = forces(model, found.cells, sizes, correlation, lines)[found.fresh]
    return (1 - correlation.share) * meat + correlation.share * pulls @ pulls.mT


def _jacobian(rows: Array, cells: Array, signs: Array) -> Any:
    (count, order), rank = cells.shape, rows.shape[1]
    partials = [signs * rows[np.delete(cells, mode, axis=1)].prod(axis=1) for mode in range(order)]
    columns = cells[:, :, None].astype(np.int64) * rank + np.arange(rank)
    entries = (np.stack(partials, axis=1).ravel(), columns.ravel(), np.arange(count + 1) * order * rank)
    return sparse.csr_array(entries, shape=(count, rows.size))

"""Rows for new slices, by regression on the fitted factors of the other modes."""

from typing import Any

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.infer.covariance import corrected_squares, row_degrees
from tcbook.infer.inference import Inference, Numbers
from tcbook.model.noise import Noise
from tcbook.solve import normal_equations as normal

Array = np.ndarray


def project(inference: Inference, noise: Noise, new: Observations, mode: int) -> Numbers:
    """Return the rows on the scale of the unit factor, with the error of the new noise and of the fit."""
    solution, count = inference.solution, new.shape[mode]
    problem, (rows, signs), rank = solution.problem, solution.model, solution.rank
    layout, group = problem.layout, problem.layout.group(mode)
    shape = (count, inference.rank)
    result = Numbers(np.full(shape, np.nan), np.full(shape, np.inf), np.ones(shape))
    if rank == 0:
        return result

    # The new rows go under the old ones. Cells in a slice that the fit never saw cannot be used.
    positions = new.index.copy()
    positions[:, mode] = group.slices[0]
    cells = layout.cells(positions)
    usable = (cells >= 0).all(axis=1)
    cells, values, slices = cells[usable], new.values[usable] / problem.scale, new.index[usable, mode]
    weights = np.ones(len(cells))
    if not problem.noise.is_even:
        # A new slice is taken to be as noisy as a typical one, so its weights have the fit's typical size.
        weights = (
            noise.levels[group.rows.start] / noise.at(cells) / np.exp(np.log(noise.levels[group.rows]).mean())
        )
        weights *= np.exp(np.log(problem.weights * noise.at(problem.cells)).mean())
    cells[:, mode] = layout.size + slices
    number = next(number for number, each in enumerate(layout.groups) if each is group)
    stack, fresh = (
        np.vstack([rows, np.tile(solution.prior.mean[number], (count, 1))]),
        slice(layout.size, None),
    )

    regression = kernels.linearize(stack, cells, values, weights, signs)
    blocks, penalty = regression.blocks[fresh], solution.shrinkage * solution.prior.precision[number]
    roots = kernels.inverse_roots(blocks + penalty, normal.jitter(blocks))
    inverse = np.zeros(regression.blocks.shape)
    inverse[fresh] = roots.mT @ roots
    stack[fresh] += normal.times_blocks(inverse[fresh], regression.descent[fresh])
    if problem.nonnegative:
        stack[fresh] = _nonnegative(roots, stack[fresh])

    residuals = values - kernels.evaluate(stack, cells, signs)
    leverages = weights * kernels.block_forms(stack, cells, inverse, signs)[:, mode]
    squares = corrected_squares(residuals, weights, leverages, solution.variance)
    meat = kernels.row_blocks(stack, cells, weights * squares, signs)[fresh]
    meat += penalty @ solution.prior.covariance[number] @ penalty
    own = normal.diagonal(inverse[fresh] @ meat @ inverse[fresh])
    counts = np.bincount(slices, minlength=count)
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
    lengths = np.sqrt(normal.jitter(blocks))
    sizes = np.linalg.eigvalsh(blocks / (lengths[:, :, None] * lengths[:, None, :]))
    result.standard_error[sizes[:, 0] <= 1e-10 * sizes[:, -1]] = np.inf
    unknown_columns = np.isinf(normal.diagonal(inference.row_spread(mode).variance)).all(axis=0)
    result.standard_error[:, unknown_columns] = np.inf
    return result


def _nonnegative(inverse_roots: Array, free: Array) -> Array:
    """Return the non-negative rows nearest to ``free``, in the metric of each row's regression."""
    from scipy.optimize import nnls

    roots = np.linalg.inv(inverse_roots).mT
    return np.array([nnls(root, root @ row)[0] for root, row in zip(roots, free, strict=True)])


def _jacobian(rows: Array, cells: Array, signs: Array) -> Any:
    (count, order), rank = cells.shape, rows.shape[1]
    partials = [signs * rows[np.delete(cells, mode, axis=1)].prod(axis=1) for mode in range(order)]
    columns = cells[:, :, None].astype(np.int64) * rank + np.arange(rank)
    entries = (np.stack(partials, axis=1).ravel(), columns.ravel(), np.arange(count + 1) * order * rank)
    return sparse.csr_array(entries, shape=(count, rows.size))

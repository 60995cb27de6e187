"""A factor's rows on covariates. The slices are the units, so their scatter is part of the error."""

import numpy as np

from tcbook import kernels
from tcbook.infer.factors import FactorInference
from tcbook.infer.inference import Inference, Numbers
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_STRETCH = 10  # a row that the prior has shrunk more than this says nothing of its own


def regress(inference: Inference, factors: FactorInference, covariates: Array, mode: int) -> Numbers:
    """Return least squares, with the leverage-corrected sandwich."""
    solution, group = inference.solution, inference.fitted.layout.group(mode)
    covariates = covariates[group.slices]
    used = np.isfinite(covariates).all(axis=1) & (solution.problem.measured[group.rows] >= solution.rank)
    design, rows = covariates[used], inference.fitted.unit_factor(mode)[group.slices][used]
    lengths = np.linalg.norm(design, axis=0) + 1e-300
    if len(design) <= design.shape[1] or np.linalg.matrix_rank(design / lengths) < design.shape[1]:
        raise ValueError(
            f"{len(design):,} slices with data and known covariates cannot tell these {design.shape[1]} "
            "covariates apart and leave any scatter. Drop those that others add up to, as all groups do to 1."
        )
    pulls = np.linalg.pinv(design / lengths) / lengths[:, None]
    value = pulls @ rows
    error, bias = np.full(value.shape, np.inf), np.zeros(value.shape)
    spare = 1 - np.sum(design * pulls.T, axis=1)
    weights = pulls**2 / np.maximum(spare, 1e-12)
    if len(kept := inference.supported):
        own = _unshrunk(solution, mode)[used]
        variance = weights @ (own - design @ (pulls @ own)) ** 2
        spread = np.zeros((len(pulls), group.size))
        spread[:, used] = pulls
        bias[:, kept] = np.abs(value[:, : solution.rank] - pulls @ own)[:, kept]
        # The scatter includes each row's own error, but not what the other factors' errors do to all rows.
        whole, apart = factors.of_sums(spread, mode)
        error[:, kept] = np.sqrt((np.maximum(variance - apart, 0) + whole)[:, kept] + bias[:, kept] ** 2)
    # A slice that has a covariate to itself shows no scatter.
    error[(np.abs(pulls[:, spare < 1e-9]) * lengths[:, None] > 1e-9).any(axis=1)] = np.inf
    return Numbers(value, error, np.broadcast_to(_degrees(design, weights)[:, None], value.shape), bias)


def _unshrunk(solution: Solution, mode: int) -> Array:
    """Return the unit factor without the prior's pull, which would draw all groups towards one mean."""
    layout = solution.problem.layout
    own = layout.group(mode).rows
    rows, penalties = solution.model.rows[own], solution.penalties[own]
    blocks = solution.blocks[own] + penalties / _MOST_STRETCH
    pulls = kernels.times_blocks(penalties, rows - layout.by_row(solution.prior.mean)[own])
    moves = kernels.times_blocks(np.linalg.pinv(blocks, hermitian=True), pulls)
    return (rows + moves) / np.linalg.norm(rows, axis=0)


def _degrees(design: Array, weights: Array) -> Array:
    """Match two moments of each weighted sum of squared residuals, for errors of one size."""
    basis = np.linalg.qr(design)[0]
    leverages = np.sum(basis**2, axis=1)
    among = np.einsum("kn,na,nb->kab", weights, basis, basis, optimize=True)
    squares = weights**2 @ (1 - 2 * leverages) + np.sum(among**2, axis=(1, 2))
    return np.maximum((weights @ (1 - leverages)) ** 2 / np.maximum(squares, 1e-300), 1)

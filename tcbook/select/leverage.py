"""What the residuals would be had the cells been left out: one at a time, or as whole fibres."""

import math
from typing import NamedTuple

import numpy as np

from tcbook import kernels
from tcbook.kernels import spectral
from tcbook.model.problem import Problem
from tcbook.solve.solver import Solution, solve

Array = np.ndarray
_MOST_LEVERAGE = 1 - 1e-6
_FOLDS = 10


class LeftOut(NamedTuple):
    """Errors of prediction, and the variance of each prediction over that of a cell of weight 1."""

    residuals: Array
    uncertainty: Array


def row_uncertainty(solution: Solution, cells: Array) -> Array:
    """Return the (n, order) variances that each row passes to a cell, over that of a cell of weight 1."""
    model = solution.model
    return np.maximum(kernels.block_forms(model.rows, cells, solution.inverse_blocks, model.signs), 0)


def leave_cells_out(solution: Solution) -> LeftOut:
    """Remove each cell from each of its rows' regressions, and add up the changes."""
    weights = solution.problem.weights
    leverages = row_uncertainty(solution, solution.problem.cells)
    leverages *= weights[:, None]
    np.minimum(leverages, _MOST_LEVERAGE, out=leverages)
    odds = np.divide(leverages, 1 - leverages, out=leverages) @ np.ones(leverages.shape[1])
    return LeftOut(solution.residuals * (1 + odds), odds / weights)


def refit_without(solution: Solution, units: Array) -> LeftOut:
    """Predict each tenth of the numbered ``units`` from a refit to the others.

    A fibre is so large a part of its rows that a first-order formula understates the change.
    """
    problem = solution.problem
    distinct, numbers = np.unique(units, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(distinct))[numbers] % _FOLDS
    residuals, uncertainty = problem.values.copy(), np.zeros(len(units))
    for fold in np.unique(folds):
        held = folds == fold
        refit = solve(problem.subset(~held), solution, rough=True)
        residuals[held] -= refit.model.at(problem.cells[held])
        uncertainty[held] = row_uncertainty(refit, problem.cells[held]).sum(axis=1)
    return LeftOut(residuals, uncertainty)


def fibre_numbers(problem: Problem, cells: Array, mode: int) -> Array:
    """Give cells that differ only in ``mode`` the same number."""
    layout = problem.layout
    others = [other for other in range(layout.order) if other != mode]
    starts = [layout.group(other).rows.start for other in others]
    return spectral.number_rows(cells[:, others] - starts, [layout.lengths[other] for other in others])[0]


def missing_fibre_mode(problem: Problem, least_share: float) -> int | None:
    """Return the mode along which at least this share of the holes come as whole fibres, if there is one."""
    layout, count = problem.layout, len(problem.values)
    typical = layout.by_row(layout.by_group(layout.counts) / layout.by_group(np.ones(layout.size)))
    # The empty fibres of a nearly empty slice are no sign of holes that come as fibres.
    filled = layout.by_group(1.0 * (layout.counts > 0.1 * typical)) / layout.by_group(np.ones(layout.size))
    size, best, most = layout.distinct_cells * np.prod(filled**layout.sharing), None, 0.01
    for mode, length in enumerate(layout.lengths):
        if length == 1 or len(layout.group(mode).modes) > 1:
            continue
        seen = np.count_nonzero(np.bincount(fibre_numbers(problem, problem.cells, mode)))
        fibres = size / length
        by_chance = fibres * -math.expm1(length * math.log1p(-min(count / size, 1 - 1e-12)))
        unexplained = 1 - seen / by_chance
        # Uneven sampling empties some fibres too, but leaves the others far from full.
        others_are_full = count > seen * max(0.3 * length, 1.5)
        if others_are_full and unexplained > most and (fibres - seen) * length > least_share * (size - count):
            best, most = mode, unexplained
    return best

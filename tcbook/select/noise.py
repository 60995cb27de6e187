"""The noise variance as a product of one level for each slice."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tcbook import kernels
from tcbook.model.layout import Group
from tcbook.model.problem import Problem
from tcbook.select.leverage import LeftOut
from tcbook.solve.solver import ROUNDING_VARIANCE, Solution

Array = np.ndarray
_FALSE_ALARM = 1e-4
_SWEEPS = 4


class NoiseModel(NamedTuple):
    """``overall`` times the product of a cell's rows' ``levels`` is its noise variance."""

    overall: float
    levels: Array
    left_out: Array  # the variance of each observed cell, learned from the other cells

    def at(self, cells: Array) -> Array:
        return self.overall * kernels.evaluate(self.levels[:, None], cells)


def is_uneven(problem: Problem, residuals: Array) -> bool:
    """Say whether the size of the residuals clearly differs between the slices of some mode."""
    return bool(_differing(problem, np.abs(residuals)))


def learn_noise(solution: Solution, left_out: LeftOut) -> NoiseModel:
    """Fit the levels to the leverage-corrected squared residuals, one mode at a time."""
    problem, layout = solution.problem, solution.problem.layout
    # A cell that the fit follows closely says little about the noise.
    information = 1 / (1 + left_out.uncertainty * problem.weights)
    squares = np.maximum(left_out.residuals * solution.residuals, ROUNDING_VARIANCE)
    overall = float(np.average(squares, weights=information))
    levels, variances = np.ones(layout.size), np.full(len(squares), overall)
    own_effects: dict[tuple[int, ...], Array] = {}
    for _ in range(0 if solution.exact else _SWEEPS):
        for group in layout.groups:
            known = group.modes in own_effects
            if not known and group.modes not in _differing(problem, np.sqrt(squares / variances)):
                continue
            change, own_effects[group.modes] = _update(
                problem, group, squares / variances, information, levels[group.rows]
            )
            levels[group.rows] *= change
            variances = kernels.evaluate(levels[:, None], problem.cells)
            overall = float(np.average(squares / variances, weights=information))
            variances *= overall
        if not own_effects:
            break
    for effect in own_effects.values():
        variances /= effect
    return NoiseModel(overall, levels, variances)


def slice_totals(problem: Problem, group: Group, entries: Array) -> Array:
    """Add up the entries in each slice of a group."""
    sums = [np.bincount(problem.cells[:, mode], entries, group.rows.stop) for mode in group.modes]
    return np.sum(sums, axis=0)[group.rows]


def _differing(problem: Problem, sizes: Array) -> list[tuple[int, ...]]:
    """Return the groups that fail Levene's test, which heavy tails do not fool, by more than a trifle."""
    layout, mean = problem.layout, sizes.mean()
    variance, counts = sizes @ sizes / len(sizes) - mean**2, layout.counts
    totals = kernels.pull_back(np.ones((layout.size, 1)), problem.cells, sizes)[:, 0]
    between = layout.by_group(counts * (totals / np.maximum(counts, 1) - mean) ** 2)
    chance = special.chdtri([group.size for group in layout.groups], _FALSE_ALARM) * variance
    trifle = 0.05**2 * mean**2 * layout.by_group(counts)
    return [
        group.modes for group, fails in zip(layout.groups, between > chance + trifle, strict=True) if fails
    ]


def _update(
    problem: Problem, group: Group, ratios: Array, information: Array, levels: Array
) -> tuple[Array, Array]:
    """Return the factor by which each level should change, and each cell's own pull on its levels."""
    counts, sums = (
        slice_totals(problem, group, information),
        slice_totals(problem, group, information * ratios),
    )
    counts, sums = counts + 1e-3, sums + 1e-3  # a sample of the cells may miss a slice
    rows = [problem.cells[:, mode] - group.rows.start for mode in group.modes]
    # 2 for Gaussian noise, and more when the tails are heavy.
    dispersion = max(float(np.average((ratios / (sums / counts)[rows[0]] - 1) ** 2, weights=information)), 2)
    logs, errors = np.log(levels * sums / counts), special.polygamma(1, counts / dispersion)
    precision = 1 / (errors + np.median(errors) + 0.1)
    centre = np.average(logs, weights=precision)
    spread = max(float(np.average((logs - centre) ** 2 - errors, weights=precision)), 1e-3)
    # An inverse-gamma prior with that spread is worth this many cells at the typical level.
    prior = dispersion / min(spread, 1.0)
    sums, counts = sums + prior * np.exp(centre) / levels, counts + prior
    own = np.ones(len(ratios))
    for row in rows:
        others = np.maximum(sums[row] - information * ratios, 1e-6 * sums[row]) / (counts[row] - information)
        own *= (sums / counts)[row] / others
    change = sums / counts
    # Shared modes all feel the change, so they split its common part.
    common = np.exp(np.average(np.log(change), weights=counts))
    return change / common, own

"""The variances that a fit's residuals show."""

import math
from typing import NamedTuple

import numpy as np

from tcbook.model.growth import Growth, ends_of, may_grow
from tcbook.model.layout import Layout
from tcbook.model.noise import ROUNDING_VARIANCE, Noise, learn_levels
from tcbook.model.problem import Problem
from tcbook.solve.solution import Solution

Array = np.ndarray
_ENOUGH_CELLS = 20_000  # to see any growth that matters


class NoiseEstimate(NamedTuple):
    """``noise`` times ``variance``, and the variance of each cell's mean over that of one measurement."""

    noise: Noise
    variance: float
    dilution: Array | float
    sizes: Array = np.ones(1)  # of the observed cells, as the growth takes them

    @property
    def grown(self) -> Array | float:
        return self.noise.growth.of_sizes(self.sizes) if self.noise.growth else 1.0

    def for_fitting(self) -> Noise:
        if not self.noise.growth:
            return self.noise
        growth = self.noise.growth.tempered(self.variance, float(np.median(self.sizes)))
        return self.noise._replace(
            weights=self.noise.weights * self.grown / growth.of_sizes(self.sizes), growth=growth
        )


def estimate_noise(solution: Solution) -> NoiseEstimate:
    """Learn from the residuals, each raised for the fit's bending towards it."""
    problem, left_out = solution.problem, solution.left_out
    layout, cells, replicates = problem.layout, problem.cells, problem.replicates
    if problem.noise.known:
        return NoiseEstimate(problem.noise, solution.variance, 1 / replicates.counts if replicates else 1.0)
    squares = np.maximum(left_out.residuals * solution.errors, ROUNDING_VARIANCE)
    information, beliefs = _information(solution), means_without_own(solution)
    # A constant slice can be fitted exactly, and would take all the weight. It gets a typical level.
    if not (varied := _varied_rows(problem)).all() and (telling := varied[cells].all(axis=1)).any():
        information = information * telling
    if not solution.exact:
        squares += _unseen(problem)
    dilution: Array | float = 1.0
    if replicates is not None:
        dilution = replicates.dilution(problem.noise.variances(layout, cells, *beliefs), squares)
    squares, noise = squares / dilution, Noise(np.ones(layout.size), np.ones(len(squares)))
    if not solution.exact:
        noise = learn_levels(layout, cells, squares, information)
    # Signed data is seldom counted, so its growth must show within slices, and not just in their units.
    units = np.sqrt(noise.at(cells)) if problem.values.min() < 0 else np.ones(len(cells))
    if growth := possible_growth(solution, units):
        growth = growth.fitted(sizes := growth.sizes(*beliefs), squares, information)
        rest = learn_levels(layout, cells, squares / (grown := growth.of_sizes(sizes)), information)
        others = (
            Noise(np.ones(layout.size), 1 / grown, growth, fades=True),
            Noise(rest.levels, rest.weights / grown, growth, fades=True),
        )
        noise = min(noise, *others, key=lambda each: _cost(layout, each, squares))
    variance = float(np.average(squares / noise.variances(layout, cells, *beliefs), weights=information))
    noise = noise._replace(weights=noise.weights / dilution)
    return NoiseEstimate(noise, variance, dilution, sizes if noise.growth else np.ones(1))


def _information(solution: Solution) -> Array:
    """A cell that the fit follows closely says little about the noise."""
    return 1 / (1 + solution.left_out.uncertainty * solution.problem.noise.weights)


def means_without_own(solution: Solution) -> tuple[Array, Array]:
    """Return each cell's mean and its variance. Its own value is taken out, or it would pull totals down."""
    information = _information(solution)
    doubts = solution.variance * solution.left_out.uncertainty * information
    return solution.fitted - solution.errors * (1 - information), doubts


def _varied_rows(problem: Problem) -> Array:
    layout, values = problem.layout, problem.values
    totals, squares = (layout.totals(problem.cells, each) for each in (values, values**2))
    return (squares * layout.counts > (1 + 1e-12) * totals**2) | ((layout.counts == 1) & (squares > 0))


def _unseen(problem: Problem) -> Array | float:
    """Return the variance that a zero may hide: that of half a count in each of its slices."""
    distances = np.abs(problem.values[:, None] - ends_of(problem.values))
    if distances.all() or not distances.any():
        return 0.0
    thinness = (0.5 / np.maximum(problem.layout.counts, 1))[problem.cells].sum(axis=1)
    return ~distances.all(axis=1) * distances[distances > 0].min() ** 2 * thinness


def possible_growth(solution: Solution, units: Array | None = None) -> Growth | None:
    """Return the kind of growth that the data allow, if the errors give a sign of any."""
    if solution.exact or solution.rank == 0:
        return None
    growth, every = Growth(ends_of(solution.problem.values)), 1 + len(solution.errors) // _ENOUGH_CELLS
    sizes = growth.sizes(solution.fitted[::every], 0.0)
    scales = 1.0 if units is None else units[::every]
    return growth if may_grow(sizes / scales, np.abs(solution.errors[::every]) / scales) else None


def _cost(layout: Layout, noise: Noise, squares: Array) -> float:
    """Score under Laplace's law, which a few large errors cannot rule, and charge for each slice's level."""
    logs = np.log(noise.levels)
    spreads = layout.by_row(np.array([np.var(logs[group.rows]) for group in layout.groups]))
    count, size = len(squares), np.sqrt(squares * noise.weights).mean()
    price = np.log1p(layout.counts * spreads / 2).sum() + 2 * math.log(count) * bool(noise.growth)
    return 2 * count * math.log(size) - np.log(noise.weights).sum() + price

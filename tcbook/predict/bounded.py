"""What the censored measurements would have read, had the instrument no limits."""

import numpy as np
from scipy import sparse, special

from tcbook.data.cells import numbered
from tcbook.data.measurements import Measurements
from tcbook.model.censoring import drawn_past, inverse_mills_ratio
from tcbook.predict.single import SingleFit
from tcbook.solve.solution import Solution

Array = np.ndarray


class Bounded:
    """Gives the change that each of some cells needs, from the mean of its values as they were given."""

    def __init__(self, measurements: Measurements, solution: Solution, positions: Array) -> None:
        observations, problem = measurements.observations, solution.problem
        rows = np.arange(len(observations))[measurements.kept]
        self._cells = np.flatnonzero(measurements.sides[rows])
        rows = rows[self._cells]
        self._given, self._limits = observations.values[rows], measurements.values[rows]
        self._sides, self._solution = 1.0 * measurements.sides[rows], solution
        means, self._doubts = solution.beliefs(self._cells)
        self._variances = self._doubts + solution.variance / solution.tail_weights
        self._means, self._spreads = problem.scale * means, problem.scale * np.sqrt(self._variances)
        numbers = numbered(np.vstack([observations.index, positions]), observations.shape)
        own, wanted, size = numbers[: len(observations)], numbers[len(observations) :], numbers.max() + 1
        entries = 1 / np.bincount(own)[own[rows]], (own[rows], np.arange(len(rows)))
        self._averaging = sparse.csr_array(entries, shape=(size, len(rows)))[wanted]

    def expected(self, floor: float) -> Array:
        depths = self._sides * (self._means - self._limits) / self._spreads
        pulls = inverse_mills_ratio(depths)
        return self._changes(self._means + self._sides * self._spreads * pulls, floor)

    def drawn(self, single: SingleFit, count: int, rng: np.random.Generator, floor: float) -> Array:
        """Return (count, cells) changes. The cells of one draw share the error of the fit."""
        scores, share = rng.standard_normal((count, len(self._cells))), self._doubts / self._variances
        if single.rank:
            errors = single.row_errors(self._solution.problem.cells[self._cells], count, rng)
            scores = np.sqrt(1 - share) * scores + np.sqrt(share) * errors
        chances = special.ndtr(-self._sides * scores)
        return self._changes(
            drawn_past(self._limits, self._sides, self._means, self._spreads, chances), floor
        )

    def _changes(self, values: Array, floor: float) -> Array:
        return (self._averaging @ (np.maximum(values, np.minimum(floor, self._limits)) - self._given).T).T

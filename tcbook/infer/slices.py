"""The misfit and the leverage of whole slices, be they fitted or new."""

from typing import NamedTuple

import numpy as np

from tcbook.model.noise import ROUNDING_VARIANCE, learn_levels
from tcbook.solve.solution import Solution

Array = np.ndarray


class SliceNumbers(NamedTuple):
    counts: Array
    misfit: Array
    leverage: Array


class SliceScales:
    """The yardsticks of one mode. They leave out its own noise levels, which would excuse any bad slice."""

    def __init__(self, solution: Solution, mode: int) -> None:
        problem, self._mode = solution.problem, mode
        self._solution, self._group = solution, (group := problem.layout.group(mode))
        squares = np.maximum(solution.errors**2, ROUNDING_VARIANCE)
        noise = learn_levels(problem.layout, problem.cells, squares, np.ones(len(squares)))
        self._noise = problem.noise if problem.noise.known else noise
        self._noise = self._noise._replace(levels=self._noise.levels.copy())
        self._noise.levels[group.rows] = 1
        ratios = problem.layout.totals(problem.cells, squares / self._noise.at(problem.cells))
        self._squares = (ratios / problem.layout.counts)[group.rows]
        self._rows = solution.model.rows[group.rows]

    def _leverages(self, rows: Array) -> Array:
        return np.sum((rows @ np.linalg.pinv(self._rows)) ** 2, axis=1)

    def fitted(self) -> SliceNumbers:
        layout, group = self._solution.problem.layout, self._group
        count, (misfit, leverage) = (
            np.zeros(size := layout.shape[self._mode], int),
            np.full((2, size), np.nan),
        )
        count[group.slices], leverage[group.slices] = layout.counts[group.rows], self._leverages(self._rows)
        misfit[group.slices] = np.sqrt(self._squares / np.median(self._squares))
        return SliceNumbers(count, misfit, leverage)

    def of_new(self, rows: Array, slices: Array, cells: Array, errors: Array) -> SliceNumbers:
        """The new ``cells`` have any fitted row in the place of their own, which ``slices`` gives."""
        count, squares = np.bincount(slices, minlength=len(rows)), np.maximum(errors**2, ROUNDING_VARIANCE)
        known = np.where(count > 0, 1, np.nan)
        squares = np.bincount(slices, squares / self._noise.at(cells), len(rows)) / (count * known)
        return SliceNumbers(count, np.sqrt(squares / np.median(self._squares)), self._leverages(rows) * known)

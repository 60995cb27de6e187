"""Two plain ways to fill a hole, which a model has to beat."""

import numpy as np

from tcbook.model.fibres import Fibres, Side
from tcbook.model.problem import Problem

Array = np.ndarray


class Baselines:
    """Slice means, added up over the modes, and straight lines along each ordered mode."""

    def __init__(self, problem: Problem) -> None:
        self._values, layout = problem.values, problem.layout
        self.lines = [Fibres(layout, problem.cells, order.mode, order.places) for order in problem.orders]
        self._mean, self._effects = problem.values.mean(), np.zeros(layout.size)
        rest = problem.values - self._mean
        for rows in [*problem.cells.T] * 2:  # with holes, one mode's means bias the next one's
            means = np.bincount(rows, rest, layout.size) / np.maximum(np.bincount(rows, None, layout.size), 1)
            self._effects += means
            rest -= means[rows]

    def at(self, cells: Array, sides: list[tuple[Side, Side]] | None = None) -> Array:
        """Return a column for each. ``sides`` saves looking up the cells' neighbours again."""
        sides = [lines.around(cells) for lines in self.lines] if sides is None else sides
        joined = (self._interpolated(lines, *pair) for lines, pair in zip(self.lines, sides, strict=True))
        return np.column_stack([self._mean + self._effects[cells].sum(axis=1), *joined])

    def _interpolated(self, lines: Fibres, back: Side, ahead: Side) -> Array:
        """Beyond the ends of a fibre, repeat its last value. An empty fibre gives NaN."""
        first, second = (self._values[lines.sorting[side.nearest]] for side in (back, ahead))
        near, far = (1 / (side.distance + 1e-100) for side in (back, ahead))
        with np.errstate(invalid="ignore"):
            return first + (second - first) * (far / (near + far))

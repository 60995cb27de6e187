"""Find the modes along which neighbours, or slices one period apart, are more alike than other slices."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from tcbook import kernels
from tcbook.data.labels import Labels
from tcbook.data.spacing import spacing
from tcbook.kernels import spectral
from tcbook.model.layout import Group, Layout
from tcbook.model.order import Order
from tcbook.model.prior import Prior
from tcbook.predict.periods import find_period
from tcbook.solve.solution import Solution

Array = np.ndarray
_SHUFFLES = 399  # with two tests for each of four modes, a false order turns up in one fit of fifty
_MOST_SLICES = 1200  # all pairs are compared, and this holds three years of days
# In standard errors. A clear period stands out among the many that are tried, and alone makes a mode ordered.
_POSSIBLE, _CLEAR = 1.5, 4
_PRICE_OF_A_PERIOD = 30  # in score, if it is not clear; the rows' correlation makes smaller gains common
_LIKENESSES = (0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.95)


class Slices:
    """The slices of one mode that have cells, in the order of their labels."""

    def __init__(self, solution: Solution, labels: Labels, mode: int) -> None:
        self._solution, self._mode, layout = solution, mode, solution.problem.layout
        self._spacing = spacing(labels, mode)
        rows = layout.rows_in(mode)[self._spacing.slices]
        self._filled = np.flatnonzero(rows >= 0)[:_MOST_SLICES]
        self._rows, self._places = rows[self._filled], self._spacing.places[self._filled]
        points = self._fitted_slices()
        squares = np.sum(points**2, axis=1)
        distances = np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0)
        # Logarithms, or one odd slice would decide.
        self._distances = np.log(distances + 1e-3 * distances.mean() + 1e-300)
        self._period, self._depth = 0, 0.0
        if self._spacing.regular:
            self._period, self._depth = find_period(self._distances, self._places)

    def _fitted_slices(self) -> Array:
        """Return centred points that lie as far apart as the slices of the fit do."""
        problem, (rows, signs) = self._solution.problem, self._solution.model
        scaled = rows / np.sqrt(problem.noise.levels)[:, None]
        gram = np.outer(signs, signs)
        for mode in range(problem.layout.order):
            if mode != self._mode:
                factor = scaled[problem.layout.group(mode).rows]
                gram = gram * (factor.T @ factor)
        sizes, directions = np.linalg.eigh(gram)
        points = rows[self._rows] @ directions * np.sqrt(np.maximum(sizes, 0))
        return points - points.mean(axis=0)

    @property
    def has_empty(self) -> bool:
        return self._solution.problem.layout.group(self._mode).size < len(self._spacing.slices)

    @cached_property
    def fit_is_smooth(self) -> bool:
        return self._depth > _CLEAR or _beats_shuffles(self._distances)

    @cached_property
    def residuals_are_smooth(self) -> bool:
        if self._solution.exact:
            return False
        problem, layout = self._solution.problem, self._solution.problem.layout
        places = np.full(layout.size, -1)
        places[self._rows] = np.arange(len(self._rows))
        index = problem.cells.copy()
        index[:, self._mode] = places[index[:, self._mode]]
        kept, modes = index[:, self._mode] >= 0, range(layout.order)
        shape = tuple(len(self._rows) if mode == self._mode else layout.size for mode in modes)
        signs = np.sign(self._solution.errors[kept])
        matrix = spectral.unfolding(
            index[kept], signs, shape, tuple((mode,) for mode in modes), (self._mode,)
        )
        return _beats_shuffles(-kernels.gram(matrix))

    @cached_property
    def order(self) -> Order:
        """Return the most likely likenesses. Uneven labels give way to even steps if these fit better."""
        slices, places, regular, _ = self._spacing
        choices = [places] if regular else [places, np.arange(len(places), dtype=float)]
        plain = [Order(self._mode, slices, each, step) for each in choices for step in _LIKENESSES]
        cyclic = [
            replace(each, period=self._period, period_likeness=cycle)
            for each in (plain if self._depth > _POSSIBLE else [])
            for cycle in _LIKENESSES[1:]
        ]
        price = 0 if self._depth > _CLEAR else _PRICE_OF_A_PERIOD
        return min(plain + cyclic, key=lambda each: self._cost(each) + price * bool(each.period))

    def _cost(self, order: Order) -> float:
        rows = self._solution.model.rows[self._rows]
        layout = Layout((), (Group((self._mode,), slice(0, len(rows)), self._rows),), self._rows)
        own = replace(order, places=order.places[self._filled])
        return Prior.learned(layout, rows, np.zeros((*rows.shape, rows.shape[1])), (own,)).cost


def _beats_shuffles(distances: Array) -> bool:
    """Say whether neighbours are closer in the given order than in every one of many random ones."""
    count, rng = len(distances), np.random.default_rng(0)
    own = np.trace(distances, 1)
    for shuffles in (19, _SHUFFLES - 19):  # the first few nearly always settle it
        orders = rng.permuted(np.tile(np.arange(count), (shuffles, 1)), axis=1)
        if distances[orders[:, :-1], orders[:, 1:]].sum(axis=1).min() <= own + 1e-9 * math.fabs(own):
            return False
    return True

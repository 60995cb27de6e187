"""The size of a prediction's error, learned from held-out errors on holes like it."""

import math

import numpy as np
from scipy import special

from tcbook.model.problem import Problem
from tcbook.predict.forecast import Forecast, Held, effective_count

Array = np.ndarray
_CAUTION = 10  # slopes of zero are worth as much as this many held-out pieces
_SCORING_STEPS = 8
_FEW = 60  # cells, of which three lie outside a 95% interval


class Calibration:
    """A half-width is the expected size of the error, times a quantile of held-out errors over their sizes.

    The size is the model's, unless the held-out errors show that it should follow other signs too: the value,
    the fits' doubt, the depth in a gap.
    """

    def __init__(self, problem: Problem, held: Held, floor: float) -> None:
        self.held, past = held, held.forecast
        self.measured = problem.values[held.cells]
        if problem.replicates is not None:
            self.measured += problem.replicates.one_of(held.cells)
        self.errors = self.measured - np.maximum(past.values, floor)
        self._shapes = np.unique(past.shapes)
        self._slopes: Array | None = None
        if len(self.errors):
            self._regress(np.abs(self.errors) / np.sqrt(past.variance) + 1e-100)
        self._multiples: dict[tuple[int, float], float] = {}
        self.scores = self.errors / self.sizes(past)

    def _signs(self, forecast: Forecast) -> Array:
        spread = np.sqrt(forecast.variance)
        sizes, typical = np.abs(forecast.values), self._typical * spread
        shapes = forecast.shapes[:, None] == self._shapes[1:]
        relative = np.log1p([forecast.doubt / typical, sizes / typical, sizes / self._large])
        return np.column_stack([np.log(spread), *relative, shapes, forecast.clues])

    def _regress(self, ratios: Array) -> None:
        """Fit the logarithm of the errors' mean size, and keep the slopes if they earn their price."""
        past, count = self.held.forecast, len(ratios)
        self._typical, self._large = ratios.mean(), np.quantile(np.abs(past.values), 0.9) + 1e-100
        signs, ratios = self._signs(past), ratios / self._typical
        # A gap may be deeper than any that was held out, but the other signs are not followed that far.
        self._low, self._high = signs.min(axis=0), signs.max(axis=0)
        self._high[len(self._high) - past.clues.shape[1] + 1 :] = np.inf
        self._centre, units = signs.mean(axis=0), signs.std(axis=0) + 1e-6
        signs, pieces = (signs - self._centre) / units, len(np.unique(self.held.pieces))
        penalty, slopes = _CAUTION * count / pieces * np.eye(len(units)), np.zeros(len(units))
        inverse = np.linalg.inv(signs.T @ signs + penalty)
        for _ in range(_SCORING_STEPS):
            left = ratios * np.exp(-signs @ slopes)
            step = inverse @ ((left / left.mean() - 1) @ signs - penalty @ slopes)
            slopes += step / max(1, 2 * np.linalg.norm(step))
        if -2 * pieces * math.log(np.mean(ratios * np.exp(-signs @ slopes))) > math.log(pieces) * 2:
            self._slopes = slopes / units

    def sizes(self, forecast: Forecast) -> Array:
        """Return the expected size of each error, up to a factor for each shape."""
        if self._slopes is None:
            return np.sqrt(forecast.variance)
        signs = np.clip(self._signs(forecast), self._low, self._high) - self._centre
        return np.sqrt(forecast.variance) * np.exp(signs @ self._slopes)

    def like(self, shape: int) -> Array:
        """Mark the held-out cells of a shape. If they are few, add those of the next smaller shapes."""
        shapes = self.held.forecast.shapes
        for least in range(shape, -1, -1):
            if np.sum(alike := (least <= shapes) & (shapes <= shape)) >= _FEW:
                return alike
        return shapes >= 0

    def allowance(self, alike: Array, level: float = 0.95) -> float:
        """Return Student's factor for a size that is known from few pieces, whose cells err together."""
        if len(np.unique(pieces := self.held.pieces[alike])) == len(pieces):
            return 1.0
        tail, count = (1 - level) / 2, effective_count(pieces, np.abs(self.scores[alike]))
        return float(special.stdtrit(count, tail) / special.ndtri(tail))

    def half_widths(self, forecast: Forecast, level: float) -> Array:
        multiples = np.zeros(forecast.shapes.max(initial=0) + 1)
        for shape in np.flatnonzero(np.bincount(forecast.shapes)).tolist():
            if (shape, level) not in self._multiples:
                alike = self.like(shape)
                self._multiples[shape, level] = _quantile(self.scores[alike], level) * self.allowance(
                    alike, level
                )
            multiples[shape] = self._multiples[shape, level]
        return multiples[forecast.shapes] * self.sizes(forecast)


def _quantile(scores: Array, level: float) -> float:
    """The conformal quantile, which is infinite when there are too few scores for the level."""
    place = math.ceil(level * (len(scores) + 1))
    return math.inf if place > len(scores) else float(np.partition(np.abs(scores), place - 1)[place - 1])

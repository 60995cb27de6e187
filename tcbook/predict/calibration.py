"""Prediction intervals, calibrated on held-out errors of the same shape as the hole."""

import math
from functools import cached_property

import numpy as np

from tcbook.select.holdout import Held, HoldOut
from tcbook.select.weighting import estimate_noise
from tcbook.solve.fitted import Fitted, spread_out

Array = np.ndarray


class Calibration:
    """A new cell's half-width is its predicted error times a quantile of held-out errors over theirs."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._solution = fitted, fitted.solution
        self.estimate = estimate_noise(fitted.solution)
        self.holdout = HoldOut(fitted.solution.problem)

    @cached_property
    def _single_cells(self) -> Held:
        return self.holdout.single_cells(self._solution)

    @cached_property
    def _whole_fibres(self) -> Held:
        return self.holdout.whole_fibres(self._solution)

    def _held(self, shape: int) -> Held:
        """Return the cells that were hidden in this shape; if none was, all of the hidden fibres."""
        held = (self._whole_fibres if shape else self._single_cells).determined()
        return held.where(alike) if (alike := held.shapes == shape).any() else held

    def _predicted_error(self, noise_variance: Array, uncertainty: Array) -> Array:
        # An unweighted fit inherits the noise of the cell's own slices, a weighted one that of weight 1.
        unit = noise_variance if self._solution.problem.noise.is_even else self._solution.variance
        return np.sqrt(noise_variance + unit * uncertainty)

    def _errors(self, held: Held) -> tuple[Array, Array]:
        """Return the error of each measurement in the held cells, and that over its predicted size."""
        noise, variance, dilution = self.estimate
        sizes = self._predicted_error((variance / (noise.weights * dilution))[held.cells], held.uncertainty)
        errors, replicates = held.residuals, self._solution.problem.replicates
        if replicates is not None:
            counts = replicates.counts[held.cells]
            errors, sizes = errors.repeat(counts) + replicates.of(held.cells), sizes.repeat(counts)
        return errors, errors / sizes

    def residuals(self) -> tuple[Array, Array, Array]:
        """Return each observation's raw, left-out and standardized residual."""
        left_out, standardized = self._errors(self._single_cells)
        return self._fitted.residuals(), self._fitted.scale * left_out, standardized

    def held_out_error(self, *, fibres: bool = False) -> float:
        """Return the root mean square error to expect in a single hole, or in the holes of empty fibres."""
        shares = dict(enumerate(self.holdout.shares()[1:], 1)) if fibres else {0: 1.0}
        errors = [self._errors(self._held(shape))[0] for shape in shares]
        squares = [np.mean(each**2) if len(each) else math.inf for each in errors]
        return self._fitted.scale * math.sqrt(np.average(squares, weights=list(shares.values())))

    def _noise_variance(self, cells: Array) -> Array:
        return self.estimate.variance * self.estimate.noise.at(cells)

    def noise_levels(self, positions: Array) -> Array:
        cells, known = self._fitted.known_cells(positions)
        return spread_out(self._fitted.scale * np.sqrt(self._noise_variance(cells)), known, np.nan)

    def half_widths(self, positions: Array, level: float) -> Array:
        cells, known = self._fitted.known_cells(positions)
        shapes = self.holdout.shapes(cells)
        multiples = np.zeros(2 ** len(self.holdout.fibres))
        for shape in np.flatnonzero(np.bincount(shapes)).tolist():
            # The cells of a fibre err together, as do replicates, so a small sample is counted in those.
            counts = [count for bit, count in enumerate(self.holdout.fibres.values()) if shape >> bit & 1]
            units = min(counts, default=len(self._solution.problem.values))
            multiples[shape] = _quantile(self._errors(self._held(shape))[1], level * (units + 1) / units)
        errors = self._predicted_error(
            self._noise_variance(cells), self._solution.row_uncertainty(cells).sum(axis=1)
        )
        return spread_out(self._fitted.scale * multiples[shapes] * errors, known, np.inf)


def _quantile(scores: Array, level: float) -> float:
    """The conformal quantile, which is infinite when there are too few scores for the level."""
    if level > 1 or not len(scores):
        return math.inf
    return float(np.quantile(np.abs(scores), level, method="inverted_cdf"))

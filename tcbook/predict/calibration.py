"""Prediction intervals, calibrated on the errors of left-out cells and left-out fibres."""

import math
from functools import cached_property

import numpy as np

from tcbook.select import leverage, noise
from tcbook.solve.fitted import Fitted, spread_out

Array = np.ndarray


class Calibration:
    """A new cell's half-width is its predicted error times a quantile of left-out errors over theirs."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._solution = fitted, fitted.solution
        solution = fitted.solution
        self._first_order = leverage.leave_cells_out(solution)
        self.noise = noise.learn_noise(solution, self._first_order)
        self.fibre_mode = leverage.missing_fibre_mode(solution.problem, least_share=0.05)

    def _predicted_error(self, noise_variance: Array, uncertainty: Array) -> Array:
        # An unweighted fit inherits the noise of the cell's own slices, a weighted one that of weight 1.
        unit = self._solution.variance if self._solution.problem.is_weighted else noise_variance
        return np.sqrt(noise_variance + unit * uncertainty)

    def standardized(self, left_out: leverage.LeftOut) -> Array:
        return left_out.residuals / self._predicted_error(self.noise.left_out, left_out.uncertainty)

    @cached_property
    def left_out(self) -> leverage.LeftOut:
        """By formula where leverages are small, and by refits where the formula would flatter the fit."""
        solution, count = self._solution, len(self._solution.problem.values)
        if solution.problem.layout.parameters(solution.rank) < 0.05 * count:
            return self._first_order
        return leverage.refit_without(solution, np.arange(count))

    @cached_property
    def left_out_fibres(self) -> leverage.LeftOut | None:
        if self.fibre_mode is None:
            return None
        problem = self._solution.problem
        return leverage.refit_without(
            self._solution, leverage.fibre_numbers(problem, problem.cells, self.fibre_mode)
        )

    def residuals(self) -> tuple[Array, Array, Array]:
        """Return each observation's raw, left-out and standardized residual."""
        scale, left_out = self._fitted.scale, self.left_out
        return scale * self._solution.residuals, scale * left_out.residuals, self.standardized(left_out)

    def noise_levels(self, positions: Array) -> Array:
        cells, known = self._fitted.known_cells(positions)
        return spread_out(self._fitted.scale * np.sqrt(self.noise.at(cells)), known, np.nan)

    def half_widths(self, positions: Array, level: float) -> Array:
        cells, known = self._fitted.known_cells(positions)
        multiple = np.full(len(cells), _quantile(self.standardized(self.left_out), level))
        if self.fibre_mode is not None and self.left_out_fibres is not None:
            problem = self._solution.problem
            both = np.vstack([problem.cells, cells])
            fibres = leverage.fibre_numbers(problem, both, self.fibre_mode)
            unseen = ~np.isin(fibres[len(problem.cells) :], fibres[: len(problem.cells)])
            # The cells of a fibre err together, so the allowance for a small sample must count fibres.
            count = len(np.unique(fibres[: len(problem.cells)]))
            multiple[unseen] = _quantile(self.standardized(self.left_out_fibres), level * (count + 1) / count)
        uncertainty = leverage.row_uncertainty(self._solution, cells).sum(axis=1)
        errors = self._fitted.scale * self._predicted_error(self.noise.at(cells), uncertainty)
        return spread_out(multiple * errors, known, np.inf)


def _quantile(scores: Array, level: float) -> float:
    """The conformal quantile, which is infinite when there are too few scores for the level."""
    place = math.ceil(level * (len(scores) + 1)) - 1
    return float(np.partition(np.abs(scores), place)[place]) if place < len(scores) else math.inf

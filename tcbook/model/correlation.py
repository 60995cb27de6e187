"""Noise that is alike along the fibres of one mode: an autoregression plus white noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from tcbook import kernels
from tcbook.model.fibres import Fibres, Side

Array = np.ndarray
_MOST_SHARE = 0.99  # some white noise keeps two cells at one place from being forced to be equal
_MOST_CELLS = 10_000  # plenty for two numbers
_STRETCH = 500


class Correlation(NamedTuple):
    """A ``share`` of the variance is correlated by ``likeness`` over a step. At 1, a fibre shares it."""

    mode: int
    likeness: float
    share: float

    def links(self, steps: Array) -> Array:
        """Return the correlation of that part over each step, which is infinite between fibres."""
        return np.exp(min(math.log(self.likeness), -1e-300) * steps)

    def gain(self, steps: Array, errors: Array) -> float:
        """Return twice the log likelihood ratio against white noise, for errors in the order of the steps."""
        squares, log_determinant = kernels.kalman_filter(np.r_[0, self.links(steps)], errors, self.share)[2:]
        return len(errors) * math.log((errors @ errors + 1e-300) / (squares + 1e-300)) - log_determinant

    @property
    def least_variance(self) -> float:
        """That of any contrast of cells one step apart: the smallest eigenvalue of the correlation matrix."""
        return 1 - 2 * self.share * self.likeness / (1 + self.likeness)

    def whitened(self, lines: Fibres, errors: Array) -> Array:
        """Return the inverse of the correlation matrix times the errors."""
        own, expected = np.arange(len(errors)), np.empty(len(errors))
        sides = Side(own, np.zeros(len(own))), Side(np.roll(own, -1), np.r_[lines.steps(), np.inf])
        expected[lines.sorting] = Smoother(lines, errors, self).at(sides)
        return (errors - expected) / (1 - self.share)

    def draw(self, lines: Fibres, count: int, rng: np.random.Generator) -> Array:
        """Return (cells, count) draws of the correlated part, scaled to variance 1."""
        drawn = rng.standard_normal((len(lines.sorting), count))
        kernels.autoregress(np.r_[0, self.links(lines.steps())], lines.sorting, drawn)
        return drawn


def learn_correlation(lines: Fibres, errors: Array, *, ordered: bool = True) -> tuple[Correlation, float]:
    """Return the most likely correlation of errors of even size, and its gain less its price."""
    from scipy.optimize import minimize, minimize_scalar

    steps, errors = lines.steps(), errors[lines.sorting]
    stretches, every = np.divmod(np.arange(len(errors)), _STRETCH)[0], 1 + len(errors) // _MOST_CELLS
    chosen = np.flatnonzero(stretches % every == 0)
    sample = np.where(np.diff(chosen) == 1, steps[chosen[:-1]], np.inf), errors[chosen]

    def correlation(*logits: float) -> Correlation:
        share, likeness = special.expit(np.clip([*logits, np.inf][:2], -20, np.inf)).tolist()
        return Correlation(lines.mode, likeness, _MOST_SHARE * share)

    def loss(logits: Array) -> float:
        return -correlation(*np.atleast_1d(logits)).gain(*sample)

    found = [[minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 0.05}).x]]
    if ordered:
        options = {"xatol": 0.2, "fatol": 0.5, "initial_simplex": [[0, 0], [2, 0], [0, 2]]}
        found.append(minimize(loss, [0, 0], method="Nelder-Mead", options=options).x)
    # The choice of the mode costs as much as one more number.
    gains = [
        correlation(*each).gain(steps, errors) - (len(each) + 1) * math.log(len(errors)) for each in found
    ]
    return correlation(*found[int(np.argmax(gains))]), max(gains)


def sign_of_correlation(lines: Fibres, errors: Array) -> float:
    """Return, in standard errors, how alike each error is to the last or to all earlier ones of its fibre."""
    errors, starts = errors[lines.sorting], np.r_[True, np.isinf(lines.steps())]
    earlier = np.cumsum(errors) - errors
    earlier -= earlier[starts][np.cumsum(starts) - 1]
    products = errors * earlier, errors * np.roll(errors, 1) * ~starts
    return max(float(each.sum() / (np.linalg.norm(each) + 1e-300)) for each in products)


class Smoother:
    """The expected error anywhere in a fibre, given those of its observed cells."""

    def __init__(self, lines: Fibres, errors: Array, correlation: Correlation) -> None:
        self._correlation, share = correlation, correlation.share
        links, values = correlation.links(lines.steps()), errors[lines.sorting]
        forward = kernels.kalman_filter(np.r_[0, links], values, share)[:2]
        means, variances = kernels.kalman_filter(np.r_[0, links[::-1]], values[::-1], share)[:2]
        self._states = forward, (means[::-1], variances[::-1])

    def at(self, sides: tuple[Side, Side]) -> Array:
        """Combine the forecasts from both sides by their precisions, which each count the prior once."""
        share = self._correlation.share
        total, precision = np.zeros(len(sides[0].nearest)), -1 / share
        for (means, variances), (nearest, distance) in zip(self._states, sides, strict=True):
            link = self._correlation.links(distance)
            variance = share + link**2 * (variances[nearest] - share)
            total, precision = total + link * means[nearest] / variance, precision + 1 / variance
        return total / precision

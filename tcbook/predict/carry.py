"""Residuals carried from the nearest observed cells along an ordered mode into a hole."""

import numpy as np

from tcbook import kernels
from tcbook.model.fibres import Fibres, Side

Array = np.ndarray
# The correlation over one step, and the share of the variance that is correlated: a passing disturbance
# and a lasting one. Held-out cells decide how much of each there is.
DISTURBANCES = ((0.6, 0.8), (0.95, 0.4))


class Smoother:
    """The expected residual anywhere in a fibre, if residuals are an autoregression plus white noise."""

    def __init__(self, lines: Fibres, residuals: Array, likeness: float, share: float) -> None:
        self._likeness, self._share = likeness, share
        links, values = likeness ** lines.steps(), residuals[lines.sorting]
        forward = kernels.kalman_filter(np.r_[0, links], values, share)
        means, variances = kernels.kalman_filter(np.r_[0, links[::-1]], values[::-1], share)
        self._states = forward, (means[::-1], variances[::-1])

    def at(self, sides: tuple[Side, Side]) -> Array:
        """Combine the forecasts from both sides by their precisions, which each count the prior once."""
        total, precision = np.zeros(len(sides[0].nearest)), -1 / self._share
        for (means, variances), (nearest, distance) in zip(self._states, sides, strict=True):
            link = np.exp(np.log(self._likeness) * distance)
            variance = self._share + link**2 * (variances[nearest] - self._share)
            total, precision = total + link * means[nearest] / variance, precision + 1 / variance
        return total / precision

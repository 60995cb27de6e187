"""Cells that are known only to lie past a limit, and the Gaussian measurements that stand in for them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

Array = np.ndarray
_MOST_SURPRISE = 100  # in standard deviations; further off, the formulas lose their digits
_LEAST_SHARE = 1e-9
_CLEARANCE = 2.5  # standard deviations from a mean to zero, where noise fades
_DEEPEST = 0.25  # of the limit: noise fades no further, or a mean near zero would seem certain


class Censoring(NamedTuple):
    """An entry for each censored cell: its number, its limit, and -1 or 1 for the side on which it lies.

    Its stand-in is worth a ``share`` of a measurement, and counts as ``counts`` cells for the noise variance.
    ``offsets`` turn the stand-ins' score into that of the probability of lying past the limit.
    """

    cells: Array
    limits: Array
    sides: Array
    shares: Array
    counts: Array
    offsets: Array

    @classmethod
    def of(cls, values: Array, sides: Array) -> Censoring | None:
        """Begin with each limit as its cell's value."""
        cells = np.flatnonzero(sides)
        ones = np.ones(len(cells))
        return cls(cells, values[cells], 1.0 * sides[cells], ones, ones, 0 * ones) if len(cells) else None

    def subset(self, chosen: Array, count: int) -> Censoring:
        numbers, kept = np.full(count, -1), np.arange(count)[chosen]
        numbers[kept] = np.arange(len(kept))
        renumbered = self._replace(cells=numbers[self.cells])
        return Censoring(*(array[renumbered.cells >= 0] for array in renumbered))

    @property
    def hides_zero(self) -> Array:
        """Mark the cells whose range holds zero, as that under a detection limit does."""
        return self.sides * self.limits < 0

    def faded(self, means: Array, variance: float, weights: Array) -> Array:
        """Raise the weights of those cells until their values would seldom pass zero.

        A Gaussian as wide as the noise at the limit reaches far below zero, and drags the means down.
        """
        room, spreads = np.abs(self.limits) * self.hides_zero, np.sqrt(variance / weights)
        clear = np.clip(-self.sides * means, _DEEPEST * room, room) / _CLEARANCE
        # A limit small beside the noise says little of the sign, so it takes off no more than its size.
        return variance / np.clip(clear, spreads - room, spreads) ** 2

    def matched(
        self, means: Array, doubts: Array, variance: float, weights: Array
    ) -> tuple[Censoring, Array]:
        """Return the stand-ins, and their values, that would move these beliefs just as the limits do.

        The ``means`` and their variances ``doubts`` come from the other cells. This is expectation
        propagation.
        """
        inside = self.sides * (means - self.limits)
        noise = np.maximum(variance / weights, (np.minimum(inside, 0) / _MOST_SURPRISE) ** 2)
        # Else the many cells of a doubtful row would together push it far from the limit.
        doubts = np.minimum(doubts, noise)
        spread = np.sqrt(noise + doubts)
        depths = inside / spread
        pulls = inverse_mills_ratio(depths)
        bends, moves = pulls * (depths + pulls), self.sides * spread / (depths + pulls)
        shares = np.maximum(bends / (spread**2 - doubts * bends) * variance / weights, _LEAST_SHARE)
        precisions = shares * weights / variance
        gains = 1 + precisions * doubts
        counts = depths * pulls * noise / spread**2 + precisions * (moves / gains) ** 2 + 1 - 1 / gains
        offsets = 2 * special.log_ndtr(depths) + np.log(gains) + precisions * moves**2 / gains
        offsets += counts * (math.log(variance) - 1) + 1
        return self._replace(shares=shares, counts=counts, offsets=offsets), means + moves


def inverse_mills_ratio(depths: Array) -> Array:
    """Return the mean of a standard Gaussian, given that it exceeds minus the depth."""
    return math.sqrt(2 / math.pi) / special.erfcx(np.maximum(-depths, -30) / math.sqrt(2))


def drawn_past(limits: Array, sides: Array, means: Array, spreads: Array, chances: Array) -> Array:
    """Return the Gaussian's quantiles at these ``chances``, given that it lies past the limits."""
    tails = special.log_ndtr(sides * (means - limits) / spreads) + np.log(chances)
    return sides * np.maximum(sides * means - spreads * special.ndtri_exp(tails), sides * limits)

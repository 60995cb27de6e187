"""Noise whose variance grows with the mean, as that of counts, yes-or-no data and relative errors does."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

Array = np.ndarray
_STEPS = 4
_MOST_CELLS = 20_000  # plenty for three numbers


class Growth(NamedTuple):
    """The variance is a + b s + c s², with the three ``terms``.

    The size s is the product of the mean's distances from the ``ends``: from zero, or from both values of
    yes-or-no data. An uncertain mean counts as at least three standard errors from an end.
    """

    ends: tuple[float, ...]
    terms: tuple[float, ...] = (0.0, 1.0, 0.0)

    def sizes(self, means: Array, doubts: Array | float) -> Array:
        """``doubts`` are the variances of the means."""
        distances = math.prod((means - end for end in self.ends), start=np.ones(()))
        return np.sqrt(distances**2 + np.minimum(doubts, 1e30) * 3**2 * (np.ptp(self.ends) or 1.0) ** 2)

    def at(self, means: Array, doubts: Array | float) -> Array:
        return self.of_sizes(self.sizes(means, doubts))

    def of_sizes(self, sizes: Array) -> Array:
        return np.polynomial.polynomial.polyval(sizes, self.terms) + 1e-300

    def tempered(self, variance: float, typical: float) -> Growth:
        """Move part of the quadratic term to the linear one, if the noise rivals the mean in size.

        Under the full weights of such noise, the prior would shrink the large cells, and totals would fall
        short.
        """
        constant, linear, quadratic = self.terms
        moved = quadratic * (1 - 1 / (1 + variance * quadratic))
        return self._replace(terms=(constant, linear + moved * typical, quadratic - moved))

    def fitted(self, sizes: Array, squares: Array, information: Array) -> Growth:
        """Fit the terms to estimates of each cell's variance, whose errors are in proportion to it."""
        from scipy.optimize import nnls

        sizes, squares, information = (
            each[:: 1 + len(sizes) // _MOST_CELLS] for each in (sizes, squares, information)
        )
        powers = (sizes[:, None] + 1e-100) ** np.arange(3)
        variances = sizes / sizes.mean() + 0.1
        for _ in range(_STEPS):
            scales = np.sqrt(information) / variances
            lengths = np.linalg.norm(powers * scales[:, None], axis=0)
            terms = nnls(powers * scales[:, None] / lengths, squares * scales)[0] / lengths
            variances = np.sqrt(variances * (powers @ terms + 1e-300))  # whole steps can swing to and fro
        return self._replace(terms=tuple((terms / np.exp(np.log(powers @ terms + 1e-300).mean())).tolist()))


def ends_of(values: Array) -> tuple[float, ...]:
    """Return the means at which the noise could vanish."""
    low, high = float(values.min()), float(values.max())
    return (
        (low, high)
        if low < high and np.isin(values[:100], (low, high)).all() and np.isin(values, (low, high)).all()
        else (0.0,)
    )


def may_grow(sizes: Array, errors: Array) -> bool:
    """Say whether the errors' sizes rise with the means' by enough to matter, and to pay for one number."""
    count, centred = len(sizes), sizes - sizes.mean()
    rise = centred @ errors / count / (sizes.std() + 1e-300)
    return bool(rise > 0.05 * errors.mean() and count * rise**2 > math.log(count) * errors.var())

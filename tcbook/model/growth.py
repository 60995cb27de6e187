"""Noise whose variance grows with the mean, as that of counts, yes-or-no data and relative errors does."""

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
        constant, linear, quadratic = self.terms
        return (quadratic * sizes + linear) * sizes + (constant + 1e-300)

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
        sizes, roots = sizes + 1e-100, np.sqrt(information)
        table, variances = (
            np.array([np.ones(len(sizes)), sizes, sizes**2, squares]),
            sizes / sizes.mean() + 0.1,
        )
        for _ in range(_STEPS):
            scaled = table * (roots / variances)
            # The least squares need only the products of the columns, and so any root of those.
            lengths = np.sqrt(np.diag(products := scaled @ scaled.T)) + 1e-300
            values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
            root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
            terms = nnls(root[:, :3], root[:, 3])[0] * lengths[3] / lengths[:3]
            variances = np.sqrt(variances * (terms @ table[:3] + 1e-300))  # whole steps can swing to and fro
        return self._replace(
            terms=tuple((terms / np.exp(np.log(terms @ table[:3] + 1e-300).mean())).tolist())
        )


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

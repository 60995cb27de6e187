"""A mode along which neighbours, or slices one period apart, are alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

Array = np.ndarray
_MOST_LIKENESS = 0.99  # else two slices with nearly the same label would be forced to be equal


@dataclass(frozen=True, eq=False)
class Order:
    """Rows follow two autoregressions, one from neighbour to neighbour and one from period to period.

    ``slices`` lists the mode's positions in their order, and ``places`` says where each lies, in typical
    steps. ``likeness`` is the correlation over one step, and ``period_likeness`` that over one period.
    """

    mode: int
    slices: Array
    places: Array
    likeness: float = 0.0
    period: int = 0
    period_likeness: float = 0.0

    @property
    def links_rows(self) -> bool:
        return bool(self.likeness or self.period)

    @cached_property
    def whitening(self) -> sparse.csr_array:
        """The lower triangular matrix that turns the rows into independent ones."""
        steps = _autoregression(self.places, np.zeros(len(self.places)), 1, self.likeness)
        if not self.period:
            return steps
        phases = self.places % self.period
        return _autoregression(self.places, phases, self.period, self.period_likeness) @ steps

    @cached_property
    def coupling(self) -> sparse.csr_array:
        """The inverse of the rows' correlation matrix."""
        return (self.whitening.T @ self.whitening).tocsr()

    @cached_property
    def stiffness(self) -> Array:
        """The precision of each row given the others."""
        return self.coupling.diagonal()

    @cached_property
    def log_determinant(self) -> float:
        """That of the rows' correlation matrix."""
        return -2 * float(np.log(self.whitening.diagonal()).sum())


def _autoregression(places: Array, chains: Array, unit: int, likeness: float) -> sparse.csr_array:
    """Take from each row what the previous one of its chain foretells, and scale the rest to variance 1."""
    rows = np.argsort(chains, kind="stable")
    previous = np.roll(rows, 1)
    linked = (chains[rows] == chains[previous]) & (previous < rows)
    steps = np.abs(places[rows] - places[previous]) / unit
    correlations = linked * np.minimum(likeness**steps, _MOST_LIKENESS)
    scales = (1 - correlations**2) ** -0.5
    return sparse.csr_array(
        (np.r_[scales, -correlations * scales], (np.r_[rows, rows], np.r_[rows, previous]))
    )

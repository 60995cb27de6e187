"""Algorithm P1 from end to end, and the confidence intervals (P28) and (P29) of its result."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.estimate import Estimate
from tcbook.paper.descent import Descent, Loss, descend
from tcbook.paper.inference import entry_variance, estimated_row_covariance
from tcbook.paper.initialization import Initialization, initialize
from tcbook.paper.symmetric import Seed, as_symmetric, check_count, resolve_rate

FEW_CELLS_PER_PARAMETER = 30


@dataclass(frozen=True, repr=False)
class Fit:
    """The estimate of Algorithm P1, with the paper's error bars.

    Parameters
    ----------
    observations : Observations
    sampling_rate : float
    initialization : Initialization
        The subspace, the candidates and the starting point.
    descent : Descent
        The iterates and their losses. ``descent.factors`` is the estimate U.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.fit(paper.Model.random(50, 2).sample(), 2)
    Fit(size=50, rank=2, converged=True)
    """

    observations: Observations
    sampling_rate: float
    initialization: Initialization
    descent: Descent

    def factor(self) -> Estimate:
        """Return the (d, r) factors, on the paper's scale, with the standard errors of (P28).

        Returns
        -------
        Estimate
            Of shape (d, r).

        Examples
        --------
        >>> from tcbook import paper
        >>> found = paper.fit(paper.Model.random(50, 2).sample(), 2).factor()
        >>> found.value[0].round(3), found.standard_error[0].round(3)
        (array([ 0.135, -0.13 ]), array([0.007, 0.007]))
        """
        variances = np.diagonal(self._row_covariance, axis1=1, axis2=2)
        return Estimate(self.descent.factors.copy(), np.sqrt(variances))

    def row_covariance(self) -> NDArray:
        """Return the estimated covariance (P26) of each row of the factors, (d, r, r).

        Returns
        -------
        ndarray
            Of shape (d, r, r).

        Examples
        --------
        >>> from tcbook import paper
        >>> covariance = paper.fit(paper.Model.random(50, 2).sample(), 2).row_covariance()
        >>> np.sqrt(np.diag(covariance[0])).round(3)
        array([0.007, 0.007])
        """
        return self._row_covariance.copy()

    def entries(self, index: Any = None) -> Estimate:
        """Return entries of the estimate (P15), with the standard errors of (P27) and (P29).

        Parameters
        ----------
        index : array_like of shape (m, 3), or tuple of arrays, optional
            By default every cell, in the tensor's shape.

        Returns
        -------
        Estimate
            A value and a standard error for each cell.

        Examples
        --------
        >>> from tcbook import paper
        >>> found = paper.fit(paper.Model.random(50, 2).sample(), 2).entries([[0, 1, 2], [3, 3, 3]])
        >>> found.value.round(3), found.standard_error.round(3)
        (array([-0.051,  3.067]), array([0.003, 0.035]))
        """
        cells = self.observations.positions(index)
        shape = self.observations.shape if index is None else (len(cells),)
        values = kernels.evaluate(self.descent.factors, cells)
        variances = entry_variance(self.descent.factors, self._row_covariance, cells)
        axes = self.observations.labels.for_cells(None if index is None else cells)
        return Estimate(values.reshape(shape), np.sqrt(variances).reshape(shape), axes=axes)

    @cached_property
    def _row_covariance(self) -> NDArray:
        ratio = len(self.observations) / self.descent.factors.size
        if ratio < FEW_CELLS_PER_PARAMETER:
            warnings.warn(
                f"With only {ratio:.1f} observed cells for each parameter, the paper's intervals are too "
                "short. Those of tcbook.complete allow for this.",
                stacklevel=4,
            )
        return estimated_row_covariance(
            self.observations, self.descent.factors, sampling_rate=self.sampling_rate
        )

    def __repr__(self) -> str:
        size, rank = self.descent.factors.shape
        return f"Fit(size={size}, rank={rank}, converged={self.descent.converged})"


def fit(
    observations: Observations,
    rank: int,
    *,
    sampling_rate: float | None = None,
    restarts: int | None = None,
    prune_threshold: float = 0.4,
    step_size: float | None = None,
    steps: int | None = None,
    rng: Seed = 0,
) -> Fit:
    """Complete a symmetric tensor by Algorithms P1 to P3: a spectral start, then the descent (P5).

    The intervals need what the paper assumes: cells sampled at one rate, nearly orthogonal factors
    and many cells for each parameter. For other data, use ``tcbook.complete``.

    Parameters
    ----------
    observations : Observations or array_like
        A symmetric tensor of order 3. In an array, NaN marks the holes.
    rank : int
        The number of components r.
    sampling_rate : float, optional
        The probability p. By default, the observed share of the distinct cells.
    restarts : int, optional
        The number of candidates L drawn at first; by default 5r. More are drawn if Prune runs out.
    prune_threshold : float
        See `prune`.
    step_size, steps : optional
        See `descend`. The paper's experiments match ``step_size=3e-5 / (6 * p), steps=100``.
    rng : int or numpy.random.Generator
        Draws the probes of Algorithm P3.

    Returns
    -------
    Fit
        The estimate, with the steps that led to it.

    Raises
    ------
    FloatingPointError
        If the given step size makes the descent diverge.
    RuntimeError
        If the start cannot find `rank` distinct directions.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(50, 2, sigma=0.1)
    >>> result = paper.fit(model.sample(), 2)
    >>> print(f"largest error: {abs(paper.align(result.factor().value, model.factors).error).max():.3f}")
    largest error: 0.016
    """
    observations = as_symmetric(observations)
    size = observations.shape[0]
    check_count("rank", rank, 1, size)
    _check_slices(observations, rank)
    rate = resolve_rate(observations, sampling_rate)
    start = initialize(
        observations, rank, sampling_rate=rate, restarts=restarts, prune_threshold=prune_threshold, rng=rng
    )
    descent = descend(Loss(observations), start.factors, step_size=step_size, steps=steps)
    if not descent.converged and steps is None:
        warnings.warn(
            f"Gradient descent had not converged after {len(descent.path) - 1} steps, so the estimate and "
            "its intervals are unreliable. The rank may be wrong, or the cells too few.",
            stacklevel=2,
        )
    return Fit(observations, rate, start, descent)


def _check_slices(observations: Observations, rank: int) -> None:
    """Refuse a slice that its row can fit exactly, as (P26) would give that row no variance."""
    cells = observations.index
    first_mention = np.diff(cells, axis=1, prepend=-1) != 0
    counts = np.bincount(cells[first_mention], minlength=observations.shape[0])
    if counts.min() <= rank:
        raise ValueError(
            f"Slice {counts.argmin()} has {counts.min()} observed cells, but at rank {rank} the paper's "
            f"method needs more than {rank} in every slice. Observe more, or use tcbook.complete."
        )

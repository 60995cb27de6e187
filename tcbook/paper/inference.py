"""The variances of the estimate: (P20) and (P23) from the truth, (P26) and (P27) from the data."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.paper.model import Model
from tcbook.paper.symmetric import as_cells, as_factors, as_symmetric, lifted_gram, resolve_rate, slice_grams


def true_row_covariance(model: Model) -> NDArray:
    """Compute the covariance (P20) that the theory gives each row of the factors' error.

    Parameters
    ----------
    model : Model

    Returns
    -------
    ndarray, (d, r, r)

    Examples
    --------
    >>> from tcbook import paper
    >>> (1e6 * paper.true_row_covariance(paper.Model.random(30, 2))[0]).round()
    array([[127., -28.],
           [-28., 201.]])
    """
    return _sandwich(model.factors, model.cells, model.variances, model.sampling_rate)


def estimated_row_covariance(
    observations: Observations, factors: ArrayLike, *, sampling_rate: float | None = None
) -> NDArray:
    """Estimate each row's covariance from the residuals, by (P24) to (P26).

    Parameters
    ----------
    observations : Observations
    factors : array_like, (d, r)
        The estimate.
    sampling_rate : float, optional
        By default, the observed share of the distinct cells.

    Returns
    -------
    ndarray, (d, r, r)

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(30, 2)
    >>> (1e6 * paper.estimated_row_covariance(model.sample(), model.factors)[0]).round()
    array([[199.,  -1.],
           [ -1., 283.]])
    """
    observations = as_symmetric(observations)
    factors = as_factors(factors, observations.shape[0])
    rate = resolve_rate(observations, sampling_rate)
    residuals = observations.values - kernels.evaluate(factors, observations.index)
    return _sandwich(factors, observations.index, residuals**2 / rate, rate)


def entry_variance(factors: ArrayLike, row_covariance: ArrayLike, index: ArrayLike) -> NDArray:
    """Carry the rows' covariances over to entries: (P23) from the truth, (P27) from estimates.

    A row that occurs in a cell twice or three times enters with the weight 4 or 9.

    Parameters
    ----------
    factors : array_like, (d, r)
    row_covariance : array_like, (d, r, r)
    index : array_like, (m, 3)

    Returns
    -------
    ndarray, (m,)

    Examples
    --------
    >>> import numpy as np
    >>> from tcbook import paper
    >>> paper.entry_variance(np.ones((3, 1)), np.ones((3, 1, 1)), [[0, 1, 2], [0, 0, 2], [0, 0, 0]])
    array([3., 5., 9.])
    """
    factors = as_factors(factors)
    size, rank = factors.shape
    blocks = np.ascontiguousarray(row_covariance, dtype=float)
    if blocks.shape != (size, rank, rank):
        raise ValueError(f"row_covariance must have shape {(size, rank, rank)}, not {blocks.shape}.")
    # Rounding can take a form of a singular block just below 0.
    return np.maximum(np.einsum("ij->i", kernels.block_forms(factors, as_cells(index, size), blocks)), 0)


def _sandwich(factors: NDArray, cells: NDArray, variances: NDArray, rate: float) -> NDArray:
    bread = np.linalg.inv(lifted_gram(factors, factors))
    return 2 / rate * bread @ slice_grams(factors, cells, variances) @ bread

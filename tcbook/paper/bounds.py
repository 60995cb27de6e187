"""Lower bounds under Gaussian noise of one variance: appendix G and Theorems P5 to P7.

The parameters are ordered as in the paper: the first factor's d entries, then the second's, and so on.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from tcbook import kernels
from tcbook.paper.model import Model
from tcbook.paper.symmetric import as_cells, multiplicity

MAX_PARAMETERS = 5000


def fisher_information(model: Model, index: ArrayLike | None = None) -> NDArray:
    """Compute the Fisher information (P160) of some observed cells, or its mean (P161) over samples.

    Parameters
    ----------
    model : Model
        With Gaussian noise and ``beta=0``.
    index : array_like, (n, 3), optional
        The measured cells, with one row for each measurement. If left out, every cell counts with
        the weight p.

    Returns
    -------
    ndarray, (d r, d r)

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.fisher_information(paper.Model([[1.0], [2.0]]), [[0, 0, 1]]).round()
    array([[4800., 1200.],
           [1200.,  300.]])
    """
    cells = model.cells if index is None else as_cells(index, model.size)
    weight = (model.sampling_rate if index is None else 1) / _common_variance(model)
    return _normal_matrix(model, cells, np.full(len(cells), weight))


@dataclass(frozen=True)
class CramerRaoBound:
    """The least variances that an unbiased estimator can have (appendix G).

    Parameters
    ----------
    model : Model
    covariance : ndarray, (d r, d r)
        The bound on the covariance of the stacked factors.

    Examples
    --------
    >>> from tcbook import paper
    >>> (1e6 * paper.cramer_rao_bound(paper.Model.random(20, 2)).covariance[:2, :2]).round()
    array([[349.,  -1.],
           [ -1., 313.]])
    """

    model: Model
    covariance: NDArray

    def factor_variance(self) -> NDArray:
        """Bound the variance of each factor entry, (d, r). Its column sums bound the factors' risks.

        Returns
        -------
        ndarray
            Of shape (d, r).

        Examples
        --------
        >>> from tcbook import paper
        >>> paper.cramer_rao_bound(paper.Model.random(20, 2)).factor_variance().sum(axis=0).round(4)
        array([0.0064, 0.0143])
        """
        return np.diag(self.covariance).reshape(self.model.rank, self.model.size).T.copy()

    def entry_variance(self, index: ArrayLike) -> NDArray:
        """Bound the variance of the entries at an (m, 3) index, through their gradients (P157).

        Parameters
        ----------
        index : array_like, (m, 3)
            The cells.

        Returns
        -------
        ndarray
            Of shape (m,).

        Examples
        --------
        >>> from tcbook import paper
        >>> paper.cramer_rao_bound(paper.Model.random(20, 2)).entry_variance([[3, 4, 6]]).round(4)
        array([0.0038])
        """
        factors, (size, rank) = self.model.factors, self.model.factors.shape
        rows = as_cells(index, size).T
        blocks = self.covariance.reshape(rank, size, rank, size)
        slopes = [factors[rows[place - 1]] * factors[rows[place - 2]] for place in range(3)]
        terms = (
            np.einsum("ml,mls,ms->m", slopes[a], blocks[:, rows[a], :, rows[b]], slopes[b])
            for a, b in product(range(3), repeat=2)
        )
        return sum(terms, np.zeros(rows.shape[1]))

    def tensor_risk(self) -> float:
        """Bound the expected squared error summed over all d**3 entries.

        Returns
        -------
        float
            In the squared units of the data.

        Examples
        --------
        >>> from tcbook import paper
        >>> print(f"{paper.cramer_rao_bound(paper.Model.random(20, 2)).tensor_risk():.1f}")
        7.9
        """
        cells = self.model.cells
        return float(np.sum(self.covariance * _normal_matrix(self.model, cells, multiplicity(cells))))


def cramer_rao_bound(model: Model, index: ArrayLike | None = None) -> CramerRaoBound:
    """Invert the Fisher information (P160) or (P161), which gives the exact Cramér-Rao bound.

    Parameters
    ----------
    model, index
        As for `fisher_information`.

    Returns
    -------
    CramerRaoBound
        The bound, for the factor and for any entry.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(20, 2)
    >>> print(f"{paper.cramer_rao_bound(model, model.sample().index).tensor_risk():.1f}")
    8.8
    """
    eigenvalues, vectors = linalg.eigh(fisher_information(model, index))
    if eigenvalues[0] <= 1e-12 * eigenvalues[-1]:
        raise ValueError("The Fisher information is singular: these cells do not determine the factors.")
    return CramerRaoBound(model, vectors / eigenvalues @ vectors.T)


def asymptotic_bound(model: Model) -> CramerRaoBound:
    """Compute the closed form (P169) that the Cramér-Rao bound approaches as d grows.

    Parameters
    ----------
    model : Model
        With Gaussian noise and ``beta=0``.

    Returns
    -------
    CramerRaoBound
        The bound, for the factor and for any entry.

    Examples
    --------
    >>> from tcbook import paper
    >>> variances = paper.asymptotic_bound(paper.Model([[1.0], [0.0]])).factor_variance()
    >>> print(f"{variances[1, 0] / variances[0, 0]:.0f}")
    3
    """
    _check_size(model)
    scale = 2 * _common_variance(model) / model.sampling_rate
    blocks = (
        scale / (u @ u) ** 2 * (np.eye(model.size) - 2 / 3 * np.outer(u, u) / (u @ u))
        for u in model.factors.T
    )
    return CramerRaoBound(model, linalg.block_diag(*blocks))


def factor_risk(model: Model) -> NDArray:
    """Compute each factor's squared error by the closed form of (P30a) and (P31), at sigma = `model.sigma`.

    Parameters
    ----------
    model : Model

    Returns
    -------
    ndarray, (r,)
        ``2 sigma**2 d / (p norm**4)``. Divided by d, it is the bound of Theorem P5 for one entry.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.factor_risk(paper.Model([[1.0], [1.0]], sampling_rate=0.5, sigma=1))
    array([2.])
    """
    return 2 * model.sigma**2 * model.size / (model.sampling_rate * np.sum(model.factors**2, axis=0) ** 2)


def tensor_risk(model: Model) -> float:
    """Compute the tensor's squared error by the closed form of (P30b) and (P31), at sigma = `model.sigma`.

    Parameters
    ----------
    model : Model

    Returns
    -------
    float
        ``6 sigma**2 d r / p``.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.tensor_risk(paper.Model([[1.0], [1.0]], sampling_rate=0.5, sigma=1))
    24.0
    """
    return 6 * model.sigma**2 * model.size * model.rank / model.sampling_rate


def _common_variance(model: Model) -> float:
    if model.noise != "gaussian" or np.ptp(model.variances) > 0 or model.sigma == 0:
        raise ValueError("The bounds are for Gaussian noise of one variance: use beta=0 and sigma above 0.")
    return float(model.variances[0])


def _check_size(model: Model) -> None:
    if model.factors.size > MAX_PARAMETERS:
        raise ValueError(
            f"The bounds hold a square matrix over {model.factors.size:,} parameters; the limit is "
            f"{MAX_PARAMETERS:,}. Use factor_risk and tensor_risk, which have none."
        )


def _normal_matrix(model: Model, cells: NDArray, weights: NDArray) -> NDArray:
    """Sum the weighted outer products of the gradients (P159), in the paper's order of parameters."""
    _check_size(model)
    order = np.arange(model.factors.size).reshape(model.factors.shape).T.ravel()
    return kernels.normal_columns(model.factors, cells, weights)[np.ix_(order, order)]

"""The error of an estimate, split into a sum of independent terms and small remainders (section 5.2)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.paper.alignment import align
from tcbook.paper.descent import Loss
from tcbook.paper.model import Model
from tcbook.paper.symmetric import as_cells, as_factors, as_symmetric, contract, lifted_gram


@dataclass(frozen=True)
class Decomposition:
    """The terms of (P38), (P39) and (P67). Each is a (d, r) matrix.

    ``error = x + w1 + w2 + w3 + w4``, and ``x = z + w0``.

    Parameters
    ----------
    truth : ndarray
        The true factors.
    error : ndarray
        The estimate, aligned by (P16), less the truth.
    x : ndarray
        The leading term of (P38), linear in the noise.
    z : ndarray
        The version (P67) of `x` whose rows have exactly the covariance (P20).
    w0 : ndarray
        ``x - z``, which comes from the cells with a repeated index.
    w1 : ndarray
        (P39a): the error in the other rows, passed on through the Khatri-Rao product.
    w2 : ndarray
        (P39b): the noise times the error in the Khatri-Rao product.
    w3 : ndarray
        (P39c): the gap between the observed cells and all cells.
    w4 : ndarray
        (P39d): the gradient that descent has left.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(30, 2)
    >>> parts = paper.decompose(model, model.sample(), model.factors + 0.01)
    >>> (parts.x + parts.w1 + parts.w2 + parts.w3 + parts.w4)[0].round(6)
    array([0.01, 0.01])
    """

    truth: NDArray
    error: NDArray
    x: NDArray
    z: NDArray
    w0: NDArray
    w1: NDArray
    w2: NDArray
    w3: NDArray
    w4: NDArray

    @property
    def w(self) -> NDArray:
        """The whole remainder (P42), so that ``error = z + w``."""
        return self.w0 + self.w1 + self.w2 + self.w3 + self.w4

    def entries(self, index: ArrayLike) -> tuple[NDArray, NDArray]:
        """Split the error of some entries into Y of (P44), linear in `z`, and the rest R of (P45).

        Parameters
        ----------
        index : array_like, (m, 3)

        Returns
        -------
        y, r : ndarray, (m,)

        Examples
        --------
        >>> from tcbook import paper
        >>> model = paper.Model.random(50, 2)
        >>> observations = model.sample()
        >>> parts = paper.decompose(model, observations, paper.fit(observations, 2).descent.factors)
        >>> np.round(parts.entries([[0, 1, 2]]), 4).tolist()
        [[-0.0032], [0.0001]]
        """
        cells = as_cells(index, len(self.truth))
        linear = kernels.push_forward(self.truth, cells, self.w)
        quadratic = kernels.push_forward(self.error, cells, self.truth)
        cubic = kernels.evaluate(self.error, cells)
        return kernels.push_forward(self.truth, cells, self.z), linear + quadratic + cubic


def decompose(model: Model, observations: Observations, factors: ArrayLike) -> Decomposition:
    """Split the error of an estimate as in (P38), (P39) and (P67).

    Parameters
    ----------
    model : Model
        The truth.
    observations : Observations
        A sample from it.
    factors : array_like, (d, r)
        An estimate, with its columns in any order.

    Returns
    -------
    Decomposition
        The leading term and the remainders.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(50, 2)
    >>> observations = model.sample()
    >>> parts = paper.decompose(model, observations, paper.fit(observations, 2).descent.factors)
    >>> print(f"Z: {np.linalg.norm(parts.z):.3f}, W: {np.linalg.norm(parts.w):.3f}")
    Z: 0.065, W: 0.021
    """
    observations = as_symmetric(observations)
    truth, rate, cells = (
        as_factors(model.factors, observations.shape[0]),
        model.sampling_rate,
        observations.index,
    )
    alignment = align(factors, truth)
    estimate = as_factors(as_factors(factors)[:, alignment.order])
    true_inverse = np.linalg.inv(lifted_gram(truth, truth))
    inverse = np.linalg.inv(lifted_gram(estimate, estimate))
    true_values = kernels.evaluate(truth, cells)
    noise = (observations.values - true_values) / rate
    misfit = (kernels.evaluate(estimate, cells) - true_values) / rate

    x = contract(truth, cells, noise) @ true_inverse
    w0 = (1 - np.sqrt(2)) * _contract_diagonal(truth, cells, noise) @ true_inverse
    passed_on = truth @ lifted_gram(truth, estimate) @ inverse
    return Decomposition(
        truth=truth,
        error=as_factors(alignment.error),
        x=x,
        z=x - w0,
        w0=w0,
        w1=passed_on - truth,
        w2=contract(estimate, cells, noise) @ inverse - x,
        w3=estimate - passed_on - contract(estimate, cells, misfit) @ inverse,
        w4=Loss(observations).gradient(estimate) / (6 * rate) @ inverse,
    )


def _contract_diagonal(factors: NDArray, cells: NDArray, values: NDArray) -> NDArray:
    """For each row k, sum ``values[i, i, k] * factors[i]**2`` over i."""
    low, middle, high = cells.T
    repeated = (low == middle) | (middle == high)
    # In a sorted cell, the middle index is always one of the repeated pair.
    single = np.where(low == middle, high, low)[repeated]
    total = np.zeros_like(factors)
    np.add.at(total, single, values[repeated, None] * factors[middle[repeated]] ** 2)
    return total

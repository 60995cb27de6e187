"""Matching estimated factors to true ones, as a sum of components has no order."""

from dataclasses import dataclass

from numpy.typing import ArrayLike, NDArray

from tcbook.model.matching import match
from tcbook.paper.symmetric import as_factors


@dataclass(frozen=True)
class Alignment:
    """Factors put in the order of a reference: the permutation of (P16).

    Parameters
    ----------
    order : ndarray, (r,)
        Column ``order[l]`` of the factors matches column ``l`` of the reference.
    error : ndarray, (d, r)
        The reordered factors less the reference.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.align([[5.0, 1.5]], [[1.0, 5.0]]).error
    array([[0.5, 0. ]])
    """

    order: NDArray
    error: NDArray


def align(factors: ArrayLike, reference: ArrayLike) -> Alignment:
    """Find the order of columns that brings `factors` closest to `reference`, by (P16).

    Parameters
    ----------
    factors, reference : array_like, (d, r)

    Returns
    -------
    Alignment
        The order, and the error that it leaves.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.align([[5.0, 1.5]], [[1.0, 5.0]]).order
    array([1, 0])
    """
    factors, reference = as_factors(factors), as_factors(reference)
    if factors.shape != reference.shape:
        raise ValueError(f"Cannot align factors of shape {factors.shape} with {reference.shape}.")
    # Norms do not depend on the order, so the closest order has the largest inner products.
    _, order = match([reference], [factors], signed=True)
    return Alignment(order, factors[:, order] - reference)

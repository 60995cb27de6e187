"""Sums over a symmetric tensor of order 3, computed from its cells with i <= j <= k.

The paper sums over all of Omega, where a measurement stands at up to six places. These
functions give the same sums while visiting each measurement once.
"""

from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook import kernels
from tcbook.data.labels import Labels
from tcbook.data.observations import Observations, as_observations
from tcbook.data.positions import check_index
from tcbook.kernels import spectral

Seed = int | np.random.Generator

MAX_CELLS = 50_000_000


def all_cells(size: int) -> NDArray:
    """List the distinct cells of a symmetric tensor, those with i <= j <= k.

    Parameters
    ----------
    size : int
        The dimension d.

    Returns
    -------
    ndarray, (d (d + 1) (d + 2) / 6, 3)
        In lexicographic order.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.all_cells(2).tolist()
    [[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]
    """
    if not 0 < cell_count(size) <= MAX_CELLS:
        raise ValueError(f"size={size} gives {cell_count(size):,} cells; use 1 to {MAX_CELLS:,}.")
    pairs = np.column_stack(np.triu_indices(size)).astype(np.int32)
    starts = np.searchsorted(pairs[:, 0], np.arange(size))
    return np.concatenate([np.insert(pairs[start:], 0, i, axis=1) for i, start in enumerate(starts)])


def cell_count(size: int) -> int:
    """Count the cells with i <= j <= k."""
    return comb(size + 2, 3)


def as_symmetric(data: Any) -> Observations:
    """Check that data follows the paper's model: order 3, symmetric, each cell measured once."""
    observations = as_observations(data, True)
    if observations.groups != ((0, 1, 2),):
        raise ValueError(
            f"The paper treats symmetric tensors of order 3, not {observations}. "
            "Build the observations with symmetric=True, or use tcbook.complete."
        )
    if (observations.index[1:] == observations.index[:-1]).all(axis=1).any():
        raise ValueError("The paper measures each cell once. For replicates, use tcbook.complete.")
    return observations


def resolve_rate(observations: Observations, sampling_rate: float | None) -> float:
    """Take the given sampling rate, or else the observed share of the distinct cells."""
    if sampling_rate is None:
        return len(observations) / cell_count(observations.shape[0])
    return checked_rate(sampling_rate)


def checked_rate(sampling_rate: float) -> float:
    """Refuse a sampling rate that is not a probability."""
    if not 0 < sampling_rate <= 1:
        raise ValueError(f"sampling_rate is a probability, above 0 and at most 1; got {sampling_rate}.")
    return sampling_rate


def check_count(name: str, value: int, least: int, most: float = np.inf) -> None:
    """Refuse a value that is not a whole number in the range."""
    if not isinstance(value, Integral) or not least <= value <= most:
        limit = f"from {least} to {most}" if np.isfinite(most) else f"of at least {least}"
        raise ValueError(f"{name} must be an integer {limit}; got {value!r}.")


def as_factors(factors: ArrayLike, size: int | None = None) -> NDArray:
    """Check a (d, r) matrix and give it the layout that the kernels need."""
    matrix = np.ascontiguousarray(factors, dtype=float)
    if matrix.ndim != 2 or matrix.size == 0 or not np.isfinite(matrix).all():
        raise ValueError("Factors must be a finite matrix of shape (d, r), one factor to a column.")
    if size not in (None, len(matrix)):
        raise ValueError(f"The tensor has dimension {size}, but the factors have {len(matrix)} rows.")
    return matrix


def as_cells(index: ArrayLike, size: int) -> NDArray:
    """Check an (m, 3) index, which the kernels would follow out of bounds, and sort each cell."""
    cells = check_index(index, Labels.unlabelled((size,) * 3, None))
    return np.ascontiguousarray(np.sort(cells, axis=1), dtype=np.int32)


def multiplicity(cells: NDArray) -> NDArray:
    """Count the places at which each sorted cell stands in the tensor: 6, 3 or 1."""
    return spectral.mirror_counts(cells, ((0, 1, 2),))


def lifted_gram(left: NDArray, right: NDArray) -> NDArray:
    """Multiply the transposed lift (P36) of `left` by the lift of `right`, forming neither."""
    return (left.T @ right) ** 2


def contract(factors: NDArray, cells: NDArray, values: NDArray) -> NDArray:
    """Multiply the unfolding (P7) of the tensor with these cells by the lift (P36) of `factors`."""
    return kernels.pull_back(factors, cells, multiplicity(cells) * values / 3)


def slice_grams(factors: NDArray, cells: NDArray, weights: NDArray) -> NDArray:
    """For each slice k, sum ``weights[i, j, k] * outer(z, z)`` over (i, j), with z = U[i] * U[j]."""
    size, rank = factors.shape
    # With a copy of the factors for each mode, the kernel does not merge a repeated index.
    offsets = np.arange(3, dtype=np.int32) * size
    blocks = kernels.row_blocks(np.tile(factors, (3, 1)), cells + offsets, multiplicity(cells) * weights / 3)
    return blocks.reshape(3, size, rank, rank).sum(axis=0)

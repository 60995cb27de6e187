"""The subspace that a factor spans, from the Gram matrix of an unfolding: the paper's (54), at any order."""

import math

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from tcbook import kernels

Array = np.ndarray
Groups = tuple[tuple[int, ...], ...]
_LARGEST_DENSE_GRAM = 400
_DENSE_ENOUGH = 0.1  # from this share of stored entries on, BLAS beats a sparse product


def number_rows(index: Array, sizes: list[int]) -> tuple[Array, int]:
    """Give equal rows of ``index`` equal numbers; return these, and a bound on them of at most 4n."""
    numbers, bound = np.zeros(len(index), dtype=np.int64), 1
    for column, size in zip(index.T, sizes, strict=True):
        numbers, bound = numbers * size + column, bound * size
        if bound > 4 * len(index):
            distinct, numbers = np.unique(numbers, return_inverse=True)
            bound = len(distinct)
    return numbers, bound


def mirror_counts(index: Array, groups: Groups) -> Array:
    """Count the cells of the full tensor that each canonical cell stands for."""
    counts = np.ones(len(index))
    for group in groups:
        run = np.ones(len(index))
        for place in range(1, len(group)):
            run = np.where(index[:, group[place]] == index[:, group[place - 1]], run + 1, 1)
            counts *= (place + 1) / run
    return counts


def unfolding(
    index: Array, values: Array, shape: tuple[int, ...], groups: Groups, group: tuple[int, ...]
) -> sparse.coo_array:
    """Unfold canonical cells along a mode of ``group``, with holes as zeros.

    Columns that are mirror images are stored once, scaled so that the Gram matrix is that of the full
    unfolding. Empty columns may be left out.
    """
    others = [mode for mode in range(len(shape)) if mode != group[0]]
    pieces = [(index[:, group[0]], index[:, others], values)]
    for place in range(1, len(group)):
        distinct = index[:, group[place]] != index[:, group[place - 1]]
        moved = index[distinct]
        moved[:, group[: place + 1]] = np.roll(moved[:, group[: place + 1]], 1, axis=1)
        pieces.append((moved[:, group[0]], moved[:, others], values[distinct]))
    rows, rest, entries = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
    if len(groups) < len(shape):
        remaining = tuple(tuple(others.index(mode) for mode in each if mode in others) for each in groups)
        entries = entries * np.sqrt(mirror_counts(rest, remaining))
    columns, count = number_rows(rest, [shape[mode] for mode in others])
    return sparse.coo_array((entries, (rows, columns)), shape=(shape[group[0]], count))


def leading_subspace(
    matrix: sparse.coo_array, rank: int, diagonal_weight: float, rng: np.random.Generator
) -> Array:
    """Return the top eigenvectors, largest first, of ``matrix @ matrix.T`` with its diagonal scaled.

    Sampling at rate p shrinks the diagonal by p and the rest by p², so a weight of p is unbiased without
    noise. The paper's weight of 0 also removes the bias of the noise.
    """
    size = matrix.shape[0]
    rank = min(rank, size)
    if size <= max(_LARGEST_DENSE_GRAM, 4 * rank):
        if matrix.nnz > _DENSE_ENOUGH * math.prod(matrix.shape):
            dense = matrix.toarray()
            gram = dense @ dense.T
        else:
            gram = kernels.gram(matrix)
        gram[np.diag_indices(size)] *= diagonal_weight
        return linalg.eigh(gram, subset_by_index=(size - rank, size - 1))[1][:, ::-1]

    columns = matrix.tocsc()
    diagonal = np.bincount(columns.indices, columns.data**2, size)
    # A column with one entry adds to the diagonal alone, and in a sparse tensor that is most columns.
    columns = columns[:, np.diff(columns.indptr) > 1].tocoo()
    correction = diagonal_weight * diagonal - np.bincount(columns.row, columns.data**2, size)
    # The shift keeps ARPACK's relative tolerance within reach when an eigenvalue is zero.
    correction += 1e-6 * diagonal.mean() + np.finfo(float).tiny
    transposed = columns.T
    operator = LinearOperator(
        (size, size), lambda vector: columns @ (transposed @ vector) + correction * vector, dtype=float
    )
    return eigsh(operator, rank, which="LA", v0=rng.standard_normal(size), tol=1e-2)[1][:, ::-1]

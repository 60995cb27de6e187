"""Two ways to solve (JᵀWJ + diagonal) x = b: exactly by elimination, or by conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from tcbook import kernels
from tcbook.kernels import times_blocks
from tcbook.model.cp import Model
from tcbook.model.layout import Layout
from tcbook.model.problem import Problem

Array = np.ndarray
MOST_DENSE_ENTRIES = 25_000_000


def diagonal(blocks: Array) -> Array:
    """Return a view of the diagonals of a stack of blocks."""
    return np.einsum("iaa->ia", blocks)


def block_diagonal(blocks: Array) -> sparse.bsr_array:
    """Return a stack of blocks as a sparse matrix."""
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def dense_shape(layout: Layout, rank: int) -> tuple[int, int]:
    """Return the number of parameters, and of those that elimination keeps."""
    return layout.size * rank, (layout.size - layout.eliminated) * rank


def dense_columns(problem: Problem, model: Model, weights: Array, blocks: Array) -> Array:
    """Return the columns of JᵀWJ that elimination keeps, given its diagonal blocks."""
    first = problem.layout.eliminated
    return kernels.normal_columns(model.rows, problem.cells, weights, model.signs, first=first, blocks=blocks)


class Elimination:
    """A Cholesky factorization that removes the longest factor first, one small block at a time.

    The matrix has these ``columns`` and ``blocks``, plus the diagonal ``shift`` and the blocks ``penalties``.
    """

    def __init__(self, columns: Array, blocks: Array, shift: Array, penalties: Array | None = None) -> None:
        kept, rank = columns.shape[1], shift.shape[1]
        self._split = len(columns) - kept
        first = self._split // rank
        penalties = np.zeros_like(blocks) if penalties is None else penalties
        self._roots = kernels.inverse_roots(blocks[:first] + penalties[:first], shift[:first])
        self._coupling = (self._roots @ columns[: self._split].reshape(first, rank, kept)).reshape(-1, kept)
        complement = columns[self._split :] - self._coupling.T @ self._coupling
        np.einsum("iaib->iab", complement.reshape(kept // rank, rank, -1, rank))[:] += penalties[first:]
        # The shift allows for rounding in the blocks, but the columns may hold far larger terms.
        complement[np.diag_indices(kept)] += shift[first:].ravel() + 1e-13 * columns[self._split :].diagonal()
        self._lower = np.linalg.cholesky(complement)

    def solve(self, right: Array) -> Array:
        first, rank = self._roots.shape[:2]
        head = times_blocks(self._roots, right[:first]).ravel()
        tail = right[first:].ravel() - head @ self._coupling
        for transposed in ("T", "N"):
            tail = solve_triangular(self._lower.T, tail, trans=transposed, check_finite=False)
        head = times_blocks(self._roots.mT, (head - self._coupling @ tail).reshape(first, rank))
        return np.vstack([head, tail.reshape(-1, rank)])

    def inverse(self) -> tuple[Array, Array]:
        """Return row blocks B and a matrix V such that the inverse is B + VVᵀ."""
        (first, rank, _), kept = self._roots.shape, len(self._lower)
        tail = _inverse_lower(self._lower).T
        head = self._roots.mT @ (self._coupling @ -tail).reshape(first, rank, kept)
        blocks = np.concatenate([self._roots.mT @ self._roots, np.zeros((kept // rank, rank, rank))])
        return blocks, np.vstack([head.reshape(-1, kept), tail])


def positive_inverse(matrix: Array) -> Array:
    """Invert a matrix that is positive definite but for rounding."""
    root = _inverse_lower(np.linalg.cholesky(matrix + np.diag(1e-11 * matrix.diagonal())))
    return root.T @ root


def _inverse_lower(lower: Array) -> Array:
    # In halves, to stay within NumPy's BLAS: SciPy ships its own, and the two thread pools fight.
    half = len(lower) // 2
    if half < 32:
        return np.linalg.inv(lower)
    top, bottom = _inverse_lower(lower[:half, :half]), _inverse_lower(lower[half:, half:])
    return np.block([[top, np.zeros((half, len(bottom)))], [-bottom @ lower[half:, :half] @ top, bottom]])


class Iterated(NamedTuple):
    solution: Array
    iterations: int


def conjugate_gradients(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    accuracy: float,
    limit: int,
) -> Iterated:
    """Stop when a share ``accuracy`` of the squared residual is left."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = initial = np.vdot(residual, direction)
    iterations = 0
    while iterations < limit and size > accuracy * initial:
        image = product(direction)
        length = size / np.vdot(direction, image)
        solution += length * direction
        residual -= length * image
        preconditioned = precondition(residual)
        previous, size = size, np.vdot(residual, preconditioned)
        direction = preconditioned + size / previous * direction
        iterations += 1
    return Iterated(solution, iterations)

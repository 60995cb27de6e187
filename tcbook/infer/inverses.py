"""The inverse of the ridged JᵀWJ as row blocks plus a low-rank part: exactly, or by the row blocks alone.

A scale can move between factors without changing any cell. The exact and the structured inverse fix
the length of the columns of every factor but the first, which changes no variance that is reported. In a
matrix they also fix the turn of one factor against the other.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.infer.forms import Form
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
_NO_TIME = 7.5e8  # in the units below: about a seventh of a second
_THIRD_OF_A_FIT = 25  # for each cell and squared rank


def prefers_exact(solution: Solution) -> bool:
    """Choose elimination while it adds little to the time of the fit, so that the change is no cliff."""
    size, kept = normal.dense_shape(solution.problem.layout, solution.rank)
    allowed = _NO_TIME + _THIRD_OF_A_FIT * len(solution.problem.values) * solution.rank**2
    return size * kept * (size + kept) <= allowed


def gauge(solution: Solution) -> sparse.csr_array:
    """Return the (k, parameters) matrix G, such that adding GᵀG to JᵀWJ fixes what changes no cell."""
    problem, rows, rank = solution.problem, solution.model.rows, solution.rank
    groups, along, moved = problem.layout.groups[1:], np.arange(rank), np.arange(rank)
    if problem.can_turn:
        along, moved = np.indices((rank, rank)).reshape(2, -1) if groups else np.triu_indices(rank, 1)
        groups = groups or problem.layout.groups
    entries, places, counts = [np.zeros(0)], [np.zeros(0, dtype=int)], [0]
    for group in groups:
        squares = rows[group.rows] ** 2
        stiffness = (
            np.sqrt(squares.T @ normal.diagonal(solution.blocks)[group.rows]) / squares.sum(axis=0)[:, None]
        )
        entries.append((rows[group.rows, along] * stiffness[along, moved]).T.ravel())
        places.append((rank * np.r_[group.rows] + moved[:, None]).ravel())
        counts += [group.size] * len(moved)
    return sparse.csr_array(
        (np.concatenate(entries), np.concatenate(places), np.cumsum(counts)), (len(counts) - 1, rows.size)
    )


class ExactInverse:
    """By elimination of the longest factor."""

    is_reliable = may_free_cells = may_be_singular = True

    def __init__(self, solution: Solution) -> None:
        self._solution, problem = solution, solution.problem
        self._columns = normal.dense_columns(problem, solution.model, problem.weights, solution.blocks)
        kept = self._columns.shape[1]
        fixing = gauge(solution).toarray()[:, -kept:]
        self._columns[-kept:] += fixing.T @ fixing
        jitter = kernels.jitter(solution.blocks)
        self._blocks, self._basis = normal.Elimination(
            self._columns, solution.blocks, jitter, solution.penalties
        ).inverse()

    def unridged_solver(self, shift: Array) -> Callable[[Array], Array]:
        return normal.Elimination(self._columns, self._solution.blocks, shift).solve

    def form(self) -> Form:
        return Form(self._blocks, self._basis, self._basis)

    def leverages(self) -> Array:
        problem = self._solution.problem
        return self.form().at_cells(self._solution.model, problem.cells)[0] * problem.weights

    def sandwich(self, weights: Array, bias: Array) -> Form:
        """Return A⁻¹ M A⁻¹ for M = Jᵀ diag(weights) J plus the row blocks ``bias``."""
        problem, model, basis = self._solution.problem, self._solution.model, self._basis
        blocks = kernels.row_blocks(model.rows, problem.cells, weights, model.signs) + bias
        columns = normal.dense_columns(problem, model, weights, blocks)
        first, kept = problem.layout.eliminated, basis.shape[1]
        split, shape = first * model.rank, (first, model.rank, kept)
        # M times the basis, in the eliminated rows: through their blocks, and through the kept columns.
        crossed = columns[:split] @ basis[split:]
        head = (blocks[:first] @ basis[:split].reshape(shape)).reshape(split, kept) + crossed
        middle = basis[:split].T @ (head + crossed) + basis[split:].T @ (columns[split:] @ basis[split:])
        left = basis @ ((middle + middle.T) / 2)
        left[:split] += 2 * (self._blocks[:first] @ head.reshape(shape)).reshape(split, kept)
        return Form(self._blocks @ blocks @ self._blocks, left, basis)


class BlockInverse:
    """The row blocks alone. What several rows could each take up counts twice, so cells get more."""

    is_reliable, may_free_cells, may_be_singular = True, False, False

    def __init__(self, solution: Solution) -> None:
        self._solution, self._nothing = solution, np.zeros((solution.model.rows.size, 0))

    def form(self) -> Form:
        return Form(self._solution.inverse_blocks, self._nothing, self._nothing)

    def leverages(self) -> Array:
        odds = self._solution.left_out.uncertainty * self._solution.problem.weights
        return odds / (1 + odds)

    def sandwich(self, weights: Array, bias: Array) -> Form:
        (rows, signs), inverse = self._solution.model, self._solution.inverse_blocks
        blocks = kernels.row_blocks(rows, self._solution.problem.cells, weights, signs) + bias
        return Form(inverse @ blocks @ inverse, self._nothing, self._nothing)

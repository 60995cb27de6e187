"""The inverse of the ridged JᵀWJ as row blocks plus a low-rank part: exact, or structured when large.

A scale can move between factors without changing any cell. Both inverses fix the length of the columns of
every factor but the first, which changes no variance that is reported.
"""

from collections.abc import Callable

import numpy as np

from tcbook import kernels, progress
from tcbook.infer.forms import LARGEST_DENSE, Form
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_SWEEPS = 12
_MOST_DIRECTIONS = 1500
_MOST_BASIS_ENTRIES = 60_000_000


def prefers_exact(solution: Solution) -> bool:
    """Choose elimination when it is cheap, or affordable and the structure would be a rough guide."""
    problem, rank = solution.problem, solution.rank
    size, kept = normal.dense_shape(problem.layout, rank)
    structure_suits = len(problem.values) >= 50 * size and len(problem.layout.groups) * rank**2 <= kept / 8
    if size * kept <= normal.MOST_DENSE_ENTRIES:
        return kept <= 500 or not structure_suits
    return not structure_suits and size <= LARGEST_DENSE


def _gauge(solution: Solution) -> Array:
    """Return G, of shape (rows, rank, k), such that adding GGᵀ to JᵀWJ fixes the free scales."""
    layout, rows, rank = solution.problem.layout, solution.model.rows, solution.rank
    stiffness = np.sqrt(layout.by_group(normal.diagonal(solution.blocks) * rows**2)) / layout.norms(rows) ** 2
    gauge = np.zeros((layout.size, rank, len(layout.groups) - 1, rank))
    for number, group in enumerate(layout.groups[1:]):
        gauge[group.rows, :, number] = (rows[group.rows] * stiffness[number + 1])[:, :, None] * np.eye(rank)
    return gauge.reshape(layout.size, rank, -1)


class ExactInverse:
    """By elimination of the longest factor."""

    is_reliable, may_be_singular = True, True

    def __init__(self, solution: Solution) -> None:
        self._solution, problem = solution, solution.problem
        self._columns = normal.dense_columns(problem, solution.model, problem.weights, solution.blocks)
        kept = self._columns.shape[1]
        gauge = _gauge(solution)[problem.layout.eliminated :].reshape(kept, -1)
        self._columns[-kept:] += gauge @ gauge.T
        jitter = normal.jitter(solution.blocks)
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

    is_reliable, may_be_singular = True, False

    def __init__(self, solution: Solution) -> None:
        self._solution, self._nothing = solution, np.zeros((solution.model.rows.size, 1))

    def form(self) -> Form:
        return Form(self._solution.inverse_blocks, self._nothing, self._nothing)

    def leverages(self) -> Array:
        odds = self._solution.left_out.uncertainty * self._solution.problem.weights
        return odds / (1 + odds)

    def sandwich(self, weights: Array, bias: Array) -> Form:
        (rows, signs), inverse = self._solution.model, self._solution.inverse_blocks
        blocks = kernels.row_blocks(rows, self._solution.problem.cells, weights, signs) + bias
        return Form(inverse @ blocks @ inverse, self._nothing, self._nothing)


class StructuredInverse:
    """The inverse row blocks, corrected along the directions in which the rows are strongly coupled.

    In coordinates where each row block is the identity, the matrix is I + E. A few eigenvalues of E are
    large: those that mix components, and those that weak links between parts of the tensor leave loose.
    Subspace iteration finds them. The rest are small, and enter through their mean square.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._gauge = _gauge(solution).reshape(solution.model.rows.size, -1)
        jitter = normal.jitter(solution.blocks)
        self._roots = kernels.inverse_roots(solution.blocks + solution.penalties, jitter)
        self._inverse_blocks = self._roots.mT @ self._roots
        self._basis, couplings = self._strong_couplings()
        self.is_reliable = bool(np.abs(couplings).min() < 0.5)  # else strong couplings are still missing
        loose_rows = (jitter * normal.diagonal(kernels.inverse_blocks(solution.blocks, jitter))).max() > 1e-4
        self.may_be_singular = bool(loose_rows or couplings.min() < -0.9)
        self._corrections = 1 / np.maximum(1 + couplings, 1e-9) - 1

    def _shaped(self, flat: Array) -> Array:
        return flat.reshape(*self._solution.model.rows.shape, -1)

    def _flat(self, shaped: Array) -> Array:
        return shaped.reshape(self._solution.model.rows.size, -1)

    def _gauged_product(self, directions: Array) -> Array:
        fixing = self._gauge @ (self._gauge.T @ self._flat(directions))
        return self._solution.normal_product(directions) + fixing.reshape(directions.shape)

    def _coupling_times(self, basis: Array) -> Array:
        progress.tick()
        directions = self._roots.mT @ self._shaped(basis)
        image = self._gauged_product(directions)
        image -= self._solution.blocks @ directions
        return self._flat(self._roots @ image)

    def _mixing_directions(self) -> Array:
        """Return the moves of each column along each column of its factor, in whitened coordinates."""
        solution = self._solution
        layout, rank = solution.problem.layout, solution.rank
        unwhitened = self._roots @ solution.blocks
        units = layout.unit_columns(solution.model.rows)
        cosines = np.abs(layout.by_group(units[:, :, None] * units[:, None, :])).max(axis=0)
        moved, along = np.nonzero(cosines > 0.3)  # components that are far from parallel hardly mix
        moves = np.zeros((layout.size, rank, len(layout.groups), len(moved)))
        for number, group in enumerate(layout.groups):
            moves[group.rows, :, number] = (
                unwhitened[group.rows][:, :, moved] * units[group.rows, None][..., along]
            )
        return self._flat(moves)

    def _strong_couplings(self) -> tuple[Array, Array]:
        rng, size = np.random.default_rng(0), self._solution.model.rows.size
        rank = self._solution.rank
        most = min(_MOST_DIRECTIONS, max(_MOST_BASIS_ENTRIES // size, 8 * rank), size)
        mixing = len(self._solution.problem.layout.groups) * rank**2
        basis = self._mixing_directions() if mixing + 4 <= most else rng.standard_normal((size, most - 4))
        basis, previous = np.hstack([basis, rng.standard_normal((size, 4))]), np.inf
        for _ in range(_MOST_SWEEPS):
            basis = _orthonormal(basis)
            image = self._coupling_times(basis)
            couplings, rotation = np.linalg.eigh(basis.T @ image)
            found, basis = basis @ rotation, image @ rotation
            # A residual moves an eigenvalue by about its square, which matters where 1 + E is small.
            residuals = np.maximum(np.vecdot(basis.T, basis.T) - couplings**2, 0)
            doubt = residuals / np.maximum(1 + couplings, 1e-9) * (np.abs(couplings) > 0.3)
            effect = np.sum(1 / np.maximum(1 + couplings, 1e-9) - 1 + couplings)
            weak = np.count_nonzero(np.abs(couplings) < 0.5)
            if weak < 2 and len(couplings) < most:
                basis = np.hstack(
                    [basis, rng.standard_normal((size, min(len(couplings), most - len(couplings))))]
                )
            elif doubt.max() < 0.02 and abs(effect - previous) < 0.02 * effect + 0.25:
                break
            previous = effect
        return found, couplings

    def unridged_solver(self, shift: Array) -> Callable[[Array], Array]:
        inverse = kernels.inverse_blocks(self._solution.blocks, shift)

        def product(direction: Array) -> Array:
            progress.tick()
            return self._gauged_product(direction) + shift * direction

        return lambda right: normal.conjugate_gradients(product, inverse, right, 1e-12, 300).solution

    def form(self, least: float = 0.0) -> Form:
        """Return the inverse, with the corrections that are larger than ``least``."""
        strong = np.abs(self._corrections) > least
        directions = self._flat(self._roots.mT @ self._shaped(self._basis[:, strong]))
        return Form(self._inverse_blocks, directions * self._corrections[strong], directions)

    def leverages(self) -> Array:
        # Only the directions that matter, which are few when the components are far from parallel.
        problem = self._solution.problem
        return self.form(0.2).at_cells(self._solution.model, problem.cells)[0] * problem.weights

    def sandwich(self, weights: Array, bias: Array) -> Form:
        """Return A⁻¹ M A⁻¹ for M = Jᵀ diag(weights) J plus the row blocks ``bias``."""
        solution, roots, basis = self._solution, self._roots, self._basis
        problem, (rows, signs) = solution.problem, solution.model
        plain = kernels.row_blocks(rows, problem.cells, weights, signs)
        directions = roots.mT @ self._shaped(basis)
        image = kernels.normal_product(rows, problem.cells, weights, directions, signs)
        between = self._flat(roots @ (image - plain @ directions))
        whole = self._flat(roots @ (image + bias @ directions))
        middle = self._corrections[:, None] * (basis.T @ whole) * self._corrections - basis.T @ between
        left = 2 * (between + whole * self._corrections) + basis @ middle

        # The weak couplings: what the other rows of a cell absorb of it is lost to this row.
        leverages = solution.row_uncertainty(problem.cells) * problem.weights[:, None]
        total, blocks, moments = (
            leverages.sum(axis=1),
            plain + bias,
            kernels.moments(rows)[:, solution.rank :],
        )
        for mode, own in enumerate(leverages.T):
            sums = problem.contract(
                moments, mode, weights * (total - own) / problem.weights, moments.shape[1]
            )
            lost = kernels.unpacked(sums, solution.rank)
            blocks[problem.layout.group(mode).rows] += lost * np.outer(signs, signs)
        inverse = self._inverse_blocks
        return Form(
            inverse @ blocks @ inverse, self._flat(roots.mT @ self._shaped(left)), self._flat(directions)
        )


def _orthonormal(vectors: Array) -> Array:
    """Return an orthonormal basis by way of the Gram matrix, which is far quicker than QR when tall."""
    gram = vectors.T @ vectors
    lengths = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))
    sizes, rotation = np.linalg.eigh(gram / np.outer(lengths, lengths))
    kept = sizes > 1e-8
    return vectors @ (rotation[:, kept] / np.sqrt(sizes[kept]) / lengths[:, None])

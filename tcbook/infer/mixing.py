"""The moves that mix components: a column of a factor gains a little of that factor's other columns.

Rows are strongly coupled along these moves, however the cells were sampled, and there are only
order × rank² of them.
"""

import itertools

import numpy as np
from scipy import sparse

from tcbook import kernels, progress
from tcbook.solve.normal_equations import diagonal
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_MOVES = 3000  # past this, a column moves only along the leading directions of its factor


def spans(solution: Solution) -> tuple[list[Array], float]:
    """Return a well-conditioned basis for each factor's span, and the largest cosine of two columns."""
    layout, bases = solution.problem.layout, []
    # In these units all rows are known equally well, whatever their own units are.
    scales = np.sqrt(diagonal(solution.blocks + solution.penalties).sum(axis=1, keepdims=True)) + 1e-150
    units, most = (
        layout.unit_columns(scales * solution.model.rows),
        _MOST_MOVES // (len(layout.groups) * solution.rank),
    )
    for group in layout.groups:
        basis, sizes, _ = np.linalg.svd(units[group.rows], full_matrices=False)
        bases.append(basis[:, sizes > 1e-10 * sizes[0]][:, :most] / scales[group.rows])
    return bases, max(
        np.abs(np.triu(units[group.rows].T @ units[group.rows], 1)).max() for group in layout.groups
    )


class Mixing:
    """The moves are the columns of a matrix B that is never formed, by factor, direction and component."""

    def __init__(self, solution: Solution, bases: list[Array]) -> None:
        self._solution, self._bases = solution, bases
        ends = solution.rank * np.cumsum([0] + [basis.shape[1] for basis in bases])
        self._spans, self.size = list(map(slice, ends[:-1], ends[1:], strict=True)), int(ends[-1])

    def coordinates(self, directions: Array) -> Array:
        """Return Bᵀ times (rows, rank, k) directions."""
        groups, (_, rank, count) = self._solution.problem.layout.groups, directions.shape
        parts = (
            basis.T @ directions[group.rows].reshape(group.size, -1)
            for basis, group in zip(self._bases, groups, strict=True)
        )
        return np.vstack([part.reshape(len(part) * rank, count) for part in parts])

    def directions(self, coordinates: Array) -> Array:
        """Return B times (moves, k) coordinates."""
        parts = (
            basis @ coordinates[span].reshape(basis.shape[1], -1)
            for basis, span in zip(self._bases, self._spans, strict=True)
        )
        return np.vstack(list(parts)).reshape(*self._solution.model.rows.shape, -1)

    def of_gradients(self, gradients: sparse.csr_array) -> Array:
        """Return sparse gradients times B."""
        bases = sparse.block_diag([sparse.coo_array(basis) for basis in self._bases])
        moves = sparse.kron(bases, sparse.eye_array(self._solution.rank), "csr")
        return (gradients @ moves).toarray()

    def within_rows(self, blocks: Array) -> list[Array]:
        """Return the diagonal blocks of Bᵀ D B, one for each factor, where D has these row blocks."""
        found, rank = [], self._solution.rank
        for basis, group in zip(self._bases, self._solution.problem.layout.groups, strict=True):
            width = basis.shape[1]
            sums = (_pairs(basis).T @ blocks[group.rows].reshape(group.size, -1)).reshape(
                width, width, rank, rank
            )
            found.append(sums.transpose(0, 2, 1, 3).reshape(width * rank, -1))
        return found

    def between_rows(self, weights: Array) -> Array:
        """Return Bᵀ C B, where C is Jᵀ diag(weights) J without its row blocks."""
        problem, (rows, signs) = self._solution.problem, self._solution.model
        layout, rank, found = problem.layout, len(signs), np.zeros((self.size, self.size))
        groups = [layout.group(mode) for mode in range(layout.order)]
        numbers = [next(n for n, each in enumerate(layout.groups) if each is group) for group in groups]
        # Modes that share a factor get a copy each, as they enter the sums differently.
        shifts = np.arange(layout.order, dtype=np.int32) * layout.size * (shared := layout.sharing.max() > 1)
        cells = problem.cells + shifts if shared else problem.cells
        places = [
            slice(shift + each.rows.start, shift + each.rows.stop)
            for shift, each in zip(shifts, groups, strict=True)
        ]
        for first, second in itertools.combinations(range(layout.order), 2):
            left, right = self._bases[numbers[first]], self._bases[numbers[second]]
            apart = weights * (problem.cells[:, first] != problem.cells[:, second]) if shared else weights
            block, own = (
                np.empty((left.shape[1], rank, right.shape[1], rank)),
                rows[groups[first].rows] * signs,
            )
            table = np.empty((shifts[-1] + layout.size, right.shape[1], rank))
            for moved in range(rank):
                progress.tick()
                for mode, (group, place) in enumerate(zip(groups, places, strict=True)):
                    others = right[:, :, None] if mode == second else rows[group.rows, None]
                    table[place] = (
                        signs[moved] ** (mode == second) * rows[group.rows, moved, None, None] * others
                    )
                sums = kernels.contract(
                    table.reshape(len(table), -1), cells, problem.fibres, apart, first, apart, 0
                )
                sums = sums[places[first]].reshape(len(own), -1, rank) * own[:, None]
                block[:, moved] = np.tensordot(left, sums, (0, 0))
            found[self._spans[numbers[first]], self._spans[numbers[second]]] += block.reshape(
                left.shape[1] * rank, -1
            )
        return found + found.T

    def row_blocks(self, core: Array) -> Array:
        """Return the row blocks of B core Bᵀ."""
        found, rank = [], self._solution.rank
        for basis, span in zip(self._bases, self._spans, strict=True):
            width = basis.shape[1]
            own = core[span, span].reshape(width, rank, width, rank).transpose(0, 2, 1, 3)
            found.append(_pairs(basis) @ own.reshape(width**2, -1))
        return np.vstack(found).reshape(-1, rank, rank)


def _pairs(basis: Array) -> Array:
    return (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)

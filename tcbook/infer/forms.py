"""A symmetric matrix over all parameters, stored as row blocks plus a part of low rank."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tcbook import kernels, progress
from tcbook.infer.mixing import Mixing
from tcbook.model.cp import Model
from tcbook.solve.normal_equations import block_diagonal

Array = np.ndarray
_LARGEST_GRID = 4000


@dataclass(frozen=True, eq=False)
class Form:
    """The matrix ``blocks + (left rightᵀ + right leftᵀ) / 2``."""

    blocks: Array
    left: Array
    right: Array

    def _by_row(self, matrix: Array) -> Array:
        return matrix.reshape(*self.blocks.shape[:2], matrix.shape[1])

    @cached_property
    def _plain_blocks(self) -> Array:
        product = self._by_row(self.left) @ self._by_row(self.right).mT
        return self.blocks + (product + product.mT) / 2

    @cached_property
    def diagonal_blocks(self) -> Array:
        return self._plain_blocks

    @cached_property
    def _grid(self) -> Array:
        product = self.left @ self.right.T
        if self.left is not self.right:
            product = (product + product.T) / 2
        return kernels.as_block_grid(product, self.blocks.shape[1])

    def plus(self, columns: Array) -> Form:
        """Add the columns times their transpose."""
        left = np.hstack([self.left, columns])
        return replace(
            self, left=left, right=left if self.left is self.right else np.hstack([self.right, columns])
        )

    def times(self, directions: Array) -> Array:
        """Multiply (rows, rank, k) directions."""
        flat = directions.reshape(len(self.left), -1)
        low_rank = self.left @ (self.right.T @ flat) + self.right @ (self.left.T @ flat)
        return self.blocks @ directions + self._by_row(low_rank) / 2

    def at_cells(self, model: Model, cells: Array) -> tuple[Array, Array]:
        """Return the quadratic form in each cell's gradient, and the (n, order) terms of its own rows."""
        rows, signs = model
        shares = kernels.block_forms(rows, cells, self._plain_blocks, signs)
        ones, size = np.ones(cells.shape[1]), len(self.left)
        if self.left.shape[1] == 0:
            return shares @ ones, shares
        if (
            size <= _LARGEST_GRID
            and self.left.shape[1] > model.rank
            and 100 * len(cells) * model.rank > size**2
        ):
            return shares @ ones + kernels.coupling_forms(rows, cells, self._grid, signs), shares
        total = kernels.block_forms(rows, cells, self.blocks, signs) @ ones
        left, right = (kernels.padded(self._by_row(side)) for side in (self.left, self.right))
        rows = kernels.padded(rows)
        for batch in kernels.batches(len(cells)):
            first = second = kernels.push_forward(rows, cells[batch], left, signs)
            if self.left is not self.right:
                second = kernels.push_forward(rows, cells[batch], right, signs)
            total[batch] += np.vecdot(first, second)
        progress.tick()
        return total, shares

    def at_gradients(self, gradients: Any) -> tuple[Array, Any]:
        """Return the quadratic form in each row of a sparse matrix, and each parameter's own term."""
        within = ((gradients @ block_diagonal(self.blocks)) * gradients).sum(axis=1)
        low_rank = np.vecdot(gradients @ self.left, gradients @ self.right)
        return within + low_rank, (gradients @ block_diagonal(self.diagonal_blocks)) * gradients


@dataclass(frozen=True, eq=False)
class MixedForm(Form):
    """A form plus B C Bᵀ, where B has the moves that mix components, and C is computed on first use.

    Cells do without that term. It is large for factors and sums, but in a cell it nearly cancels.
    """

    mixing: Mixing
    make_core: Callable[[], Array]

    @cached_property
    def _core(self) -> Array:
        return self.make_core()

    @cached_property
    def diagonal_blocks(self) -> Array:
        return self._plain_blocks + self.mixing.row_blocks(self._core)

    def times(self, directions: Array) -> Array:
        return super().times(directions) + self.mixing.directions(
            self._core @ self.mixing.coordinates(directions)
        )

    def at_gradients(self, gradients: Any) -> tuple[Array, Any]:
        (plain, terms), moves = super().at_gradients(gradients), self.mixing.of_gradients(gradients)
        return plain + np.vecdot(moves @ self._core, moves), terms

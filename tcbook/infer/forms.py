"""A symmetric matrix over all parameters, stored as row blocks plus a part of low rank."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tcbook import kernels, progress
from tcbook.model.cp import Model
from tcbook.solve.normal_equations import block_diagonal

Array = np.ndarray
LARGEST_DENSE = 8000


@dataclass(frozen=True, eq=False)
class Form:
    """The matrix ``blocks + (left rightᵀ + right leftᵀ) / 2``."""

    blocks: Array
    left: Array
    right: Array

    def _by_row(self, matrix: Array) -> Array:
        return matrix.reshape(*self.blocks.shape[:2], -1)

    @cached_property
    def diagonal_blocks(self) -> Array:
        product = self._by_row(self.left) @ self._by_row(self.right).mT
        return self.blocks + (product + product.mT) / 2

    @cached_property
    def _grid(self) -> Array:
        product = self.left @ self.right.T
        if self.left is not self.right:
            product = (product + product.T) / 2
        return kernels.as_block_grid(product, self.blocks.shape[1])

    def plus(self, columns: Array) -> Form:
        """Add the columns times their transpose."""
        return Form(self.blocks, np.hstack([self.left, columns]), np.hstack([self.right, columns]))

    def times(self, directions: Array) -> Array:
        """Multiply (rows, rank, k) directions."""
        flat = directions.reshape(len(self.left), -1)
        low_rank = self.left @ (self.right.T @ flat) + self.right @ (self.left.T @ flat)
        return self.blocks @ directions + self._by_row(low_rank) / 2

    def at_cells(self, model: Model, cells: Array) -> tuple[Array, Array]:
        """Return the quadratic form in each cell's gradient, and the (n, order) terms of its own rows."""
        rows, signs = model
        shares = kernels.block_forms(rows, cells, self.diagonal_blocks, signs)
        ones, size = np.ones(cells.shape[1]), len(self.left)
        if size <= LARGEST_DENSE and 100 * len(cells) * model.rank > size**2:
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

"""The errors of singular vectors, which also turn within their span: the more, the closer their values.

For the matrix U diag(s) Vᵀ, write a = Uᵀ δM V. Column k of U then gains a share
(a_jk + a_kj) / 2(s_k − s_j) + (a_jk − a_kj) / 2(s_k + s_j) of column j.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tcbook.infer.covariance import Covariance, Spread
from tcbook.infer.mixing import Mixing

Array = np.ndarray
_SURE = 2.45  # standard errors that a gap must span; noise alone opens such a gap once in twenty
_LOST = 0.6  # the standard error of a share where any turn is possible


class Turns(NamedTuple):
    """What stands for 1 / (s_k − s_j), what large turns take from a column, and how far values repel."""

    gains: Array
    bends: Array
    shifts: Array


class SingularCovariance(Covariance):
    @cached_property
    def _moves(self) -> Mixing:
        layout = self._solution.problem.layout
        units = layout.unit_columns(self._solution.model.rows)
        return Mixing(self._solution, [units[group.rows] for group in layout.groups])

    @cached_property
    def _values(self) -> Array:
        model = self._solution.model
        return self._solution.problem.layout.strengths(model.rows) * model.signs

    def _maps(self, mode: int) -> tuple[Any, Any, Any]:
        """Return sparse maps from the moves to Uᵀ δU, and to the symmetric and antisymmetric parts of a."""
        layout, (rows, signs) = self._solution.problem.layout, self._solution.model
        rank, every = len(signs), sparse.eye_array(self._moves.size, format="csr")
        places = np.arange(self._moves.size).reshape(-1, rank, rank)
        own, other = (0 if layout.group(each) is layout.groups[0] else 1 for each in (mode, 1 - mode))
        norms, flipped = layout.norms(rows), places[0].T.ravel()
        along = every[places[own].ravel()]
        changes = along * np.tile(signs * norms[other], rank)[:, None]
        changes += every[places[other].T.ravel()] * np.repeat(signs * norms[own], rank)[:, None]
        changes = changes.tocsr()
        return (
            along * np.tile(1 / norms[own], rank)[:, None],
            (changes + changes[flipped]) / 2,
            (changes - changes[flipped]) / 2,
        )

    def _columns(self, shares: Any) -> Iterator[tuple[Array, Array]]:
        """For each column of a map's square result, yield its covariance with the rows and the result."""
        rank, shares = self._solution.rank, shares.tocsr()
        for column in range(rank):
            with_rows = self._form.times(self._moves.directions(shares[column::rank].toarray().T))
            yield with_rows, (shares @ self._moves.coordinates(with_rows)).reshape(rank, rank, rank)

    @cached_property
    def _turns(self) -> Turns:
        """Bound each angle by Fieller's rule, which holds however small the true gap is."""
        among = (np.diag(each[:, k]) for k, (_, each) in enumerate(self._columns(self._maps(0)[1])))
        errors, gaps = (
            np.sqrt(np.maximum(np.column_stack(list(among)), 1e-200)),
            self._values - self._values[:, None],
        )
        sines, others = 2 * _SURE * errors / (np.abs(gaps) + 1e-100), 1 - np.eye(len(gaps))
        angles = np.arcsin(np.minimum(sines, 1)) / 2 * others
        sizes, lost = np.sin(angles) / _SURE, (sines >= 1) * others
        shifts = gaps / 2 * np.minimum(sines, 1) ** 2
        return Turns(
            np.copysign(np.maximum(sizes, _LOST * lost), gaps) / errors,
            np.maximum((1 - np.cos(angles).prod(axis=0)) / _SURE, _LOST * lost.max(axis=0)),
            shifts.sum(axis=0),
        )

    def _within_span(self, mode: int) -> Any:
        """Return the map to C, where the unit factor changes by δU − U C if δU is the change in its rows."""
        along, symmetric, antisymmetric = self._maps(mode)
        sums = np.abs(self._values) + np.abs(self._values)[:, None]
        return along - symmetric * self._turns.gains.reshape(-1, 1) - antisymmetric / sums.reshape(-1, 1)

    def _unit_rows(self, mode: int) -> Array:
        own = self._solution.problem.layout.group(mode).rows
        norms = np.linalg.norm(rows := self._solution.model.rows[own], axis=0)
        unit, covariance = rows / norms, self._form.diagonal_blocks[own] / np.outer(norms, norms)
        for column, (with_rows, among) in enumerate(self._columns(self._within_span(mode))):
            mixed = np.vecdot(with_rows[own], unit[:, None]) / norms
            covariance[:, :, column] += np.vecdot(np.tensordot(unit, among, 1), unit[:, None]) - mixed
            covariance[:, column] -= mixed
            covariance[:, column, column] += (self._turns.bends[column] * unit[:, column]) ** 2
        return covariance

    def of_scaled_rows(self, gradients: Any, rows: Array, mode: int) -> Spread:
        layout, rank = self._solution.problem.layout, self._solution.rank
        norms = np.linalg.norm(self._solution.model.rows[layout.group(mode).rows], axis=0)
        variance, degrees = (array.reshape(rows.shape) for array in self._linearized(gradients))
        for column, (with_rows, among) in enumerate(self._columns(self._within_span(mode))):
            scaled, mixed = (
                rows * norms[column] / norms,
                gradients[column::rank] @ with_rows.reshape(-1, rank),
            )
            variance[:, column] += np.vecdot(scaled @ among[:, column] - 2 * mixed, scaled)
        return Spread(np.maximum(variance, 0) + (self._turns.bends * rows) ** 2, degrees)

    def of_log_strengths(self) -> Spread:
        variance, degrees = super().of_log_strengths()
        return Spread(variance + (self._turns.shifts / self._values) ** 2, degrees)

    def _harmless(self, rows: Array, change: Array) -> Array:
        return np.linalg.lstsq(rows, change)[0]

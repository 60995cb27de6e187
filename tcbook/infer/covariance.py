"""The leverage-corrected sandwich, its degrees of freedom, and what the data leave undetermined."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tcbook import kernels
from tcbook.infer.correlated import correlated_errors
from tcbook.infer.inverses import ExactInverse, prefers_exact
from tcbook.infer.structured import StructuredInverse
from tcbook.model.layout import crossing
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
_FLAT = 1e-6  # relative change along the flat direction, above which a quantity is undetermined
_MOST_LEVERAGE = 0.999


class Spread(NamedTuple):
    """Variances, infinite where the data say nothing, and their Satterthwaite degrees of freedom."""

    variance: Array
    degrees: Array


def corrected_squares(residuals: Array, weights: Array, leverages: Array, variance: float) -> Array:
    """Return w e² / (1 − h), which estimates the weighted noise variance of each cell."""
    squares = weights * residuals**2 / (1 - np.clip(leverages, 0, _MOST_LEVERAGE))
    # The fit passes through a cell of leverage near 1, whose residual then says nothing of its noise.
    blind = np.clip(10 * leverages - 9, 0, 1)
    return squares + blind * np.maximum(variance - squares, 0)


def row_degrees(effective_counts: Array, counts: Array) -> Array:
    """Return the degrees of freedom of each parameter's variance.

    Satterthwaite's count matches two moments of a weighted sum of squares, and overstates its lower tail,
    which is what makes an interval miss. A fifth of the way to the plain count, in logarithms, mends that.
    """
    spare = np.maximum(counts - effective_counts.shape[1], 1)[:, None]
    return np.minimum(effective_counts, spare) ** 0.8 * spare**0.2


class Covariance:
    """A⁻¹ (Jᵀ diag(w²e² / (1 − h)) J + B) A⁻¹, with A = JᵀWJ plus the penalties on the rows.

    B is the mean square of the penalties' pull, for rows drawn from the prior. Correlated noise takes its
    share of the diagonal, and adds a term of its own.
    """

    def __init__(self, solution: Solution, parts: Array | None = None, *, method: type | None = None) -> None:
        self._solution = solution
        problem, model, layout = solution.problem, solution.model, solution.problem.layout
        inverse = (method or (ExactInverse if prefers_exact(solution) else StructuredInverse))(solution)
        self.is_reliable = inverse.is_reliable
        leverages = inverse.leverages()
        squares = corrected_squares(solution.residuals, problem.weights, leverages, solution.variance)
        if problem.censoring:
            squares[problem.censoring.cells] = solution.variance  # a stand-in's residual is not its noise
        correlation = problem.noise.correlation
        white = 1 - correlation.share if correlation else 1.0
        self._form = inverse.sandwich(white * problem.weights * squares, solution.bias)
        if correlation:
            self._form = self._form.plus(
                correlated_errors(solution, correlation, inverse.form(), leverages.mean())
            )
        self._degrees = row_degrees(
            kernels.effective_counts(
                model.rows, problem.cells, problem.weights, solution.inverse_blocks, model.signs
            ),
            layout.counts,
        )
        prior = layout.by_row(layout.by_group(model.rows**2) / layout.sizes[:, None])
        variances = np.minimum(solution.variance * normal.diagonal(solution.inverse_blocks), prior)
        self._squares, self._row_variances = kernels.padded(model.rows**2), kernels.padded(variances)
        self._inverse, self._parts, self._noisiness = inverse, parts, (1 / self._degrees).mean(axis=1)

    @cached_property
    def _flat(self) -> Array | None:
        return _flat_direction(self._solution, self._inverse) if self._inverse.may_be_singular else None

    def of_cells(self, cells: Array) -> Spread:
        model, ones = self._solution.model, np.ones(cells.shape[1])
        variance, shares = self._form.at_cells(model, cells)
        degrees = _satterthwaite(shares @ ones, (shares**2 * self._noisiness.take(cells)) @ ones)
        # Products of two rows' errors are all the error that a cell near zero has.
        products = kernels.product_variances(self._squares, self._row_variances, cells)
        variance = np.maximum(variance, 0) + products
        # Where products matter, the gradient is itself uncertain, and with it the variance.
        degrees = np.maximum(1 / (1 / degrees + products / (2 * variance + 1e-300)), 1)
        variance[self.undetermined(cells)] = np.inf
        return Spread(variance, degrees)

    def undetermined(self, cells: Array) -> Array:
        """Mark the cells that could change while no observed cell does, or that lie between parts."""
        unknown, problem = self.between_parts(cells), self._solution.problem
        if problem.censoring:  # limits bound such a row from one side only
            unknown |= (problem.measured < self._solution.rank)[cells].any(axis=1)
        if self._inverse.may_free_cells and self._flat is not None:
            rows, signs = self._solution.model
            unknown |= np.abs(kernels.push_forward(rows, cells, self._flat, signs)) > _FLAT
        return unknown

    def between_parts(self, cells: Array) -> Array:
        """Mark the cells between parts of the tensor that too few observations link."""
        return np.zeros(len(cells), dtype=bool) if self._parts is None else crossing(self._parts, cells)

    def of_gradients(self, gradients: Any) -> Spread:
        """Return the spread of the functions whose gradients are the rows of a sparse matrix."""
        variance, degrees = self._linearized(gradients)
        if self._flat is not None:
            typical = abs(gradients) @ np.abs(self._solution.model.rows).ravel()
            variance[np.abs(gradients @ self._flat.ravel()) > _FLAT * typical] = np.inf
        return Spread(variance, degrees)

    def _linearized(self, gradients: Any) -> Spread:
        size, rank = self._degrees.shape
        variance, terms = self._form.at_gradients(gradients)
        terms = terms.tocoo()
        shares = type(terms)(
            (terms.data, (terms.row, terms.col // rank)), shape=(len(variance), size)
        ).tocsr()
        degrees = _satterthwaite(shares.sum(axis=1), (shares * shares) @ self._noisiness)
        return Spread(np.maximum(variance, 0), degrees)

    def _with_norms(self, mode: int) -> tuple[Array, Array, Array]:
        """Return the lengths of a factor's columns, their covariance with all rows, and among themselves."""
        layout, rows = self._solution.problem.layout, self._solution.model.rows
        own = layout.group(mode).rows
        norms, along = np.linalg.norm(rows[own], axis=0), np.zeros(self._form.blocks.shape)
        normal.diagonal(along)[own] = rows[own] / norms
        with_rows = self._form.times(along)
        return norms, with_rows, np.einsum("iaa,iab->ab", along, with_rows)

    def of_scaled_rows(self, gradients: Any, rows: Array, mode: int) -> Spread:
        """Return the spread of new ``rows`` with these gradients, relative to the lengths of a factor."""
        norms, with_rows, among_norms = self._with_norms(mode)
        variance, degrees = (array.reshape(rows.shape) for array in self._linearized(gradients))
        mixed = (gradients @ with_rows.reshape(-1, len(norms))).reshape(*rows.shape, -1)
        unit = rows / norms
        variance += unit**2 * np.diag(among_norms) - 2 * unit * normal.diagonal(mixed)
        return Spread(np.maximum(variance, 0), degrees)

    def _unit_rows(self, mode: int) -> Array:
        group, rows = self._solution.problem.layout.group(mode), self._solution.model.rows
        norms, with_rows, among_norms = self._with_norms(mode)
        unit = rows[group.rows] / norms
        mixed = with_rows[group.rows] * unit[:, None, :]
        covariance = self._form.diagonal_blocks[group.rows] - mixed - mixed.mT
        covariance += unit[:, :, None] * among_norms * unit[:, None, :]
        return covariance / np.outer(norms, norms)

    def _harmless(self, rows: Array, change: Array) -> Array:
        """Return C, such that ``rows`` times C is the part of a change that other factors can undo."""
        return np.diag((rows * change).sum(axis=0) / np.maximum((rows**2).sum(axis=0), 1e-300))

    def of_unit_rows(self, mode: int) -> Spread:
        """Return the (size, rank, rank) covariance of the rows of a factor with unit columns."""
        group, rows = self._solution.problem.layout.group(mode), self._solution.model.rows
        covariance = self._unit_rows(mode)
        variances = normal.diagonal(covariance)
        np.maximum(variances, 0, out=variances)
        thin = self._thin_rows()[group.rows]
        variances[thin | self._is_divided()] = np.inf
        if self._flat is not None:
            change, firm = self._firm(self._flat)[group.rows], self._firm(rows)[group.rows]
            turned = change - firm @ self._harmless(firm, change)
            loose = np.abs(turned).max(axis=0) > _FLAT * np.abs(rows[group.rows]).max(axis=0)
            variances[:, loose] = np.inf
        return Spread(covariance, self._degrees[group.rows])

    def of_log_strengths(self) -> Spread:
        """Return the spread of the logarithm of each component's weight."""
        layout, rows = self._solution.problem.layout, self._solution.model.rows
        slopes = rows * layout.by_row(layout.sharing[:, None] / layout.norms(rows) ** 2)
        along = slopes[:, :, None] * np.eye(rows.shape[1])
        variance = np.maximum(np.einsum("iab,iab->b", along, self._form.times(along)), 0)
        if self._flat is not None:
            firm, change = self._firm(rows), self._firm(self._flat)
            stretch = [np.diag(self._harmless(firm[each.rows], change[each.rows])) for each in layout.groups]
            variance[np.abs(layout.sharing @ stretch) > _FLAT] = np.inf
        variance[:] = np.inf if self._is_divided() else variance
        shares = slopes**2 * normal.diagonal(self._form.diagonal_blocks)
        return Spread(variance, _satterthwaite(shares.sum(axis=0), (shares**2 / self._degrees).sum(axis=0)))

    def _thin_rows(self) -> Array:
        """Mark the rows with fewer measured cells than components, and those outside the largest part."""
        thin = self._solution.problem.measured < self._solution.rank
        return thin if self._parts is None else thin | (self._parts != np.bincount(self._parts).argmax())

    def _is_divided(self) -> bool:
        """Say whether so much lies outside the largest part that the columns' lengths are unknown."""
        return self._parts is not None and int(np.bincount(self._parts).max()) < 0.98 * len(self._parts)

    def _firm(self, flat: Array) -> Array:
        """Leave out the thin rows, whose prior variance covers their part in the columns' lengths."""
        return np.where(self._thin_rows()[:, None], 0, flat)


def _satterthwaite(total: Array, squares: Array) -> Array:
    return np.maximum(np.divide(total**2, squares, out=np.ones_like(total), where=squares > 0), 1)


def _flat_direction(solution: Solution, inverse: ExactInverse | StructuredInverse) -> Array | None:
    """Return a random direction that changes no observed cell, beyond the free scales, if there is one.

    Whatever changes along it is not determined by the data, be the cause a slice with too few cells, parts
    that nothing links, or factors that are not unique. Inverse iteration removes all other directions.
    """
    rows, shift = solution.model.rows, kernels.jitter(solution.blocks)
    solve = inverse.unridged_solver(shift)
    typical = np.sqrt(np.mean(rows**2, axis=0))
    direction = typical * np.random.default_rng(0).standard_normal(rows.shape)
    for _ in range(4):
        direction = solve(shift * direction)
        if (np.abs(direction) < _FLAT * typical).all():
            return None
    return direction

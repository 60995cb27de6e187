"""The inverse of a large JᵀWJ, in time linear in the cells: the row blocks, and three corrections.

The moves that mix components are solved exactly among themselves. A few more directions are loose where
parts of the tensor are weakly linked; Lanczos's iteration finds them. All other couplings are weak, and
inflate each factor's row blocks by one number, which the same iteration measures.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from tcbook import kernels, progress
from tcbook.infer.forms import Form, MixedForm
from tcbook.infer.inverses import gauge
from tcbook.infer.mixing import Mixing, spans
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
Operator = Callable[[Array], Array]
_MOST_STEPS = 60
_MOST_PRODUCTS = 1500
_ALIKE = 0.7  # a cosine between two columns, from which on a move can be loose
_CLEAR = 0.75  # of the least eigenvalue that weak couplings give
_UNSEEN = 1e-4  # of the share of a probe that one direction has
_SHRINKAGE = 20  # parameters; a factor with fewer has its inflation from the others


class Ritz(NamedTuple):
    """Eigenvalues of the inverse so far times the matrix, which would be 1 were it exact.

    The probe is ``duals`` times ``shares``, and the inverse so far turns the duals into the vectors.
    """

    values: Array
    vectors: Array
    duals: Array
    shares: Array


class StructuredInverse:
    def __init__(self, solution: Solution) -> None:
        bases, likeness = spans(solution)
        self._solution, self._mixing, self._gauge = solution, Mixing(solution, bases), gauge(solution)
        self._jitter, ridged = kernels.jitter(solution.blocks), solution.blocks + solution.penalties
        self._blocks, self._roots = (
            _shifted(ridged, self._jitter),
            kernels.inverse_roots(ridged, self._jitter),
        )
        self._inverse_blocks = self._roots.mT @ self._roots
        self._apart = list(map(normal.positive_inverse, self._mixing.within_rows(self._blocks)))
        self._loose, self.is_reliable = np.zeros((solution.model.rows.size, 0)), False
        if likeness < _ALIKE:  # if nothing else is loose either, cells need no solve among the moves
            self.is_reliable, self._inflation = self._probed(-block_diag(*self._apart), 0)
        if not self.is_reliable:
            self.is_reliable, self._inflation = self._probed(
                self._together - block_diag(*self._apart), _MOST_PRODUCTS
            )

    @cached_property
    def _coupled(self) -> Array:
        fixing = self._mixing.of_gradients(self._gauge)
        return self._mixing.between_rows(self._solution.problem.weights) + fixing.T @ fixing

    @cached_property
    def _together(self) -> Array:
        """The inverse among the moves. That without the couplings between rows is ``_apart``."""
        return normal.positive_inverse(block_diag(*self._mixing.within_rows(self._blocks)) + self._coupled)

    @cached_property
    def may_free_cells(self) -> bool:
        """Whether a row or a loose direction could be free, but for the prior."""
        unridged = normal.diagonal(kernels.inverse_blocks(self._solution.blocks, self._jitter))
        return bool(self._loose.size or (self._jitter * unridged).max() > 1e-4)

    @cached_property
    def may_be_singular(self) -> bool:
        """Whether that holds for a move too, as it cannot if the prior has a small share in all of them."""
        prior = block_diag(*self._mixing.within_rows(self._blocks - self._solution.blocks))
        return self.may_free_cells or bool(np.vdot(prior, self._together) > 0.5)

    def _product(self, direction: Array, added: Array) -> Array:
        """Multiply by JᵀWJ with its gauge fixed, plus some row blocks."""
        progress.tick()
        fixing = (self._gauge @ direction.ravel() @ self._gauge).reshape(direction.shape)
        return self._solution.normal_product(direction) + fixing + kernels.times_blocks(added, direction)

    def _solver(self, inverse_blocks: Array, core: Array) -> Operator:
        def solve(right: Array) -> Array:
            mixed = self._mixing.directions(core @ self._mixing.coordinates(right[:, :, None]))[:, :, 0]
            loose = (self._loose @ (right.ravel() @ self._loose)).reshape(right.shape)
            return kernels.times_blocks(inverse_blocks, right) + mixed + loose

        return solve

    def _probed(self, core: Array, most: int) -> tuple[bool, Array]:
        """Gather loose directions. Say if ``most`` products found all, and give each group's inflation."""
        solution, rng = self._solution, np.random.default_rng(0)
        added, solve = self._blocks - solution.blocks, self._solver(self._inverse_blocks, core)
        known, duals, products, apart = self._loose, self._loose, 0, block_diag(*self._apart)
        while True:
            probe = kernels.times_blocks(
                self._blocks @ self._roots.mT, rng.standard_normal(self._jitter.shape)
            )
            moves = self._mixing.directions(apart @ self._mixing.coordinates(probe[:, :, None]))
            probe -= kernels.times_blocks(self._blocks, moves[:, :, 0])
            probe -= (duals @ np.linalg.solve(known.T @ duals, probe.ravel() @ known)).reshape(probe.shape)
            values, vectors, their_duals, shares = _lanczos(
                lambda each: self._product(each, added), solve, probe
            )
            plain = probe * kernels.times_blocks(self._inverse_blocks, probe)
            # Weak couplings spread the values by Marchenko and Pastur's law. Its edge is set by each factor
            # alike: most directions of a long one are coupled to nothing.
            coupled = shares * (1 - values)
            square = self._by_group((vectors @ coupled) * (their_duals @ coupled), plain).mean()
            loose = values < max(max(1 - np.sqrt(2 * square), 0) ** 2 * _CLEAR, 0.02)
            if not loose.any() or (products := products + len(values)) > most:
                break
            known, duals = np.hstack([known, vectors[:, loose]]), np.hstack([duals, their_duals[:, loose]])
            self._loose = np.hstack([self._loose, vectors[:, loose] * np.sqrt(1 / values[loose] - 1)])
        # Of 1 / λ = 1 + (1 − λ) + (1 − λ)² / λ, the middle term is zero on average, and only adds noise.
        rest = vectors @ (shares * (1 - values) ** 2 / values)
        return not loose.any(), 1 + self._by_group(probe.ravel() * rest, plain)

    def _by_group(self, gained: Array, plain: Array) -> Array:
        """Return the ratio of the two sums over each group's parameters."""
        layout = self._solution.problem.layout
        gained, plain = (
            layout.by_group(each.reshape(layout.size, -1)).sum(axis=1) for each in (gained, plain)
        )
        overall = gained.sum() / (plain.sum() + 1)
        return np.maximum(gained + _SHRINKAGE * overall, 0) / (plain + _SHRINKAGE)

    def unridged_solver(self, shift: Array) -> Operator:
        blocks = _shifted(self._solution.blocks, shift)
        within = self._mixing.within_rows(blocks)
        core = normal.positive_inverse(block_diag(*within) + self._coupled)
        core -= block_diag(*map(normal.positive_inverse, within))
        solve = self._solver(kernels.inverse_blocks(self._solution.blocks, shift), core)
        added = _shifted(np.zeros(blocks.shape), shift)
        return lambda right: (
            normal.conjugate_gradients(
                lambda each: self._product(each, added), solve, right, 1e-12, 300
            ).solution
        )

    @cached_property
    def _leverages_and_inflations(self) -> tuple[Array, Array]:
        """Share a factor's inflation among its rows, by how much of their cells the other rows take up."""
        problem, (rows, signs) = self._solution.problem, self._solution.model
        layout, leverages = problem.layout, np.empty(len(problem.values))
        held, lost = np.zeros((2, layout.size))
        inflation = layout.by_row(self._inflation)[problem.cells[0]]
        for batch in kernels.batches(len(leverages), max(2**14, layout.size)):
            own = kernels.block_forms(rows, cells := problem.cells[batch], self._inverse_blocks, signs)
            own = np.clip(own * problem.weights[batch, None], 0, 1 - 1e-6)
            # A row's odds are the variance that it would pass to the cell, were that left out.
            odds = own / (1 - own)
            total = odds @ inflation
            leverages[batch], others = total / (1 + total), total[:, None] - odds * inflation
            held += layout.totals(cells.reshape(-1, 1), own.ravel())
            lost += layout.totals(cells.reshape(-1, 1), (own * others / (1 + others)).ravel())
        shares = lost / np.maximum(held - lost, 1e-6 * held + 1e-300)
        scales = (self._inflation - 1) * layout.by_group(held) / (layout.by_group(held * shares) + 1e-300)
        return leverages, (1 + shares * layout.by_row(scales))[:, None, None]

    def leverages(self) -> Array:
        return self._leverages_and_inflations[0]

    def _form(self, meat: Array, left: Array, among_moves: Callable[[], Array]) -> Form:
        """Replace the part of the row blocks that lies along the moves by what the moves have together."""
        meat = self._leverages_and_inflations[1] * meat

        def core() -> Array:
            apart = (a @ m @ a for a, m in zip(self._apart, self._mixing.within_rows(meat), strict=True))
            return self._inflation.mean() * among_moves() - block_diag(*apart)

        return MixedForm(
            self._inverse_blocks @ meat @ self._inverse_blocks, left, self._loose, self._mixing, core
        )

    def form(self) -> Form:
        return self._form(self._blocks, self._loose, lambda: self._together)

    def sandwich(self, weights: Array, bias: Array) -> Form:
        """Return A⁻¹ M A⁻¹ for M = Jᵀ diag(weights) J plus the row blocks ``bias``."""
        solution = self._solution
        problem, (rows, signs) = solution.problem, solution.model
        blocks, left = kernels.row_blocks(rows, problem.cells, weights, signs) + bias, self._loose
        if left.size:  # with A⁻¹ = P + LLᵀ, the terms that are not P M P
            loose = left.reshape(*rows.shape, -1)
            forces = kernels.normal_product(rows, problem.cells, weights, loose, signs) + bias @ loose
            core = self._together - block_diag(*self._apart)
            moved = self._inverse_blocks @ forces + self._mixing.directions(
                core @ self._mixing.coordinates(forces)
            )
            left = 2 * moved.reshape(left.shape) + left @ (left.T @ forces.reshape(left.shape))

        def among_moves() -> Array:
            meat = block_diag(*self._mixing.within_rows(blocks)) + self._mixing.between_rows(weights)
            return self._together @ meat @ self._together

        return self._form(blocks, left, among_moves)


def _shifted(blocks: Array, shift: Array) -> Array:
    return blocks + shift[:, :, None] * np.eye(shift.shape[1])


def _lanczos(product: Operator, solve: Operator, probe: Array) -> Ritz:
    """Iterate until the probe is solved for so well that no single direction can hide in the rest."""
    vectors, duals = np.empty((2, _MOST_STEPS, probe.size))
    matrix, dual, lengths = np.zeros((_MOST_STEPS, _MOST_STEPS)), probe, []
    for step in range(_MOST_STEPS + 1):
        vector = solve(dual)
        lengths.append(np.sqrt(max(np.vdot(vector, dual), 1e-300)))
        if step:
            values, rotation = np.linalg.eigh(matrix[:step, :step])
            values, shares = np.maximum(values, 1e-9), lengths[0] * rotation[0]
            if step == _MOST_STEPS or (lengths[-1] * rotation[-1] @ (shares / values)) ** 2 < _UNSEEN:
                break
        vectors[step], duals[step] = vector.ravel() / lengths[-1], dual.ravel() / lengths[-1]
        image = product(vector / lengths[-1]).ravel()
        matrix[step, : step + 1] = vectors[: step + 1] @ image
        dual = (image - matrix[step, : step + 1] @ duals[: step + 1]).reshape(probe.shape)
    return Ritz(values, vectors[:step].T @ rotation, duals[:step].T @ rotation, shares)

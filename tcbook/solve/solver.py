"""Damped Gauss-Newton for weighted, ridged CP least squares, with any symmetry."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tcbook import kernels, progress
from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.solve import normal_equations as normal

Array = np.ndarray
ROUNDING_VARIANCE = 1e-26  # in data of unit size, a smaller residual variance is rounding error
_MOST_STEPS = 300
_MOST_ROUGH_STEPS = 60
_MOST_CONJUGATE_STEPS = 100


@dataclass(frozen=True, eq=False)
class Solution:
    """A model, with its residuals and row blocks in a problem."""

    problem: Problem
    model: Model
    converged: bool = False

    @property
    def rank(self) -> int:
        return self.model.rank

    @cached_property
    def linearization(self) -> kernels.Linearization:
        return self.problem.linearize(self.model)

    @property
    def residuals(self) -> Array:
        return self.linearization.residuals

    @property
    def blocks(self) -> Array:
        return self.linearization.blocks

    @cached_property
    def loss(self) -> float:
        """The weighted sum of squared residuals."""
        return float(np.einsum("n,n,n->", self.problem.weights, self.residuals, self.residuals))

    @cached_property
    def variance(self) -> float:
        """The noise variance of a cell of weight 1."""
        return max(self.loss / self.problem.spare_cells(self.rank), ROUNDING_VARIANCE)

    @property
    def exact(self) -> bool:
        return self.variance < 1e6 * ROUNDING_VARIANCE

    @cached_property
    def penalty(self) -> float:
        return self.problem.penalty(self.rank, self.variance)

    @cached_property
    def shift(self) -> Array:
        """The diagonal that is added to JᵀWJ."""
        return self.penalty + normal.jitter(self.blocks)

    @cached_property
    def inverse_blocks(self) -> Array:
        return kernels.inverse_blocks(self.blocks, self.shift)

    def objective(self, penalty: float) -> float:
        return self.loss + penalty * float(np.vdot(self.model.rows, self.model.rows))

    def normal_product(self, directions: Array) -> Array:
        """Return JᵀWJ times one direction or several."""
        problem, model = self.problem, self.model
        return kernels.normal_product(model.rows, problem.cells, problem.weights, directions, model.signs)

    def finished(self, converged: bool) -> Solution:
        """Return a copy with the verdict, which keeps what has been computed."""
        copy = Solution(self.problem, self.model)
        vars(copy).update(vars(self), converged=converged)
        return copy


def solve(problem: Problem, start: Model | Solution, *, rough: bool = False) -> Solution:
    """Descend from ``start`` until a step is negligible beside the standard errors.

    The ridge follows the residual variance, so it is strong while the fit is poor and fades as the fit
    improves. Components that it shrinks to nothing are removed. ``rough`` stops early, for a search.
    A ``Solution`` as the start is taken to be near the optimum.
    """
    if isinstance(start, Solution):
        current, damping = start if start.problem is problem else Solution(problem, start.model), 1e-5
    else:
        penalty = problem.penalty(
            start.rank, np.average((problem.values - start.at(problem.cells)) ** 2, weights=problem.weights)
        )
        current, damping = _settle(problem, _swept(problem, start, 0.1 * penalty), 0.0), 1e-2
    stepper, growth = _Stepper(problem, current.rank), 4.0
    curved = False
    for number in range(_MOST_ROUGH_STEPS if rough else _MOST_STEPS):
        progress.tick()
        if current.rank == 0 or current.variance <= ROUNDING_VARIANCE:
            return current.finished(True)
        model, penalty = current.model, current.penalty
        # A step's gain over the variance is its squared length in standard errors.
        parameters = problem.layout.parameters(model.rank)
        negligible = current.variance * (0.01 + 2e-4 * parameters)
        tolerance = max(negligible, 1e-3 * current.loss) if rough else negligible
        descent = current.linearization.descent - penalty * model.rows
        # While the problem has shown no narrow valley, the row blocks alone can vouch for convergence.
        if number and not curved:
            remaining = 2 * np.vdot(descent, normal.times_blocks(current.inverse_blocks, descent))
            if remaining < tolerance:
                return current.finished(bool(remaining < negligible))
        brake = damping * normal.diagonal(current.blocks).mean(axis=1, keepdims=True)
        shift = current.shift + brake
        if problem.nonnegative:
            step = stepper.bounded_step(current, descent, shift, tolerance)
        else:
            step = stepper.step(current, descent, shift, tolerance)
        expected = float(np.vdot(step, descent + brake * step))
        if 0 <= expected < negligible and damping < 1e-2:
            return current.finished(True)
        curved |= stepper.is_laboured
        rows = np.maximum(model.rows + step, 0) if problem.nonnegative else model.rows + step
        moved = Model(rows, model.signs)
        trial = _settle(problem, _swept(problem, moved, penalty) if curved else moved, current.variance)
        gain = current.objective(penalty) - trial.objective(penalty)
        curved |= gain < 0.7 * expected
        if gain > 0:
            current, growth = trial, 4.0
            damping *= max(0.1, 1 - (2 * min(gain / max(expected, 1e-300), 1) - 1) ** 3)
        else:
            damping, growth = max(damping, 1e-7) * growth, 2 * growth
        if curved and 0 <= expected < tolerance:
            return current.finished(expected < negligible)
    return current.finished(False)


def _swept(problem: Problem, model: Model, penalty: float) -> Model:
    """Refit each unshared factor given the others.

    Correlated components make a curved valley, which a straight step leaves. This brings it back.
    """
    rows = model.rows.copy()
    for group in problem.layout.groups:
        if len(group.modes) > 1:
            break
        regression = kernels.regress(
            rows, problem.cells, problem.values, problem.weights, group.modes[0], model.signs
        )
        blocks, products = (array[group.rows] for array in regression)
        own, jitter = rows[group.rows], normal.jitter(blocks)
        products += jitter * own  # so that the jitter holds a row back, and does not bias it
        if problem.nonnegative:
            normal.diagonal(blocks)[:] += penalty + jitter
            for a in [*range(model.rank)] * 3:
                own[:, a] = np.maximum(
                    own[:, a] + (products[:, a] - np.vecdot(blocks[:, a], own)) / blocks[:, a, a], 0
                )
        else:
            roots = kernels.inverse_roots(blocks, penalty + jitter)
            own[:] = normal.times_blocks(roots.mT, normal.times_blocks(roots, products))
    return Model(rows, model.signs)


def _settle(problem: Problem, model: Model, variance: float) -> Solution:
    """Balance the factors, and remove components too small to see."""
    layout = problem.layout
    strengths = layout.strengths(model.rows)
    energy = strengths**2 * (len(problem.values) / math.prod(layout.lengths))
    balanced = Model(layout.with_strengths(model.rows, strengths), model.signs)
    return Solution(problem, balanced.select(energy > 1e-8 * max(variance, ROUNDING_VARIANCE)))


class _Stepper:
    """Takes steps by conjugate gradients until they prove dearer than elimination."""

    def __init__(self, problem: Problem, rank: int) -> None:
        self._budget = _cost_of_elimination(problem, rank)
        self._eliminating = self.is_laboured = self._budget < 4
        self._columns: tuple[Solution, Array] | None = None

    def step(self, current: Solution, descent: Array, shift: Array, tolerance: float) -> Array:
        if self._eliminating:
            if self._columns is None or self._columns[0] is not current:
                problem = current.problem
                self._columns = (
                    current,
                    normal.dense_columns(problem, current.model, problem.weights, current.blocks),
                )
            return normal.Elimination(self._columns[1], current.blocks, shift).solve(descent)
        step, iterations = normal.conjugate_gradients(
            lambda direction: current.normal_product(direction) + shift * direction,
            kernels.inverse_blocks(current.blocks, shift),
            descent,
            # A step that would end the fit must first look harder for flat valleys.
            lambda gain: 1e-2 if gain > tolerance else 1e-3,
            int(min(2 * self._budget, _MOST_CONJUGATE_STEPS)),
        )
        self._eliminating = iterations > self._budget
        self.is_laboured |= iterations > 5
        return step

    def bounded_step(self, current: Solution, descent: Array, shift: Array, tolerance: float) -> Array:
        """Hold the entries at zero that the gradient, or else the step, would take below it."""
        at_zero = current.model.rows <= 0
        held = at_zero & (descent < 0)
        stiff = 1e10 * normal.diagonal(current.blocks).max()
        for _ in range(3):
            step = self.step(current, descent * ~held, shift + stiff * held, tolerance) * ~held
            if not (blocked := at_zero & (step < 0)).any():
                break
            held |= blocked
        return step


def _cost_of_elimination(problem: Problem, rank: int) -> float:
    """Estimate the time of an exact step, in products with JᵀWJ. Both sides are in nanoseconds."""
    layout, cells = problem.layout, len(problem.values)
    size, kept = normal.dense_shape(layout, rank)
    if size * kept > normal.MOST_DENSE_ENTRIES:
        return math.inf
    order, lanes = layout.order, math.ceil(rank / 4)
    assembly = cells * order * (order - 1) / 2 * (2 + 0.5 * rank * lanes)
    factorization = 8 * size * kept + (size - 2 * kept / 3) * kept**2 / 35
    return (1e5 + assembly + factorization) / (3e4 + cells * order * (1 + lanes))

"""Steps in all rows at once, which follow the narrow valleys that a sweep zigzags across."""

import math
from functools import partial

import numpy as np

from tcbook import kernels
from tcbook.model.problem import Problem
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_CONJUGATE_STEPS = 100
_BOUNDED_SOLVES = 3


class GaussNewton:
    """Damped steps by conjugate gradients, until these prove dearer than elimination."""

    def __init__(self, problem: Problem, rank: int) -> None:
        self._budget = _cost_of_elimination(problem, rank)
        self._eliminating = self._budget < 4
        # In products with JᵀWJ. Conjugate gradients need one for each way of mixing two components.
        self.cost = min(self._budget, problem.layout.order * rank**2) * (
            _BOUNDED_SOLVES if problem.nonnegative else 1
        )
        self._damping, self._growth = 1e-3, 4.0

    def step(self, current: Solution) -> tuple[Solution, float]:
        """Step with the spreads and the prior held fixed. Return the gain in score foreseen, too."""
        brake = self._damping * normal.diagonal(current.blocks + current.penalties).mean(
            axis=1, keepdims=True
        )
        descent, shift = _descent(current), kernels.jitter(current.blocks) + brake
        if current.problem.nonnegative:
            step = self._bounded_step(current, descent, shift)
        else:
            step = self._step(current, descent, shift)
        return current.stepped(current.model.rows + step), np.vdot(
            step, descent + brake * step
        ) / current.variance

    def learn(self, success: float) -> None:
        """Adapt the damping to the share of the foreseen gain that a step made, by Nielsen's rule."""
        if success > 0:
            self._damping, self._growth = self._damping * max(0.1, 1 - (2 * min(success, 1) - 1) ** 3), 4.0
        else:
            self._damping, self._growth = max(self._damping, 1e-7) * self._growth, 2 * self._growth

    def _step(self, current: Solution, descent: Array, shift: Array) -> Array:
        problem, penalties = current.problem, current.penalties + current.doubt
        if self._eliminating:
            columns = normal.dense_columns(problem, current.model, problem.weights, current.blocks)
            return normal.Elimination(columns, current.blocks, shift, penalties).solve(descent)
        step, iterations = normal.conjugate_gradients(
            lambda direction: (
                current.normal_product(direction)
                + kernels.times_blocks(penalties, direction)
                + shift * direction
            ),
            partial(kernels.times_blocks, kernels.inverse_blocks(current.blocks + penalties, shift)),
            descent,
            1e-2,
            int(min(2 * self._budget, _MOST_CONJUGATE_STEPS)),
        )
        self._eliminating = iterations > self._budget
        return step

    def _bounded_step(self, current: Solution, descent: Array, shift: Array) -> Array:
        """Hold the entries at zero that the gradient, or else the step, would take below it."""
        at_zero = current.model.rows <= current.problem.floors
        held = at_zero & (descent < 0)
        stiff = 1e10 * normal.diagonal(current.blocks).max()
        for _ in range(_BOUNDED_SOLVES):
            step = self._step(current, descent * ~held, shift + stiff * held) * ~held
            if not (blocked := at_zero & (step < 0)).any():
                break
            held |= blocked
        return step


def _descent(current: Solution) -> Array:
    """Return minus half the gradient, less its part along the scales that change no cell."""
    problem, (rows, signs) = current.problem, current.model
    layout, mean = problem.layout, problem.layout.by_row(current.prior.mean)
    descent = kernels.pull_back(rows, problem.cells, problem.weights * current.residuals, signs)
    descent = descent - kernels.times_blocks(current.penalties, rows - mean)
    descent -= kernels.times_blocks(current.doubt, rows)
    forces = layout.by_group(rows * descent)
    excess = forces - layout.sharing[:, None] * forces.sum(axis=0) / layout.order
    return descent - rows * layout.by_row(excess / (layout.norms(rows) ** 2 + 1e-300))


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

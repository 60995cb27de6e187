"""One pass over the factors, each refitted given the others, and the score that it leaves."""

import math
from functools import partial

import numpy as np

from tcbook import kernels
from tcbook.model.cp import Model
from tcbook.model.noise import ROUNDING_VARIANCE
from tcbook.model.order import Order
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_LINKED_STEPS = 20  # each reaches one row further into a gap


def sweep(start: Solution, variance: float) -> Solution:
    """Refit each row's spread, and its mean too unless modes share it, for noise of this variance.

    A row is regressed on the other rows with their spreads, so a direction that these leave in doubt is
    shrunk. This is coordinate descent on the score.
    """
    problem, prior, signs = start.problem, start.prior, start.model.signs
    layout, learned, variance = problem.layout, problem.learned, problem.ridge * variance
    if start.rank == 0:
        return _scored(start, 0.0, 0.0)
    rows, spreads = start.model.rows.copy(), start.spreads.copy()
    moments, entropy, first_order = kernels.moments(rows, spreads), 0.0, 0.0
    for group, mean, precision in zip(layout.groups, prior.mean, variance * prior.precision, strict=True):
        own, (blocks, pull) = rows[group.rows], start.regressions(moments, group)
        order = problem.order_along(group.modes[0])
        stiffness = np.ones(len(own)) if order is None else order.stiffness
        ridged, jitter, inverse, log_determinant = kernels.with_prior(blocks, precision, stiffness)
        if order is not None:
            descent = pull - kernels.times_blocks(blocks, own) - order.coupling @ (own - mean) @ precision
            own += _linked_step(order, precision, blocks, inverse, descent)
        elif len(group.modes) == 1:
            descent = pull + precision @ mean - kernels.times_blocks(ridged, own)
            if group.modes[0] in problem.nonnegative:
                _descend_within_bounds(own, descent, ridged, jitter)
            else:
                own += kernels.times_blocks(inverse, descent)
        if learned:
            np.multiply(variance, inverse, out=spreads[group.rows])
            first_order += variance * float(np.vdot(blocks, inverse))
            entropy += log_determinant + own.size * math.log(2 * math.pi * math.e * variance)
        moments[group.rows] = kernels.moments(own, spreads[group.rows])
    swept = start.moved(Model(rows, signs), spreads)
    if not learned:
        return _scored(swept.on(problem), 0.0, 0.0)

    if len(group.modes) > 1:
        blocks = start.regressions(moments, group)[0] / len(group.modes)
    fitted = problem.total_squares - 2 * (problem.weighted_values @ swept.residuals) + swept.loss
    mean_square = np.vdot(blocks, kernels.unpacked(moments[group.rows, start.rank :], start.rank))
    # Two upper bounds on the cells' variance: one counts products of spreads twice, one allows for rounding.
    doubt = min(first_order, mean_square * (1 + 1e-13) - fitted)
    return _scored(swept.amended(parameters=max(doubt, 0) / variance), max(doubt, 0), entropy)


def _scored(solution: Solution, doubt: float, entropy: float) -> Solution:
    """Add up the cost of the residuals and that of the rows. The noise variance takes its best value."""
    problem = solution.problem
    count = problem.count if problem.learned else solution.spare_cells
    misfit = count * math.log(max((solution.loss + doubt) / count, ROUNDING_VARIANCE)) - problem.log_weights
    if solution.rank == 0:
        return solution.amended(score=misfit, parameters=0.0)
    return solution.amended(score=misfit + problem.ridge * (solution.prior.cost - entropy))


def _linked_step(order: Order, precision: Array, blocks: Array, inverse: Array, descent: Array) -> Array:
    """Move all the rows of an ordered mode at once, since each pulls on its neighbours."""

    def product(direction: Array) -> Array:
        return kernels.times_blocks(blocks, direction) + order.coupling @ direction @ precision

    precondition = partial(kernels.times_blocks, inverse)
    return normal.conjugate_gradients(product, precondition, descent, 1e-3, _MOST_LINKED_STEPS).solution


def _descend_within_bounds(rows: Array, descent: Array, blocks: Array, jitter: Array) -> None:
    for a in [*range(rows.shape[1])] * 3:
        change = np.maximum(descent[:, a] / (blocks[:, a, a] + jitter[:, a]), -rows[:, a])
        rows[:, a] += change
        descent -= blocks[:, a] * change[:, None]

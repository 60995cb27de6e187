"""Descent on the score from one start: sweeps, hastened by momentum or by Gauss-Newton steps."""

import math

import numpy as np

from tcbook import progress
from tcbook.model.noise import ROUNDING_VARIANCE
from tcbook.solve.gauss_newton import GaussNewton
from tcbook.solve.orientation import oriented
from tcbook.solve.solution import Solution
from tcbook.solve.sweep import sweep

_MOST_STEPS = 300
_MOST_ROUGH_STEPS = 60
_MOST_MATCHES = 30
_NEWTON_BUDGET = 300  # in products with JᵀWJ: if that does not end a valley, the prior is still moving
_ROUGH = 1e-3  # a share of the loss that decides no comparison
_WORK_FOR_A_GAIN = 3e6  # in cells × rank²: about a millisecond for a unit of score
_SLOW = 0.3  # a sweep's gain over the last one's, from which on there is a narrow valley


def solve(start: Solution, *, rough: bool = False) -> Solution:
    """Descend until a step is negligible beside the standard errors, or if ``rough``, beside the loss.

    Components that the prior shrinks to nothing are removed. Censored cells get new stand-ins after each
    descent.
    """
    current = _descended(start, rough)
    for number in range(_MOST_MATCHES if start.problem.censoring else 0):
        step = 1.0 if number < 4 else 0.4  # stand-ins that all move at once can swing to and fro
        last, current = current, _descended(current.on(current.rematched(step)), rough)
        weights, cells = np.maximum(last.problem.weights, current.problem.weights), last.problem.cells
        moved = weights @ (current.model.at(cells) - last.model.at(cells)) ** 2
        change = moved / current.variance + len(cells) * math.log(current.variance / last.variance) ** 2
        if current.exact or change < max(_negligible(current, True), rough * _ROUGH * len(cells)):
            return current
    return current.amended(converged=False) if start.problem.censoring else current


def _descended(start: Solution, rough: bool) -> Solution:
    found = _stepped_down(start, rough)
    if not (start.problem.can_turn and found.rank):
        return found
    # Only in this orientation does a surplus direction of a matrix show as a weak component.
    turned = _swept(oriented(found, in_noise_units=True), found.variance)
    return turned.amended(converged=found.converged)


def _stepped_down(start: Solution, rough: bool) -> Solution:
    problem, current = start.problem, start if start.score < math.inf else _swept(start)
    newton, shared = GaussNewton(problem, current.rank), problem.layout.sharing.max() > 1
    previous, gains, slow, run, spent = current, [math.inf], False, 0, 0.0
    for number in range(_MOST_ROUGH_STEPS if rough else _MOST_STEPS):
        progress.tick(current.rank)
        if current.rank == 0 or current.variance <= ROUNDING_VARIANCE:
            return current.amended(converged=True)
        # Sweeps cannot move a shared factor, nor tell the end of a narrow valley from its floor.
        affordable = spent + newton.cost < _NEWTON_BUDGET and (not rough or number > newton.cost)
        stepping = shared or (slow and affordable and not problem.orders)  # its steps know no order
        crawling = slow and not stepping
        moved, foreseen = newton.step(current) if stepping else (_coasted(previous, current, run), 0.0)
        trial = _swept(moved, current.variance)
        gain, shrunk = current.score - trial.score, trial.rank < current.rank
        if stepping:
            newton.learn(gain / max(foreseen, 1e-300))
            spent += newton.cost
        if gain > 0 or moved is current or shrunk:
            previous, current, slow = current, trial, slow or gain > _SLOW * gains[-1]
            run = 0 if stepping else run + slow
            gains.append(gain)
        elif not stepping:
            run = 0
            continue
        # Momentum takes some sweeps to gather, so one small gain in a crawl says little.
        pace = max(gains[-10:]) if crawling and not rough else max(gain, foreseen)
        negligible = _negligible(current, crawling)
        if pace < max(negligible, rough * _ROUGH * len(problem.values)) and not shrunk:
            return current.amended(converged=bool(pace < negligible and not (rough and crawling)))
    return current


def _negligible(current: Solution, crawling: bool) -> float:
    """Return the gain of a step that moves each parameter by a seventieth of its standard error.

    A crawl would take minutes to get there. The dearer its sweeps, the sooner it stops, at a tenth at most.
    """
    work = crawling * len(current.problem.values) * current.rank**2
    return 0.01 + float(
        np.clip(work / _WORK_FOR_A_GAIN, current.parameters / 70**2, current.parameters / 10**2)
    )


def warmed_up(start: Solution) -> Solution:
    """Sweep as if the noise were small, or what new components have yet to explain would shrink them."""
    for _ in range(2):  # enough to find the signal, and too few to fit the noise
        start = _swept(start, 0.1 * start.variance)
    return start


def hurried(start: Solution, sweeps: int, variance: float) -> Solution:
    """Make just so many sweeps, the first for noise of this variance. An average needs no convergence."""
    previous = current = _swept(start, variance)
    for number in range(1, sweeps):
        progress.tick(current.rank)
        # With no check on the score, more momentum than this can overshoot.
        previous, current = current, _swept(_coasted(previous, current, 3 * (number > 3)), current.variance)
    return current


def _coasted(previous: Solution, current: Solution, run: int) -> Solution:
    """Carry on along the last step, the further the longer the ``run`` of gains: Nesterov's momentum."""
    if run == 0 or previous.rank != current.rank:
        return current
    return current.stepped(current.model.rows + run / (run + 2) * (current.model.rows - previous.model.rows))


def _swept(start: Solution, variance: float | None = None) -> Solution:
    """Remove components too small to see, and sweep."""
    problem, layout = start.problem, start.problem.layout
    variance = start.variance if variance is None else variance
    energy = layout.strengths(start.model.rows / np.sqrt(problem.noise.levels)[:, None]) ** 2
    visible = energy * (len(problem.values) / math.prod(layout.lengths)) > 1e-4 * variance
    start = start if visible.all() else start.select(visible)
    # The learned prior has no unit, but a ridge needs each component's size shared among the modes.
    return sweep(start if problem.learned else start.balanced(), variance)

"""Changes that only a few linking cells can judge, and that no small step can make.

Components can be paired wrongly between two parts. And where the slices of two modes meet only their
neighbours, as in a band, a component can change sign in both modes from some place on.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.layout import crossing
from tcbook.model.problem import Problem
from tcbook.select.connectivity import across, chain
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_MOST_COST = 300  # of a flip, in noise variances: a refit hardly wins back more
_MOST_REFITS = 30


def assemble(problem: Problem, parts: Array, fit: Callable[[Problem], Model]) -> Model:
    """Fit each part alone, and pair up their components so that the links fit best."""
    layout, links = problem.layout, crossing(parts, problem.cells)
    owners = np.where(links, -1, parts[problem.cells[:, 0]])
    largest = [part for part in np.argsort(-np.bincount(parts))[:_MOST_REFITS] if part in owners]
    models = [fit(problem.subset(owners == part)) for part in largest]
    signs = max((model.signs for model in models), key=len, default=np.zeros(0))
    rows, linking = np.zeros((layout.size, len(signs))), problem.subset(links)
    patterns = np.array(list(itertools.product([1, -1], repeat=len(layout.groups))))
    flips = layout.by_row(patterns[np.prod(patterns**layout.sharing, axis=1) > 0].T)

    def loss(rows: Array) -> float:
        return float(np.sum((linking.values - Model(rows, signs).at(linking.cells)) ** 2))

    for part, model in zip(largest, models, strict=True):
        own = parts == part
        rows[own, : model.rank] = model.rows[own]
        for _, a, b, flip in itertools.product(
            range(3), *[range(len(signs) * links.any())] * 2, flips[own].T
        ):
            trial = rows.copy()
            trial[own, b], trial[own, a] = rows[own, a], rows[own, b] * flip
            rows = min(rows, trial, key=loss)
    return Model(rows, signs)


def likely_flips(solution: Solution) -> list[tuple[Array, int]]:
    """Return the rows and the component of each change of sign that the cells object to least."""
    problem = solution.problem
    groups = [group.modes for group in problem.layout.groups if group.modes[0] not in problem.nonnegative]
    pairs = [modes for modes in groups if len(modes) == 2]
    pairs += itertools.combinations([modes[0] for modes in groups if len(modes) == 1], 2)
    flips = (flip for pair in pairs for flip in _flips(solution, solution.problem.cells.take(pair, axis=1)))
    most = _MOST_REFITS * 5**2 // max(solution.rank, 5) ** 2  # a refit's time grows with the rank's square
    return [flip for _, flip in sorted(flips, key=lambda flip: flip[0])[:most]]


def _flips(solution: Solution, ends: Array) -> Iterator[tuple[float, tuple[Array, int]]]:
    problem = solution.problem
    if (order := chain(problem.layout, ends)) is not None:
        for component in range(solution.rank):
            own = solution.model.select(np.array([component])).at(problem.cells)
            rises = 4 * problem.weights * own * (own + solution.residuals) / solution.variance
            costs = np.r_[np.inf, across(order, ends, rises)[1], np.inf]
            dips = (costs[1:-1] <= costs[2:]) & (costs[1:-1] < np.minimum(costs[:-2], _MOST_COST))
            yield from ((costs[cut], (order[cut:], component)) for cut in np.flatnonzero(dips) + 1)


def flipped(solution: Solution, flip: tuple[Array, int]) -> Solution:
    """Refit after a change of sign."""
    signs = np.ones(solution.model.rows.shape)
    signs[flip] = -1
    return solve(solution.rescaled(signs))


def after_flips(best: Solution) -> Solution:
    """Make flips for as long as one gains more than further convergence could."""
    start = best
    for flip in likely_flips(start):
        trial = flipped(best, flip)
        best = trial if trial.rank == best.rank and trial.score < best.score - 1 else best
    return best if best is start else after_flips(best)

"""Other fits that the data support about as well as a given one, or better."""

import math
from dataclasses import replace

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.holes import Holes
from tcbook.select import jumps
from tcbook.select.holdout import clearly_smaller, folds_like
from tcbook.select.search import Search, contributions, extend, is_beyond_doubt, largest_rank, under_ridge
from tcbook.solve.fitted import Fitted
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

_AS_GOOD = 2 * math.log(100)  # in score: odds of one in a hundred
_FADING = 10  # a gain for each parameter, in noise variances: only a few times what the score asks


def rivals(fitted: Fitted) -> list[Model]:
    """Return fits without the components that could be noise, with those too weak to keep, and with flips."""
    solution, rng, found = fitted.solution, np.random.default_rng(0), []
    if solution.exact or solution.rank == 0:
        return []
    if not is_beyond_doubt(solution):
        pruned = Search(solution.rank, rng).pruned(_scored(solution))
        found += [solve(pruned.on(solution.problem))] if pruned.rank < solution.rank else []
    if solution.rank < fitted.rank:
        found.append(under_ridge(solution, 1.0, fitted.rank, rng))
    if (flips := jumps.likely_flips(solution)) and (
        current := solve(_scored(solution))
    ).rank == solution.rank:
        most = current.score + _AS_GOOD
        found += [other for flip in flips if (other := jumps.flipped(current, flip)).score < most]
    return [each.model for each in found]


def leaves_structure(fitted: Fitted, *, rank_is_given: bool) -> bool:
    """Say whether there is more to find: the components fade into the noise, or one more scores better."""
    solution = fitted.solution
    if solution.exact or is_beyond_doubt(solution):
        return False
    if contributions(solution).min() < _FADING * solution.variance * solution.problem.layout.size:
        return True
    if not rank_is_given:
        return solution.rank >= largest_rank(solution.problem)
    base = _scored(solution)
    larger = extend(base, 1, np.random.default_rng(0))
    return larger.rank > base.rank and larger.score < base.score


def further_components(solution: Solution) -> tuple[bool, int | None]:
    """Add components with some cells hidden. Say if they score better, and the rank if it predicts so."""
    problem, (fold,) = solution.problem, folds_like(Holes(solution.problem), 1)
    if solution.exact or len(hidden := fold.cells) == len(problem.values):
        return False, None
    base = _scored(solution.on(problem.without(hidden)))
    larger = Search(None, rng := np.random.default_rng(0)).pruned(
        extend(base, 1 + base.rank // 4, rng), base.rank
    )
    ours, theirs = ((problem.values - fit.model.at(problem.cells))[hidden] ** 2 for fit in (larger, base))
    grown = larger.rank > solution.rank and larger.score < base.score
    # A gain of under a twentieth may not survive a new fit.
    return grown, larger.rank if grown and clearly_smaller(ours, 0.95 * theirs) else None


def _scored(solution: Solution) -> Solution:
    """Resume a fit under the learned prior at its own weight, where the score is the evidence."""
    return solve(solution.on(replace(solution.problem, ridge=1.0, learned=True)), rough=True)

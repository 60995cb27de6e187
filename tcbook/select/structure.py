"""Whether a fit leaves more than noise."""

from dataclasses import replace

import numpy as np

from tcbook.model.holes import Holes
from tcbook.select.correlated import Correlations
from tcbook.select.holdout import clearly_smaller, folds_like
from tcbook.select.search import Search, contributions, extend, largest_rank
from tcbook.solve.fitted import Fitted
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

_FADING = 10  # a gain for each parameter, in noise variances: only a few times what the score asks
_CLIFF = 3  # the last component's worth over the next one's; where they fade, it is under 2


def leaves_structure(fitted: Fitted, *, rank_is_given: bool) -> bool:
    """Say whether there is more to find: the components fade into the noise, or one more scores better."""
    solution = fitted.solution
    if solution.exact:
        return False
    if contributions(solution).min() < _FADING * solution.variance * solution.problem.layout.size:
        return True
    if not rank_is_given:
        return solution.rank >= largest_rank(solution.problem)
    base = resumed(solution)
    larger = extend(base, 1, np.random.default_rng(0))
    return larger.rank > base.rank and larger.score < base.score


def is_all_but_noise(solution: Solution) -> bool:
    """Say whether correlated noise is all that a fit leaves, and not more components that fade into it.

    An empty slice is more than noise.
    """
    layout = solution.problem.layout
    if not solution.problem.noise.correlation or solution.rank == 0 or tuple(layout.lengths) != layout.shape:
        return False
    weakest = contributions(solution).min()
    if weakest < 2 * _FADING * solution.variance * layout.size or solution.rank >= largest_rank(
        solution.problem
    ):
        return False
    base = resumed(solution)
    return bool(weakest > _CLIFF * (base.loss - extend(base, 1, np.random.default_rng(0)).loss))


def further_components(solution: Solution) -> tuple[bool, int | None]:
    """Add components with some cells hidden. Say if they score better, and the rank if it predicts so."""
    problem, (fold,) = solution.problem, folds_like(Holes(solution.problem), 1)
    if solution.exact or len(hidden := fold.cells) == len(problem.values):
        return False, None
    base = resumed(solution.on(problem.without(hidden)))
    larger = Search(None, rng := np.random.default_rng(0)).pruned(
        extend(base, 1 + base.rank // 4, rng), base.rank
    )
    ours, theirs = ((problem.values - fit.model.at(problem.cells))[hidden] ** 2 for fit in (larger, base))
    correlations = Correlations(base.problem) if problem.noise.correlation else None
    larger_score, score = (correlations.of(fit)[1] if correlations else fit.score for fit in (larger, base))
    grown = larger.rank > solution.rank and larger_score < score
    # A gain of under a twentieth may not survive a new fit.
    return grown, larger.rank if grown and clearly_smaller(ours, 0.95 * theirs) else None


def resumed(solution: Solution) -> Solution:
    """Resume a fit under the learned prior at its own weight, where the score is the evidence."""
    return solve(solution.on(replace(solution.problem, ridge=1.0, learned=True)), rough=True)

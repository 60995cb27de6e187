"""Other fits that the data support about as well as a given one, or better."""

import math

import numpy as np

from tcbook.model.cp import Model
from tcbook.select import jumps
from tcbook.select.correlated import Correlations
from tcbook.select.search import Search, is_beyond_doubt, under_ridge
from tcbook.select.structure import resumed
from tcbook.solve.fitted import Fitted
from tcbook.solve.solver import solve

_AS_GOOD = 2 * math.log(100)  # in score: odds of one in a hundred


def rivals(fitted: Fitted) -> list[Model]:
    """Return fits without the components that could be noise, with those too weak to keep, and with flips."""
    solution, rng, found = fitted.solution, np.random.default_rng(0), []
    if solution.exact or solution.rank == 0:
        return []
    if not is_beyond_doubt(solution):
        pruned = Search(solution.rank, rng).pruned(resumed(solution))
        if solution.problem.noise.correlation:
            pruned = Correlations(solution.problem).pruned(pruned)
        found += [solve(pruned.on(solution.problem))] if pruned.rank < solution.rank else []
    if solution.rank < fitted.rank:
        found.append(under_ridge(solution, 1.0, fitted.rank, rng))
    if (flips := jumps.likely_flips(solution)) and (
        current := solve(resumed(solution))
    ).rank == solution.rank:
        most = current.score + _AS_GOOD
        found += [other for flip in flips if (other := jumps.flipped(current, flip)).score < most]
    return [each.model for each in found]

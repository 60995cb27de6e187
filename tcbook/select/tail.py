"""The part of the residuals that is signal: components that go on fading, below what a search can find."""

from dataclasses import replace

import numpy as np

from tcbook.select.search import contributions, extend
from tcbook.solve.solution import Solution

_CLIFF = 4  # the series ends where the next component is foreseen far above what the residuals show
_UNMISSABLE = 100  # noise variances for each row
_MOST_SHARE = 0.75
_CLIP = 3  # standard deviations
_TRIES = 3


def tail_share(solution: Solution) -> float:
    """Carry the components' energies on by a power law, if the residuals leave room for the next one."""
    if solution.exact or solution.rank < 2 or not solution.problem.learned:
        return 0.0
    unit, rank = solution.variance * solution.problem.layout.size, solution.rank
    energies, places = np.sort(contributions(solution))[::-1] / unit + 1e-9, np.arange(1, rank + 1)
    last = slice(-max(3, rank // 2 + 1), None)  # the first few may be of another kind, as a mean is
    slope, level = np.polyfit(np.log(places[last]), np.log(energies[last]), 1)
    foreseen = min(np.exp(level) * (rank + 1) ** slope, energies[-1])
    if foreseen > _UNMISSABLE:
        return 0.0
    room = max(_strongest_in_residuals(solution) / unit - 1, 0.1)  # any component fits one variance a row
    fading = (np.arange(rank + 1, 5 * rank + 1) / (rank + 1)) ** min(slope, -1)
    energy = room * fading.sum() / (1 + (foreseen / (_CLIFF * room**2)) ** 4) * min(2 * foreseen / room, 1)
    return float(min(energy * unit / solution.loss, _MOST_SHARE))


def _strongest_in_residuals(solution: Solution) -> float:
    """Return the fall in the loss from one more component, which no prior holds back."""
    problem = solution.completed
    most = _CLIP * np.sqrt(solution.variance / problem.weights)  # else one far cell would be a component
    problem = replace(
        problem, values=np.clip(solution.errors, -most, most), learned=False, ridge=0.0, nonnegative=()
    )
    nothing, rng = Solution.empty(problem), np.random.default_rng(0)
    return nothing.loss - min(extend(nothing, 1, rng, random=turn > 0).loss for turn in range(_TRIES))

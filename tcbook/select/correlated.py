"""Tell correlated noise from components. The search takes noise as white, and fits it as more of them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from tcbook.model.correlation import Correlation, learn_correlation, sign_of_correlation
from tcbook.model.problem import Problem
from tcbook.select.search import contributions
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_ENOUGH_CELLS = 8000  # to see a correlation of a few hundredths
_SIGN = 3.5  # in standard errors; less cannot pay for the numbers of a correlation


class Correlations:
    """Scores fits to one problem's cells. Along a mode that is not ``ordered``, only a fibre can share."""

    def __init__(self, problem: Problem, ordered: Collection[int] | None = None) -> None:
        self._ordered, self._lines, layout = ordered, cache(problem.lines), problem.layout
        self._samples = []
        for mode, *shared in (group.modes for group in layout.groups):
            if not shared and layout.shape[mode] <= len(problem.values):
                chosen = _some_fibres(problem, mode)
                self._samples.append((problem.lines(mode, chosen), chosen))

    def of(self, solution: Solution) -> tuple[Correlation | None, float]:
        """Return the correlation that the residuals ask for, if any, and the fit's score under it."""
        if solution.exact or not self._samples:
            return None, solution.score
        errors = solution.errors * np.sqrt(solution.problem.noise.weights)
        sign, mode = max(
            (sign_of_correlation(lines, errors[chosen]), lines.mode) for lines, chosen in self._samples
        )
        if sign < _SIGN:
            return None, solution.score
        ordered = self._ordered is None or mode in self._ordered
        correlation, gain = learn_correlation(self._lines(mode), errors, ordered=ordered)
        return (correlation, solution.score - gain) if gain > 0 else (None, solution.score)

    def pruned(self, best: Solution) -> Solution:
        """Drop the weakest components while that scores better: a third of them at a time, and then fewer."""
        if best.exact or best.rank == 0 or contributions(best).min() > best.loss:
            return best
        (own, score), count = self.of(best), -(-best.rank // 3)
        # Noise has many directions. If one component takes up all the correlation, it is no noise.
        while count > max(best.rank // 10, own is None) and best.rank:
            smaller = solve(best.select(np.argsort(contributions(best))[count:]), rough=True)
            correlation, other = self.of(smaller)
            if correlation and other < score:
                best, own, score, count = smaller, correlation, other, min(count, -(-smaller.rank // 3))
            else:
                count //= 2
        return best

    def noted(self, solution: Solution) -> Solution:
        """Record the residuals' correlation in the fit's noise."""
        if not (correlation := self.of(solution)[0]):
            return solution
        noise = solution.problem.noise._replace(correlation=correlation)
        return solution.amended(problem=replace(solution.problem, noise=noise))


def _some_fibres(problem: Problem, mode: int) -> Array | slice:
    """Where cells abound, keep those of a few slices of the longest other mode."""
    if (every := len(problem.values) // _ENOUGH_CELLS) < 2:
        return slice(None)
    lengths = problem.layout.lengths
    other = max((each for each in range(len(lengths)) if each != mode), key=lengths.__getitem__)
    rows = problem.layout.group(other).rows
    wanted = np.zeros(problem.layout.size, dtype=bool)
    wanted[rows.start + min(every, lengths[other]) // 2 : rows.stop : every] = True
    return np.flatnonzero(wanted.take(problem.cells[:, other]))

"""Tell correlated noise from components. The search takes noise as white, and fits it as more of them."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

import numpy as np

from tcbook.model.correlation import Correlation, learn_correlation, sign_of_correlation
from tcbook.model.problem import Problem
from tcbook.select.search import contributions
from tcbook.select.weighting import reweighted
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve
from tcbook.solve.sweep import sweep

Array = np.ndarray
_ENOUGH_CELLS = 8000  # to see a correlation of a few hundredths
_STEPS = 4
_SLACK = 3  # in score, for each parameter dropped
_SIGN = 3.5  # in standard errors; less cannot pay for the numbers of a correlation


class Correlations:
    """Scores fits to one problem's cells. Along a mode that is not ``ordered``, only a fibre can share."""

    def __init__(self, problem: Problem, ordered: Collection[int] | None = None) -> None:
        self._ordered, self._lines, layout = ordered, cache(problem.lines), problem.layout
        self._samples, some_slices = [], cache(partial(_some_slices, problem))
        for mode, *shared in (group.modes for group in layout.groups):
            if not shared and layout.shape[mode] <= len(problem.values):
                others = (each for each in range(layout.order) if each != mode)
                chosen = some_slices(max(others, key=layout.lengths.__getitem__))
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

    def scored(self, solution: Solution) -> tuple[Correlation | None, float]:
        """Do as `of` does, but credit the fit with what generalized least squares would gain.

        Under a strong correlation, the errors of a plain fit would swamp the fine detail that the score
        weighs.
        """
        correlation, score = self.of(solution)
        if not correlation or solution.rank == 0:
            return correlation, score
        problem, lines, moved = solution.problem, self._lines(correlation.mode), solution
        roots, step = np.sqrt(problem.noise.weights), correlation.least_variance
        errors = plain = solution.errors * roots
        for _ in range(_STEPS):
            fitted = moved.model.at(problem.cells)
            aims = replace(problem, values=fitted + step * correlation.whitened(lines, errors) / roots)
            moved = sweep(moved.on(aims), step * solution.variance)
            errors = errors - (moved.model.at(problem.cells) - fitted) * roots
        gain = learn_correlation(lines, errors, ordered=correlation.likeness < 1)[1]
        return correlation, min(
            score, solution.score - gain + len(plain) * math.log(errors @ errors / (plain @ plain))
        )

    def pruned(self, best: Solution, *, reweight: bool = False) -> Solution:
        """Drop the weakest components while that scores better: a third of them at a time, and then fewer."""
        if best.exact or best.rank == 0 or contributions(best).min() > best.loss:
            return best
        (own, score), count, start = self.scored(best), -(-best.rank // 3), best
        # Noise has many directions. If one component takes up all the correlation, it is no noise.
        while count > max(start.rank // 10, own is None) and start.rank:
            smaller = solve(start.select(np.argsort(contributions(start))[count:]), rough=True)
            smaller = reweighted(smaller) if reweight else smaller
            correlation, other = self.scored(smaller)
            if correlation and other < score:
                best, own, score = smaller, correlation, other
            # Components that hold all of a strong correlation score well, and some of them less so.
            slack = (
                _SLACK * (best.rank - smaller.rank) * best.problem.layout.size * (count > 1 and own is None)
            )
            if correlation and other <= score + slack:
                start, count = smaller, min(count, -(-smaller.rank // 3))
            else:
                start, count = best, count // 2
        return best

    def noted(self, solution: Solution) -> Solution:
        """Record the residuals' correlation in the fit's noise."""
        if not (correlation := self.of(solution)[0]):
            return solution
        noise = solution.problem.noise._replace(correlation=correlation)
        return solution.amended(problem=replace(solution.problem, noise=noise))


def _some_slices(problem: Problem, mode: int) -> Array | slice:
    """Where cells abound, keep those of a few slices, and so whole fibres along the other modes."""
    if (every := len(problem.values) // _ENOUGH_CELLS) < 2:
        return slice(None)
    group, wanted = problem.layout.group(mode), np.zeros(problem.layout.size, dtype=bool)
    wanted[group.rows.start + min(every, group.size) // 2 : group.rows.stop : every] = True
    return np.flatnonzero(wanted.take(problem.cells[:, mode]))

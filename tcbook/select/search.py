"""One search for the fit of best score, by adding components and dropping the weakest."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcbook import kernels
from tcbook.model.gaps import LEAST_ERROR, beyond_a_gap
from tcbook.model.problem import Problem
from tcbook.select.weighting import reweighted
from tcbook.solve import starts
from tcbook.solve.normal_equations import diagonal
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve, warmed_up

Array = np.ndarray
MOST_AUTOMATIC_RANK = 30
CHEAP_RANK = 8  # up to here, a search takes so little time that it can be repeated
_CELLS_FOR_A_STEP = 400_000
_FEW_CELLS = 6
_WARY_RANK = 6  # below it, a real peak may just not have had its turn
_MOST_MOVES = 40  # twice what the climb to the highest rank takes
_PATIENCE = 4  # one failure of each kind of move, of which a given rank has one more


class RankCurve(NamedTuple):
    """The search for the rank, as four arrays with an entry for each rank tried.

    ``training_error`` and ``validation_error`` are root mean squares in the data's units, of the residuals
    and of the leave-one-out residuals. ``evidence`` is what the last components gain in fit, over their
    price; it is 0 if the prior shrank them to nothing. The search stops when that falls
    below 1. From rank 4, or at once among a million cells, it adds several components at a time. Where
    cells abound it starts on a sample.

    Examples
    --------
    >>> fit.rank_curve.rank
    array([0, 1, 2, 3])
    """

    rank: Array
    training_error: Array
    validation_error: Array
    evidence: Array


def evidence(smaller: Solution, larger: Solution) -> float:
    """Return the gain in fit over its price, which is above 1 just where the larger fit scores better."""
    if larger.rank <= smaller.rank or smaller.exact:
        return 0.0
    gain = len(larger.problem.values) * math.log(smaller.loss / max(larger.loss, 1e-300))
    price = gain + larger.score - smaller.score
    return max(gain, 0) / price if price > 0 else math.inf


def contributions(solution: Solution) -> Array:
    """Return how much the loss would rise without each component, were only one factor refitted."""
    layout, rows = solution.problem.layout, solution.model.rows
    rises = layout.by_group(rows**2 / diagonal(solution.inverse_blocks))
    return (rises / layout.sharing[:, None]).min(axis=0)


def spikes(solution: Solution) -> Array:
    """Mark the components that live on a few cells, by Kish's count."""
    problem, layout = solution.problem, solution.problem.layout
    squares = layout.unit_columns(solution.model.rows / np.sqrt(problem.noise.levels)[:, None]) ** 2
    # The count over all cells needs no pass, and clears nearly all components.
    overall = np.prod(layout.by_group(squares**2 + 1e-100) ** -layout.sharing[:, None], axis=0)
    found = overall * len(problem.values) / layout.distinct_cells < 20 * _FEW_CELLS
    for component in np.flatnonzero(found):
        parts = kernels.evaluate(squares[:, [component]], problem.cells)
        found[component] = parts.sum() ** 2 < _FEW_CELLS * (parts @ parts)
    return found


def shows_wild_cells(solution: Solution) -> bool:
    """Say whether far residuals lie past a gap, or hold so much of the loss that they would blur one."""
    errors = solution.errors * np.sqrt(solution.problem.noise.weights)
    sizes = errors / (1.483 * np.median(np.abs(errors)) + 1e-100)
    far = sizes[np.abs(sizes) > LEAST_ERROR]
    return not solution.exact and bool(far @ far > 0.75 * sizes @ sizes or beyond_a_gap(sizes).any())


def is_beyond_doubt(solution: Solution) -> bool:
    """Say whether each component is worth so much more than all that is left that no exchange can pay."""
    # A fit with a few rows stuck on the wrong side can still reach 5, and weights can hide such rows.
    even = solution.problem.noise.is_even
    return bool(even and solution.rank and contributions(solution).min() > 20 * solution.loss)


def extend(solution: Solution, count: int, rng: np.random.Generator, *, random: bool = False) -> Solution:
    """Add components that fit the residuals, and refit. The prior may remove some again."""
    propose = starts.random_components if random else starts.new_components
    added = propose(solution.problem, solution.residuals, count, rng)
    return solve(warmed_up(solution.join(added)), rough=True)


def drop_weakest(solution: Solution) -> Solution:
    """Remove the component that is missed least, and refit."""
    return solve(solution.select(np.arange(solution.rank) != contributions(solution).argmin()), rough=True)


def under_ridge(solution: Solution, ridge: float, rank: int, rng: np.random.Generator) -> Solution:
    """Refit with a plain ridge, which lets components up to ``rank`` stay that the learned prior removed."""
    refit = solve(solution.on(replace(solution.problem, ridge=ridge, learned=False)), rough=True)
    for _ in range(rank - refit.rank):
        if refit.rank < rank and not refit.exact:
            refit = extend(refit, rank - refit.rank, rng)
    return refit


def largest_rank(problem: Problem) -> int:
    """Return the rank at which the search stops: the stated limit, or two cells for each parameter."""
    return min(MOST_AUTOMATIC_RANK, problem.layout.highest_rank(len(problem.values) // 2))


def _is_sparse(solution: Solution) -> bool:
    """Say whether cells are so few that a poor minimum, or missing components, may leave nothing to see."""
    layout, count = solution.problem.layout, len(solution.problem.values)
    return count < min(15 * layout.parameters(solution.rank + 2), 0.2 * layout.distinct_cells)


class Search:
    """Looks for the best score at the given rank, or at any. It notes the ranks that it tries.

    A ``wary`` search gives up, rather than fit wild cells one by one.
    """

    def __init__(
        self,
        rank: int | None,
        rng: np.random.Generator,
        *,
        reweight: bool = False,
        most: int | None = None,
        wary: bool = False,
    ) -> None:
        self._rank, self._rng, self._reweight, self._most = rank, rng, reweight, rank or most
        self._wary, self.gave_up = wary and not rank, False
        self._steps: dict[int, tuple[int, float, float, float]] = {}

    def run(self, start: Solution) -> Solution:
        """Make moves until they stop paying."""
        given, limit = self._rank is not None, self._most or largest_rank(start.problem)
        best, failures, patience = self.resumed(start), 0, 1
        if best.rank == 0:
            self._note(0, best, math.nan)
        for _ in range(_MOST_MOVES):
            if self.gave_up:
                return best
            full = best.rank >= limit
            if best.exact or failures >= patience or (full and (not given or is_beyond_doubt(best))):
                break
            trial = self._retry(best, failures - given) if failures else self._grow(best, limit)
            # Real data always has a little more to give. A tenth of the loss suggests a poor minimum.
            if _is_sparse(best) or (full and trial.loss < 0.9 * best.loss):
                patience = _PATIENCE + given
            if not given and (failures or trial.score > best.score):
                trial = self.pruned(trial, best.rank)
            while trial.rank > limit:
                trial = drop_weakest(trial)
            score, trial = trial.score, reweighted(trial) if self._reweight else trial
            gain = best.score - min(score, trial.score)
            grown = trial.rank > best.rank and (gain > 0 or (given and failures == 0))
            same = abs(gain) < 0.05 * len(best.problem.values)  # the same minimum, converged more or less
            if same and given and full and failures == 1:  # and found twice, independently
                patience = 0
            failures = 0 if grown or (gain > 0 and not same) else failures + 1
            best = trial if grown or gain > 0 else best
            self.gave_up = self._wary and best.rank >= _WARY_RANK and shows_wild_cells(best)
        return self.pruned(best) if best.exact or not given else best

    def resumed(self, start: Solution) -> Solution:
        """Refit, and learn the noise once there is a fit to learn it from."""
        solution = solve(start, rough=True)
        return reweighted(solution) if self._reweight and solution.rank else solution

    def _grow(self, best: Solution, limit: int) -> Solution:
        """Grow by half, or to the limit if that is given or near. At the limit, add one to exchange."""
        missing = limit - best.rank
        # Among millions of cells a step takes seconds, so the first one is longer.
        first = min(len(best.problem.values) // _CELLS_FOR_A_STEP, _WARY_RANK, missing) * (best.rank == 0)
        count = missing if self._rank or missing < best.rank else max(best.rank // 2, first)
        larger = extend(best, max(count, 1), self._rng)
        self._note(max(larger.rank, best.rank + 1), larger, evidence(best, larger))
        return larger

    def _retry(self, best: Solution, attempt: int) -> Solution:
        """Climb to a given rank; add three components, as missing ones hide each other; start at random."""
        if attempt == 0:  # components found all at once can be tangled, where a climb is not
            return Search(None, self._rng, most=self._rank).run(Solution.empty(best.problem))
        wanted = (self._rank or best.rank) + 3
        # A missing component looks like uneven noise, and the weights then hide it.
        problem = best.problem.evenly_weighted() if attempt % 2 and self._reweight else best.problem
        if attempt == 1:
            return extend(best.on(problem), wanted - best.rank, self._rng)
        return extend(Solution.empty(problem), wanted, self._rng, random=True)

    def pruned(self, solution: Solution, least: int = 0) -> Solution:
        """Drop the weakest component for as long as that scores better."""
        while solution.rank > least and (solution.exact or not is_beyond_doubt(solution)):
            smaller = drop_weakest(solution)
            self._note(solution.rank, solution, evidence(smaller, solution))
            if smaller.score > solution.score:
                break
            solution = smaller
        return solution

    def _note(self, rank: int, solution: Solution, strength: float) -> None:
        if not self._rank:
            errors = solution.residuals, solution.left_out.residuals
            training, validation = (solution.problem.scale * math.sqrt(np.mean(each**2)) for each in errors)
            self._steps[rank] = rank, training, validation, strength

    def curve(self, chosen: Solution) -> RankCurve:
        """Return what was noted, less any rank that passed on the way up and was lost later."""
        if chosen.rank not in self._steps:
            self._note(chosen.rank, chosen, evidence(drop_weakest(chosen), chosen))
        steps = [step for rank, step in sorted(self._steps.items()) if rank <= chosen.rank or step[3] <= 1]
        return RankCurve(*map(np.array, zip(*steps, strict=True)))

"""The loop of refits that settles the rank, the ridge and the weights."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.select import leverage, noise, parts, search
from tcbook.solve import starts
from tcbook.solve.solver import Solution, solve

Array = np.ndarray
_REWEIGHTINGS = 4
_MOST_RIDGE = 4096


class Selection:
    """Fits a problem, choosing from the data whatever is None. ``steps`` records the search for the rank."""

    def __init__(
        self,
        rank: int | None,
        *,
        nonnegative: bool,
        ridge: float | None,
        reweight: bool,
        rng: np.random.Generator,
    ) -> None:
        self._rank, self._nonnegative, self._ridge, self._reweight = rank, nonnegative, ridge, reweight
        self._rng = rng
        self.steps: dict[int, search.Step] = {}

    def fit(self, problem: Problem) -> Solution:
        solution, reweight = self._start(problem)
        if self._ridge is not None:
            solution = solve(replace(solution.problem, ridge=self._ridge), solution, rough=True)
        validation = _Validation(problem)
        if reweight and (weighted := self._reweighted(solution, validation, _REWEIGHTINGS)):
            solution = weighted if self._rank else self._explore(weighted)
        if self._ridge is None:
            solution = _tune_ridge(solution, validation)
        return search.simplest_exact(solution if solution.converged else solve(solution.problem, solution))

    def _start(self, problem: Problem) -> tuple[Solution, bool]:
        """Find the components, on a sample if cells abound. Say too whether weights are worth a try."""
        layout, rank = problem.layout, self._rank or 5
        enough = max(25 * layout.parameters(rank), 8 * rank * math.sqrt(layout.distinct_cells), 10_000)
        if len(problem.values) < 2 * enough:
            return self._from_nothing(problem), self._reweight
        sample = problem.subset(
            np.flatnonzero(self._rng.random(len(problem.values)) < enough / len(problem.values))
        )
        found = self._from_nothing(sample)
        solution = solve(replace(problem, nonnegative=self._nonnegative), found.model, rough=True)
        # The sample may have missed a weak component, or one that lives in slices it hardly saw.
        if found.rank != self._rank or not search.is_clear(found) or solution.variance > 1.3 * found.variance:
            return self._explore(solution), self._reweight
        if self._reweight and _is_uneven(found):
            return solution, self._reweighted(found, _Validation(sample), rounds=1) is not None
        return solution, self._reweight

    def _from_nothing(self, problem: Problem) -> Solution:
        # The search always has the default ridge, which keeps it away from diverging components.
        solution = self._explore(Solution(problem, problem.empty_model()))
        if (found := parts.find_parts(problem)) is not None:
            joined = solve(problem, parts.assemble(problem, found, self._fit_part), rough=True)
            surplus = self._rank is None and joined.rank < solution.rank
            if search.evidence(joined, solution) < 1 if surplus else joined.loss < solution.loss:
                solution = joined
        if self._nonnegative:
            start = starts.made_nonnegative(problem.layout, solution.model)
            solution = self._explore(solve(replace(problem, nonnegative=True), start, rough=True))
        return solution

    def _fit_part(self, part: Problem) -> Model:
        nothing = Solution(part, part.empty_model())
        if self._rank is None:
            return search.find_rank(nothing, self._rng)[0].model
        return search.best_at_rank(nothing, self._rank, self._rng).model

    def _explore(self, start: Solution) -> Solution:
        if self._rank is not None:
            return search.best_at_rank(start, self._rank, self._rng)
        found, steps = search.find_rank(search.prune(start), self._rng)
        # A search starts with no evidence for its first rank, so what is on record for that stays.
        self.steps.update({rank: step for rank, step in steps.items() if rank > min(steps)})
        self.steps.setdefault(min(steps), steps[min(steps)])
        return found

    def _reweighted(self, plain: Solution, validation: "_Validation", rounds: int) -> Solution | None:
        """Refit with inverse-variance weights, or return None if the data do not support them."""
        if not _is_uneven(plain):
            return None
        weighted = plain
        for round_ in range(rounds):
            model = noise.learn_noise(weighted, leverage.leave_cells_out(weighted))
            if np.log(model.left_out).std() < 0.3:
                return None
            weighted = solve(plain.problem.weighted(1 / model.left_out), weighted, rough=True)
            if 0 < round_ < rounds - 1:
                continue
            # Once the noisy cells count for less, a component may turn out to have followed their noise.
            if self._rank is None:
                weighted = search.prune(weighted)
            elif round_ or not search.is_clear(weighted):
                weighted = self._explore(weighted)
            if weighted.rank < plain.rank:  # left-out errors flatter a higher rank, so compare like with like
                plain = solve(plain.problem, weighted, rough=True)
            # Where the residuals are misfit and not noise, weights give up the cells that are hard to fit.
            ours, theirs = validation.errors(weighted), validation.errors(plain)
            losses = ours - theirs
            # But a plain fit that has chased a few wild cells wins the sum, and loses by far on most cells.
            rescued = np.median(ours) < 0.2 * np.median(theirs)
            if not rescued and losses.sum() > math.sqrt(len(losses)) * losses.std():
                return None
        return weighted


class _Validation:
    """Compares fits by their errors on left-out cells, or on left-out fibres if most holes come that way."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.errors = lru_cache(maxsize=2)(self._errors)  # the fit to beat is asked for again and again

    @cached_property
    def _fibres(self) -> Array | None:
        mode = leverage.missing_fibre_mode(self._problem, least_share=0.5)
        return None if mode is None else leverage.fibre_numbers(self._problem, self._problem.cells, mode)

    def _errors(self, solution: Solution) -> Array:
        """Return the error of each unit that is left out."""
        if self._fibres is None:
            return leverage.leave_cells_out(solution).residuals ** 2
        # Squares would hand the choice to the few fibres whose rows have little other data.
        return np.bincount(self._fibres, np.abs(leverage.refit_without(solution, self._fibres).residuals))


def _tune_ridge(solution: Solution, validation: _Validation) -> Solution:
    """Raise the ridge for as long as that predicts better and costs no component."""
    problem = solution.problem
    # The error that a ridge can remove is about the parameters' share of the cells.
    if solution.exact or problem.layout.parameters(solution.rank) < 0.02 * len(problem.values):
        return solution
    errors, factor = validation.errors(solution).sum(), 4
    while factor > 1 and solution.problem.ridge < _MOST_RIDGE:
        trial = solve(replace(solution.problem, ridge=solution.problem.ridge * factor), solution, rough=True)
        if trial.rank < solution.rank:
            factor //= 2
        elif (trial_errors := validation.errors(trial).sum()) < 0.995 * errors:
            solution, errors = trial, trial_errors
        else:
            break
    return solution


def _is_uneven(solution: Solution) -> bool:
    return not solution.exact and noise.is_uneven(solution.problem, solution.residuals)

"""Other fits that the data support about as well as a given one, or better. Each is made on first use."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tcbook import progress
from tcbook.data.measurements import Measurements
from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.select import jumps
from tcbook.select.correlated import Correlations
from tcbook.select.positive import positive_fits
from tcbook.select.search import CHEAP_RANK, Search, is_beyond_doubt, largest_rank, under_ridge
from tcbook.select.selection import select
from tcbook.select.structure import leaves_structure, resumed
from tcbook.select.tail import tail_share
from tcbook.solve.fitted import Fitted
from tcbook.solve.orientation import oriented
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_AS_GOOD = 2 * math.log(100)  # in score: odds of one in a hundred
_CHEAP_WORK = 2e6  # in cells × rank²; up to here, the cells are halved twice
_ENOUGH_CELLS = 5  # for each parameter, in a part that is to stand for the whole


class Rivals:
    """A fit that ``is_sketch`` only serves as a rival at a high rank, and gets no peers of its own."""

    def __init__(
        self,
        fitted: Fitted,
        measurements: Measurements,
        *,
        rank_is_given: bool,
        shown: bool | None = False,
        is_sketch: bool = False,
    ) -> None:
        self.fitted, self._solution, self._measurements = fitted, fitted.solution, measurements
        self._rank_is_given, self.shown, self.is_sketch = rank_is_given, shown, is_sketch

    @cached_property
    def leaves_structure(self) -> bool:
        solution = self._solution
        searched = solution.problem.learned and solution.rank
        return bool(searched and leaves_structure(self.fitted, rank_is_given=self._rank_is_given))

    @property
    def is_held_back(self) -> bool:
        return self._rank_is_given and self.leaves_structure

    @cached_property
    def positive(self) -> list[Model]:
        return positive_fits(self._solution, 2, np.random.default_rng(0))

    @cached_property
    def peers(self) -> list[Model]:
        """Fits without components that could be noise, with those too weak to keep, flips or other tails."""
        solution, rng, found = self._solution, np.random.default_rng(0), []
        if solution.exact or solution.rank == 0 or self.is_sketch:
            return []
        if not is_beyond_doubt(solution):
            pruned = Search(solution.rank, rng).pruned(resumed(solution))
            if solution.problem.noise.correlation:
                pruned = Correlations(solution.problem).pruned(pruned)
            found += [solve(pruned.on(solution.problem))] if pruned.rank < solution.rank else []
        if solution.rank < self.fitted.rank:
            found.append(under_ridge(solution, 1.0, self.fitted.rank, rng))
        flips = jumps.likely_flips(solution)
        if flips and (current := solve(resumed(solution))).rank == solution.rank:
            most = current.score + _AS_GOOD
            found += [other for flip in flips if (other := jumps.flipped(current, flip)).score < most]
        problem, noise = solution.problem, solution.problem.noise
        if problem.censoring and problem.censoring.hides_zero.any() and not noise.is_even:
            # No measurement shows whether uneven noise fades under the limit.
            found.append(solve(solution.on(replace(problem, noise=noise._replace(fades=not noise.fades)))))
        found += [Solution.at(solution.problem, model) for model in self.positive]
        return [oriented(each).model for each in found]

    @cached_property
    def _unbound(self) -> Solution:
        problem = self._solution.problem
        bound = problem.nonnegative and self._solution.rank and not self._solution.exact
        return solve(self._solution.on(replace(problem, nonnegative=()))) if bound else self._solution

    @cached_property
    def bound_is_wrong(self) -> bool:
        """Say whether the bound at zero costs clearly more than a variance for each entry that it holds."""
        solution = self._solution
        held = np.count_nonzero(solution.model.rows == solution.problem.floors)
        return bool(solution.loss - self._unbound.loss > (2 * held + _AS_GOOD) * self._unbound.variance)

    @cached_property
    def freer(self) -> Rivals | None:
        """Those of the fit that neither a given rank nor the bound at zero holds back, if either does."""
        with progress.showing("Fitting a rival", self.shown):
            solution, problem = self._unbound, self._solution.problem
            may_grow = problem.learned and solution.rank < largest_rank(problem)
            if may_grow and (self.bound_is_wrong or self.is_held_back):
                # It learns the noise whatever the options, or it would take uneven noise for components.
                chosen = _afresh(Problem.of(self._measurements), None, learn_noise=True, rough=True)
                solution = chosen if chosen.rank > solution.rank else solution
        if solution is self._solution:
            return None
        return Rivals(
            Fitted(solution, solution.rank),
            self._measurements,
            rank_is_given=False,
            shown=self.shown,
            is_sketch=solution.rank > CHEAP_RANK,
        )

    @cached_property
    def tail(self) -> float:
        """The share of the residuals that is signal, if no other fit accounts for it."""
        return 0.0 if self.freer or self.positive else tail_share(self._solution)

    @cached_property
    def halves(self) -> list[Model]:
        """Fits from the start to random halves of the cells, where misfit or weak components could move them.

        Where cells are few, the parts are larger. A row that a part does not determine is NaN.
        """
        if not self.leaves_structure:
            return []
        problem, rank, rng = Problem.of(self._measurements), self._solution.rank, np.random.default_rng(0)
        share = np.clip(_ENOUGH_CELLS * problem.layout.parameters(rank) / len(problem.values), 0.5, 0.9)
        lots = rng.random((1 + (len(problem.values) * rank**2 < _CHEAP_WORK), len(problem.values)))
        found = []
        with progress.showing("Fitting halves", self.shown):
            for chosen in np.vstack([lots, 1 - lots]) < share:
                part = problem.subset(chosen)
                rows, signs = self.refitted(part, rank)
                found.append(Model(np.where(part.measured[:, None] < rank, np.nan, rows), signs))
        return found

    def refitted(self, part: Problem, rank: int) -> Model:
        """Fit some of the cells from the start, with the fit's own options."""
        own, screened = self._solution.problem, self._measurements.screened
        ridge = None if own.learned else own.ridge
        return oriented(
            _afresh(part, rank, learn_noise=screened, nonnegative=own.nonnegative, ridge=ridge)
        ).model


def _afresh(problem: Problem, rank: int | None, **options: Any) -> Solution:
    options = {"nonnegative": (), "ridge": None, "ordered": None} | options
    return select(problem, rank, rng=np.random.default_rng(0), **options).solution

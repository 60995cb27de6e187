"""An average of fits and plainer guesses, with the shares that do best on held-out holes of each shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tcbook import kernels, progress
from tcbook.model.correlation import Correlation
from tcbook.model.cp import Model
from tcbook.model.holes import Fold, Holes
from tcbook.model.problem import Problem
from tcbook.predict.candidates import Candidates, Guesses, best_shares
from tcbook.predict.forecast import Forecast, Held
from tcbook.predict.members import Member, Problems, fit_member
from tcbook.select.holdout import folds_like
from tcbook.select.search import Search
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_WORK = 3e8  # a few seconds' worth: small data affords more folds, and needs them
_WORTHWHILE = 0.95  # of the single fit's squared error
_CELLS_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False)
class Average:
    """``shares`` has a row for each shape of hole, and a column for each of the `Guesses`."""

    problem: Problem
    holes: Holes
    single: Solution
    members: list[Member]
    carried: tuple[Correlation, ...]
    shares: Array
    held: Held

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates(self.problem, self.members, _lifted(self.single, self.problem), self.carried)

    def values(self, cells: Array) -> Array:
        return np.concatenate([each.values for each in self._forecasts(cells)])

    def forecast(self, cells: Array) -> Forecast:
        return Forecast.joined(list(self._forecasts(cells)))

    def _forecasts(self, cells: Array) -> Iterator[Forecast]:
        for batch in kernels.batches(max(len(cells), 1), _CELLS_AT_ONCE):
            guesses, shapes = self._candidates.at(cells[batch]), self.holes.shapes(cells[batch])
            yield _forecast(self.problem, cells[batch], guesses, shapes, self.shares)


def build_average(
    single: Solution, problems: Problems, rank: int, rng: np.random.Generator, *, contest: bool
) -> Average | None:
    """Fit two members for each fold. In a ``contest``, the single fit keeps the holes that it does not lose.

    Return None if it keeps them all.
    """
    problem, holes = problems.whole, Holes(problems.whole)
    work = (len(problem.values) + 4 * problem.layout.size * rank) * rank**2  # a pass, and the rows' inverses
    folds = folds_like(holes, int(np.clip(round(_WORK / work), 2, 5)))
    if any(len(fold.cells) == len(problem.values) for fold in folds):
        return None
    contest = contest and not _strays(single)
    carried: tuple[Correlation, ...] = ()
    members, rests, guesses = [], [problems.without(fold.cells) for fold in folds], []
    for number, (fold, rest) in enumerate(zip(folds, rests, strict=True), 1):
        progress.stage(f"Averaging fits, fold {number} of {len(folds)}")
        pair = [
            fit_member(problem, rest, rank, rng, grown=grown, far=holes.mostly_fibres)
            for grown in (False, True)
        ]
        members += [finished for _, finished in pair]
        rival, unfinished = (
            _lifted(_afresh(single, fold, rng), problem) if contest else None,
            [each for each, _ in pair],
        )
        if number == 1:
            carried = Candidates(rest, unfinished, None).correlations(single.problem.noise.correlation)
        guesses.append(Candidates(rest, unfinished, rival, carried).at(problem.cells[fold.cells]))
    shares = _shares(problem, folds, guesses, 2 ** len(holes.fibres), contest=contest)
    if shares[:-1, guesses[0].values.shape[1] - 1].all() and problem.layout.counts.all():
        return None
    forecasts = [
        _forecast(rest, problem.cells[fold.cells], found, fold.shapes, shares)
        for fold, rest, found in zip(folds, rests, guesses, strict=True)
    ]
    return Average(
        problem, holes, single, members, carried, shares, Held.of(folds, Forecast.joined(forecasts))
    )


def _shares(
    problem: Problem, folds: list[Fold], guesses: list[Guesses], in_slice: int, *, contest: bool
) -> Array:
    """Return a row for each shape, up to that of an empty slice, where the single fit has no answer."""
    cells, shapes, pieces = map(np.concatenate, zip(*folds, strict=True))
    joined, rows = Guesses(*map(np.concatenate, zip(*guesses, strict=True))), []
    for shape in range(in_slice + 1):
        own = shapes == shape
        found, values, weights = joined.where(own), problem.values[cells[own]], problem.weights[cells[own]]
        shares = best_shares(found, values, weights, pieces[own])
        if contest and shape < in_slice:
            blend, single = (values - [found.blended(shares), found.values[:, -1]]) ** 2 @ weights
            if blend >= _WORTHWHILE * single:
                shares = np.eye(len(shares))[found.values.shape[1] - 1]
        rows.append(shares)
    return np.array(rows)


def _strays(single: Solution) -> bool:
    """Say whether a fit is far larger in the holes than the data is. A search without a fold need not be."""
    fills = single.model.at(Holes(single.problem).shifted(np.random.default_rng(0))[1])
    return bool(fills @ fills > 2 * len(fills) * np.mean(single.problem.values**2))


def _afresh(single: Solution, fold: Fold, rng: np.random.Generator) -> Solution:
    """Search again without a fold. A resumed fit would remember the hidden cells that no other cell pins."""
    return solve(Search(single.rank, rng).run(Solution.empty(single.problem.without(fold.cells))))


def _lifted(single: Solution, problem: Problem) -> Model:
    """Return a fit's model in another problem's rows, with NaN for the slices that it has not seen."""
    own = single.problem.layout
    rows = np.full((problem.layout.size, single.rank), np.nan)
    rows[problem.layout.rows_of(own)[own.counts > 0]] = single.model.rows[own.counts > 0]
    return Model(rows, single.model.signs)


def _forecast(problem: Problem, cells: Array, guesses: Guesses, shapes: Array, shares: Array) -> Forecast:
    thinness = np.sum(1 / np.maximum(problem.layout.counts, 1)[cells], axis=1)
    depths = np.clip(guesses.depths, 1, [max(order.places[-1], 1) for order in problem.orders])
    clues = np.log(np.column_stack([thinness, depths]))
    values = np.maximum(guesses.blended(shares[shapes]), 0 if problem.is_nonnegative else -np.inf)
    variances = problem.noise.variances(problem.layout, cells, values, 0)
    return Forecast(values, shapes, variances, guesses.doubt, clues)

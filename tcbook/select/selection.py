"""From a problem to its fit: the search, then what the score cannot judge."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcbook import progress
from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.select import connectivity, jumps, misfit
from tcbook.select.correlated import Correlations
from tcbook.select.positive import from_positive_start
from tcbook.select.search import (
    CHEAP_RANK,
    RankCurve,
    Search,
    drop_weakest,
    is_beyond_doubt,
    under_ridge,
)
from tcbook.select.weighting import settled
from tcbook.solve import starts
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve


class Selected(NamedTuple):
    solution: Solution
    curve: RankCurve | None
    finished: bool = True


def select(
    problem: Problem,
    rank: int | None,
    *,
    nonnegative: tuple[int, ...],
    ridge: float | None,
    learn_noise: bool,
    ordered: tuple[int, ...] | None,
    rng: np.random.Generator,
    wary: bool = False,
    rough: bool = False,
) -> Selected:
    """Fit a problem, choosing from the data whatever is None. If ``wary``, give up on meeting wild cells.

    A ``rough`` fit of high rank is left as the search found it.
    """
    reweight = learn_noise and not problem.noise.known
    search, sample = Search(rank, rng, reweight=reweight, wary=wary), _sample(problem, rank or 5, rng)
    progress.stage("Finding components")
    best = _across_weak_links(search.run(Solution.empty(sample)), search, rank, rng)
    if nonnegative:
        bounded = replace(best.problem, nonnegative=nonnegative)
        best = search.run(Solution.at(bounded, starts.made_nonnegative(bounded, best.model)))
    if sample is not problem:
        progress.stage("Fitting all cells")
        best = best if is_beyond_doubt(best) else _converged(best)  # a long valley costs less on the sample
        start = _on_all_cells(best, replace(problem, nonnegative=nonnegative), reweight)
        best = search.resumed(start) if start.rank == rank else search.run(start)
    if search.gave_up:
        return Selected(best, None, finished=False)
    if reweight and not rank:
        best = misfit.without_lone_spikes(best)
    correlations = Correlations(problem, ordered) if learn_noise else None
    if correlations and not rank:
        progress.stage("Telling components from noise")
        best = correlations.pruned(best, reweight=reweight)
    if rough and best.rank > CHEAP_RANK:
        return Selected(correlations.noted(best) if correlations else best, None)
    if reweight and not best.problem.noise.is_even:
        progress.stage("Weighting")
        best = settled(best) if rank else misfit.without_flukes(settled(best))
    if best.rank and not (best.exact or is_beyond_doubt(best)):
        progress.stage("Checking for misfit")
        best = misfit.with_milder_weights(best, rank_is_given=bool(rank)) if reweight else best
        best = misfit.with_stronger_prior(best) if ridge is None else best
    if reweight and not rank:
        best = from_positive_start(best, rng)
    progress.stage("Converging")
    best = _converged(best if ridge is None else under_ridge(best, ridge, rank or 0, rng))
    return Selected(correlations.noted(best) if correlations else best, None if rank else search.curve(best))


def _on_all_cells(best: Solution, problem: Problem, reweight: bool) -> Solution:
    """Return the fit to a sample as a start for all cells, under the noise that it has learned."""
    if reweight and not (noise := best.problem.noise).is_even:
        doubts = best.variance * float(np.median(best.left_out.uncertainty))
        means = best.model.at(problem.cells) if noise.growth else problem.values
        variances = noise.variances(problem.layout, problem.cells, means, doubts)
        problem = problem.with_noise(noise._replace(weights=problem.noise.weights / variances))
    return best.on(best.on(problem).rematched())


def _converged(solution: Solution) -> Solution:
    return solution if solution.converged else solve(solution)


def _sample(problem: Problem, rank: int, rng: np.random.Generator) -> Problem:
    """Where cells abound, keep enough for each row's regression and for a spectral start."""
    layout, count = problem.layout, len(problem.values)
    # Below the last number, a pass over the cells costs less than the calls around it.
    enough = max(25 * layout.parameters(rank), 8 * rank * math.sqrt(layout.distinct_cells), 10_000)
    return (
        problem if count < 2 * enough else problem.subset(np.flatnonzero(rng.random(count) < enough / count))
    )


def _across_weak_links(
    best: Solution, search: Search, rank: int | None, rng: np.random.Generator
) -> Solution:
    """Try other pairings and signs of the components, where few cells link the rows."""

    def fit_part(part: Problem) -> Model:
        return Search(rank, rng).run(Solution.empty(part)).model

    if (found := connectivity.find_parts(best.problem)) is not None:
        joined = search.resumed(Solution.at(best.problem, jumps.assemble(best.problem, found, fit_part)))
        best = search.run(joined) if joined.score < best.score else best
    if not jumps.likely_flips(best):
        return best
    best = jumps.after_flips(best)
    # Two components may each cover a stretch of the chain, where one with the right signs would do.
    while not rank and best.rank > 1:
        smaller = jumps.after_flips(Search(best.rank - 1, rng).run(drop_weakest(best)))
        if smaller.score > best.score:
            break
        best = smaller
    return jumps.after_flips(search.run(best))

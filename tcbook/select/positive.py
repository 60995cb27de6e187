"""Fits with positive factors, as starts and as rivals, for data that is never negative and has few events.

Components that a fit lacks pass for noise that grows faster, and the weights then hide them. A fit under
gamma priors finds them all the same.
"""

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.growth import Growth, may_grow
from tcbook.model.problem import Problem
from tcbook.select.search import Search, spikes
from tcbook.select.weighting import settled
from tcbook.solve.noise_estimate import estimate_noise, means_without_own
from tcbook.solve.positive import fit_positive
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve
from tcbook.solve.sweep import sweep

_MANY_EVENTS = 1000  # in a slice; its row is then known so well that no prior matters
_SPARE = 3  # components; the prior removes those that are not needed
_MOST_SHORTFALL = 1.25  # the data's total over the fit's
_FADED = 0.02  # of the strongest component


def positive_fits(solution: Solution, count: int, rng: np.random.Generator) -> list[Model]:
    """Return those of ``count`` fits with a few more components that are as close to the data."""
    problem = solution.problem
    if not (problem.noise.growth and solution.rank and _is_positive(problem)):
        return []
    estimate = estimate_noise(solution)
    weights = estimate.noise.weights / estimate.variance
    exposures = weights * (sizes := Growth((0.0,)).sizes(*means_without_own(solution)))
    if (events := exposures @ problem.values) > _MANY_EVENTS * problem.layout.size:
        return []
    # Errors that grow no faster than those of counts give all cells one exposure, which is learned better.
    even = 1 / (estimate.noise.at(problem.cells) * estimate.dilution)
    if _is_rare(problem) or not may_grow(sizes, even * solution.errors**2 / sizes):
        exposures = even * events / (even @ problem.values)
    fits = [fit_positive(problem, exposures, max(solution.rank, _SPARE) + _SPARE, rng) for _ in range(count)]
    # Fits that differ only in how they shrink are apart by about a variance for each parameter.
    most = weights @ solution.residuals**2 + solution.parameters / 2
    return [fit for fit in fits if weights @ (problem.values - fit.at(problem.cells)) ** 2 < most]


def from_positive_start(best: Solution, rng: np.random.Generator) -> Solution:
    """Learn the noise from a positive fit, resume from that, and keep what scores well under this noise."""
    problem = best.problem
    if not _is_positive(problem):
        return best
    if _is_astray(best):
        best = _like_counts(problem.evenly_weighted(), rng)
    for model in positive_fits(best, 1, rng):
        strengths = problem.layout.strengths(model.rows / np.sqrt(best.problem.noise.levels)[:, None])
        found = _resumed(best.problem, model.select(strengths > _FADED * strengths.max()))
        found = Search(None, rng).pruned(found, 1)
        best = found if found.rank > best.rank and not _is_astray(found) else best
    return best


def _is_astray(solution: Solution) -> bool:
    """Say whether the noise has hidden the mean, or a few events among zeros have paid for a component."""
    problem = solution.problem
    hidden = 2 * solution.loss > problem.weighted_values @ problem.values and not problem.noise.growth
    short = problem.total_over(solution.fitted) > _MOST_SHORTFALL
    return bool(hidden or short or (_is_rare(problem) and spikes(solution).sum() > solution.exact))


def _like_counts(problem: Problem, rng: np.random.Generator) -> Solution:
    """Fit one component as if the values were counts. Keep it as it is, if a refit only goes astray again."""
    model = fit_positive(problem, problem.weights / problem.values[problem.values > 0].mean(), 1, rng)
    noise = problem.noise._replace(weights=problem.weights / model.at(problem.cells), growth=Growth((0.0,)))
    start = _with_spreads(problem.with_noise(noise), model)
    return start.amended(converged=True) if _is_astray(refit := solve(start)) else refit


def _resumed(problem: Problem, model: Model) -> Solution:
    start = _with_spreads(problem, model)
    return settled(solve(start.on(problem.with_noise(estimate_noise(start).for_fitting())), rough=True))


def _with_spreads(problem: Problem, model: Model) -> Solution:
    solution = Solution.at(problem, model)
    for _ in range(3):  # the prior is learned from the spreads too
        solution = sweep(solution, solution.variance).moved(model)
    return solution


def _is_rare(problem: Problem) -> bool:
    return bool(2 * np.count_nonzero(problem.values) <= len(problem.values))


def _is_positive(problem: Problem) -> bool:
    return bool(
        problem.learned and not problem.censoring and problem.values.min() >= 0 < problem.values.max()
    )

"""The noise that a fit's residuals show, and the refit under it."""

from typing import NamedTuple

import numpy as np

from tcbook.model.noise import HARMLESS, ROUNDING_VARIANCE, Noise, is_uneven, learn_levels
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray


class NoiseEstimate(NamedTuple):
    """``noise`` times ``variance``, and the variance of each cell's mean over that of one measurement."""

    noise: Noise
    variance: float
    dilution: Array | float


def estimate_noise(solution: Solution) -> NoiseEstimate:
    """Learn from the residuals, each raised for the fit's bending towards it."""
    problem, left_out = solution.problem, solution.left_out
    # A cell that the fit follows closely says little about the noise.
    information = 1 / (1 + left_out.uncertainty * problem.weights)
    squares = np.maximum(left_out.residuals * solution.residuals, ROUNDING_VARIANCE)
    dilution: Array | float = 1.0
    if problem.replicates is not None:
        dilution = problem.replicates.dilution(problem.noise.at(problem.cells), squares)
    noise = Noise(np.ones(problem.layout.size), np.ones(len(squares)))
    if not solution.exact:
        noise = learn_levels(problem.layout, problem.cells, squares / dilution, information)
    variance = float(np.average(squares / dilution / noise.at(problem.cells), weights=information))
    return NoiseEstimate(noise._replace(weights=noise.weights / dilution), variance, dilution)


def reweighted(solution: Solution) -> Solution:
    """Refit with the noise learned afresh, unless that leaves the weights much as they are."""
    problem = solution.problem
    if solution.exact:
        return solution
    # The leverages cost more than this test, and only sharpen a difference between slices that it can see.
    layout, sizes = problem.layout, np.abs(solution.residuals)
    totals = layout.totals(problem.cells, sizes)
    if problem.replicates or any(is_uneven(g, layout.counts, totals[g.rows], sizes) for g in layout.groups):
        noise = estimate_noise(solution).noise
    elif problem.noise.is_even:
        return solution
    else:
        noise = problem.evenly_weighted().noise
    if noise.is_even == problem.noise.is_even and np.log(noise.weights / problem.weights).std() < HARMLESS:
        return solution
    return solve(solution.on(problem.with_noise(noise)), rough=True)

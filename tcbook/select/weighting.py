"""The refit under the noise that a fit's residuals show."""

import numpy as np

from tcbook.model.noise import HARMLESS, is_uneven
from tcbook.solve.noise_estimate import estimate_noise, possible_growth
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

_MOST_ROUNDS = 6


def reweighted(solution: Solution) -> Solution:
    """Refit with the noise learned afresh, unless that leaves the weights much as they are."""
    problem = solution.problem
    if solution.exact:
        return solution
    # The leverages cost more than these tests, and only sharpen a difference that they can see.
    layout, sizes = problem.layout, np.abs(solution.errors)
    totals = layout.totals(problem.cells, sizes)
    uneven = any(is_uneven(group, layout.counts, totals[group.rows], sizes) for group in layout.groups)
    if problem.replicates or uneven or possible_growth(solution):
        noise = estimate_noise(solution).for_fitting()
    elif problem.noise.is_even:
        return solution
    else:
        noise = problem.evenly_weighted().noise
    change = np.log(noise.weights / problem.noise.weights).std()
    if noise.is_even == problem.noise.is_even and change < HARMLESS:
        return solution
    if noise.growth and problem.noise.growth:  # the weights follow the fit, and whole steps would swing
        noise = noise._replace(weights=np.sqrt(noise.weights * problem.noise.weights))
    return solve(solution.on(problem.with_noise(noise)), rough=True)


def settled(solution: Solution) -> Solution:
    """Reweight until the weights stand still. Levels alone do so at once."""
    for _ in range(_MOST_ROUNDS if solution.problem.noise.growth else 2):
        if (last := solution) is (solution := reweighted(last)):
            break
    return solution

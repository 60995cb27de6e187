"""Adding, removing and exchanging components, to leave poor local minima and to find the rank."""

import math
from typing import NamedTuple

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.layout import Layout
from tcbook.model.problem import Problem
from tcbook.select import leverage, noise
from tcbook.solve import starts
from tcbook.solve.solver import Solution, solve

Array = np.ndarray
MOST_AUTOMATIC_RANK = 30
_MOST_ATTEMPTS = 20
_CLEARLY = 4  # standard errors


def noise_gain(layout: Layout) -> float:
    """Bound the loss, in noise variances, that one component can remove from pure noise.

    That gain is the squared spectral norm of a Gaussian tensor, near (Σ√length)², and less where modes
    share their parameters.
    """
    return sum(map(math.sqrt, layout.lengths)) ** 2 * layout.size / sum(layout.lengths)


def evidence(smaller: Solution, larger: Solution) -> float:
    """Return the gain of each added component over what noise alone allows. Above 1, they are signal."""
    added = larger.rank - smaller.rank
    if added <= 0 or smaller.exact:
        return 0.0
    return (smaller.loss - larger.loss) / (larger.variance * added * noise_gain(larger.problem.layout))


def robust_evidence(smaller: Solution, larger: Solution) -> float:
    """As `evidence`, but not fooled by a component that fits the noise of the noisiest slices.

    Where the residuals are uneven, the gain must also show in units of each cell's own noise, or as
    clearly better prediction of left-out cells.
    """
    plain, problem = evidence(smaller, larger), larger.problem
    if not 1 < plain < math.inf or larger.exact:
        return plain
    before, after = leverage.leave_cells_out(smaller), leverage.leave_cells_out(larger)
    prediction = _improvement(problem, before, after) / _CLEARLY
    if prediction > 1:
        return plain
    levels = noise.learn_noise(smaller, before)
    if _is_sparse(problem, larger.rank) and np.ptp(levels.levels) > 0:
        # With few cells a component can follow a handful of wild ones, which only refits reveal.
        refits = (leverage.refit_without(each, np.arange(len(problem.values))) for each in (smaller, larger))
        if (refitted := _improvement(problem, *refits)) < 2:
            return max(refitted / 2, 0)
    local = np.sum((smaller.residuals**2 - larger.residuals**2) / levels.at(problem.cells))
    local /= (larger.rank - smaller.rank) * noise_gain(problem.layout)
    return plain if max(local, prediction) > 1 else max(local, prediction, 0)


def _improvement(problem: Problem, before: leverage.LeftOut, after: leverage.LeftOut) -> float:
    """Return by how many standard errors the left-out errors fell."""
    gains = problem.weights * (before.residuals**2 - after.residuals**2)
    return float(gains.sum() / (math.sqrt(len(gains)) * gains.std()))


def contributions(solution: Solution) -> Array:
    """Return how much the loss would rise without each component, were the others only rescaled."""
    gram = starts.component_gram(solution.problem, solution.model, solution.blocks)
    sizes = np.maximum(np.diag(gram), np.finfo(float).tiny)
    correlations = gram / np.outer(np.sqrt(sizes), np.sqrt(sizes)) + 1e-12 * np.eye(len(sizes))
    return sizes / np.diag(np.linalg.inv(correlations))


def extend(solution: Solution, count: int, rng: np.random.Generator, *, random: bool = False) -> Solution:
    """Add components that fit the residuals, and refit. The ridge may remove some again."""
    problem, wanted = solution.problem, solution.rank + count
    propose = starts.random_components if random else starts.new_components
    while solution.rank < wanted and not solution.exact:
        rank = solution.rank
        added = propose(problem, solution.residuals, wanted - rank, rng)
        solution = solve(problem, solution.model.join(added), rough=True)
        if solution.rank <= rank:
            break
    return solution


def drop_weakest(solution: Solution) -> Solution:
    """Remove the component that is missed least, and refit."""
    kept = np.arange(solution.rank) != contributions(solution).argmin()
    return solve(solution.problem, solution.model.select(kept), rough=True)


def prune(solution: Solution) -> Solution:
    """Remove components for as long as the weakest could be noise."""
    # Refitting the others recovers part of a contribution, but hardly all but a thousandth.
    clear = 1000 * noise_gain(solution.problem.layout)
    while solution.rank and contributions(solution).min() < clear * solution.variance:
        smaller = drop_weakest(solution)
        if robust_evidence(smaller, solution) > 1:
            break
        solution = smaller
    return solution


def supported(solution: Solution) -> Model:
    """Return the fit without the components that could be noise."""
    pruned = prune(solution)
    return pruned.model if pruned is solution else solve(pruned.problem, pruned).model


def has_structure_left(solution: Solution) -> bool:
    """Say whether one more component would stand out from the noise."""
    return robust_evidence(solution, extend(solution, 1, np.random.default_rng(0))) > 1


def simplest_exact(solution: Solution) -> Solution:
    """Remove the components that noiseless data does not need, as no ridge is left to do it."""
    while solution.rank and solution.variance < 1e-12:
        smaller = drop_weakest(solution)
        smaller = solve(solution.problem, smaller) if smaller.variance < 1e-12 else smaller
        if not (smaller.exact or smaller.loss < solution.loss):
            break
        solution = smaller
    return solution


def is_clear(solution: Solution) -> bool:
    """Say whether every component is far above the noise."""
    least = 5 * noise_gain(solution.problem.layout) * solution.variance
    return bool(solution.rank and contributions(solution).min() > least)


def _is_beyond_doubt(solution: Solution) -> bool:
    """Say whether each component is worth so much more than all that is left that no exchange can pay."""
    # A fit with a few rows stuck on the wrong side, or with overlapping components, can still reach 5.
    return bool(contributions(solution).min() > 20 * solution.loss)


def _is_sparse(problem: Problem, rank: int) -> bool:
    """Say whether cells are so few that a poor minimum may leave no visible structure behind."""
    layout = problem.layout
    return len(problem.values) < min(15 * layout.parameters(rank), 0.2 * layout.distinct_cells)


def best_at_rank(solution: Solution, rank: int, rng: np.random.Generator) -> Solution:
    """Reach ``rank``, then try further starts for as long as they might find a better minimum."""
    problem = solution.problem
    best, failures = extend(solution, rank - solution.rank, rng), 0.0
    sparse, patience = _is_sparse(problem, rank), 1
    for attempt in range(_MOST_ATTEMPTS):
        if best.exact or (best.rank == rank and _is_beyond_doubt(best)):
            break
        missing = rank - best.rank
        spare = min(rank, 3) if sparse or failures else 1
        if attempt % 2:
            larger = extend(Solution(problem, problem.empty_model()), rank + spare, rng, random=True)
        else:
            larger = extend(best, missing + spare, rng)
        if attempt % 2 == 0 and not (sparse or missing or failures) and evidence(best, larger) < 1:
            break
        # Real data always has a little more to give. Most of the loss at once suggests a missed component.
        patience = max(patience, 4 if sparse or missing or larger.loss < 0.7 * best.loss else 1)
        while larger.rank > rank:
            larger = drop_weakest(larger)
        gain = 1 - larger.objective(best.penalty) / best.objective(best.penalty)
        # An attempt that ends far worse says less about the best so far than one that matches it.
        failures = 0 if gain > 0.05 else failures + (1 if gain > -0.05 or not sparse else 0.4)
        if gain > 0 or (larger.rank > best.rank and larger.loss < best.loss):
            best = larger
        if failures >= patience:
            break
    return best


class Step(NamedTuple):
    """One rank on the way up: mean squared errors in and out of sample, and the evidence for it."""

    rank: int
    training_error: float
    validation_error: float
    evidence: float


class RankCurve(NamedTuple):
    """The search for the rank, as four arrays with an entry for each rank tried.

    ``training_error`` and ``validation_error`` are root mean squares in the data's units, of the residuals
    and of the leave-one-out residuals. ``evidence`` is the last component's gain over the most that noise
    alone would give. The search stops when that falls below 1. Where cells abound, the lower ranks are
    tried on a sample of them; and if the fit is weighted, the last ranks are tried with its weights.

    Examples
    --------
    >>> fit.rank_curve.rank
    array([0, 1, 2, 3])
    """

    rank: Array
    training_error: Array
    validation_error: Array
    evidence: Array

    @classmethod
    def of(cls, steps: dict[int, Step], scale: float) -> "RankCurve":
        """Collect the steps, in the data's units."""
        rank, training, validation, evidence = map(np.array, zip(*sorted(steps.values()), strict=True))
        return cls(rank, scale * np.sqrt(training), scale * np.sqrt(validation), evidence)


def _step(solution: Solution, evidence: float) -> Step:
    left_out = leverage.leave_cells_out(solution).residuals
    return Step(solution.rank, np.mean(solution.residuals**2), np.mean(left_out**2), evidence)


def largest_rank(problem: Problem) -> int:
    """Return the rank at which the search stops: the stated limit, or two cells for each parameter."""
    return min(MOST_AUTOMATIC_RANK, len(problem.values) // (2 * problem.layout.parameters(1)))


def find_rank(solution: Solution, rng: np.random.Generator) -> tuple[Solution, dict[int, Step]]:
    """Add components while they stand out from the noise, then remove any that no longer do."""
    problem, limit = solution.problem, largest_rank(solution.problem)
    steps = {solution.rank: _step(solution, math.nan)}
    while solution.rank < limit and not solution.exact:
        larger = extend(solution, 1, rng)
        strength = robust_evidence(solution, larger)
        if strength <= 1 and _is_sparse(problem, solution.rank + 2):
            # With few cells, the components still missing hide each other. Look for several at once.
            for attempt in range(4):
                several = prune(extend(solution, min(3, limit - solution.rank), rng, random=attempt % 2 == 1))
                if (together := robust_evidence(solution, several)) > 1:
                    larger, strength = several, together
                    break
        if larger.rank > solution.rank:
            steps[larger.rank] = _step(larger, strength)
        if strength <= 1:
            break
        solution = larger
    return prune(solution), steps

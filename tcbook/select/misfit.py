"""Caution for data that the model only approximates. The score takes the model as true, so errors decide."""

from dataclasses import replace

import numpy as np

from tcbook.model.holes import Fold, Holes
from tcbook.select.holdout import clearly_smaller, folds_like, refit, uncertainty
from tcbook.select.search import drop_weakest, spikes
from tcbook.select.weighting import reweighted
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_PRICE = 5  # about what the score charges for a parameter


def lone_spikes(best: Solution) -> Array:
    """Mark the components that only two cells pay for, as noise with long tails leaves behind."""
    problem, lone = best.problem, spikes(best) & (not best.exact)
    for component in np.flatnonzero(lone):
        parts = problem.weights * best.model.select(np.array([component])).at(problem.cells) ** 2
        lone[component] = np.sort(parts)[:-2].sum() < _PRICE * problem.layout.size * best.variance
    return lone


def without_lone_spikes(best: Solution) -> Solution:
    lone = lone_spikes(best)
    return solve(best.select(~lone), rough=True) if lone.any() else best


def without_flukes(best: Solution) -> Solution:
    """Drop the weakest component until it clearly helps with left-out cells.

    Noise that grows with the value is skewed, and a few cells from its tail can pay the score's price.
    """
    while best.problem.noise.growth and best.rank > 1:
        smaller = reweighted(drop_weakest(best))
        weights = np.sqrt(best.problem.weights * smaller.problem.weights)
        if clearly_smaller(*(weights * each.left_out.residuals**2 for each in (best, smaller))):
            break
        best = smaller
    return best


def with_milder_weights(best: Solution, *, rank_is_given: bool) -> Solution:
    """Cap the weights if that predicts left-out cells better, and at a given rank try equal ones next.

    Where residuals are misfit and not noise, weights give up the very cells that are hard to fit. At a chosen
    rank little misfit is left, and equal weights would chase the noisiest slices, which flatters them here.
    """
    problem = best.problem
    if problem.noise.is_even:
        return best
    # Plain errors are blind to slices in small units, so the weighted ones may not double.
    most = 2 * problem.weights @ best.left_out.residuals**2
    for milder in [problem.with_noise(problem.noise.capped())] + [problem.evenly_weighted()] * rank_is_given:
        trial = solve(best.on(milder), rough=True)
        errors = trial.left_out.residuals**2
        if problem.weights @ errors > most or not clearly_smaller(errors, best.left_out.residuals**2):
            break
        best = trial
    return best


def with_stronger_prior(best: Solution) -> Solution:
    """If most holes are fibres, triple the prior's weight for as long as the fit is too sure of them.

    The cells of a fibre share their misfit, so they say less about other fibres than their number suggests.
    """
    holes = Holes(best.problem)
    if not holes.mostly_fibres:
        return best
    most = len(best.problem.values) / min(holes.fibres.values())  # a fibre is worth at least one cell
    folds = folds_like(holes, 3)
    excess, plain_error = _on_hidden_fibres(best, folds)
    while excess > 2 and 3 * best.problem.ridge <= most:  # 2 is nearer to 3 than to 1
        trial = solve(best.on(replace(best.problem, ridge=3 * best.problem.ridge)), rough=True)
        excess, error = _on_hidden_fibres(trial, folds)
        if trial.rank < best.rank or error > plain_error:
            break
        best = trial
    return best


def _on_hidden_fibres(solution: Solution, folds: list[Fold]) -> tuple[float, float]:
    """Return the rise in squared errors over what the spreads foresee, and the sum of their sizes."""
    problem, rise, foreseen, sizes = solution.problem, 0.0, 1e-300, 0.0
    for fold in folds:
        other, hidden = refit(solution, fold, rough=True), fold.cells[fold.shapes > 0]
        odds = problem.weights[hidden] * uncertainty(other, problem.cells[hidden])
        hidden, odds = hidden[np.isfinite(odds)], odds[np.isfinite(odds)]
        weights, errors = (
            problem.weights[hidden],
            problem.values[hidden] - other.model.at(problem.cells[hidden]),
        )
        rise += weights @ (errors**2 - solution.residuals[hidden] ** 2)
        foreseen += solution.shrinkage * np.sum(odds + odds / (1 + odds))
        sizes += np.sqrt(weights) @ np.abs(errors)
    return rise / foreseen, sizes

"""Which observed cells to hide from a refit: shifted pieces of the data's own holes."""

import math

import numpy as np

from tcbook.model.holes import Fold, Holes
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
FOLDS = 10  # a refit without a tenth of the cells is nearly as good as the fit
_MOST_SHIFTS = 8  # if these find too few holes, single cells make up the number
_LEAST_SHARE = 0.02  # for single cells, which a new measurement needs even if no hole is one


def folds_like(holes: Holes, count: int) -> list[Fold]:
    """Deal pieces to folds of a tenth of the cells. Rare shapes get more than their share, to be seen."""
    rng, size = np.random.default_rng(0), len(holes.problem.values)
    found: list[Fold] = []
    for shift in range(_MOST_SHIFTS):
        for cells, shapes, runs in holes.shifted_pieces(rng):
            pieces = np.unique_inverse(runs).inverse_indices + (len(found) + 1) * size
            found.append(Fold(cells, shapes, pieces))
        if shift and sum(len(each.cells) for each in found) > 2 * count * size / FOLDS:
            break
    cells, shapes, pieces = map(np.concatenate, zip(*found, strict=True))
    shares = np.bincount(shapes, minlength=1) / max(len(shapes), 1)
    shares[0] = max(shares[0], _LEAST_SHARE)
    quotas, lots = size / FOLDS * np.sqrt(shares) / np.sqrt(shares).sum(), np.full(len(cells), -1)
    for shape in np.unique(shapes):
        lots[shapes == shape] = _dealt(pieces[shapes == shape], count, quotas[shape], rng)
    folds, spare = [], np.resize(rng.permutation(size), (FOLDS, size // FOLDS + 1))
    for lot in range(count):
        own = lots == lot
        singles = spare[lot, : max(math.ceil(quotas[0] - np.sum(shapes[own] == 0)), 0)]
        hidden, first, places, _ = np.unique_all(np.r_[cells[own], singles])
        joint = np.zeros(len(hidden), dtype=int)
        np.bitwise_or.at(joint, places[: own.sum()], shapes[own])
        joint = np.minimum(joint, 2 ** len(holes.fibres))
        folds.append(Fold(hidden, joint, np.r_[pieces[own], singles][first]))
    return folds


def each_cell_once(count: int) -> list[Fold]:
    lots = np.random.default_rng(0).permutation(count) % FOLDS
    return [Fold(cells, 0 * cells, cells) for cells in (np.flatnonzero(lots == lot) for lot in range(FOLDS))]


def _dealt(pieces: Array, count: int, quota: float, rng: np.random.Generator) -> Array:
    """Give the pieces to the folds in turn, until each has its quota of cells. The rest get -1."""
    _, numbers, sizes = np.unique(pieces, return_inverse=True, return_counts=True)
    lots, shuffled = np.full(len(sizes), -1), rng.permutation(len(sizes))
    for lot in range(count):
        own = shuffled[lot::count]
        lots[own[np.cumsum(sizes[own]) - sizes[own] < quota]] = lot
    return lots[numbers]


def refit(solution: Solution, fold: Fold, *, rough: bool = False) -> Solution:
    """Resume a fit without a fold. Stopped early, it remembers the hidden cells and flatters them."""
    if not 0 < len(fold.cells) < len(solution.problem.values):
        return solution
    return solve(solution.on(solution.problem.without(fold.cells)), rough=rough)


def uncertainty(solution: Solution, cells: Array) -> Array:
    """Return the variance that the rows pass to each cell, which is infinite in a slice hidden whole."""
    found = solution.row_uncertainty(cells) @ np.ones(cells.shape[1])
    if not (counts := solution.problem.layout.counts).all():
        found[~counts[cells].all(axis=1)] = np.inf
    return found


def clearly_smaller(ours: Array, theirs: Array) -> bool:
    """Say whether paired errors are smaller by more than two standard errors."""
    gains = theirs - ours
    return bool(gains.sum() > 2 * math.sqrt(len(gains)) * gains.std())

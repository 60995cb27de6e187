"""Errors on observed cells that are hidden from a refit, in the shapes of the data's own holes.

A cell's *shape* has a bit for each mode along which holes come as whole fibres, set if its fibre along that
mode is empty. Shape 0 is a single cell.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcbook.kernels import spectral
from tcbook.model.problem import Problem
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
FOLDS = 10  # a refit without a tenth of the cells is nearly as good as the fit


class Held(NamedTuple):
    """The shape in which each observed cell was hidden, its error, and its prediction's relative variance."""

    cells: Array
    shapes: Array
    residuals: Array
    uncertainty: Array

    def where(self, chosen: Array) -> "Held":
        return Held(*(array[chosen] for array in self))

    def determined(self) -> "Held":
        """Leave out the cells whose slices were hidden whole, as a hole like that is unknown."""
        return self.where(np.isfinite(self.uncertainty))


class HoldOut:
    """Hides single cells, or fibres along all the modes in ``empty`` at once."""

    def __init__(self, problem: Problem) -> None:
        self._problem, layout = problem, problem.layout
        self._observed = len(problem.values) / layout.distinct_cells
        self.empty: dict[int, float] = {}  # the share of the fibres along a mode that have no cell
        self.fibres: dict[int, int] = {}  # the number of those that have one
        self._units: list[Array] = []
        for mode in (mode for mode in range(layout.order) if len(layout.group(mode).modes) == 1):
            counts = np.bincount(numbers := self._fibre_numbers(problem.cells, mode))
            total = layout.distinct_cells / layout.lengths[mode]
            empty, alone = 1 - np.count_nonzero(counts) / total, np.sum(counts == 1) / len(problem.values)
            # Chance puts a hole in an empty fibre as often as it leaves a cell alone in one. Allow three
            # standard errors, and a twentieth of the holes, which is not worth the refits.
            if empty > (1 - self._observed) * (alone + 3 * math.sqrt(alone / total) + 0.05) + 1e-12:
                self.empty[mode], self.fibres[mode] = empty, int(np.count_nonzero(counts))
                self._units.append(numbers)
        self.mostly_fibres = bool(self.shares()[0] < 0.5)

    def _fibre_numbers(self, cells: Array, mode: int) -> Array:
        layout = self._problem.layout
        others = [other for other in range(layout.order) if other != mode]
        starts = [layout.group(other).rows.start for other in others]
        return spectral.number_rows(cells[:, others] - starts, [layout.lengths[other] for other in others])[0]

    def shapes(self, cells: Array) -> Array:
        shapes, count = np.zeros(len(cells), dtype=int), len(self._problem.values)
        for bit, mode in enumerate(self.empty):
            fibres = self._fibre_numbers(np.vstack([self._problem.cells, cells]), mode)
            shapes += ~np.isin(fibres[count:], fibres[:count]) << bit
        return shapes

    def shares(self) -> Array:
        """Return the share of the holes that has each shape, were the modes' fibres lost independently."""
        shares: Array = np.ones(1)
        for empty in self.empty.values():
            shares = np.kron([1 - empty, empty], shares)
        shares[0] = max(shares[0] - self._observed, 1e-12)
        return shares / shares.sum()

    def single_cells(self, solution: Solution) -> Held:
        """Leave out each cell: by formula where leverages are small, and by refits where it would flatter."""
        count = len(self._problem.values)
        if solution.parameters < 0.05 * count:
            return Held(np.arange(count), np.zeros(count, dtype=int), *solution.left_out)
        held = _refits(solution, _folds([np.arange(count)], FOLDS))
        return held.where(held.cells.argsort())._replace(shapes=np.zeros(count, dtype=int))

    def whole_fibres(self, solution: Solution, *, rough: bool = False) -> Held:
        """Leave out a tenth of the fibres along each mode of ``empty``: ten times, or thrice if ``rough``."""
        return _refits(solution, _folds(self._units, 3 if rough else FOLDS), rough)

    def like_most_holes(self) -> Array:
        """Mark one fold: of fibres if most holes are fibres, and else of single cells."""
        units = self._units if self.mostly_fibres else [np.arange(len(self._problem.values))]
        return next(_folds(units, 1)) > 0


def clearly_smaller(ours: Array, theirs: Array) -> bool:
    """Say whether paired errors are smaller by more than two standard errors."""
    gains = theirs - ours
    return bool(gains.sum() > 2 * math.sqrt(len(gains)) * gains.std())


def _folds(units: list[Array], folds: int) -> Iterator[Array]:
    """Deal out each kind of numbered unit, and yield for each fold the bits of the kinds that hide a cell."""
    rng, dealt = np.random.default_rng(0), []
    for numbers in units:
        distinct, places = np.unique(numbers, return_inverse=True)
        dealt.append(rng.permutation(len(distinct))[places] % FOLDS)
    for fold in range(folds):
        yield np.sum([(lots == fold) << bit for bit, lots in enumerate(dealt)], axis=0)


def _refits(solution: Solution, folds: Iterator[Array], rough: bool = False) -> Held:
    """Resume the fit without each fold. Stopped early, it remembers the hidden cells and flatters them."""
    problem, found = solution.problem, []
    for shapes in folds:
        hidden = np.flatnonzero(shapes)
        rest, cells = problem.subset(shapes == 0), problem.cells[hidden]
        refit = solve(solution.on(rest), rough=rough) if 0 < len(hidden) < len(shapes) else solution
        uncertainty = refit.row_uncertainty(cells).sum(axis=1)
        uncertainty[~rest.layout.counts[cells].all(axis=1)] = np.inf
        found.append((hidden, shapes[hidden], problem.values[hidden] - refit.model.at(cells), uncertainty))
    return Held(*map(np.concatenate, zip(*found, strict=True)))

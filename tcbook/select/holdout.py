"""Which observed cells to hide from a refit, so that they stand in for the data's own holes.

The pattern of holes is shifted along every mode, and some of its pieces are cut out of the data. A piece is a
single cell, an empty fibre or an empty slice, or a run of such along an ordered mode. A hole's *shape* has a
bit for each mode along which holes come as whole fibres, set if its fibre is empty. An empty slice has the
next bit alone.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcbook.data.cells import canonical
from tcbook.model.fibres import Fibres, Side, keys
from tcbook.model.problem import Problem
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
FOLDS = 10  # a refit without a tenth of the cells is nearly as good as the fit
_MOST_SHIFTS = 8  # if these find too few holes, single cells make up the number
_LEAST_SHARE = 0.02  # for single cells, which a new measurement needs even if no hole is one


class Fold(NamedTuple):
    """Observed cells by number, with the shape and the number of the piece in which each is hidden."""

    cells: Array
    shapes: Array
    pieces: Array


class HoldOut:
    """``fibres`` has the modes with more empty fibres than chance explains, and counts the other fibres."""

    def __init__(self, problem: Problem, fibres: dict[int, int] | None = None) -> None:
        self._problem, self.fibres = problem, self._lost_fibres(problem) if fibres is None else fibres
        self._lines: dict[tuple[int, tuple[int, ...]], Fibres] = {}

    @staticmethod
    def _lost_fibres(problem: Problem) -> dict[int, int]:
        layout, count, found = problem.layout, len(problem.values), {}
        filled = layout.by_group(1.0 * (layout.counts > 0))
        size = layout.distinct_cells * np.prod(filled / layout.sizes)
        for group, length in zip(layout.groups, filled, strict=True):
            if len(group.modes) == 1:
                others = [mode for mode in range(layout.order) if mode not in group.modes]
                numbers, total = keys(layout, problem.cells, others), layout.distinct_cells / group.size
                counts = (
                    np.bincount(numbers.view(np.int64)) if total < count else np.unique_counts(numbers).counts
                )
                counts = counts[counts > 0]
                empty, alone = 1 - len(counts) * length / size, np.sum(counts == 1) / count
                # Chance puts a hole in an empty fibre as often as it leaves a cell alone in one. Allow three
                # standard errors, and a twentieth of the holes, which is not worth the refits.
                if empty > (1 - count / size) * (alone + 3 * math.sqrt(alone * length / size) + 0.05) + 1e-9:
                    found[group.modes[0]] = len(counts)
        return dict(sorted(found.items()))

    def _merged(self, cells: Array, modes: tuple[int, ...]) -> Array:
        """Move cells to the first slice of some modes, so that a fibre or a slice along them is one cell."""
        merged = cells.copy()
        merged[:, modes] = [self._problem.layout.group(mode).rows.start for mode in modes]
        return merged

    def _around(self, cells: Array, mode: int, merged: tuple[int, ...] = ()) -> tuple[Side, Side]:
        if (mode, merged) not in self._lines:
            problem, order = self._problem, self._problem.order_along(mode)
            places = None if order is None else order.places
            self._lines[mode, merged] = Fibres(
                problem.layout, self._merged(problem.cells, merged), mode, places
            )
        return self._lines[mode, merged].around(self._merged(cells, merged))

    def _is_empty(self, cells: Array, merged: tuple[int, ...] = ()) -> Array:
        return self._around(cells, cells.shape[1] - 1, merged)[0].distance > 0

    def shapes(self, cells: Array) -> Array:
        shapes, counts = np.zeros(len(cells), dtype=int), self._problem.layout.counts
        for bit, mode in enumerate(self.fibres):
            shapes += self._is_empty(cells, (mode,)) << bit
        if not counts.all():
            shapes[~counts[cells].all(axis=1)] = 2 ** len(self.fibres)
        return shapes

    def shares(self) -> Array:
        """Return the share of the holes that has each shape."""
        if not self.fibres:
            return np.ones(1)
        rng = np.random.default_rng(0)
        counts = np.bincount(np.concatenate([self.shapes(self._shifted(rng)[1]) for _ in range(3)]))
        return counts / counts.sum() if counts.any() else np.ones(1)

    @cached_property
    def mostly_fibres(self) -> bool:
        return bool(self.shares()[0] < 0.5)

    def _shifted(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the observed cells, by number, that a random shift moves onto holes, and those holes."""
        problem, layout = self._problem, self._problem.layout
        moves = np.concatenate([np.roll(np.r_[each.rows], rng.integers(each.size)) for each in layout.groups])
        moved = canonical(moves[problem.cells], tuple(group.modes for group in layout.groups))
        numbers = np.flatnonzero(self._is_empty(moved))
        return numbers, moved[numbers]

    def _pieces(self, numbers: Array, holes: Array) -> Iterator[Fold]:
        """Yield the holes of each kind of piece, the largest first. Crossing fibres both get their cell."""
        problem, modes, shapes = self._problem, range(holes.shape[1]), self.shapes(holes)
        in_slice, taken = 2 ** len(self.fibres), np.zeros(len(holes), dtype=int)
        kinds = [(in_slice, tuple(set(modes) - {order.mode})) for order in problem.orders] * (
            in_slice in shapes
        )
        for shape in sorted({*shapes[shapes < in_slice].tolist(), *2 ** np.arange(len(self.fibres)), 0})[
            ::-1
        ]:
            kinds.append((shape, tuple(mode for bit, mode in enumerate(self.fibres) if shape >> bit & 1)))
        for shape, merged in kinds:
            own = np.flatnonzero(taken <= len(merged))
            own = own[self._is_empty(holes[own], merged)]
            taken[own] = len(merged)
            yield Fold(numbers[own], np.full(len(own), shape), self._runs(holes[own], merged))

    def _runs(self, holes: Array, merged: tuple[int, ...]) -> Array:
        """Give holes one key if they are in one run, along the ordered mode in which that is longest."""
        layout, cells = self._problem.layout, self._merged(holes, merged)
        starts, longest = cells.copy(), np.zeros(len(holes))
        for order in (each for each in self._problem.orders if each.mode not in merged):
            (back, ahead), first = (
                self._around(holes, order.mode, merged),
                layout.group(order.mode).rows.start,
            )
            own = order.places[holes[:, order.mode] - first]
            before = np.minimum(back.distance, own + 1)
            length = before + np.minimum(ahead.distance, order.places[-1] - own + 1)
            longer = length > longest
            starts[longer], longest[longer] = cells[longer], length[longer]
            starts[longer, order.mode] = first + np.searchsorted(order.places, (own - before)[longer] + 1e-6)
        return keys(layout, starts, list(range(layout.order)))

    def folds(self, count: int) -> list[Fold]:
        """Deal pieces to folds of a tenth of the cells. Rare shapes get more than their share, to be seen."""
        rng, size = np.random.default_rng(0), len(self._problem.values)
        found: list[Fold] = []
        for shift in range(_MOST_SHIFTS):
            for cells, shapes, runs in self._pieces(*self._shifted(rng)):
                found.append(
                    Fold(cells, shapes, np.unique_inverse(runs).inverse_indices + (len(found) + 1) * size)
                )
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
            hidden, first, places = np.unique(
                np.r_[cells[own], singles], return_index=True, return_inverse=True
            )
            joint = np.zeros(len(hidden), dtype=int)
            np.bitwise_or.at(joint, places[: own.sum()], shapes[own])
            folds.append(
                Fold(hidden, np.minimum(joint, 2 ** len(self.fibres)), np.r_[pieces[own], singles][first])
            )
        return folds

    def single_cells(self) -> Iterator[Fold]:
        """Hide each cell once."""
        lots = np.random.default_rng(0).permutation(len(self._problem.values)) % FOLDS
        return (
            Fold(cells, 0 * cells, cells) for cells in (np.flatnonzero(lots == lot) for lot in range(FOLDS))
        )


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

"""The pattern of a problem's holes, and the pieces that it is made of.

A piece is a single cell, an empty fibre or an empty slice, or a run of such along an ordered mode. A hole's
*shape* has a bit for each mode along which holes come as whole fibres, set if its fibre is empty. An empty
slice has the next bit alone.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcbook.data.cells import canonical
from tcbook.model.fibres import Fibres, Side, keys
from tcbook.model.problem import Problem

Array = np.ndarray


class Fold(NamedTuple):
    """Observed cells by number, with the shape and the number of the piece in which each is hidden."""

    cells: Array
    shapes: Array
    pieces: Array


class Holes:
    """``fibres`` has the modes with more empty fibres than chance explains, and counts the other fibres."""

    def __init__(self, problem: Problem, fibres: dict[int, int] | None = None) -> None:
        self.problem, self.fibres = problem, self._lost_fibres(problem) if fibres is None else fibres
        self._lines: dict[tuple[int, tuple[int, ...]], Fibres] = {}

    @staticmethod
    def _lost_fibres(problem: Problem) -> dict[int, int]:
        layout, count, found = problem.layout, len(problem.values), {}
        filled = layout.by_group(1.0 * (layout.counts > 0))
        size = layout.distinct_cells * np.prod(filled / layout.sizes)
        for group, length in zip(layout.groups, filled, strict=True):
            if len(group.modes) == 1:
                others = [mode for mode in range(layout.order) if mode not in group.modes]
                numbers = keys(layout, problem.cells, others).view(np.int64)
                few = layout.distinct_cells < count * group.size  # then counting needs no sort
                counts = np.bincount(numbers) if few else np.unique_counts(numbers).counts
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
        merged[:, modes] = [self.problem.layout.group(mode).rows.start for mode in modes]
        return merged

    def _around(self, cells: Array, mode: int, merged: tuple[int, ...] = ()) -> tuple[Side, Side]:
        if (mode, merged) not in self._lines:
            problem, order = self.problem, self.problem.order_along(mode)
            places = None if order is None else order.places
            self._lines[mode, merged] = Fibres(
                problem.layout, self._merged(problem.cells, merged), mode, places
            )
        return self._lines[mode, merged].around(self._merged(cells, merged))

    def _is_empty(self, cells: Array, merged: tuple[int, ...] = ()) -> Array:
        return self._around(cells, cells.shape[1] - 1, merged)[0].distance > 0

    def shapes(self, cells: Array) -> Array:
        shapes, counts = np.zeros(len(cells), dtype=int), self.problem.layout.counts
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
        counts = np.bincount(np.concatenate([self.shapes(self.shifted(rng)[1]) for _ in range(3)]))
        return counts / counts.sum() if counts.any() else np.ones(1)

    @cached_property
    def mostly_fibres(self) -> bool:
        return bool(self.shares()[0] < 0.5)

    def shifted(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the observed cells, by number, that a random shift moves onto holes, and those holes."""
        problem, layout = self.problem, self.problem.layout
        moves = np.concatenate([np.roll(np.r_[each.rows], rng.integers(each.size)) for each in layout.groups])
        moved = canonical(moves[problem.cells], tuple(group.modes for group in layout.groups))
        numbers = np.flatnonzero(self._is_empty(moved))
        return numbers, moved[numbers]

    def shifted_pieces(self, rng: np.random.Generator) -> Iterator[Fold]:
        """Yield the cells that a shift moves onto each kind of piece. Crossing fibres both get their cell."""
        numbers, holes = self.shifted(rng)
        shapes, in_slice = self.shapes(holes), 2 ** len(self.fibres)
        modes, taken = set(range(holes.shape[1])), np.zeros(len(holes), dtype=int)
        # Each kind has a shape and the modes along which it is whole. The largest come first.
        kinds = [(in_slice, tuple(modes - {each.mode})) for each in self.problem.orders if in_slice in shapes]
        smaller = {0, *2 ** np.arange(len(self.fibres)), *np.unique(shapes)} - {in_slice}
        for shape in sorted(smaller, reverse=True):
            kinds.append((shape, tuple(mode for bit, mode in enumerate(self.fibres) if shape >> bit & 1)))
        for shape, merged in kinds:
            own = np.flatnonzero(taken <= len(merged))
            own = own[self._is_empty(holes[own], merged)]
            taken[own] = len(merged)
            yield Fold(numbers[own], np.full(len(own), shape), self._runs(holes[own], merged))

    def _runs(self, holes: Array, merged: tuple[int, ...]) -> Array:
        """Give holes one key if they are in one run, along the ordered mode in which that is longest."""
        layout, cells = self.problem.layout, self._merged(holes, merged)
        starts, longest = cells.copy(), np.zeros(len(holes))
        for order in (each for each in self.problem.orders if each.mode not in merged):
            back, ahead = self._around(holes, order.mode, merged)
            first = layout.group(order.mode).rows.start
            own = order.places[holes[:, order.mode] - first]
            before = np.minimum(back.distance, own + 1)
            length = before + np.minimum(ahead.distance, order.places[-1] - own + 1)
            longer = length > longest
            starts[longer], longest[longer] = cells[longer], length[longer]
            starts[longer, order.mode] = first + np.searchsorted(order.places, (own - before)[longer] + 1e-6)
        return keys(layout, starts, list(range(layout.order)))

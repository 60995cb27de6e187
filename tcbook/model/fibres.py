"""The observed cells as lines along one mode, in which any cell can find its neighbours."""

from typing import NamedTuple

import numpy as np

from tcbook.data.labels import Labels
from tcbook.data.spacing import spacing
from tcbook.model.layout import Layout

Array = np.ndarray


def keys(layout: Layout, cells: Array, modes: list[int]) -> Array:
    """Number cells by their rows in ``modes``. Past 2⁶⁴ cells the numbers wrap around, and act as a hash."""
    numbers = np.zeros(len(cells), dtype=np.uint64)
    for mode in modes:
        group = layout.group(mode)
        numbers *= np.uint64(group.size | 1)  # an even factor would push the first modes out
        numbers += (cells[:, mode] - group.rows.start).astype(np.uint64)
    return numbers


class Side(NamedTuple):
    """The nearest observed cell on one side, by its place in `Fibres.sorting`, and the distance to it."""

    nearest: Array
    distance: Array


class Fibres:
    """``places`` says where the mode's rows lie; by default one step apart."""

    def __init__(self, layout: Layout, cells: Array, mode: int, places: Array | None = None) -> None:
        self._layout, self.mode, size = layout, mode, layout.group(mode).size
        self._places = np.arange(size, dtype=float) if places is None else places
        self._bits = np.uint64(size.bit_length())
        unsorted = self._keys(cells)
        self.sorting = np.argsort(unsorted, kind="stable")
        self._sorted = unsorted[self.sorting]

    def _keys(self, cells: Array) -> Array:
        others = [other for other in range(self._layout.order) if other != self.mode]
        return keys(self._layout, cells, others) << self._bits | keys(self._layout, cells, [self.mode])

    def _distances(self, first: Array, second: Array) -> Array:
        within = (np.uint64(1) << self._bits) - np.uint64(1)
        ends = [self._places[(each & within).astype(np.intp)] for each in (first, second)]
        return np.where((first ^ second) <= within, np.abs(ends[0] - ends[1]), np.inf)

    def steps(self) -> Array:
        """Return the distance between each two observed cells in turn, infinite from fibre to fibre."""
        return self._distances(self._sorted[:-1], self._sorted[1:])

    def around(self, cells: Array) -> tuple[Side, Side]:
        """Look back from each cell, itself included, and ahead. With none there, the distance is infinite."""
        wanted, count = self._keys(cells), len(self._sorted)
        ahead = np.searchsorted(self._sorted, wanted, side="right")
        sides = []
        for found in (ahead - 1, ahead):
            nearest = np.clip(found, 0, count - 1)
            distances = self._distances(self._sorted[nearest], wanted)
            sides.append(Side(nearest, np.where(found == nearest, distances, np.inf)))
        return sides[0], sides[1]


def lines_along(layout: Layout, cells: Array, labels: Labels, mode: int) -> Fibres:
    """Return the cells' fibres in the order and the spacing of the labels. They cannot look up holes."""
    slices, places, *_ = spacing(labels, mode)
    ordered = layout.with_slices({mode: slices})
    return Fibres(ordered, ordered.rows_of(layout)[cells], mode, places)

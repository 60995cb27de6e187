"""All factors as one stack of rows, with no row for an empty slice."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from tcbook import kernels
from tcbook.data.observations import Observations

Array = np.ndarray


class Group(NamedTuple):
    """Modes that share a factor, its place in the stack, and the slices that its rows stand for."""

    modes: tuple[int, ...]
    rows: slice
    slices: Array

    @property
    def size(self) -> int:
        return len(self.slices)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each slice that has an observation sits in the stack of rows.

    The longest unshared factor comes first: no cell uses two of its rows, so it can be eliminated.
    """

    shape: tuple[int, ...]
    groups: tuple[Group, ...]
    counts: Array  # cells in each row

    @classmethod
    def of(cls, observations: Observations, kept: Array | slice = slice(None)) -> Layout:
        by_mode = kernels.counts(observations.index[kept], observations.shape)
        counts = {modes: reduce(np.add, (by_mode[mode] for mode in modes)) for modes in observations.groups}
        groups, start = [], 0
        for modes in sorted(counts, key=lambda modes: (len(modes) > 1, -np.count_nonzero(counts[modes]))):
            slices = np.flatnonzero(counts[modes])
            groups.append(Group(modes, slice(start, start + len(slices)), slices))
            start += len(slices)
        totals = np.concatenate([np.take(counts[group.modes], group.slices) for group in groups])
        return cls(observations.shape, tuple(groups), totals)

    def with_slices(self, slices: dict[int, Array]) -> Layout:
        """Return the layout in which some modes have rows for these slices, which include their own."""
        groups, start = [], 0
        for group in self.groups:
            kept = slices.get(group.modes[0], group.slices)
            groups.append(Group(group.modes, slice(start, start + len(kept)), kept))
            start += len(kept)
        layout = Layout(self.shape, tuple(groups), np.zeros(start, dtype=int))
        layout.counts[layout.rows_of(self)] = self.counts
        return layout

    def rows_of(self, other: Layout) -> Array:
        """Return the row here of each row of a layout with the same groups, or -1."""
        return np.concatenate([self.rows_in(group.modes[0])[group.slices] for group in other.groups])

    def rows_in(self, mode: int) -> Array:
        """Return the row of each slice of a mode, or -1."""
        group, rows = self.group(mode), np.full(self.shape[mode], -1, dtype=np.int32)
        rows[group.slices] = np.arange(group.rows.start, group.rows.stop)
        return rows

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def order(self) -> int:
        return len(self.shape)

    @property
    def eliminated(self) -> int:
        """The number of leading rows that no cell couples to each other."""
        return self.groups[0].size if len(self.groups[0].modes) == 1 else 0

    @cached_property
    def lengths(self) -> list[int]:
        """The number of rows in each mode."""
        return [self.group(mode).size for mode in range(self.order)]

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return np.array([group.size for group in self.groups])

    @cached_property
    def _starts(self) -> Array:
        return np.array([group.rows.start for group in self.groups])

    @cached_property
    def sharing(self) -> Array:
        """The number of modes in each group."""
        return np.array([len(group.modes) for group in self.groups])

    @property
    def distinct_cells(self) -> float:
        """The number of cells in these slices, counting mirror images once."""
        return float(math.prod(math.comb(g.size + len(g.modes) - 1, len(g.modes)) for g in self.groups))

    def group(self, mode: int) -> Group:
        return self._by_mode[mode]

    @cached_property
    def _by_mode(self) -> dict[int, Group]:
        return {mode: group for group in self.groups for mode in group.modes}

    def cells(self, positions: Array) -> Array:
        """Turn positions into row numbers, with -1 for a slice that has no observation."""
        return kernels.look_up(positions, [self.rows_in(mode) for mode in range(self.order)])

    def positions(self, cells: Array) -> Array:
        return np.concatenate([group.slices for group in self.groups])[cells]

    def known_cells(self, positions: Array) -> tuple[Array, Array | None]:
        """Return the row numbers of the cells whose slices all have rows, and a mask unless all do."""
        cells = self.cells(positions)
        if cells.min(initial=0) >= 0:
            return cells, None
        known = cells.min(axis=1) >= 0
        return cells[known], known

    def totals(self, cells: Array, entries: Array) -> Array:
        """Add up the cells' entries in each row."""
        return kernels.totals(cells, entries, self.size)

    def by_group(self, entries: Array) -> Array:
        """Add up the rows of each group."""
        return np.add.reduceat(entries, self._starts)

    def by_row(self, entries: Array) -> Array:
        """Repeat each group's entry for all its rows."""
        return entries.repeat(self.sizes, axis=0)

    def norms(self, rows: Array) -> Array:
        """Return the (groups, rank) lengths of the factors' columns."""
        return np.sqrt(self.by_group(rows**2))

    def unit_columns(self, rows: Array) -> Array:
        return rows / self.by_row(np.maximum(self.norms(rows), np.finfo(float).tiny))

    def strengths(self, rows: Array) -> Array:
        """Return the Frobenius norm of each component."""
        return (self.norms(rows) ** self.sharing[:, None]).prod(axis=0)

    def with_strengths(self, rows: Array, strengths: Array) -> Array:
        """Rescale the columns to these strengths, shared among the modes so that the ridge costs least."""
        shares = np.sqrt(self.sharing / math.prod(self.sharing ** (self.sharing / self.order)))
        return self.unit_columns(rows) * self.by_row(shares[:, None] * strengths ** (1 / self.order))

    def parameters(self, rank: int) -> int:
        """Count the free parameters: scales can move between factors, and those of a matrix can turn."""
        turns = min(rank, *self.lengths) * (rank - 1) // self.sharing.max() if self.order == 2 else 0
        return int(rank * (self.size - len(self.groups) + 1) - turns)

    def highest_rank(self, parameters: int) -> int:
        """Return the highest rank with at most so many free parameters."""
        if self.order > 2:
            return parameters // self.parameters(1)
        return bisect.bisect_right(range(1, min(self.lengths) + 1), parameters, key=self.parameters)


def crossing(parts: Array, cells: Array) -> Array:
    """Mark the cells whose rows are not all in one of the numbered parts."""
    return (parts[cells] != parts[cells[:, :1]]).any(axis=1)

"""Compiled bookkeeping over cells, which in NumPy would copy each column first."""

import numpy as np

from tcbook.kernels.compiling import loop

Array = np.ndarray


@loop
def totals(cells: Array, entries: Array, first: int, stop: int, out: Array) -> None:
    """Sorted cells come in runs, whose sums in memory would each wait for the last."""
    for m in range(first, stop if len(cells) else first):
        row, total = cells[0, m], 0.0
        for n in range(len(cells)):
            if cells[n, m] != row:
                out[np.uintp(row)] += total
                row, total = cells[n, m], 0.0
            total += entries[n]
        out[np.uintp(row)] += total


@loop
def counts(positions: Array, starts: Array, out: Array) -> None:
    for n in range(len(positions)):
        for m in range(positions.shape[1]):
            out[np.uintp(starts[m] + positions[n, m])] += 1


@loop
def neighbour_sums(cells: Array, marks: Array, out: Array) -> None:
    for n in range(len(cells)):
        total = 0.0
        for m in range(cells.shape[1]):
            total += marks[np.uintp(cells[n, m])]
        for m in range(cells.shape[1]):
            out[np.uintp(cells[n, m])] += total


@loop
def look_up(positions: Array, starts: Array, table: Array, out: Array) -> None:
    for n in range(len(positions)):
        for m in range(positions.shape[1]):
            out[n, m] = table[np.uintp(starts[m] + positions[n, m])]


@loop
def run_bounds(cells: Array, width: int, out: Array) -> int:
    count = 1
    for n in range(1, len(cells)):
        differs = False
        for m in range(width):
            differs |= cells[n, m] != cells[n - 1, m]
        out[count] = n
        count += differs
    out[0], out[count] = 0, len(cells)
    return count + 1

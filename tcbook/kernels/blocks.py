"""Compiled work on stacks of small blocks, where NumPy and LAPACK spend most of their time on calls."""

import numpy as np

from tcbook.kernels.compiling import loop

Array = np.ndarray


@loop
def inverse_roots(blocks: Array, shift: Array, out: Array) -> None:
    """Inverse Cholesky factors of shifted blocks."""
    rank = blocks.shape[1]
    lower = np.empty((rank, rank))
    for i in range(len(blocks)):
        for a in range(rank):
            for b in range(a + 1):
                entry = blocks[i, a, b]
                for c in range(b):
                    entry -= lower[a, c] * lower[b, c]
                # The shift bounds the pivot from below, where rounding might not.
                lower[a, b] = np.sqrt(max(entry, 0.0) + shift[i, a]) if a == b else entry * out[i, b, b]
            out[i, a, a] = scale = 1 / lower[a, a]
            for c in range(a):
                share = lower[a, c] * scale
                for b in range(c + 1):
                    out[i, a, b] -= share * out[i, c, b]


@loop
def squares(roots: Array, out: Array) -> None:
    """RᵀR for lower triangular R."""
    for i in range(len(roots)):
        for c in range(roots.shape[1]):
            for a in range(c + 1):
                entry = roots[i, c, a]
                for b in range(c + 1):
                    out[i, a, b] += entry * roots[i, c, b]


@loop
def times(blocks: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        for a in range(rows.shape[1]):
            total = 0.0
            for b in range(rows.shape[1]):
                total += blocks[i, a, b] * rows[i, b]
            out[i, a] = total


@loop
def jitter(blocks: Array, out: Array) -> None:
    for i in range(len(blocks)):
        trace = 0.0
        for a in range(blocks.shape[1]):
            trace += blocks[i, a, a]
        # Slices in other units have blocks of quite other sizes, so the floor that all share is very low.
        for a in range(blocks.shape[1]):
            out[i, a] = 1e-9 * (blocks[i, a, a] + 1e-3 * trace) + 1e-30


@loop
def with_prior(
    blocks: Array, precision: Array, stiffness: Array, ridged: Array, shift: Array, roots: Array
) -> float:
    """Add each row's multiple of a precision and factorize. Return the log determinant of the inverses."""
    rank, total = len(precision), 0.0
    for i in range(len(blocks)):
        for a in range(rank):
            for b in range(rank):
                ridged[i, a, b] = blocks[i, a, b] + stiffness[i] * precision[a, b]
    jitter(ridged, shift)
    inverse_roots(ridged, shift, roots)
    for i in range(len(blocks)):
        for a in range(rank):
            total += 2 * np.log(roots[i, a, a])
    return total


@loop
def moments(rows: Array, spreads: Array, out: Array) -> None:
    """``spreads`` may be empty."""
    for i in range(len(rows)):
        place = rank = rows.shape[1]
        for a in range(rank):
            out[i, a] = rows[i, a]
            for b in range(a, rank):
                out[i, place] = rows[i, a] * rows[i, b] + (spreads[i, a, b] if len(spreads) else 0.0)
                place += 1


@loop
def scatter(rows: Array, spreads: Array, ones: Array, stiffness: Array, mean: Array, out: Array) -> float:
    """The mean of rows and one more at zero, and their scatter about it. Return the mean's worth in rows."""
    worth, rank = 1.0, rows.shape[1]
    for i in range(len(rows)):
        worth += ones[i] ** 2
    for i in range(len(rows)):
        for a in range(rank):
            mean[a] += ones[i] / worth * rows[i, a]
    for i in range(len(rows)):
        for a in range(rank):
            centred = rows[i, a] - ones[i] * mean[a]
            for b in range(rank):
                out[a, b] += centred * (rows[i, b] - ones[i] * mean[b]) + stiffness[i] * spreads[i, a, b]
    for a in range(rank):
        for b in range(rank):
            out[a, b] += mean[a] * mean[b]
    return worth

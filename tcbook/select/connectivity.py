"""How well the observed cells tie the rows together: chains of rows, and parts that few cells link."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from tcbook import kernels
from tcbook.model.layout import Layout, crossing
from tcbook.model.problem import Problem
from tcbook.solve.solution import Solution

Array = np.ndarray
_SLOW = 0.6  # the correlation of a pattern between linked rows; random holes leave none that high
_WEAK = 0.35  # links as a share of the smaller side's cells
_ENOUGH_LINKS = 40  # for each row
_MOST_CUTS = 16  # each takes an eigenvector


def chain(layout: Layout, ends: Array) -> Array | None:
    """Order the largest linked set of rows so that each cell's ``ends`` lie close, unless they mix well."""
    if _mixes_well(layout, ends):
        return None
    links, pieces = _linked(layout, ends)
    if len(rows := np.flatnonzero(pieces == np.bincount(pieces).argmax())) < 3:
        return None
    scales = sparse.diags_array(links.sum(axis=1)[rows] ** -0.5)
    start = np.random.default_rng(0).random(len(rows))
    values, vectors = eigsh(scales @ links[rows][:, rows] @ scales, 2, which="LA", v0=start, tol=1e-6)
    return rows[np.argsort(scales @ vectors[:, 0])] if values[0] > _SLOW else None


def across(order: Array, ends: Array, amounts: Array) -> tuple[Array, Array]:
    """Add up, for a cut after each row of a chain, the amounts of the cells before it and across it."""
    places = np.zeros(ends.max() + 1, dtype=int)
    places[order] = np.arange(len(order))
    begun, ended = (np.bincount(end(places[ends], axis=1), amounts, len(order)) for end in (np.min, np.max))
    return np.cumsum(ended)[:-1], np.cumsum(begun - ended)[:-1]


def _mixes_well(layout: Layout, ends: Array) -> bool:
    """Try a few of the cells first, if they reach every row. What they tie together, all of them do."""
    few = ends[:: max(ends.size // (_ENOUGH_LINKS * layout.size), 1) | 1]
    reached = layout.totals(few, np.ones(len(few)))
    modes = layout.by_row(layout.by_group(reached) > 0)
    enough = len(few) < len(ends) and reached[modes].min() >= _ENOUGH_LINKS / 8
    return (enough and _forgets_marks(layout, few)) or _forgets_marks(layout, ends)


def _forgets_marks(layout: Layout, ends: Array) -> bool:
    """Average random numbers over each row's neighbours, which soon erases all but a slow pattern."""
    ends = np.ascontiguousarray(ends)
    counts, marks = (
        layout.totals(ends, np.ones(len(ends))),
        np.random.default_rng(0).standard_normal(layout.size),
    )
    for step in range(12):
        marks -= layout.by_row(layout.by_group(counts * marks) / np.maximum(layout.by_group(counts), 1))
        # A slow pattern starts with about one row's share of the squares, and rarely a thousandth of that.
        if np.sum(counts * marks**2) < 1e-3 * _SLOW ** (2 * step) * counts.mean():
            return True
        sums = kernels.neighbour_sums(ends, marks)
        marks = (sums / np.maximum(counts, 1) - marks) / (ends.shape[1] - 1)
    return False


def _linked(layout: Layout, ends: Array) -> tuple[sparse.csr_array, Array]:
    """Count the cells that each two rows share, and number the sets of rows that are linked at all."""
    from scipy.sparse.csgraph import connected_components

    pairs = np.vstack([ends[:, pair] for pair in itertools.permutations(range(ends.shape[1]), 2)])
    links = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (layout.size, layout.size))
    return links, connected_components(links, directed=False)[1]


def find_parts(problem: Problem) -> Array | None:
    """Number the rows by their part, or return None if the observed cells tie all of them well together."""
    layout, cells = problem.layout, problem.cells
    if _mixes_well(layout, cells):
        return None
    parts = _linked(layout, cells)[1]
    waiting = list(np.argsort(-np.bincount(parts))[:_MOST_CUTS])
    for part in itertools.islice(waiting, 2 * _MOST_CUTS):
        inside = cells[(parts[cells] == part).all(axis=1)]
        if len(inside) and (order := chain(layout, inside)) is not None:
            before, links = across(order, inside, np.ones(len(inside)))
            shares = (links + 1) / np.maximum(np.minimum(before, len(inside) - before - links), 1)
            if shares.min() < _WEAK:
                parts[order[: shares.argmin() + 1]] = parts.max() + 1
                waiting += [part, parts.max()]
    return parts if len(np.unique(parts[cells[:, 0]])) > 1 else None


def unjoined_parts(solution: Solution) -> Array | None:
    """Return the parts, after joining those whose links are many and fit as well as other cells do."""
    problem = solution.problem
    if (parts := find_parts(problem)) is None:
        return None
    links = crossing(parts, problem.cells)
    ends = parts[problem.cells[links]]
    pairs, numbers, counts = np.unique(
        np.column_stack([ends.min(axis=1), ends.max(axis=1)]), axis=0, return_inverse=True, return_counts=True
    )
    errors = np.bincount(numbers, (problem.weights * solution.residuals**2)[links], len(pairs)) / counts
    # Two parts have up to rank × order scales between them, which a few links would always fit.
    enough = counts >= 4 * solution.rank * problem.layout.order
    for pair in pairs[enough & (errors < 3 * solution.variance)]:
        first, second = (parts[problem.cells[links][ends == end][0]] for end in pair)
        parts[parts == second] = first
    return parts if len(np.unique(parts)) > 1 else None

"""Parts of a tensor that few observed cells link, or none.

Within each part the components can be found. Which belong together, and at what signs and scales, only the
links can tell. A local method does not see a wrong pairing, so it is looked for here.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.model.cp import Model
from tcbook.model.layout import crossing
from tcbook.model.problem import Problem
from tcbook.solve.solver import Solution

Array = np.ndarray
_WEAK = 0.35  # links as a share of the smaller side's cells
_MOST_CUTS = 16


def find_parts(problem: Problem) -> Array | None:
    """Number the rows by their part, or return None if the observed cells tie all of them well together."""
    if _slow_mode(problem) is None:
        return None
    from scipy.sparse.csgraph import connected_components

    size, cells = problem.layout.size, problem.cells
    ends = np.repeat(cells[:, 0], cells.shape[1] - 1), cells[:, 1:].ravel()
    count, parts = connected_components(
        sparse.coo_array((np.ones(len(ends[0]), bool), ends), (size, size)), False
    )
    waiting = list(np.argsort(-np.bincount(parts))[:_MOST_CUTS])
    for _ in range(2 * _MOST_CUTS):
        if not waiting:
            break
        part = waiting.pop(0)
        inside = (parts[cells] == part).all(axis=1)
        if inside.any() and (side := _weak_cut(problem.subset(inside))) is not None:
            parts[side] = count
            waiting, count = [*waiting, part, count], count + 1
    return parts if len(np.unique(parts[cells[:, 0]])) > 1 else None


def _slow_mode(problem: Problem) -> Array | None:
    """Average random numbers over each row's neighbours. Only across a weak cut do differences last."""
    layout, ones = problem.layout, np.ones((problem.layout.size, 1))
    counts, weights = layout.counts[:, None], np.ones(len(problem.values))
    marks = np.random.default_rng(0).standard_normal(ones.shape) * (counts > 0)
    for step in range(12):
        marks -= layout.by_row(layout.by_group(counts * marks) / layout.by_group(counts)) * (counts > 0)
        # What is left of a real cut is about 1/√rows of the start, and rarely a thousandth of that.
        if np.sum(counts * marks**2) < 1e-6 * 0.4**step * counts.sum() / layout.size:
            return None
        sums = kernels.normal_product(ones, problem.cells, weights, marks)
        previous, marks = marks, (sums / np.maximum(counts, 1) - marks) / (layout.order - 1)
    return marks[:, 0] if np.sum(counts * marks * previous) > 0.6 * np.sum(counts * previous**2) else None


def _weak_cut(problem: Problem) -> Array | None:
    """Return the rows on one side of the weakest cut along the slow mode, if it is weak."""
    if (marks := _slow_mode(problem)) is None:
        return None
    places = np.argsort(np.argsort(marks))
    first, last = (
        np.cumsum(np.bincount(end(places[problem.cells], axis=1), minlength=len(marks)))
        for end in (np.min, np.max)
    )
    smaller = np.minimum(last, len(problem.values) - first)
    shares = np.where(smaller > 0, (first - last) / np.maximum(smaller, 1), np.inf)
    return (places <= shares.argmin()) & (problem.layout.counts > 0) if shares.min() < _WEAK else None


def assemble(problem: Problem, parts: Array, fit: Callable[[Problem], Model]) -> Model:
    """Fit each part alone, and pair up their components so that the links fit best."""
    layout, links = problem.layout, crossing(parts, problem.cells)
    index = problem.cells - [layout.group(mode).rows.start for mode in range(layout.order)]
    symmetric = tuple(group.modes for group in layout.groups if len(group.modes) > 1) or False
    found = []
    for part in np.argsort(-np.bincount(parts))[: 2 * _MOST_CUTS]:
        if (inside := (parts[problem.cells[:, 0]] == part) & ~links).any():
            own = Problem.of(
                Observations(index[inside], problem.values[inside], layout.lengths, symmetric=symmetric)
            )
            model = fit(own)
            rows = np.zeros((layout.size, model.rank))
            for group in own.layout.groups:
                rows[layout.group(group.modes[0]).rows.start + group.slices] = model.rows[group.rows]
            found.append((part, Model(rows * own.scale ** (1 / layout.order), model.signs)))
    signs = max((model.signs for _, model in found), key=len, default=np.zeros(0))
    rows = np.zeros((layout.size, len(signs)))
    for part, model in found:
        rows[:, : model.rank] += model.rows
        if links.any():
            _pair_up(problem.subset(links), Model(rows, signs), parts == part)
    return Model(rows, signs)


def _pair_up(links: Problem, model: Model, part: Array) -> None:
    """Swap and flip the columns of one part, in place, for as long as the links fit better."""
    layout, rows = links.layout, model.rows
    patterns = itertools.product([1, -1], repeat=len(layout.groups))
    allowed = [flips for flips in patterns if np.prod(flips**layout.sharing) > 0]
    flips = [
        layout.by_row(np.array(pattern))[part] for pattern in allowed[: 1 if links.nonnegative else None]
    ]

    def loss() -> float:
        return float(np.sum((links.values - model.at(links.cells)) ** 2))

    best = loss()
    for _, a, b, flip in itertools.product(range(3), range(model.rank), range(model.rank), flips):
        before = rows[part]
        rows[part, b], rows[part, a] = before[:, a], before[:, b] * flip
        if (trial := loss()) < best:
            best = trial
        else:
            rows[part] = before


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
    squares = problem.weights * solution.residuals**2
    errors = np.bincount(numbers, squares[links], len(pairs)) / counts
    # Two parts have up to rank × order scales between them, which a few links would always fit.
    enough = counts >= 4 * solution.rank * problem.layout.order
    for pair in pairs[enough & (errors < 3 * solution.variance)]:
        first, second = (parts[problem.cells[links][ends == end][0]] for end in pair)
        parts[parts == second] = first
    return parts if len(np.unique(parts)) > 1 else None

"""Find a code for "missing" before any fit, which could follow it if it is common or fills a fibre."""

import numpy as np

from tcbook.data.measurements import Measurements
from tcbook.data.observations import Observations
from tcbook.model.problem import Problem
from tcbook.select.search import Search
from tcbook.solve.solution import Solution

Array = np.ndarray
_LEAST_REPEATS = 2
_LEAST_VARIETY = 20  # distinct values; among fewer, one that repeats is just a level
_FAR = 10  # ranges of the other values
_MOST_BLOCKS = 6


def coded_cells(measurements: Measurements) -> Array:
    """Return the observations with a value that repeats, clear of all others.

    If it is zero or not far off, it is real where it fills blocks, as when a shop is closed.
    """
    values, measured = measurements.values, measurements.sides == 0
    coded = np.zeros(len(values), dtype=bool)
    for end in (values.min(), values.max()):
        if np.count_nonzero(same := (values == end) & measured) < _LEAST_REPEATS:
            continue
        rest = values[values != end]
        gap, extent = np.abs(rest - end).min(initial=np.inf), np.ptp(rest) if len(rest) else np.inf
        if gap > extent and len(np.unique(rest)) >= _LEAST_VARIETY:
            could_be_real = end == 0 or gap < _FAR * extent
            coded |= same & ~_in_blocks(measurements, same) if could_be_real else same
    return np.flatnonzero(coded)


def _in_blocks(measurements: Measurements, marked: Array) -> Array:
    """Say for each observation if a few components foretell its mark. One on a single fibre cannot."""
    observations = measurements.observations
    marks = Observations(
        observations.index, 1.0 * marked, observations.shape, symmetric=observations.symmetric
    )
    layout = (problem := Problem.of(Measurements(marks))).layout
    model = Search(None, np.random.default_rng(0), most=_MOST_BLOCKS).run(Solution.empty(problem)).model
    extents = 1 / layout.by_group(layout.unit_columns(model.rows) ** 4 + 1e-100)
    blocks = model.select(layout.sharing @ (extents > 1.5) > 1)
    foretold = np.abs(problem.scale * blocks.at(layout.cells(observations.index)) - 1) < 0.1
    return foretold & (2 * foretold[marked].sum() > marked.sum())

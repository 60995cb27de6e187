"""The cells that a user asks about."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcbook.data.alignment import row_labels
from tcbook.data.cells import unravel
from tcbook.data.labels import Axes
from tcbook.data.observations import Observations, cell_count

Array = np.ndarray


def locate(observations: Observations, index: Any) -> tuple[Array, Axes]:
    """Return the positions under which the cells are stored, and the description of a result for them."""
    positions = observations.positions(index)
    axes = observations.labels.for_cells(None if index is None else positions, row_labels(index))
    return _stored(observations, positions), axes


def in_batches(
    observations: Observations, index: Any, answer: Callable[[Array], Sequence[Array | None]], size: int
) -> tuple[list[Array], Axes]:
    """Answer for ``size`` cells at a time, so that only the results grow with their number."""
    listed, axes = (
        (None, observations.labels.for_cells(None)) if index is None else locate(observations, index)
    )
    count, results = cell_count(observations.shape) if listed is None else len(listed), list[Array]()
    for start in range(0, max(count, 1), size):
        stop = min(start + size, count)
        if listed is None:
            positions = _stored(observations, unravel(np.arange(start, stop), observations.shape))
        else:
            positions = listed[start:stop]
        parts = [part for part in answer(positions) if part is not None]
        results = results or [np.empty(count) for _ in parts]
        for result, part in zip(results, parts, strict=True):
            result[start:stop] = part
    return results, axes


def _stored(observations: Observations, positions: Array) -> Array:
    return observations.canonical(positions) if observations.symmetric else positions

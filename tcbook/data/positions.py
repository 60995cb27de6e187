"""Cells that users give by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels


def check_column(column: NDArray, size: int, name: str) -> NDArray:
    """Check that a vector holds positions in a mode of length `size`."""
    if column.dtype.kind == "O":
        column = np.array(column.tolist())
    if column.dtype.kind not in "iuf":
        remedy = (
            "For the cells where a mask is true, pass np.nonzero(mask)."
            if column.dtype.kind == "b"
            else "Labels go in a DataFrame with a column for each mode."
        )
        raise TypeError(f"An index must hold integers, but {name} has {column[:1].tolist()}. {remedy}")
    # Whole floats pass, as np.loadtxt reads every column as floats.
    if column.dtype.kind == "f" and (broken := column != np.floor(column)).any():
        row = broken.argmax()
        raise ValueError(
            f"An index must hold integers, but row {row} has {column[row]} for {name}. "
            "Labels go in a DataFrame with a column for each mode."
        )
    if column.size and (column.min() < 0 or column.max() >= size):
        row = ((column < 0) | (column >= size)).argmax()
        remedy = " If yours count from 1, subtract 1." if column.max() == size else ""
        raise ValueError(
            f"Index {column[row]} in row {row} is out of range for {name}, whose "
            f"positions run from 0 to {size - 1}.{remedy}"
        )
    return column


def check_index(index: Any, labels: Labels) -> NDArray[np.int32]:
    """Return a new (m, order) array from rows of positions or a tuple of columns."""
    order = len(labels.shape)
    usage = (
        f"An index must be an integer array of shape (m, {order}), or a tuple of "
        f"{order} arrays of one length, as np.nonzero(mask) gives"
    )
    if isinstance(index, Mapping):
        raise TypeError(
            "A dict could list cells, or a grid of them. For a list, pass pandas.DataFrame of it, with a "
            f"column for each of {list(labels.names)}. For a grid, pass pandas.MultiIndex.from_product."
        )
    _refuse_labels(index, labels)
    try:
        if isinstance(index, tuple):
            columns: Any = [column.ravel() for column in np.broadcast_arrays(*index)]
            given = f"a tuple of {len(index)}"
        else:
            rows = np.asarray(index)
            given = f"an array of shape {rows.shape}"
            if rows.shape in ((0,), (order,)):
                rows = rows.reshape(-1, order)
            columns = rows.T if rows.ndim == 2 else ()
    except ValueError as error:
        raise ValueError(f"{usage}, but the lengths differ.") from error
    if len(columns) != order:
        raise ValueError(f"{usage}, not {given}.")
    positions = np.empty((len(columns[0]), order), dtype=np.int32)
    for mode, size in enumerate(labels.shape):
        positions[:, mode] = check_column(columns[mode], size, labels.name(mode))
    return positions


def _refuse_labels(index: Any, labels: Labels) -> None:
    """Only plain arrays and lists are surely positions. A table's columns, or coordinates, may be labels."""
    parts = index if isinstance(index, (tuple, list)) else [index]
    for kind in set(map(type, parts)):
        plain = not hasattr(kind, "__array__") or issubclass(kind, (np.ndarray, np.generic))
        for mode in () if plain else filter(labels.could_pass_for_positions, range(len(labels.shape))):
            raise TypeError(
                f"Does this {kind.__name__} hold labels or positions? The labels of {labels.name(mode)} are "
                f"numbers too. For labels, pass a table with the columns {list(labels.names)}. For "
                "positions, pass NumPy arrays."
            )

"""The coefficients of a linear combination of cells, as users write them."""

from typing import Any

import numpy as np

from tcbook.data.alignment import find, in_cell_order, in_row_order
from tcbook.data.labels import Axes, Labels
from tcbook.data.optional import is_instance
from tcbook.data.values import check_dense, check_values


def read_coefficients(coefficients: Any, cells: Axes) -> tuple[np.ndarray, Axes]:
    """Return a (sums, cells) matrix, and the description of the result."""
    labels = None
    if is_instance(coefficients, "xarray", "DataArray") and cells.positions is None:
        coefficients, labels = _line_up(coefficients, cells.labels)
    if is_instance(coefficients, "pandas", "Series"):
        coefficients = in_row_order(coefficients, cells.rows, "the coefficients")
    array = check_values(check_dense(coefficients), "coefficient {}".format)
    leading = array.shape[: max(array.ndim - len(cells.shape), 0)]
    if len(leading) > 1 or array.shape != leading + cells.shape or 0 in leading:
        raise ValueError(
            f"The coefficients have shape {array.shape}, but need the shape of the cells, {cells.shape}, "
            "or that with one more axis in front for many sums."
        )
    if not np.isfinite(array).all():
        raise ValueError("The coefficients must be finite. Give 0 to a cell that is not in the sum.")
    axes = Axes(cells.labels, ("combination",) * len(leading), leading)
    matrix = array.reshape(leading[0] if leading else 1, -1).astype(float, copy=False)
    return matrix, axes if labels is None else Axes(labels, (0,), leading)


def _line_up(coefficients: Any, fitted: Labels) -> tuple[np.ndarray, Labels | None]:
    """Match names and labels. A mode left out is summed over, and a label left out counts zero."""
    extra = [name for name in coefficients.dims if name not in fitted.names]
    if len(extra) > 1:
        raise ValueError(f"The coefficients have dimensions {extra}, but the modes are {list(fitted.names)}.")
    selected = [
        name for name in fitted.names if name in coefficients.coords and name not in coefficients.dims
    ]
    coefficients = coefficients.expand_dims(selected)
    for name, index in zip(fitted.names, fitted.indexes, strict=True):
        if index is not None and name in coefficients.indexes:
            find(coefficients.indexes[name], index, str(name), "Check the coefficients.")
    array = in_cell_order(coefficients, fitted, "the coefficients", fill=0, lead=extra)
    sizes = [
        own if name in coefficients.dims else size
        for name, size, own in zip(fitted.names, fitted.shape, array.shape[len(extra) :], strict=True)
    ]
    array = np.broadcast_to(array, (*array.shape[: len(extra)], *sizes))
    if not extra:
        return array, None
    first = coefficients[extra[0]].reset_coords(drop=True)
    coordinates = None if fitted.coordinates is None else first.coords
    return array, Labels(first.shape, first.dims, (first.to_index(),), coordinates=coordinates)

"""Line up what users give with the labels of their data. Where both sides have labels, these decide."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels
from tcbook.data.optional import is_instance
from tcbook.data.positions import check_column
from tcbook.data.values import CODING, check_values

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def find(wanted: pd.Index, known: pd.Index, owner: str, remedy: str | None = None) -> NDArray:
    """Return the position of each wanted label among the known ones, which are those of ``owner``.

    One that is not there is an error with this ``remedy``, or without a remedy gets -1.
    """
    import pandas as pd

    if known.dtype == wanted.dtype and known.equals(wanted):
        return np.arange(len(known))
    if not known.is_unique:
        raise ValueError(
            f"The label {known[known.duplicated()].tolist()[0]!r} occurs twice in {owner}, so its "
            "entries cannot be found by label. Give plain arrays, or make the labels unique."
        )
    ours, theirs = known.to_flat_index(), wanted.to_flat_index()
    # An IntervalIndex matches by overlap, and refuses if its own intervals overlap.
    if isinstance(ours, pd.IntervalIndex):
        ours, theirs = ours.astype(object), theirs.astype(object)
    # NetCDF files often hold float32 coordinates, where 0.1 is not Python's 0.1.
    if {str(ours.dtype), str(theirs.dtype)} == {"float32", "float64"}:
        ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    # One library reads a day as a date, and another as its midnight.
    kinds = {pd.api.types.infer_dtype(each) for each in (ours, theirs)}
    if "date" in kinds and kinds <= {"date", "datetime", "datetime64"}:
        ours, theirs = pd.to_datetime(ours), pd.to_datetime(theirs)
    positions = ours.get_indexer(theirs)
    if remedy and (unknown := positions < 0).any():
        sample = ", ".join([*map(repr, known[:5].tolist()), *["..."] * (len(known) > 5)])
        raise ValueError(
            f"Unknown label {wanted[unknown][:1].tolist()[0]!r} in {owner}, whose labels are {sample}. "
            + remedy
        )
    return positions


def union(indexes: Sequence[pd.Index]) -> pd.Index:
    return indexes[0].append(list(indexes[1:])).to_flat_index().unique()


def locate(wanted: pd.Index, labels: Labels, mode: int) -> NDArray:
    """Return the positions of some labels in a mode, or check positions if it has none."""
    import pandas as pd

    known, name = labels.indexes[mode], labels.name(mode)
    if known is not None:
        remedy = "Check its spelling and type. For slices that were not fitted, use project."
        return find(wanted, known, name, remedy)
    if len(wanted) and not pd.api.types.is_numeric_dtype(wanted.infer_objects()):
        raise ValueError(
            f"Unknown label {wanted[0]!r}: {name} has no labels, so give positions counted from 0."
        )
    return check_column(wanted.to_numpy(), labels.shape[mode], name)


def row_labels(query: Any) -> pd.Index | None:
    """Return the index of a pandas table or MultiIndex that lists cells."""
    if is_instance(query, "pandas", "MultiIndex"):
        return query
    return query.index if is_instance(query, "pandas", "DataFrame") else None


def in_row_order(given: pd.Series | pd.DataFrame, rows: pd.Index | None, name: str) -> Any:
    """Return the rows of a pandas object in the order of other rows, if those have an index."""
    if rows is None:
        return given
    if given.index.nlevels > 1 and set(given.index.names) == set(rows.names) - {None}:
        given = given.reorder_levels(list(rows.names))
    remedy = "It does not match that of the data. Use set_index, or pass an array in the data's order."
    return given.iloc[find(rows, given.index, f"the index of {name}", remedy)]


def in_cell_order(
    given: xr.DataArray,
    labels: Labels,
    name: str,
    *,
    fill: float | None = None,
    lead: Sequence[Hashable] = (),
) -> NDArray:
    """Return a DataArray's numbers with the ``lead`` axes, then one for each mode.

    A mode that it lacks gets length 1. A label that it lacks gets ``fill``, or without one is an error.
    """
    if extra := [each for each in given.dims if each not in (*lead, *labels.names)]:
        raise ValueError(f"{name} has the dimensions {extra}, but the modes are {list(labels.names)}.")
    absent = [mode for mode in labels.names if mode not in given.dims]
    given = decoded(given).drop_vars(absent, errors="ignore").expand_dims(absent)
    numbers = given.transpose(*lead, *labels.names).to_numpy()
    for axis, (mode, index) in enumerate(zip(labels.names, labels.indexes, strict=True), len(lead)):
        if index is not None and mode in given.indexes:
            remedy = "Give it the data's labels." if fill is None else None
            places = find(index, given.indexes[mode], f"the {mode} of {name}", remedy)
            numbers = numbers.take(places, axis).astype(float, copy=False)
            np.moveaxis(numbers, axis, 0)[places < 0] = fill
    return numbers


def decoded(array: xr.DataArray) -> xr.DataArray:
    """Return a DataArray that holds plain numbers, with NaN for holes."""
    plain = array.copy(deep=False, data=check_values(array, "entry {}".format))
    plain.attrs = {name: each for name, each in array.attrs.items() if name not in CODING}
    return plain

"""Read labels and values out of pandas and xarray objects.

This module imports pandas, so import it only once such an object is in hand.
"""

from __future__ import annotations

import copy
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcbook.data.labels import Labels
from tcbook.data.modes import Symmetric, check_shape, symmetry_groups
from tcbook.data.positions import check_column
from tcbook.data.values import check_count, check_values

if TYPE_CHECKING:
    import xarray as xr


def read_frame(
    frame: pd.DataFrame, modes: Sequence[Hashable], value: Hashable, symmetric: Symmetric
) -> tuple[NDArray, NDArray, Labels]:
    """Return the positions, values and labels of a long table."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"from_frame takes a pandas DataFrame, not {type(frame).__name__}.")
    names = (modes,) if isinstance(modes, str) else tuple(modes)
    if value in names:
        raise ValueError(f"Column {value!r} cannot be both a mode and the value.")
    columns = [_column(frame, name) for name in names]
    values = pd.Series(_column(frame, value), frame.index, name=value)
    return read_columns(columns, names, values, symmetric)


def read_columns(
    columns: Sequence[Any], names: tuple[Hashable, ...], values: pd.Series, symmetric: Symmetric
) -> tuple[NDArray, NDArray, Labels]:
    """Return positions, values and labels from a column of labels for each mode."""
    check_shape([1] * len(names))

    def row(place: int) -> str:
        return f"row {values.index[[place]].tolist()[0]!r}"

    numbers = check_values(_numbers(values), row)
    observed = ~np.isnan(numbers)
    check_count(np.count_nonzero(observed))
    coded = [_factorize(column) for column in columns]
    labelled = np.ones(len(numbers), dtype=bool)
    for name, (codes, _) in zip(names, coded, strict=True):
        labelled &= codes >= 0
        if (lost := observed & (codes < 0)).any():
            raise ValueError(
                f"The table has a value but no {name!r} label in {row(int(lost.argmax()))}. Fill the "
                "label in, or drop the row. If a label such as 'NA' was read as missing, pass "
                "keep_default_na=False, na_values=[''] to pandas.read_csv."
            )
    # A row with no label has no value either. It stays, so that the others keep their numbers.
    kept: Any = slice(None)
    if not labelled.all():
        kept, coded = labelled, [_keep_rows(codes, uniques, labelled) for codes, uniques in coded]

    index = np.zeros((len(numbers), len(names)), dtype=np.int32)
    indexes: dict[int, pd.Index] = {}
    for group in symmetry_groups(symmetric, names):
        shared = _sorted(_union([coded[mode][1] for mode in group]))
        _check_spelling(shared, names[group[0]])
        for mode in group:
            codes, uniques = coded[mode]
            index[kept, mode] = _find(uniques, shared).take(codes)
            indexes[mode] = shared
    ordered = tuple(indexes[mode] for mode in range(len(names)))
    return index, numbers, Labels(tuple(map(len, ordered)), names, ordered, "series", values.name)


def read_data_array(
    array: xr.DataArray, symmetric: Symmetric, mode_names: Sequence[Hashable] | None
) -> tuple[NDArray, Labels]:
    """Return a DataArray's values and labels, with symmetric modes lined up by label."""
    if mode_names is not None:
        raise ValueError("A DataArray names its own modes: use its rename method, not mode_names.")
    shape, names = check_shape(array.shape), array.dims
    indexes = [array.indexes[name].to_flat_index() if name in array.indexes else None for name in names]
    for group in symmetry_groups(symmetric, names):
        own = {names[mode]: index for mode in group if (index := indexes[mode]) is not None}
        if not own:
            continue
        shared, *others = own.values()
        if not all(shared.equals(other) for other in others):
            shared = _union(list(own.values()))
            if len(shared) == sum(map(len, own.values())) or len(own) < len(group):
                raise ValueError(
                    f"The symmetric modes {[names[mode] for mode in group]} cannot be matched by their "
                    "labels. Give them the same coordinates, with assign_coords."
                )
            array = array.reindex({name: shared.rename(name) for name in own})
            shape = array.shape
        for mode in group:
            indexes[mode] = shared
    coordinates = array.coords.to_dataset().copy(deep=True).coords
    attributes = copy.deepcopy(array.attrs)
    labels = Labels(shape, names, tuple(indexes), "dataarray", array.name, coordinates, attributes)
    return array.to_numpy(), labels


def in_row_order(column: pd.Series, rows: pd.Index | None, name: str) -> NDArray:
    """Return a Series' numbers in the order of a table's rows, if the data came as a table."""
    if rows is None or column.index.equals(rows):
        return _numbers(column)
    if column.index.nlevels > 1 and set(column.index.names) == set(rows.names) - {None}:
        column = column.reorder_levels(list(rows.names))
    if not column.index.is_unique or not rows.isin(column.index).all():
        raise ValueError(
            f"{name} is a Series whose index does not match that of the data. Take both from one table, or "
            "pass an array in the order of the data's rows."
        )
    return _numbers(column.reindex(rows))


def locate_rows(table: pd.DataFrame | pd.MultiIndex, labels: Labels) -> NDArray[np.int32]:
    """Return the positions of the cells that a table lists by label."""
    if isinstance(table, pd.MultiIndex):
        table = pd.DataFrame(index=table if any(table.names) else table.set_names(labels.names))
    positions = np.empty((len(table), len(labels.shape)), dtype=np.int32)
    for mode, name in enumerate(labels.names):
        positions[:, mode] = locate(pd.Index(_column(table, name)), labels, mode)
    return positions


def locate(wanted: pd.Index, labels: Labels, mode: int) -> NDArray:
    """Return the positions of some labels in a mode, or check positions if it has none."""
    known, name = labels.indexes[mode], labels.name(mode)
    if known is None:
        if len(wanted) and not pd.api.types.is_numeric_dtype(wanted.infer_objects()):
            raise ValueError(
                f"Unknown label {wanted[0]!r}: {name} has no labels, so give positions counted from 0."
            )
        return check_column(wanted.to_numpy(), labels.shape[mode], name)
    if known.equals(wanted):
        return np.arange(len(known))
    if not known.is_unique:
        raise ValueError(
            f"The label {known[known.duplicated()].tolist()[0]!r} occurs twice in {name}, so its "
            "slices cannot be found by label. Give positions, or make the labels unique."
        )
    positions = _find(wanted, known)
    if (unknown := positions < 0).any():
        sample = ", ".join([*map(repr, known[:5].tolist()), *["..."] * (len(known) > 5)])
        raise ValueError(
            f"Unknown label {wanted[unknown][:1].tolist()[0]!r} in {name}, whose labels are {sample}. "
            "Check its spelling and type. For slices that were not fitted, use project."
        )
    return positions


def _column(frame: pd.DataFrame, name: Hashable) -> Any:
    """Return the entries of a column or index level."""
    count = list(frame.columns).count(name)
    if count == 1:
        return frame[name].array
    if count > 1:
        raise ValueError(f"The table has {count} columns named {name!r}. Rename or drop all but one.")
    if name is not None and name in frame.index.names:
        return frame.index.get_level_values(name).array
    raise ValueError(
        f"The table has no column {name!r}; its columns are {list(frame.columns[:20])}. If those "
        "look wrong, check sep=, skiprows= and header= where the file was read."
    )


def _numbers(values: pd.Series) -> NDArray:
    if isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biuf":
        return values.to_numpy()
    # Nullable floats keep their width, which says how far mirror images may differ.
    dtype = getattr(values.dtype, "numpy_dtype", float) if values.dtype.kind == "f" else float
    return values.to_numpy(dtype=dtype, na_value=np.nan)


def _factorize(column: Any) -> tuple[NDArray, pd.Index]:
    """Return a column's distinct labels and each row's code, -1 if missing or blank."""
    codes, uniques = pd.factorize(pd.Index(column, tupleize_cols=False))
    if isinstance(uniques, pd.CategoricalIndex) and not uniques.ordered:
        uniques = uniques.categories.take(uniques.codes).to_flat_index()
    if uniques.dtype.kind in "OU":
        blank = [isinstance(label, str) and not label.strip() for label in uniques.tolist()]
        codes[np.isin(codes, np.flatnonzero(blank))] = -1
    # One empty row is enough for pandas to read whole numbers as floats.
    if uniques.dtype.kind == "f" and (codes < 0).any():
        numbers = uniques.to_numpy(dtype=float)
        if ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)).all():
            uniques = uniques.astype(np.int64)
    return codes, uniques


def _keep_rows(codes: NDArray, uniques: pd.Index, rows: NDArray) -> tuple[NDArray, pd.Index]:
    codes, used = pd.factorize(codes[rows])
    return codes, uniques.take(used)


def _union(indexes: list[pd.Index]) -> pd.Index:
    return indexes[0].append(indexes[1:]).to_flat_index().unique()


def _sorted(index: pd.Index) -> pd.Index:
    """Sort labels, so that the order of a table's rows cannot matter."""
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories().sort_values()
    try:
        return index.infer_objects().sort_values()
    except TypeError:  # mixed types: numbers first, then each other type
        keys = [("", x) if isinstance(x, Real) else (type(x).__name__, str(x)) for x in index]
        return index.take(sorted(range(len(keys)), key=keys.__getitem__))


def _find(wanted: pd.Index, known: pd.Index) -> NDArray:
    # An IntervalIndex matches by overlap, and refuses if its own intervals overlap.
    if isinstance(known, pd.IntervalIndex):
        known, wanted = known.astype(object), wanted.astype(object)
    # NetCDF files often hold float32 coordinates, where 0.1 is not Python's 0.1.
    if known.dtype == np.float32 and wanted.dtype == np.float64:
        wanted = wanted.astype(np.float32)
    return known.get_indexer(wanted)


def _check_spelling(index: pd.Index, name: Hashable) -> None:
    """Catch one label typed in two ways, which would split its slice in two."""
    if index.dtype.kind not in "OU":
        return
    seen: dict[str, Any] = {}
    doubtful = None
    for label in index.tolist():
        other = seen.setdefault(_gist(label), label)
        if other is label:
            continue
        if isinstance(label, str) and isinstance(other, str) and _tidy(label) == _tidy(other):
            raise ValueError(
                f"The labels {other!a} and {label!a} in {name!r} differ only in spaces or in how an "
                "accent is encoded. Tidy the column, with .str.strip() or .str.normalize('NFC')."
            )
        doubtful = doubtful or (other, label)
    # Not an error, as case can carry meaning: CO is not Co.
    if doubtful:
        warnings.warn(
            f"The labels {doubtful[0]!r} and {doubtful[1]!r} in {name!r} look alike, but count as two "
            "slices. If they are one, spell them the same way and give them one type.",
            stacklevel=5,
        )


def _tidy(label: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", str(label)).split())


def _gist(label: Any) -> str:
    """Return a label without its case, letter width, unprintable marks and final stop."""
    text = unicodedata.normalize("NFKC", _tidy(label)).casefold()
    return "".join(filter(str.isprintable, text)).rstrip(".,;")

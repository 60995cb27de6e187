"""Read long tables: of measurements, and of cells to look up.

This module imports pandas, so import it only once a table is in hand.
"""

import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tcbook.data.alignment import find, locate, union
from tcbook.data.labels import Labels
from tcbook.data.modes import Symmetric, default_names, symmetry_groups
from tcbook.data.optional import is_instance
from tcbook.data.rows import Rows, check_count
from tcbook.data.values import check_values, column_names, is_table


def as_pandas(table: Any, names: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Return a table of pandas, Polars or Arrow as one of pandas, with at least these columns."""
    if isinstance(table, pd.DataFrame):
        return table
    if not (is_table(table) and hasattr(table, "to_pandas")):
        raise TypeError(
            f"A table must be one of pandas, Polars or Arrow, not {type(table).__name__}. If it is lazy, "
            "call collect() or compute() first."
        )
    if names is not None and set(names) <= set(column_names(table)):
        table = table.select(list(dict.fromkeys(names)))
    # As floats, long serial numbers would run together.
    return table.to_pandas(date_as_object=False, integer_object_nulls=True)


def read_frame(table: Any, modes: Sequence[Hashable], value: Hashable, symmetric: Symmetric = False) -> Rows:
    """Read the named columns. Symmetric modes share the union of their labels."""
    names = (modes,) if isinstance(modes, str) else tuple(modes)
    if value in names:
        raise ValueError(f"Column {value!r} cannot be both a mode and the value.")
    frame = as_pandas(table, [*names, value])
    columns = [_column(frame, name) for name in names]
    return _read_columns(columns, names, pd.Series(_column(frame, value), frame.index, name=value), symmetric)


def read_series(series: pd.Series, symmetric: Symmetric = False) -> Rows:
    """Read a Series whose index has a level for each mode."""
    levels, fallback = series.index, default_names(series.index.nlevels)
    names = tuple(fallback[mode] if name is None else name for mode, name in enumerate(levels.names))
    if len(set(names)) < len(names):
        raise ValueError(f"The index levels need different names, not {list(names)}. Use rename_axis.")
    # By number, pandas would take a level that has this number as its name.
    columns = [levels.set_names(fallback).get_level_values(name) for name in fallback]
    return _read_columns(columns, names, series, symmetric)


def _read_columns(
    columns: Sequence[Any], names: tuple[Hashable, ...], values: pd.Series, symmetric: Symmetric
) -> Rows:
    def row(place: int) -> str:
        return f"row {values.index[[place]].tolist()[0]!r}"

    numbers = check_values(values, row)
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
        shared = _sorted(union([coded[mode][1] for mode in group]))
        _check_spelling(shared, names[group[0]])
        for mode in group:
            codes, uniques = coded[mode]
            index[kept, mode] = find(uniques, shared, str(names[mode])).take(codes)
            indexes[mode] = shared
    ordered = tuple(indexes[mode] for mode in range(len(names)))
    labels = Labels(tuple(map(len, ordered)), names, ordered, "series", values.name)
    return Rows.listed(index, numbers, labels, values.index)


def locate_rows(table: Any, labels: Labels) -> NDArray[np.int32]:
    """Return the positions of the cells that a table or a MultiIndex lists by label."""
    if isinstance(table, pd.MultiIndex):
        unnamed = set(table.names) == {None} and table.nlevels == len(labels.names)
        table = pd.DataFrame(index=table.set_names(labels.names) if unnamed else table)
    frame = as_pandas(table, labels.names)
    positions = np.empty((len(frame), len(labels.shape)), dtype=np.int32)
    for mode, name in enumerate(labels.names):
        codes, distinct = pd.factorize(_plain(_column(frame, name)), use_na_sentinel=False)
        positions[:, mode] = locate(distinct, labels, mode).take(codes)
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


def _plain(column: Any) -> pd.Index:
    """Return a column as an index, with Arrow's dictionaries as pandas' own categories."""
    if is_instance(getattr(column.dtype, "pyarrow_dtype", None), "pyarrow", "DictionaryType"):
        column = pd.array(column).__arrow_array__().to_pandas(date_as_object=False)
    return pd.Index(column, tupleize_cols=False)


def _factorize(column: Any) -> tuple[NDArray, pd.Index]:
    """Return a column's distinct labels and each row's code, -1 if missing or blank."""
    codes, uniques = pd.factorize(_plain(column))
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


def _sorted(index: pd.Index) -> pd.Index:
    """Sort labels, so that the order of a table's rows cannot matter."""
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories().sort_values()
    try:
        return index.infer_objects().sort_values()
    except TypeError:  # mixed types: numbers first, then each other type
        keys = [("", x) if isinstance(x, Real) else (type(x).__name__, str(x)) for x in index]
        return index.take(sorted(range(len(keys)), key=keys.__getitem__))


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

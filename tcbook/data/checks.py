"""Checks that turn a user's shapes, positions and values into plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels, mode_number
from tcbook.data.optional import is_instance

Groups = tuple[tuple[int, ...], ...]
Symmetric = bool | Iterable[Any]

_LONGEST_MODE = 2**31 - 1


def check_shape(shape: Any) -> tuple[int, ...]:
    """Return the shape of a tensor with three or more modes."""
    if not np.iterable(shape) or not all(isinstance(n, Integral) for n in shape):
        raise TypeError(
            f"shape must give each mode's length as an integer, such as (40, 30, 20), not {shape!r}."
        )
    sizes = tuple(int(size) for size in shape)
    if len(sizes) < 3:
        raise ValueError(
            f"A tensor needs at least three modes, but this has {len(sizes)}. "
            "To complete a matrix, add a mode of length 1: matrix[:, :, None]."
        )
    if min(sizes) < 1 or max(sizes) > _LONGEST_MODE:
        raise ValueError(f"Each mode needs a length from 1 to {_LONGEST_MODE:,}, but the shape is {sizes}.")
    return sizes


def symmetry_groups(symmetric: Symmetric, names: tuple[Hashable, ...]) -> Groups:
    """Partition the modes into those that share a factor, by first mode."""
    modes = range(len(names))
    if isinstance(symmetric, (bool, np.bool_)):
        return (tuple(modes),) if symmetric else tuple((mode,) for mode in modes)
    usage = (
        "symmetric must be True, False, two or more modes that share a factor such "
        f"as (0, 1), or separate groups such as ((0, 1), (2, 3)), not {symmetric!r}."
    )
    if isinstance(symmetric, str) or not np.iterable(symmetric):
        raise TypeError(usage)
    listed = list(symmetric)
    nested = [np.iterable(each) and not isinstance(each, str) for each in listed]
    if not all(nested):
        if any(nested) or len(listed) == 1:
            raise ValueError(usage)
        listed = [listed]
    groups = [sorted(mode_number(mode, names) for mode in group) for group in listed]
    grouped = [mode for group in groups for mode in group]
    if len(set(grouped)) < len(grouped) or not all(groups):
        raise ValueError(usage)
    groups += [[mode] for mode in modes if mode not in grouped]
    return tuple(sorted(map(tuple, groups)))


def check_symmetric_sizes(groups: Groups, labels: Labels) -> None:
    """Refuse modes that share a factor but differ in length."""
    for group in groups:
        sizes = {labels.name(mode): labels.shape[mode] for mode in group}
        if len(set(sizes.values())) > 1:
            raise ValueError(
                f"Symmetric modes must have equal lengths, but these have {sizes}. "
                "Name only the modes that share a factor, as in symmetric=(0, 1)."
            )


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


def check_count(observed: int | np.integer) -> None:
    """Refuse data with no observed value."""
    if not observed:
        raise ValueError(
            "Nothing is observed: every value is missing. Check that NaN, or True in a mask, "
            "marks the holes and not the data."
        )


def check_dense(data: Any) -> NDArray:
    """Return `data` as an array, or say how to pass a container that is not one."""
    if hasattr(data, "tocoo"):
        raise TypeError(
            "Are the cells absent from this sparse array zeros, or unknown? If they are unknown, pass "
            "Observations.from_sparse(array). If they are zeros, pass array.toarray()."
        )
    if is_instance(data, "pandas", "DataFrame"):
        raise TypeError(
            "A DataFrame does not say which columns are modes. Pass Observations.from_frame(frame, "
            f"modes=[...], value=...), choosing from its columns {list(data.columns[:20])}."
        )
    if is_instance(data, "xarray", "Dataset"):
        raise TypeError(
            f"A Dataset holds several variables. Pass one of {list(data)} as dataset[name], or make "
            "them a mode with dataset.to_dataarray()."
        )
    array = _as_array(data)
    if array.ndim == 0:
        raise TypeError(
            "The data must be an array with NaN for holes, a masked array, nested lists, a DataArray, a "
            f"MultiIndex Series or Observations, not {type(data).__name__}. To use a file, load it first."
        )
    return array


def check_values(data: Any, where: Callable[[int], str]) -> NDArray:
    """Return real numbers with NaN for holes, in the dtype they came in if possible.

    `where` describes an entry from its flat position. The result may share memory
    with `data`.
    """
    array = _as_array(data)
    hidden = np.ma.getmask(array)
    array = np.ma.getdata(array, subok=False)
    kind = array.dtype.kind
    if kind in "OUST":
        return _from_objects(np.where(hidden, np.array(None), array.astype(object)), where)
    if kind == "c":
        raise TypeError(
            "The values are complex, but must be real. Complete their real and "
            "imaginary parts separately, or their magnitude."
        )
    if kind not in "biuf":
        raise TypeError(f"The values must be real numbers, not {array.dtype}. Convert them first.")
    return np.where(hidden, np.nan, array) if hidden.any() else array


def _as_array(data: Any) -> NDArray:
    """Return `data` as an array, keeping masks and the types of mixed entries."""
    if not isinstance(data, (list, tuple)):
        return np.asanyarray(data)
    try:
        if _holds_masks(data):
            return np.ma.stack([_as_array(part) for part in data])
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("The nested lists have unequal lengths. Pad them with None for holes.") from error
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def _holds_masks(data: list | tuple) -> bool:
    """Look for masked arrays in nested lists, as np.asarray would unmask them."""
    kinds = set(map(type, data))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    return kinds <= {list, tuple} and any(map(_holds_masks, data))


def _from_objects(array: NDArray, where: Callable[[int], str]) -> NDArray:
    entries = array.ravel().tolist()
    kinds = set(map(type, entries))
    holes = {k for k in kinds if k.__name__ in ("NoneType", "NAType", "NaTType")}
    wrong = {k for k in kinds - holes if not issubclass(k, (Real, Decimal, np.bool_))}
    if not wrong:
        numbers = [np.nan if type(entry) in holes else entry for entry in entries]
        return np.array(numbers, dtype=float).reshape(array.shape)
    suspects = [place for place, entry in enumerate(entries) if type(entry) in wrong]
    # One bad entry makes a whole CSV column text, so name that one.
    place = next((p for p in suspects if not _reads_as_number(entries[p])), suspects[0])
    entry = entries[place]
    if isinstance(entry, (str, bytes)):
        raise TypeError(
            f"The values must be numbers, but {where(place)} holds the text {entry!r}. "
            "Convert the text first: pandas.read_csv takes decimal=',', thousands= "
            "and na_values=, and pandas.to_numeric converts a column."
        )
    kind_name = "complex number" if isinstance(entry, Complex) else type(entry).__name__
    raise TypeError(
        f"The values must be real numbers, but {where(place)} holds the {kind_name} "
        f"{entry!r}. Use NaN or None for a hole."
    )


def _reads_as_number(entry: Any) -> bool:
    try:
        float(entry)
    except (TypeError, ValueError):
        return False
    return True

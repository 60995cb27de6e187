"""Numbers as users hold them, turned into plain arrays with NaN for holes."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.optional import is_instance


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

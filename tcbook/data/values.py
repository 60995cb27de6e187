"""Numbers as users hold them, turned into plain arrays with NaN for holes."""

import warnings
from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.optional import is_instance

CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


def check_flag(flag: Any, name: str) -> bool:
    """Refuse what only Python's truth rules would make a yes or no, as they do the text "False"."""
    if not isinstance(flag, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {flag!r}.")
    return bool(flag)


def is_table(data: Any) -> bool:
    """Say whether this is a data frame, of any library."""
    return hasattr(type(data), "columns")


def is_sparse(data: Any) -> bool:
    return (
        hasattr(type(data), "tocoo")
        or is_instance(data, "sparse", "SparseArray")
        or is_instance(data, "pyttb", "sptensor")
    )


def check_dense(data: Any) -> NDArray:
    """Return `data` as an array, or say how to pass a container that is not one."""
    if is_table(data):
        raise TypeError(
            "A data frame does not say which columns are modes. For a long table, pass Observations."
            f"from_frame(frame, modes=[...], value=...), with names from {column_names(data)[:20]}. "
            "If it is itself a matrix, pass frame.stack() from pandas, or else its values as an array."
        )
    if is_instance(data, "xarray", "Dataset"):
        raise TypeError(
            f"A Dataset holds several variables. Pass one of {list(data)} as dataset[name], or make "
            "them a mode with dataset.to_dataarray()."
        )
    if any(hasattr(type(data), method) for method in ("to_tensor", "full")) and not (
        is_sparse(data) or is_instance(data, "pyttb", "tensor")
    ):
        raise TypeError(
            f"A {type(data).__name__} is a model, and not measurements. Pass the data that it was fitted to, "
            "or its cells: model.to_tensor() in TensorLy, and model.full() in pyttb."
        )
    array = _as_array(data)
    if array.ndim == 0:
        raise TypeError(
            "The data must be an array with NaN for holes, a masked array, nested lists, a DataArray, a "
            f"MultiIndex Series or Observations, not {type(data).__name__}. To use a file, load it first."
        )
    return array


def column_names(table: Any) -> list[Any]:
    # In Arrow, the columns are the data.
    return list(
        table.column_names if is_instance(table, "pyarrow", "Table", "RecordBatch") else table.columns
    )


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
    if isinstance(data, (list, tuple)):
        return _stacked(data)
    if is_sparse(data):
        raise TypeError(
            "Are the cells absent from this sparse array zeros, or unknown? If they are unknown, pass "
            "Observations.from_sparse(array). If they are zeros, make it dense, with toarray(), todense() "
            "or full()."
        )
    if (
        is_instance(data, "pandas", "Series")
        and not isinstance(data.dtype, np.dtype)
        and data.dtype.kind in "biuf"
    ):
        # Nullable floats keep their width, which says how far mirror images may differ.
        dtype = getattr(data.dtype, "numpy_dtype", float) if data.dtype.kind == "f" else float
        return data.to_numpy(dtype=dtype, na_value=np.nan)
    held = (
        data.data
        if is_instance(data, "xarray", "DataArray") or is_instance(data, "pyttb", "tensor")
        else data
    )
    # NumPy's own conversion would drop the mask of a Dask array.
    array = np.asanyarray(held.compute() if is_instance(held, "dask.array", "Array") else held)
    return _decoded(array, getattr(data, "attrs", {}))


def _decoded(array: NDArray, attributes: Mapping[str, Any]) -> NDArray:
    """Undo what the attributes of a NetCDF or HDF5 variable say was done to store it."""
    coding = {name: attributes[name] for name in CODING if name in attributes}
    if not coding or array.dtype.kind not in "iuf":
        return array
    import xarray as xr

    for name in {"_FillValue", "missing_value"} & set(coding):
        codes = np.asarray(coding[name])
        # A code in double precision, such as -999.9, equals no value in single precision.
        coding[name] = (
            codes.astype(array.dtype) if array.dtype.kind == "f" or codes.dtype.kind in "US" else codes
        )
    stored = xr.DataArray(np.ma.getdata(array), attrs=coding).to_dataset(name="values")
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):  # of several codes
        return np.ma.array(xr.decode_cf(stored)["values"].to_numpy(), mask=np.ma.getmask(array))


def _stacked(data: list | tuple) -> NDArray:
    try:
        if _may_mark_holes(data):
            return np.ma.stack([_as_array(part) for part in data])
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("The nested lists have unequal lengths. Pad them with None for holes.") from error
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def _may_mark_holes(data: list | tuple) -> bool:
    """Look in nested lists for arrays that are not plain, as np.asarray would unmask them."""
    kinds = set(map(type, data))
    if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds - {np.ndarray}):
        return True
    return kinds <= {list, tuple} and any(map(_may_mark_holes, data))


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
    except TypeError, ValueError:
        return False
    return True

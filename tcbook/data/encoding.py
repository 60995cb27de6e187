"""Store labels as plain arrays and JSON, so that loading them runs no code.

Each value becomes JSON's own null, boolean, number or string, or else a list that
starts with the name of its kind. Arrays stay outside the JSON, under their own keys.
"""

import datetime
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from tcbook.data.optional import is_instance

# Kinds that `str` writes in full, and what reads each back.
_TEXT_READERS: dict[type, Callable[[str], Any]] = {
    complex: complex,
    Decimal: Decimal,
    UUID: UUID,
    ZoneInfo: ZoneInfo,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
}
_COLLECTIONS = (list, tuple, set, frozenset)
_REMEDY = "Convert them to strings, numbers or pandas dates (with a named time zone, if any), and fit again."


def to_arrays(value: Any, key: str) -> dict[str, NDArray]:
    """Return arrays, none of object dtype, under `key` and keys that start with it."""
    arrays: dict[str, NDArray] = {}

    def encode(item: Any) -> Any:
        if item is None or type(item) in (bool, int, float, str):
            return item
        if isinstance(item, (np.ndarray, np.generic)) and not item.dtype.hasobject:
            name = f"{key}_{len(arrays)}"
            arrays[name] = np.asarray(item)
            return ["array" if isinstance(item, np.ndarray) else "scalar", name]
        kind, *parts = _take_apart(item)
        return [kind, *map(encode, parts)]

    arrays[key] = np.array(json.dumps(encode(value)).encode("ascii"))
    try:
        from_arrays(arrays, key)
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise TypeError(
            f"Cannot save labels or attributes that would not load ({error}). {_REMEDY}"
        ) from error
    return arrays


def from_arrays(arrays: Mapping[str, NDArray], key: str) -> Any:
    """Undo `to_arrays`."""

    def decode(item: Any) -> Any:
        if not isinstance(item, list):
            return item
        kind, *parts = item
        if kind in ("array", "scalar"):
            array = np.asarray(arrays[parts[0]])
            return array if kind == "array" else array[()]
        return _put_together(kind, [decode(part) for part in parts])

    return decode(json.loads(arrays[key].item()))


def _take_apart(item: Any) -> tuple[Any, ...]:
    """Return the name of a value's kind, then the simpler values that make it up."""
    kind = type(item)
    if kind in _TEXT_READERS:
        return kind.__name__, str(item)
    if kind in _COLLECTIONS:
        return kind.__name__, *item
    match item:
        case dict():
            return "dict", *item.items()
        case bytes():
            return "bytes", item.hex()
        case np.ndarray():
            return "objects", item.shape, *item.ravel().tolist()
        case datetime.timezone():
            return "timezone", item.utcoffset(None)
        case datetime.timedelta() if kind is datetime.timedelta:
            return "timedelta", item.days, item.seconds, item.microseconds
        case datetime.datetime() if kind is datetime.datetime:
            return "datetime", item.replace(tzinfo=None).isoformat(), item.tzinfo, item.fold
        case datetime.tzinfo() if parts := _take_apart_zone(item):
            return parts
    if is_instance(item, "cftime", "datetime"):
        fields = (*item.timetuple()[:6], item.microsecond)
        return "cftime", kind.__name__, fields, item.calendar, item.has_year_zero
    if is_instance(item, "xarray", "CFTimeIndex"):
        return "CFTimeIndex", item.tolist()
    if is_instance(item, "xarray", "Coordinates"):
        return _take_apart_coordinates(item)
    if kind.__module__.startswith("pandas") and (parts := _take_apart_pandas(item)):
        return parts
    raise TypeError(
        f"Cannot save {item!r}, of type {kind.__name__}, among the labels or attributes. {_REMEDY}"
    )


def _take_apart_zone(zone: Any) -> tuple[Any, ...]:
    """Those of pytz and dateutil load as the standard library's, where it has their like."""
    if getattr(zone, "zone", None):
        return "ZoneInfo", zone.zone
    if is_instance(zone, "dateutil.tz", "tzfile"):
        return "ZoneInfo", zone._filename.replace("\\", "/").rpartition("zoneinfo/")[2]
    if is_instance(zone, "dateutil.tz", "tzlocal"):
        return ("tzlocal",)
    return () if zone.utcoffset(None) is None else ("timezone", zone.utcoffset(None))


def _take_apart_pandas(item: Any) -> tuple[Any, ...]:
    import pandas as pd

    if item is pd.NA or item is pd.NaT:
        return ("NA" if item is pd.NA else "NaT",)
    match item:
        case pd.Timestamp() | pd.Timedelta() | pd.Period() | pd.Interval():
            return "element", pd.Index([item])
        case pd.CategoricalIndex():
            return "CategoricalIndex", item.codes, item.categories.to_flat_index(), bool(item.ordered)
        case pd.DatetimeIndex() if item.tz is not None:
            return "DatetimeIndex", item.tz_convert(None).to_numpy(), item.tz
        case pd.PeriodIndex():
            return "PeriodIndex", item.asi8, item.freqstr
        case pd.IntervalIndex():
            return "IntervalIndex", item.left, item.right, item.closed
        case pd.Index() if isinstance(item.dtype, np.dtype):
            return "Index", item.to_numpy(), str(item.dtype)
        case pd.Index():
            return "Index", item.to_numpy(dtype=object), str(item.dtype)
    return ()


def _take_apart_coordinates(coordinates: Any) -> tuple[Any, ...]:
    import pandas as pd

    variables, stacked = {}, {}
    for name, coordinate in coordinates.items():
        index = coordinates.indexes.get(name)
        if isinstance(index, pd.MultiIndex) and name in coordinate.dims:
            stacked[name] = list(index.names)
            continue
        if index is not None and coordinate.dtype.kind not in "US":
            data = index.get_level_values(name if isinstance(index, pd.MultiIndex) else 0)
        elif isinstance(coordinate.dtype, np.dtype) or coordinate.ndim != 1:
            data = coordinate.to_numpy()
        else:
            data = pd.Index(coordinate.data)
        variables[name] = (coordinate.dims, data, coordinate.attrs)
    return "Coordinates", variables, stacked


def _put_together(kind: str, parts: list[Any]) -> Any:
    for text_kind, read in _TEXT_READERS.items():
        if kind == text_kind.__name__:
            return read(*parts)
    for collection in (*_COLLECTIONS, dict):
        if kind == collection.__name__:
            return collection(parts)
    match kind:
        case "bytes":
            return bytes.fromhex(*parts)
        case "objects":
            return np.fromiter(parts[1:], dtype=object).reshape(parts[0])
        case "timezone":
            return datetime.timezone(*parts)
        case "timedelta":
            return datetime.timedelta(*parts)
        case "datetime":
            return datetime.datetime.fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=parts[2])
        case "tzlocal":
            from dateutil import tz

            return tz.tzlocal()
        case "cftime":
            import cftime

            calendars: list[Any] = [cftime.datetime, *cftime.datetime.__subclasses__()]
            kinds = {each.__name__: each for each in calendars}
            return kinds[parts[0]](*parts[1], calendar=parts[2], has_year_zero=parts[3])
        case "CFTimeIndex":
            import xarray as xr

            return xr.CFTimeIndex(*parts)
        case "Coordinates":
            import xarray as xr

            return xr.Dataset(coords=parts[0]).set_index(parts[1]).coords
    return _put_together_pandas(kind, parts)


def _put_together_pandas(kind: str, parts: list[Any]) -> Any:
    import pandas as pd

    match kind:
        case "NA" | "NaT":
            return getattr(pd, kind)
        case "element":
            return parts[0][0]
        case "CategoricalIndex":
            return pd.CategoricalIndex(pd.Categorical.from_codes(*parts))
        case "DatetimeIndex":
            return pd.DatetimeIndex(parts[0]).tz_localize("UTC").tz_convert(parts[1])
        case "PeriodIndex":
            return pd.PeriodIndex.from_ordinals(parts[0], freq=parts[1])
        case "IntervalIndex":
            return pd.IntervalIndex.from_arrays(*parts)
        case "Index":
            try:
                return pd.Index(parts[0], dtype=parts[1], tupleize_cols=False)
            except TypeError, NotImplementedError:  # pandas cannot read the names of some of Arrow's types
                return pd.Index(parts[0].tolist(), tupleize_cols=False)
    raise ValueError(
        f"The saved labels hold an unknown kind of value, {kind!r}. Upgrade tcbook to read them."
    )

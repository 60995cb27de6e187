"""How far apart a mode's slices lie, by their labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tcbook.data.labels import Labels
from tcbook.data.optional import is_instance

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray
_UNEVEN = 0.2  # months and the days of a clock change are whole steps, to within this


class Spacing(NamedTuple):
    """A mode's positions in the order of their labels, and where each lies, in typical steps.

    If the labels are ``regular``, the places are whole numbers.
    """

    slices: Array
    places: Array
    regular: bool
    dated: bool = False


def spacing(labels: Labels, mode: int) -> Spacing:
    """Use labels that are distinct numbers or times. Other slices lie one step apart, as they come."""
    positions = np.arange(labels.shape[mode])
    numbers, dated = _as_numbers(labels.indexes[mode])
    if numbers is None or len(numbers) < 2:
        return Spacing(positions, 1.0 * positions, True)
    slices = np.argsort(numbers, kind="stable")
    if (gaps := np.diff(numbers[slices])).min() == 0:
        return Spacing(positions, 1.0 * positions, True)
    for step in (np.median(gaps), gaps.min()):
        whole = np.maximum(np.round(gaps / step), 1)
        if np.abs(gaps / step - whole).max() < _UNEVEN:
            return Spacing(slices, np.r_[0, whole.cumsum()], True, dated)
    return Spacing(slices, np.r_[0, gaps.cumsum()] / np.median(gaps), False, dated)


def _as_numbers(index: pd.Index | None) -> tuple[Array | None, bool]:
    """Return the labels as floats if they can be measured, and say whether they are dates."""
    if index is None or getattr(index.dtype, "ordered", False):  # ordered categories keep their own order
        return None, False
    import pandas as pd

    if is_instance(index, "xarray", "CFTimeIndex"):
        return (index.asi8 - index.asi8[0]).astype(float), True
    index = pd.Index(index.tolist(), tupleize_cols=False)  # the plain type, however the labels were stored
    if index.hasnans:
        return None, False
    if index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=True)
    if index.inferred_type in ("datetime64", "period", "timedelta64"):
        middle = index.asi8.min() // 2 + index.asi8.max() // 2  # nanoseconds have no room for a longer span
        return (index.asi8 - middle).astype(float), index.inferred_type != "timedelta64"
    if index.inferred_type in ("integer", "floating", "decimal") and max(map(abs, index)) < 1e100:
        return index.to_numpy(dtype=float), False
    return None, False

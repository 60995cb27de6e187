"""Measurements as every reader returns them: checked once, with the holes left out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels

if TYPE_CHECKING:
    import pandas as pd


class Source(NamedTuple):
    """The shape of the values as given, each measurement's flat place there, and a table's index.

    If ``rearranged``, the modes or slices there need not be in the order of the labels.
    """

    shape: tuple[int, ...]
    places: NDArray
    row_labels: pd.Index | None = None
    rearranged: bool = False


class Rows(NamedTuple):
    """A position and a finite value for each measurement, and the ``dtype`` in which the values came."""

    cells: NDArray
    values: NDArray
    dtype: np.dtype
    labels: Labels
    source: Source
    is_sorted: bool = False

    @classmethod
    def of(cls, cells: NDArray, numbers: NDArray, labels: Labels, source: Source) -> Rows:
        """Take numbers that are not NaN."""
        check_count(len(numbers))
        # Adding zero copies, and turns -0.0 into 0.0 so that ties sort one way.
        values = np.add(numbers, 0.0, dtype=np.float64)
        if (infinite := np.isinf(values)).any():
            row = infinite.argmax()
            raise ValueError(
                f"Observed values must be finite, but cell {labels.cell(cells[row])} holds {values[row]}. "
                "If it is unknown, set it to NaN."
            )
        return cls(cells, values, numbers.dtype, labels, source)

    @classmethod
    def listed(
        cls, cells: NDArray, numbers: NDArray, labels: Labels, row_labels: pd.Index | None = None
    ) -> Rows:
        """Take a list in which NaN marks a hole."""
        source = Source(numbers.shape, np.flatnonzero(numbers == numbers), row_labels)
        if len(source.places) < len(numbers):
            cells, numbers = cells[source.places], numbers[source.places]
        return cls.of(cells, numbers, labels, source)


def check_count(observed: int | np.integer) -> None:
    """Refuse data with no observed value."""
    if not observed:
        raise ValueError(
            "Nothing is observed: every value is missing. Check that NaN, or True in a mask, "
            "marks the holes and not the data."
        )

"""The names and labels of a tensor's modes, and how results carry them out."""

from __future__ import annotations

import copy
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tcbook.data import encoding
from tcbook.data.modes import default_names

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def _unused(name: Hashable, taken: Collection[Hashable]) -> Hashable:
    while name in taken:
        name = f"{name}_"
    return name


@dataclass(frozen=True, eq=False)
class Labels:
    """What the modes and their slices are called, and what held the data.

    Attributes
    ----------
    shape : tuple of int
        The length of each mode.
    names : tuple
        The name of each mode.
    indexes : tuple of pandas.Index or None
        The labels of each mode, or None where it has only positions.
    container : {"array", "dataarray", "series"}
        The kind of object that came in. A table counts as a series.
    value_name : hashable
        The name of the DataArray, the Series or the table's value column.
    coordinates, attributes
        The ``coords`` and ``attrs`` of a DataArray.

    Examples
    --------
    >>> labels = Labels.unlabelled((4, 3, 2), ["site", "day", "gas"])
    >>> labels.name(1), labels.label(1, 2)
    ('day', '2')
    """

    shape: tuple[int, ...]
    names: tuple[Hashable, ...]
    indexes: tuple[pd.Index | None, ...]
    container: Literal["array", "dataarray", "series"] = "array"
    value_name: Hashable = None
    coordinates: xr.Coordinates | None = None
    attributes: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.names) == len(set(self.names)) == len(self.shape):
            raise ValueError(
                f"The {len(self.shape)} modes need one name each, all different, "
                f"but the names are {list(self.names)}."
            )

    @classmethod
    def unlabelled(cls, shape: tuple[int, ...], names: Iterable[Hashable] | None = None) -> Labels:
        """Describe modes that have only positions; by default mode_0, mode_1, ..."""
        if names is None:
            names = default_names(len(shape))
        return cls(shape, tuple(names), (None,) * len(shape))

    def name(self, mode: int) -> str:
        """Return a mode's name as text."""
        return str(self.names[mode])

    def label(self, mode: int, position: int) -> str:
        """Return a slice's label as text, or its position if it has no label."""
        index = self.indexes[mode]
        if index is None:
            return str(position)
        if index.dtype.kind == "M":  # pandas leaves out a time of midnight
            return index[[position]].astype(str)[0]
        if index.dtype.kind == "f":  # with the digits that tell it from the others, and from zero
            numbers = np.r_[index.to_numpy(float, na_value=np.nan), 0]
            gaps = np.abs(numbers - np.nan_to_num(numbers[position], posinf=0, neginf=0))
            return str(
                round(float(numbers[position]), 3 - int(np.log10(gaps.min(where=gaps > 0, initial=1))))
            )
        return str(index[position])

    def could_pass_for_positions(self, mode: int) -> bool:
        """Say whether some label of a mode is also the position of another of its slices.

        :meta private:
        """
        if (index := self.indexes[mode]) is None:
            return False
        places = set(range(len(index)))
        return any(label in places and label != place for place, label in enumerate(index.tolist()))

    def cell(self, positions: Iterable[Any]) -> str:
        """Describe one cell, for a message."""
        if all(index is None for index in self.indexes):
            return str(tuple(map(int, positions)))
        parts = (f"{self.name(mode)}={self.label(mode, position)}" for mode, position in enumerate(positions))
        return f"({', '.join(parts)})"

    def take(self, mode: int, positions: NDArray) -> Any:
        """Return the labels at some positions of a mode."""
        index = self.indexes[mode]
        return positions.astype(np.int64) if index is None else index.take(positions)

    def for_cells(self, positions: NDArray | None, rows: pd.Index | None = None) -> Axes:
        """Describe a result for the listed cells, or for every cell if None."""
        if positions is None:
            return Axes(self, tuple(range(len(self.shape))), self.shape)
        return Axes(self, ("cell",), (len(positions),), positions, rows)

    def for_factor(self, mode: int, rank: int) -> Axes:
        """Describe a result of shape (size, rank)."""
        return Axes(self, (mode, "component"), (self.shape[mode], rank))

    def for_slices(self, mode: int) -> Axes:
        """Describe a result of shape (size,)."""
        return Axes(self, (mode,), (self.shape[mode],))

    def for_row_covariance(self, mode: int, rank: int) -> Axes:
        """Describe a result of shape (size, rank, rank)."""
        dimensions = (mode, "component", "other_component")
        return Axes(self, dimensions, (self.shape[mode], rank, rank))

    def for_components(self, rank: int) -> Axes:
        """Describe a result of shape (rank,)."""
        return Axes(self, ("component",), (rank,))

    def like_input(self, array: NDArray) -> Any:
        """Put a full tensor into the kind of container that came in."""
        if self.container == "series":
            import pandas as pd

            codes = np.indices(self.shape, dtype=np.int32).reshape(len(self.shape), -1)
            levels = [self.take(m, np.arange(size)) for m, size in enumerate(self.shape)]
            cells = pd.MultiIndex(levels, list(codes), names=self.names)
            return pd.Series(array.ravel(), cells, name=self.value_name)
        result = self.for_cells(None).wrap(array)
        if self.container == "dataarray":
            result.name = self.value_name
            result.attrs = copy.deepcopy(self.attributes)
        return result

    def to_arrays(self) -> dict[str, NDArray]:
        """Return arrays, none of object dtype, whose keys start with "labels"."""
        # These keys are the saved format, and stay when an attribute is renamed.
        saved = {
            "shape": self.shape,
            "names": self.names,
            "indexes": self.indexes,
            "container": self.container,
            "value_name": self.value_name,
            "coordinates": self.coordinates,
            "attributes": self.attributes,
        }
        return encoding.to_arrays(saved, "labels")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Labels:
        """Undo `to_arrays`. Other keys in the mapping are left alone."""
        saved = encoding.from_arrays(arrays, "labels")
        return cls(
            shape=saved["shape"],
            names=saved["names"],
            indexes=saved["indexes"],
            container=saved["container"],
            value_name=saved["value_name"],
            coordinates=saved["coordinates"],
            attributes=saved["attributes"],
        )


@dataclass(frozen=True, eq=False)
class Axes:
    """The dimensions of one result. Labels are looked up only when asked for.

    Attributes
    ----------
    labels : Labels
        Those of the tensor.
    dimensions : tuple
        For each dimension, a mode's position, or the name of what it counts.
    shape : tuple of int
        The result's shape.
    positions : ndarray of shape (m, order), optional
        The cells, when the last dimension runs over a list of them.
    rows : pandas.Index, optional
        The index of the table that listed those cells.
    """

    labels: Labels
    dimensions: tuple[int | str, ...]
    shape: tuple[int, ...]
    positions: NDArray | None = None
    rows: pd.Index | None = None

    def stacked(self, name: str, count: int) -> Axes:
        """Describe ``count`` such results along a new first dimension."""
        return Axes(self.labels, (name, *self.dimensions), (count, *self.shape), self.positions)

    def wrap(self, array: NDArray) -> Any:
        """Return a DataArray if the data was one, otherwise the array or scalar."""
        source = self.labels.coordinates
        if source is None:
            return array if array.ndim else array[()]
        import xarray as xr

        names = self._names()
        if self.positions is not None:
            cells = {name: (names[-1], column) for name, column in self._columns()}
            return xr.DataArray(array, coords=cells, dims=names)
        absent = [name for name in source.dims if name not in names]
        kept = source.to_dataset().drop_dims(absent).copy(deep=True).coords
        counted = {
            name: np.arange(size)
            for name, dimension, size in zip(names, self.dimensions, self.shape, strict=True)
            if isinstance(dimension, str)
        }
        return xr.DataArray(array, coords=kept, dims=names).assign_coords(counted)

    def table(self, **results: NDArray) -> pd.DataFrame:
        """Return a long table of label columns, then the given results."""
        import pandas as pd

        labelled = dict(self._columns())
        columns: dict[Hashable, Any] = {}
        for name, column in labelled.items():
            if name in results:
                name = _unused(name, [*results, *labelled])
            columns[name] = column
        for name, result in results.items():
            columns[name] = np.broadcast_to(result, self.shape).ravel()
        table = pd.DataFrame(columns)
        if self.rows is not None:
            # pandas refuses to group or merge by a name that is both a column and a level.
            table.index = self.rows.set_names([None if name in columns else name for name in self.rows.names])
        return table

    def _names(self) -> list[Hashable]:
        taken = [*self.labels.names, *(self.labels.coordinates or ())]
        return [
            _unused(each, taken) if isinstance(each, str) else self.labels.names[each]
            for each in self.dimensions
        ]

    def _columns(self) -> Iterable[tuple[Hashable, Any]]:
        """Yield each label column's name and its entries, in C order."""
        if self.positions is not None:
            for mode, name in enumerate(self.labels.names):
                yield name, self.labels.take(mode, self.positions[:, mode])
            return
        grids = np.indices(self.shape, sparse=True)
        for name, dimension, grid in zip(self._names(), self.dimensions, grids, strict=True):
            column = np.broadcast_to(grid, self.shape).ravel()
            counted = isinstance(dimension, str)
            yield name, column if counted else self.labels.take(int(dimension), column)

"""The observed cells of a tensor, with its symmetry and labels."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook.data import cells
from tcbook.data.labels import Labels
from tcbook.data.modes import Groups, Symmetric, check_shape, default_names, mode_number, symmetry_groups
from tcbook.data.optional import is_instance
from tcbook.data.positions import check_index
from tcbook.data.values import check_count, check_dense, check_values

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 10**8
"""The largest tensor for which every cell may be asked for at once."""


class Source(NamedTuple):
    """The shape of the values as given, each observation's flat place there, and a table's index."""

    shape: tuple[int, ...]
    places: NDArray
    row_labels: pd.Index | None = None


class Observations:
    """The observed cells of a tensor. All other cells are unknown.

    Rows with the same index are replicates. In a symmetric tensor, a cell and its
    mirror images are one measurement: list any of them, or several that agree.

    Parameters
    ----------
    index : array_like of shape (n, order), or tuple of arrays
        The position of each measurement, counted from 0.
    values : array_like of shape (n,)
        Real numbers. Rows that are NaN, None or masked are left out.
    shape : tuple of int
        The length of each mode; at least three modes.
    symmetric : bool or tuple, optional
        True if all modes share one factor, a tuple of the modes that do, such as
        ``(0, 1)``, or a tuple of such groups. Modes go by position or by name.
    mode_names : sequence, optional
        A name for each mode.

    Examples
    --------
    >>> index = [[2, 0, 1], [0, 2, 1], [1, 1, 0]]
    >>> observed = Observations(index, [5.0, 5.0, 7.0], (3, 3, 2), symmetric=(0, 1))
    >>> observed
    Observations(2 values, shape=(3, 3, 2), symmetric=((0, 1),))
    >>> observed.index.tolist()
    [[0, 2, 1], [1, 1, 0]]
    """

    def __init__(
        self,
        index: ArrayLike,
        values: ArrayLike,
        shape: Sequence[int],
        *,
        symmetric: Symmetric = False,
        mode_names: Sequence[Hashable] | None = None,
    ) -> None:
        labels = Labels.unlabelled(check_shape(shape), mode_names)
        self._read_rows(index, values, labels, symmetric)

    @classmethod
    def from_labels(
        cls,
        index: Any,
        values: ArrayLike,
        labels: Labels,
        *,
        symmetric: Symmetric = False,
    ) -> Observations:
        """Take positions and values, with the shape and labels of other data.

        Examples
        --------
        >>> whole = Observations.from_array(np.ones((2, 2, 2)))
        >>> Observations.from_labels(whole.index[:5], whole.values[:5], whole.labels)
        Observations(5 values, shape=(2, 2, 2))
        """
        self = cls.__new__(cls)
        self._read_rows(index, values, labels, symmetric)
        return self

    @classmethod
    def from_array(
        cls,
        array: Any,
        *,
        symmetric: Symmetric = False,
        mode_names: Sequence[Hashable] | None = None,
    ) -> Observations:
        """Take the cells of an array or DataArray that are not NaN, None or masked.

        Examples
        --------
        >>> Observations.from_array([[[1, None], [0, 4]]], mode_names=["x", "y", "z"])
        Observations(3 values, shape=(1, 2, 2))
        """
        if is_instance(array, "xarray", "DataArray"):
            from tcbook.data.tables import read_data_array

            array, labels = read_data_array(array, symmetric, mode_names)
        else:
            array = check_dense(array)
            labels = Labels.unlabelled(check_shape(array.shape), mode_names)
        self = cls.__new__(cls)
        self._describe(labels, symmetric)

        def where(place: int) -> str:
            return f"cell {labels.cell(np.unravel_index(place, labels.shape))}"

        numbers = check_values(array, where).ravel()
        flat = np.flatnonzero(numbers == numbers)
        index = cells.unravel(flat, labels.shape)
        self._store(
            index, self._measured(index, numbers.take(flat)), numbers.dtype, Source(labels.shape, flat)
        )
        return self

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        modes: Sequence[Hashable],
        value: Hashable,
        *,
        symmetric: Symmetric = False,
    ) -> Observations:
        """Take a long pandas table, with one measurement in each row.

        Each mode's labels are those that occur in its column, sorted; ordered
        categories keep their own order, and dates sort as dates once pandas has
        parsed them (``parse_dates=``). Symmetric modes share the union of their labels.
        A row with no value is a hole, though its labels still count.

        Parameters
        ----------
        frame : pandas.DataFrame
            The table. The order of its rows does not matter.
        modes : sequence
            The columns, or index levels, that hold each mode's labels.
        value : hashable
            The column of measurements.
        symmetric : bool or tuple, optional
            As for `Observations`.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame(
        ...     {"site": ["b", "a"], "day": [1, 2], "gas": "ozone", "ppb": [31, 28]}
        ... )
        >>> Observations.from_frame(frame, ["site", "day", "gas"], "ppb")
        Observations(2 values, shape=(2, 2, 1))
        """
        from tcbook.data.tables import read_frame

        index, values, labels = read_frame(frame, modes, value, symmetric)
        self = cls.from_labels(index, values, labels, symmetric=symmetric)
        self._source = self._source._replace(row_labels=frame.index)
        return self

    @classmethod
    def from_sparse(
        cls,
        array: Any,
        *,
        symmetric: Symmetric = False,
        mode_names: Sequence[Hashable] | None = None,
    ) -> Observations:
        """Take the stored cells of a COO array as observed, and the rest as unknown.

        Stored zeros are data. A cell stored twice gives replicates, not their sum.

        Examples
        --------
        >>> from scipy.sparse import coo_array
        >>> array = coo_array(([1.5, 0.0], ([0, 1], [2, 0], [1, 1])), shape=(2, 3, 2))
        >>> Observations.from_sparse(array)
        Observations(2 values, shape=(2, 3, 2))
        """
        if not hasattr(array, "tocoo"):
            raise TypeError(
                f"from_sparse takes a SciPy sparse array, not {type(array).__name__}. "
                "An array with NaN for holes can go straight to complete."
            )
        stored = array.tocoo()
        return cls(
            tuple(stored.coords),
            stored.data,
            stored.shape,
            symmetric=symmetric,
            mode_names=mode_names,
        )

    @property
    def index(self) -> NDArray[np.int32]:
        """The (n, order) positions, sorted, and ascending within symmetric modes."""
        return self._index

    @property
    def values(self) -> NDArray[np.float64]:
        """The (n,) measurements. Replicates are adjacent, smallest first."""
        return self._values

    @property
    def labels(self) -> Labels:
        """The names and labels of the modes."""
        return self._labels

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each mode."""
        return self._labels.shape

    @property
    def order(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def groups(self) -> Groups:
        """All modes, grouped by the factor they share, such as ``((0, 1), (2,))``."""
        return self._groups

    @property
    def symmetric(self) -> Groups | Literal[False]:
        """The groups of two or more modes, or False if there are none."""
        return tuple(group for group in self._groups if len(group) > 1) or False

    def mode_number(self, mode: Hashable) -> int:
        """Return the position of a mode given by position or by name.

        Examples
        --------
        >>> Observations.from_array(np.ones((2, 2, 2)), mode_names=["x", "y", "z"]).mode_number("z")
        2
        """
        return mode_number(mode, self._labels.names)

    def positions(self, index: Any) -> NDArray[np.int32]:
        """Return the checked (m, order) positions of some cells, as listed.

        `index` is an integer array of shape (m, order), a tuple of arrays as
        `np.nonzero` gives, one cell, or a DataFrame or MultiIndex of labels. None
        means every cell in C order, for tensors of up to 100 million cells.

        Examples
        --------
        >>> Observations.from_array(np.ones((2, 2, 2))).positions(([0, 1], [1, 1], [0, 0])).tolist()
        [[0, 1, 0], [1, 1, 0]]
        """
        if index is None:
            count = math.prod(self.shape)
            if count > MAX_CELLS:
                raise ValueError(
                    f"A tensor of shape {self.shape} has {count:,} cells, too many to "
                    f"hold in memory; the limit is {MAX_CELLS:,}. Ask for the cells "
                    "you need, with entries(index)."
                )
            return cells.unravel(np.arange(count, dtype=np.int32), self.shape)
        if is_instance(index, "pandas", "DataFrame", "MultiIndex"):
            from tcbook.data.tables import locate_rows

            return locate_rows(index, self._labels)
        return check_index(index, self._labels)

    def canonical(self, positions: NDArray) -> NDArray[np.int32]:
        """Return the mirror image under which each cell is stored.

        Examples
        --------
        >>> observed = Observations.from_array(np.ones((3, 3, 3)), symmetric=True)
        >>> observed.canonical(observed.positions([[2, 0, 1]])).tolist()
        [[0, 1, 2]]
        """
        return cells.canonical(positions, self._groups)

    def means(self, positions: NDArray | None = None) -> NDArray[np.float64]:
        """Return the mean measurement of each cell, or NaN. None means every cell, in C order.

        Examples
        --------
        >>> twice = Observations([[0, 0, 0], [0, 0, 0]], [1.0, 2.0], (2, 2, 2))
        >>> twice.means(twice.positions([[0, 0, 0], [1, 0, 0]]))
        array([1.5, nan])
        """
        if positions is None and self.symmetric:
            positions = self.positions(None)
        if positions is None:
            own, wanted, count = (
                np.ravel_multi_index(tuple(self._index.T), self.shape),
                None,
                math.prod(self.shape),
            )
        else:
            numbers = cells.numbered(np.vstack([self._index, self.canonical(positions)]), self.shape)
            own, wanted, count = numbers[: len(self)], numbers[len(self) :], numbers.max() + 1
        means, firsts = np.full(count, np.nan), np.flatnonzero(np.diff(own, prepend=-1))
        means[own[firsts]] = np.add.reduceat(self._values, firsts) / np.diff(firsts, append=len(own))
        return means if wanted is None else means[wanted]

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        symmetric = f", symmetric={self.symmetric}" if self.symmetric else ""
        return f"Observations({len(self):,} values, shape={self.shape}{symmetric})"

    def _describe(self, labels: Labels, symmetric: Symmetric) -> None:
        self._labels = labels
        self._groups = symmetry_groups(symmetric, labels.names)
        check_symmetric_sizes(self._groups, labels)

    def _read_rows(self, index: Any, values: ArrayLike, labels: Labels, symmetric: Symmetric) -> None:
        self._describe(labels, symmetric)
        index = check_index(index, labels)
        numbers = check_values(values, "row {}".format)
        if numbers.shape != (len(index),):
            raise ValueError(
                f"The index lists {len(index)} cells, so values must have shape "
                f"({len(index)},), not {numbers.shape}."
            )
        shape, rows = numbers.shape, np.flatnonzero(numbers == numbers)
        if len(rows) < len(numbers):
            index, numbers = index[rows], numbers[rows]
        measured = self._measured(index, numbers)
        if (order := cells.sorting(index, measured, self.shape)) is not None:
            index, measured, rows = index.take(order, axis=0), measured.take(order), rows.take(order)
        self._store(index, measured, numbers.dtype, Source(shape, rows))

    def _measured(self, index: NDArray, numbers: NDArray) -> NDArray[np.float64]:
        check_count(len(numbers))
        # Adding zero copies, and turns -0.0 into 0.0 so that ties sort one way.
        values = np.add(numbers, 0.0, dtype=np.float64)
        if (infinite := np.isinf(values)).any():
            row = infinite.argmax()
            raise ValueError(
                f"Observed values must be finite, but cell "
                f"{self._labels.cell(index[row])} holds {values[row]}. If it is "
                "unknown, set it to NaN."
            )
        return values

    def _store(self, index: NDArray, values: NDArray, dtype: np.dtype, source: Source) -> None:
        places = source.places.astype(np.min_scalar_type(math.prod(source.shape)))
        if self.symmetric:
            index, rows = cells.merge_mirror_images(
                index, values, self._groups, cells.precision(dtype), self._labels
            )
            values, places = values[rows], places[rows]
        index.flags.writeable = values.flags.writeable = False
        self._index, self._values, self._source = index, values, source._replace(places=places)


def as_observations(data: Any, symmetric: Symmetric | None = None) -> Observations:
    """Return the observed cells of any container that `complete` accepts.

    Examples
    --------
    >>> as_observations(np.ones((2, 2, 3)), symmetric=(0, 1))
    Observations(9 values, shape=(2, 2, 3), symmetric=((0, 1),))
    """
    if isinstance(data, Observations):
        if symmetric is not None and symmetry_groups(symmetric, data.labels.names) != data.groups:
            raise ValueError(
                f"symmetric={symmetric!r} conflicts with the Observations, which were built with "
                f"symmetric={data.symmetric}. State the symmetry where you build them, and leave it out here."
            )
        return data
    if symmetric is None:
        symmetric = False
    if is_instance(data, "pandas", "Series"):
        return _from_columns(_levels(data), data, symmetric)
    return Observations.from_array(data, symmetric=symmetric)


def _levels(series: Any) -> dict[Hashable, Any]:
    """Return the label columns of a Series, by mode name."""
    levels = series.index
    fallback = default_names(levels.nlevels)
    names = [fallback[mode] if name is None else name for mode, name in enumerate(levels.names)]
    if len(set(names)) < len(names):
        raise ValueError(f"The index levels need different names, not {names}. Use rename_axis.")
    return {name: levels.get_level_values(mode) for mode, name in enumerate(names)}


def _from_columns(columns: dict[Hashable, Any], series: Any, symmetric: Symmetric) -> Observations:
    from tcbook.data.tables import read_columns

    index, values, labels = read_columns(list(columns.values()), tuple(columns), series, symmetric)
    observations = Observations.from_labels(index, values, labels, symmetric=symmetric)
    observations._source = observations._source._replace(row_labels=series.index)
    return observations


def check_symmetric_sizes(groups: Groups, labels: Labels) -> None:
    """Refuse modes that share a factor but differ in length."""
    for group in groups:
        sizes = {labels.name(mode): labels.shape[mode] for mode in group}
        if len(set(sizes.values())) > 1:
            raise ValueError(
                f"Symmetric modes must have equal lengths, but these have {sizes}. "
                "Name only the modes that share a factor, as in symmetric=(0, 1)."
            )

"""The observed cells of a tensor, with its symmetry and labels."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook.data import cells
from tcbook.data.arrays import read_array, read_listed, read_sparse
from tcbook.data.labels import Labels
from tcbook.data.modes import Groups, Symmetric, check_shape, mode_number, symmetry_groups
from tcbook.data.optional import is_instance
from tcbook.data.positions import check_index
from tcbook.data.rows import Rows
from tcbook.data.values import is_table

MAX_CELLS = 10**8
"""The largest tensor for which every cell may be asked for at once."""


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
        The length of each mode; at least two modes.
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
        self._store(read_listed(index, values, labels), symmetric)

    @classmethod
    def _of(cls, rows: Rows, symmetric: Symmetric) -> Observations:
        self = cls.__new__(cls)
        self._store(rows, symmetric)
        return self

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

        Parameters
        ----------
        index, values, symmetric
            As for `Observations`.
        labels
            The ``labels`` of other `Observations`.

        Returns
        -------
        Observations
            The listed cells.

        Examples
        --------
        >>> whole = Observations.from_array(np.ones((2, 2, 2)))
        >>> Observations.from_labels(whole.index[:5], whole.values[:5], whole.labels)
        Observations(5 values, shape=(2, 2, 2))
        """
        return cls._of(read_listed(index, values, labels), symmetric)

    @classmethod
    def from_array(
        cls,
        array: Any,
        *,
        symmetric: Symmetric = False,
        mode_names: Sequence[Hashable] | None = None,
    ) -> Observations:
        """Take the cells of an array or DataArray that are not NaN, None or masked.

        Arrays of Dask, pyttb and pydata's ``sparse`` (with ``fill_value=nan``) are read too. Attributes such
        as ``_FillValue`` and ``scale_factor`` are decoded.

        Parameters
        ----------
        array : array_like or DataArray
            A matrix, or a tensor of any order.
        symmetric, mode_names : optional
            As for `Observations`. A DataArray names its own modes.

        Returns
        -------
        Observations
            The cells that hold a number.

        Examples
        --------
        >>> Observations.from_array([[[1, None], [0, 4]]], mode_names=["x", "y", "z"])
        Observations(3 values, shape=(1, 2, 2))
        """
        return cls._of(read_array(array, symmetric, mode_names), symmetric)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        modes: Sequence[Hashable],
        value: Hashable,
        *,
        symmetric: Symmetric = False,
    ) -> Observations:
        """Take a long table, with one measurement in each row.

        Each mode's labels are those that occur in its column, sorted; ordered
        categories keep their own order, and dates sort as dates once they
        are parsed. Symmetric modes share the union of their labels.
        A row with no value is a hole, though its labels still count.

        Parameters
        ----------
        frame : DataFrame or Table
            The table, of pandas, Polars or Arrow. The order of its rows does not matter.
        modes : sequence
            The columns, or index levels, that hold each mode's labels.
        value : hashable
            The column of measurements.
        symmetric : bool or tuple, optional
            As for `Observations`.

        Returns
        -------
        Observations
            The rows that hold a value, with the labels of each mode.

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

        return cls._of(read_frame(frame, modes, value, symmetric), symmetric)

    @classmethod
    def from_sparse(
        cls,
        array: Any,
        *,
        symmetric: Symmetric = False,
        mode_names: Sequence[Hashable] | None = None,
    ) -> Observations:
        """Take the stored cells of a sparse array as observed, and the rest as unknown.

        It may be one of SciPy, of pydata's ``sparse`` or of pyttb.
        Stored zeros are data. A cell stored twice gives replicates, not their sum.

        Parameters
        ----------
        array : sparse array
            A matrix, or a tensor of any order.
        symmetric, mode_names : optional
            As for `Observations`.

        Returns
        -------
        Observations
            The stored cells.

        Examples
        --------
        >>> from scipy.sparse import coo_array
        >>> array = coo_array(([1.5, 0.0], ([0, 1], [2, 0], [1, 1])), shape=(2, 3, 2))
        >>> Observations.from_sparse(array)
        Observations(2 values, shape=(2, 3, 2))
        """
        return cls._of(read_sparse(array, mode_names), symmetric)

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

        Parameters
        ----------
        mode : int or name
            The mode.

        Returns
        -------
        int
            Counted from 0.

        Examples
        --------
        >>> Observations.from_array(np.ones((2, 2, 2)), mode_names=["x", "y", "z"]).mode_number("z")
        2
        """
        return mode_number(mode, self._labels.names)

    def positions(self, index: Any) -> NDArray[np.int32]:
        """Return the checked (m, order) positions of some cells, as listed.

        `index` is an integer array of shape (m, order), a tuple of arrays as
        `np.nonzero` gives, one cell, or a table or MultiIndex of labels. None
        means every cell in C order, for tensors of up to 100 million cells.

        Parameters
        ----------
        index : array_like, tuple of arrays, table or None
            The cells.

        Returns
        -------
        ndarray
            Of shape (m, order).

        Examples
        --------
        >>> Observations.from_array(np.ones((2, 2, 2))).positions(([0, 1], [1, 1], [0, 0])).tolist()
        [[0, 1, 0], [1, 1, 0]]
        """
        if index is None:
            return cells.unravel(np.arange(cell_count(self.shape), dtype=np.int32), self.shape)
        if is_table(index) or is_instance(index, "pandas", "MultiIndex"):
            from tcbook.data.tables import locate_rows

            return locate_rows(index, self._labels)
        return check_index(index, self._labels)

    def canonical(self, positions: NDArray) -> NDArray[np.int32]:
        """Return the mirror image under which each cell is stored.

        Parameters
        ----------
        positions : ndarray
            As `positions` returns them.

        Returns
        -------
        ndarray
            Of the same shape, ascending within symmetric modes.

        Examples
        --------
        >>> observed = Observations.from_array(np.ones((3, 3, 3)), symmetric=True)
        >>> observed.canonical(observed.positions([[2, 0, 1]])).tolist()
        [[0, 1, 2]]
        """
        return cells.canonical(positions, self._groups)

    def means(self, positions: NDArray | None = None) -> NDArray[np.float64]:
        """Return the mean measurement of each cell, or NaN. None means every cell, in C order.

        Parameters
        ----------
        positions : ndarray, optional
            As `positions` returns them.

        Returns
        -------
        ndarray
            An entry for each cell.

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

    def _store(self, rows: Rows, symmetric: Symmetric) -> None:
        """Sort the rows, and merge mirror images."""
        index, values, dtype, self._labels, source, is_sorted = rows
        check_shape(self.shape)
        self._groups = symmetry_groups(symmetric, self._labels.names)
        _check_symmetric_sizes(self._groups, self._labels)
        places = source.places.astype(np.min_scalar_type(math.prod(source.shape)))
        if not is_sorted and (order := cells.sorting(index, values, self.shape)) is not None:
            index, values, places = index.take(order, axis=0), values.take(order), places.take(order)
        if self.symmetric:
            index, kept = cells.merge_mirror_images(
                index, values, self._groups, cells.precision(dtype), self._labels
            )
            values, places = values[kept], places[kept]
        index.flags.writeable = values.flags.writeable = False
        self._index, self._values = index, values
        self._rows = Rows(
            index, values, dtype, self._labels, source._replace(places=places), not self.symmetric
        )


def cell_count(shape: tuple[int, ...]) -> int:
    """Return the number of cells, if they may all be asked for at once."""
    if (count := math.prod(shape)) > MAX_CELLS:
        raise ValueError(
            f"A tensor of shape {shape} has {count:,} cells, too many to hold in memory; the limit is "
            f"{MAX_CELLS:,}. Ask for the cells you need, with entries(index)."
        )
    return count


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
    symmetric = False if symmetric is None else symmetric
    return Observations._of(read(data, symmetric), symmetric)


def read(data: Any, symmetric: Symmetric = False) -> Rows:
    """Choose the reader for a container that says by itself what its modes are."""
    if isinstance(data, Observations):
        return data._rows
    if is_instance(data, "pandas", "Series"):
        from tcbook.data.tables import read_series

        return read_series(data, symmetric)
    return read_array(data, symmetric)


def _check_symmetric_sizes(groups: Groups, labels: Labels) -> None:
    """Refuse modes that share a factor but differ in length."""
    for group in groups:
        sizes = {labels.name(mode): labels.shape[mode] for mode in group}
        if len(set(sizes.values())) > 1:
            raise ValueError(
                f"Symmetric modes must have equal lengths, but these have {sizes}. "
                "Name only the modes that share a factor, as in symmetric=(0, 1)."
            )

"""Read dense, sparse and labelled arrays, and lists of positions."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tcbook.data import cells
from tcbook.data.alignment import decoded, union
from tcbook.data.labels import Labels
from tcbook.data.modes import Symmetric, check_shape, symmetry_groups
from tcbook.data.optional import is_instance
from tcbook.data.positions import check_index
from tcbook.data.rows import Rows, Source
from tcbook.data.values import CODING, check_dense, check_values, is_sparse

if TYPE_CHECKING:
    import xarray as xr

Names = Sequence[Hashable] | None


def read_listed(index: Any, values: Any, labels: Labels) -> Rows:
    """Read a position and a value for each measurement."""
    positions, numbers = check_index(index, labels), check_values(values, "row {}".format)
    if numbers.shape != (len(positions),):
        raise ValueError(
            f"The index lists {len(positions)} cells, so values must have shape "
            f"({len(positions)},), not {numbers.shape}."
        )
    return Rows.listed(positions, numbers, labels)


def read_array(array: Any, symmetric: Symmetric = False, names: Names = None) -> Rows:
    """Read the cells that are not NaN, None or masked. The symmetric modes of a DataArray are lined up."""
    labels, held = None, array
    if is_instance(array, "xarray", "DataArray"):
        if names is not None:
            raise ValueError("A DataArray names its own modes: use its rename method, not mode_names.")
        array, labels = _with_labels(array, symmetric)
        held = array.data
    if is_instance(held, "sparse", "SparseArray") and np.isnan(held.fill_value):
        stored = held.asformat("coo")
        labels = labels or Labels.unlabelled(stored.shape, names)
        return read_listed(tuple(stored.coords), stored.data, labels)
    dense = check_dense(held if is_sparse(held) else array)
    known = labels or Labels.unlabelled(dense.shape, names)
    numbers = check_values(dense, lambda place: f"cell {known.cell(np.unravel_index(place, known.shape))}")
    flat = np.flatnonzero(numbers == numbers)
    rows = Rows.of(
        cells.unravel(flat, known.shape), numbers.ravel().take(flat), known, Source(known.shape, flat)
    )
    return rows._replace(is_sorted=True)


def read_sparse(array: Any, names: Names = None) -> Rows:
    """Read the stored cells."""
    if not is_sparse(array):
        raise TypeError(
            f"from_sparse takes a sparse array of SciPy, pydata or pyttb, not {type(array).__name__}. "
            "An array with NaN for holes can go straight to complete."
        )
    labels = Labels.unlabelled(check_shape(array.shape), names)
    if is_instance(array, "pyttb", "sptensor"):
        return read_listed(array.subs.reshape(-1, len(array.shape)), array.vals.ravel(), labels)
    stored = array.asformat("coo")
    return read_listed(tuple(stored.coords), stored.data, labels)


def _with_labels(array: xr.DataArray, symmetric: Symmetric) -> tuple[xr.DataArray, Labels]:
    names = array.dims
    indexes = [array.indexes[name].to_flat_index() if name in array.indexes else None for name in names]
    for group in symmetry_groups(symmetric, names):
        own = {names[mode]: index for mode in group if (index := indexes[mode]) is not None}
        if not own:
            continue
        shared, *others = own.values()
        if not all(shared.equals(other) for other in others):
            shared = union(list(own.values()))
            if len(shared) == sum(map(len, own.values())) or len(own) < len(group):
                raise ValueError(
                    f"The symmetric modes {[names[mode] for mode in group]} cannot be matched by their "
                    "labels. Give them the same coordinates, with assign_coords."
                )
            # Decode first, or the NaN of new cells would change the type that the codes refer to.
            array = array if is_sparse(array.data) else decoded(array)
            array = array.reindex({name: shared.rename(name) for name in own})
        for mode in group:
            indexes[mode] = shared
    coordinates = array.coords.to_dataset().copy(deep=True).coords
    attributes = copy.deepcopy({name: each for name, each in array.attrs.items() if name not in CODING})
    return array, Labels(array.shape, names, tuple(indexes), "dataarray", array.name, coordinates, attributes)

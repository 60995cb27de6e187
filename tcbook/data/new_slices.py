"""New slices of a mode, lined up with the data that was fitted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels
from tcbook.data.modes import default_names
from tcbook.data.observations import Observations, _from_columns, _levels
from tcbook.data.optional import is_instance
from tcbook.data.values import check_dense


def new_slices(new_data: Any, observations: Observations, mode: Hashable) -> Observations:
    """Return new slices along `mode`, with their other modes lined up with `observations`.

    Modes are matched by name and slices by label, where both sides have them, and
    otherwise by position. One slice may come without `mode`. A DataFrame needs
    all the columns of the table that was fitted.

    Examples
    --------
    >>> from tcbook.data.observations import as_observations
    >>> new_slices(np.ones((3, 2)), as_observations(np.ones((4, 3, 2))), 0)
    Observations(6 values, shape=(1, 3, 2))
    """
    number = observations.mode_number(mode)
    fitted = observations.labels
    if (number,) not in observations.groups:
        raise ValueError(
            f"Cannot project along {fitted.name(number)}: it shares its factor with another mode, so a "
            "new slice would lengthen both. Add the new data to the old, and fit again."
        )
    new = _read_slices(new_data, observations, number)
    index = new.index.copy()
    for other in range(observations.order):
        if other != number:
            index[:, other] = _match_slices(new.labels, fitted, other).take(index[:, other])
    labels = _combined_labels(new.labels, fitted, number)
    lined_up = Observations.from_labels(index, new.values, labels, symmetric=observations.symmetric)
    # Limits for the new data go by its own rows or cells, as they were given.
    lined_up._source = new._source._replace(places=new._source.places[lined_up._source.places])
    return lined_up


def _read_slices(data: Any, observations: Observations, mode: int) -> Observations:
    """Read new data, with its modes in the fitted order but its own labels."""
    fitted = observations.labels
    symmetric = observations.symmetric
    if isinstance(data, Observations):
        return _reorder_modes(data, observations, mode)
    if is_instance(data, "pandas", "DataFrame") and fitted.container == "series":
        return Observations.from_frame(data, fitted.names, fitted.value_name, symmetric=symmetric)
    if is_instance(data, "pandas", "Series"):
        levels = _levels(data)
        names = _match_modes(tuple(levels), fitted, mode)
        one_slice = np.zeros(len(data), dtype=int)
        columns = {fitted.names[m]: levels.get(name, one_slice) for m, name in enumerate(names)}
        return _from_columns(columns, data, symmetric)
    if is_instance(data, "xarray", "DataArray"):
        names = _match_modes(data.dims, fitted, mode)
        if names[mode] is None:
            names[mode] = fitted.names[mode]
            data = data.expand_dims([names[mode]])
        return Observations.from_array(data.transpose(*names), symmetric=symmetric)
    array = check_dense(data)
    if _match_modes(default_names(array.ndim), fitted, mode)[mode] is None:
        array = np.expand_dims(array, mode)
    return Observations.from_array(array, symmetric=symmetric, mode_names=fitted.names)


def _reorder_modes(new: Observations, observations: Observations, mode: int) -> Observations:
    own = new.labels
    names = _match_modes(own.names, observations.labels, mode)
    groups = {frozenset(names.index(own.names[m]) for m in group) for group in new.symmetric or ()}
    if not groups <= set(map(frozenset, observations.groups)):
        raise ValueError(
            f"The new data has symmetric={new.symmetric}, but the fit has symmetric="
            f"{observations.symmetric}. Build both with the same symmetry."
        )
    sources = [None if name is None else own.names.index(name) for name in names]
    if own.coordinates is None:
        names = list(observations.labels.names)
    elif names[mode] is None:
        names[mode] = observations.labels.names[mode]
    labels = replace(
        own,
        shape=tuple(1 if m is None else own.shape[m] for m in sources),
        names=tuple(names),
        indexes=tuple(None if m is None else own.indexes[m] for m in sources),
    )
    index = tuple(0 if m is None else new.index[:, m] for m in sources)
    reordered = Observations.from_labels(index, new.values, labels)
    reordered._source = new._source._replace(places=new._source.places[reordered._source.places])
    return reordered


def _match_modes(names: Sequence[Hashable], fitted: Labels, mode: int) -> list[Hashable]:
    """Return the new data's name for each fitted mode; None for `mode` if it lacks it."""
    order = len(fitted.shape)
    if len(names) not in (order, order - 1):
        raise ValueError(
            f"The new data has {len(names)} modes, but needs {order} like the fitted data, or "
            f"{order - 1} for one slice."
        )
    others = [name for m, name in enumerate(fitted.names) if m != mode]
    unnamed = tuple(names) == default_names(len(names))
    if set(others) <= set(names) and not unnamed:
        matched, spare = others, [name for name in names if name not in others]
    elif unnamed or fitted.names == default_names(order):
        matched = list(names)
        spare = [matched.pop(mode)] if len(names) == order else []
    else:
        raise ValueError(
            f"The new data has the modes {list(names)}, but the fit needs {others}. Rename them."
        )
    matched.insert(mode, spare[0] if spare else None)
    return matched


def _match_slices(new: Labels, fitted: Labels, mode: int) -> NDArray:
    """Return the fitted position of each of the new data's slices in one mode."""
    wanted = new.indexes[mode]
    # A table's labels were sorted on reading, so their order says nothing.
    if wanted is not None and (fitted.indexes[mode] is not None or new.container == "series"):
        from tcbook.data.tables import locate

        return locate(wanted, fitted, mode)
    if new.shape[mode] != fitted.shape[mode]:
        raise ValueError(
            f"The new data has length {new.shape[mode]} in {fitted.name(mode)}, but the fitted data has "
            f"{fitted.shape[mode]}. Only the projected mode may differ: check mode=, and use NaN for holes."
        )
    return np.arange(new.shape[mode])


def _combined_labels(new: Labels, fitted: Labels, mode: int) -> Labels:
    """Take `mode` from the new data, and every other mode from the fitted data."""
    shape = (*fitted.shape[:mode], new.shape[mode], *fitted.shape[mode + 1 :])
    indexes = (*fitted.indexes[:mode], new.indexes[mode], *fitted.indexes[mode + 1 :])
    coordinates = new.coordinates
    if coordinates is not None:
        stale = [name for name in coordinates.dims if name != new.names[mode]]
        pairs = zip(new.names, indexes, strict=True)
        fresh = {
            name: (name, index) for name, index in pairs if index is not None and name != new.names[mode]
        }
        coordinates = coordinates.to_dataset().drop_dims(stale).assign_coords(fresh).coords
    return replace(new, shape=shape, indexes=indexes, coordinates=coordinates)

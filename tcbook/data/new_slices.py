"""New slices of a mode, lined up with the data that was fitted."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcbook.data.alignment import locate
from tcbook.data.labels import Labels
from tcbook.data.modes import default_names
from tcbook.data.observations import Observations, read
from tcbook.data.rows import Rows
from tcbook.data.values import is_table


def new_slices(new_data: Any, observations: Observations, mode: Hashable) -> Observations:
    """Return new slices along `mode`, with their other modes lined up with `observations`.

    Modes are matched by name and slices by label, where both sides have them, and
    otherwise by position. One slice may come without `mode`. A table needs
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
    rows = _read(new_data, fitted)
    names = _match_modes(rows.labels.names, fitted, number)
    if isinstance(new_data, Observations):
        _check_symmetry(new_data, names, observations)
    rows = _in_mode_order(rows, names, fitted, number)
    for other in range(observations.order):
        if other != number:
            rows.cells[:, other] = _match_slices(rows.labels, fitted, other).take(rows.cells[:, other])
    labels = _combined_labels(rows.labels, fitted, number)
    return Observations._of(rows._replace(labels=labels), observations.symmetric)


def _read(data: Any, fitted: Labels) -> Rows:
    if is_table(data) and fitted.container == "series":
        from tcbook.data.tables import read_frame

        return read_frame(data, fitted.names, fitted.value_name)
    return read(data)


def _check_symmetry(new: Observations, names: list[Hashable], observations: Observations) -> None:
    groups = {frozenset(names.index(new.labels.names[m]) for m in group) for group in new.symmetric or ()}
    if not groups <= set(map(frozenset, observations.groups)):
        raise ValueError(
            f"The new data has symmetric={new.symmetric}, but the fit has symmetric="
            f"{observations.symmetric}. Build both with the same symmetry."
        )


def _in_mode_order(rows: Rows, names: list[Hashable], fitted: Labels, mode: int) -> Rows:
    """Put the modes in the fitted order, and give a single slice the mode that it lacks."""
    own, source, cells = rows.labels, rows.source._replace(rearranged=True), rows.cells
    if names[mode] is None:
        name, coordinates, index = fitted.names[mode], own.coordinates, None
        if coordinates is not None and name in coordinates:  # its label, which selecting it left behind
            coordinates = coordinates.to_dataset().expand_dims([name]).coords
            index = coordinates.to_dataset().indexes[name]
        own = Labels(
            (*own.shape, 1),
            (*own.names, None),
            (*own.indexes, index),
            own.container,
            own.value_name,
            coordinates,
            own.attributes,
        )
        cells = np.column_stack([cells, np.zeros(len(cells), dtype=np.int32)])
        if len(source.shape) == len(names) - 1 and source.row_labels is None:
            source = source._replace(shape=(*source.shape[:mode], 1, *source.shape[mode:]))
    order = [own.names.index(name) for name in names]
    kept = [
        fitted.names[m] if name is None or own.coordinates is None else name for m, name in enumerate(names)
    ]
    shape, indexes = tuple(own.shape[m] for m in order), tuple(own.indexes[m] for m in order)
    labels = replace(own, shape=shape, names=tuple(kept), indexes=indexes)
    return rows._replace(cells=cells.take(order, axis=1), labels=labels, source=source, is_sorted=False)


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

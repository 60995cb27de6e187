"""Put observed cells into one order, and merge their mirror images."""

import itertools

import numpy as np
from numpy.typing import NDArray

from tcbook.data.labels import Labels
from tcbook.data.modes import Groups


def unravel(flat: NDArray, shape: tuple[int, ...]) -> NDArray[np.int32]:
    """Return the (n, order) positions of cells numbered in C order."""
    # Several times faster than np.unravel_index, and a third of its memory.
    index = np.empty((len(flat), len(shape)), dtype=np.int32)
    if flat.max(initial=0) < 2**31:
        flat = flat.astype(np.int32, copy=False)
    for mode in range(len(shape) - 1, 0, -1):
        quotient = flat // shape[mode]
        index[:, mode] = flat - quotient * shape[mode]
        flat = quotient
    index[:, 0] = flat
    return index


def canonical(index: NDArray, groups: Groups) -> NDArray[np.int32]:
    """Return a copy of `index` that ascends within each group of modes."""
    index = np.array(index, dtype=np.int32, order="C")
    for group in groups:
        for left, right in itertools.combinations(group, 2):
            smaller = np.minimum(index[:, left], index[:, right])
            np.maximum(index[:, left], index[:, right], out=index[:, right])
            index[:, left] = smaller
    return index


def sorting(index: NDArray, values: NDArray, shape: tuple[int, ...]) -> NDArray | None:
    """Return the rows in order by cell, and replicates by value; or None if they are in that order."""
    keys = _keys(index, shape)
    if (keys[1:] > keys[:-1]).all():
        return None
    order, first = _stable_order(keys)
    if not first.all():
        tied = np.flatnonzero(~(first & np.append(first[1:], True)))
        by_value = values.take(order[tied]).argsort()
        by_cell, _ = _stable_order(np.cumsum(first[tied]).take(by_value))
        order[tied] = order[tied].take(by_value).take(by_cell)
    return order


def numbered(index: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Number the distinct rows from 0."""
    return np.unique_inverse(_keys(index, shape)).inverse_indices


def precision(dtype: np.dtype) -> float:
    """Return the relative gap that rounding explains: the last third of the digits."""
    if dtype.kind != "f":
        return 0.0
    return max(float(np.finfo(dtype).eps), np.finfo(float).eps) ** (2 / 3)


def merge_mirror_images(
    index: NDArray, values: NDArray, groups: Groups, precision: float, labels: Labels
) -> tuple[NDArray, NDArray]:
    """Return one image of each symmetric cell, and the row that lists it. The rows must be sorted.

    An image may list several replicates. The first image that lists most is kept,
    and the others may only repeat its values, to the relative `precision`.
    """
    cells = canonical(index, groups)
    if np.array_equal(cells, index):
        return index, np.arange(len(index))
    order, new_cell = _stable_order(_keys(cells, labels.shape))
    values = values.take(order)
    if new_cell.all():
        return cells.take(order, axis=0), order

    new_image = _starts(_keys(index, labels.shape).take(order))
    start = np.flatnonzero(new_image)
    count = np.diff(start, append=len(values))
    first_image = np.flatnonzero(new_cell[start])
    cell = np.cumsum(new_cell[start]) - 1
    fullest = np.flatnonzero(count == np.maximum.reduceat(count, first_image)[cell])
    kept = fullest[_starts(cell[fullest])][cell]

    # Rounding in a sum of components goes with their size, not with the result's.
    tolerance = precision * np.maximum(np.abs(values), np.abs(values).mean())
    rows = np.arange(len(values))
    partner = rows + np.repeat(start[kept] - start, count)
    pending = np.flatnonzero(np.abs(values - values[partner]) > tolerance)
    image_of = np.cumsum(new_image) - 1
    for image in np.unique(image_of[pending]):
        own, other = (slice(start[i], start[i] + count[i]) for i in (image, kept[image]))
        if not _is_among(values[own], tolerance[own], values[other]):
            here, there = (labels.cell(index[order[s.start]]) for s in (own, other))
            raise ValueError(
                f"Mirror images must agree, but cell {there} holds "
                f"{_listed(values[other])} and cell {here} holds {_listed(values[own])}. "
                "If the data is not symmetric in these modes, leave out symmetric=. "
                "If they are separate measurements, list them as replicates: rows "
                "of a table or of Observations with the very same index."
            )
    rows = rows[partner == rows]
    return cells.take(order[rows], axis=0), order[rows]


def _is_among(values: NDArray, tolerances: NDArray, others: NDArray) -> bool:
    """Say whether each sorted value has a match of its own among sorted `others`."""
    remaining = iter(others)
    return all(
        any(abs(value - other) <= tolerance for other in remaining)
        for value, tolerance in zip(values, tolerances, strict=True)
    )


def _listed(values: NDArray) -> str:
    return ", ".join([*map(str, values[:4]), *["..."] * (len(values) > 4)])


def _starts(keys: NDArray) -> NDArray[np.bool_]:
    """Mark where each run of equal keys begins."""
    return np.append(True, keys[1:] != keys[:-1])


def _keys(index: NDArray, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Return integers that sort as the rows do."""
    keys = index[:, 0].astype(np.int64)
    span = shape[0]
    for mode, size in enumerate(shape[1:], start=1):
        if span * size >= 2**63:
            keys, span = _ranks(keys), len(keys)
        keys *= size
        keys += index[:, mode]
        span *= size
    return keys


def _ranks(keys: NDArray) -> NDArray[np.int64]:
    return np.unique(keys, return_inverse=True)[1]


def _stable_order(keys: NDArray) -> tuple[NDArray, NDArray]:
    """Return the order that sorts `keys`, and where runs begin. Overwrites `keys`."""
    # Sorting keys with the row number in their low bits is far faster than argsort.
    bits = len(keys).bit_length()
    if int(keys.max()) << bits >= 2**63:
        keys = _ranks(keys)
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    first = _starts(keys >> bits)
    keys &= (1 << bits) - 1
    return keys, first

"""A tensor's modes: their number and lengths, how users name them, and which share a factor."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

Groups = tuple[tuple[int, ...], ...]
Symmetric = bool | Iterable[Any]

_LONGEST_MODE = 2**31 - 1


def mode_number(mode: Hashable, names: tuple[Hashable, ...]) -> int:
    """Return the position of a mode given by position or by name."""
    order = len(names)
    if isinstance(mode, Integral) and not isinstance(mode, bool):
        if -order <= int(mode) < order:
            return int(mode) % order
    elif not isinstance(mode, (bool, float)) and mode in names:
        return names.index(mode)
    raise ValueError(
        f"There is no mode {mode!r}. Give a position from 0 to {order - 1}, "
        f"or one of the names {list(names)}."
    )


def default_names(order: int) -> tuple[str, ...]:
    """Return the names of modes that the user has not named."""
    return tuple(f"mode_{mode}" for mode in range(order))


def check_shape(shape: Any) -> tuple[int, ...]:
    """Return the shape of a tensor with three or more modes."""
    if not np.iterable(shape) or not all(isinstance(n, Integral) for n in shape):
        raise TypeError(
            f"shape must give each mode's length as an integer, such as (40, 30, 20), not {shape!r}."
        )
    sizes = tuple(int(size) for size in shape)
    if len(sizes) < 3:
        raise ValueError(
            f"A tensor needs at least three modes, but this has {len(sizes)}. "
            "To complete a matrix, add a mode of length 1: matrix[:, :, None]."
        )
    if min(sizes) < 1 or max(sizes) > _LONGEST_MODE:
        raise ValueError(f"Each mode needs a length from 1 to {_LONGEST_MODE:,}, but the shape is {sizes}.")
    return sizes


def symmetry_groups(symmetric: Symmetric, names: tuple[Hashable, ...]) -> Groups:
    """Partition the modes into those that share a factor, by first mode."""
    modes = range(len(names))
    if isinstance(symmetric, (bool, np.bool_)):
        return (tuple(modes),) if symmetric else tuple((mode,) for mode in modes)
    usage = (
        "symmetric must be True, False, two or more modes that share a factor such "
        f"as (0, 1), or separate groups such as ((0, 1), (2, 3)), not {symmetric!r}."
    )
    if isinstance(symmetric, str) or not np.iterable(symmetric):
        raise TypeError(usage)
    listed = list(symmetric)
    nested = [np.iterable(each) and not isinstance(each, str) for each in listed]
    if not all(nested):
        if any(nested) or len(listed) == 1:
            raise ValueError(usage)
        listed = [listed]
    groups = [sorted(mode_number(mode, names) for mode in group) for group in listed]
    grouped = [mode for group in groups for mode in group]
    if len(set(grouped)) < len(grouped) or not all(groups):
        raise ValueError(usage)
    groups += [[mode] for mode in modes if mode not in grouped]
    return tuple(sorted(map(tuple, groups)))

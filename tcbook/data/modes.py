"""A tensor's modes: their number and lengths, how users name them, and which share a factor."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

Groups = tuple[tuple[int, ...], ...]
Symmetric = bool | Iterable[Any]

_LONGEST_MODE = 2**31 - 1


class Position(int):
    """A mode's number that is known not to be a name."""


FIRST = Position(0)


def mode_number(mode: Any, names: tuple[Hashable, ...]) -> Position:
    """Return the position of a mode given by position or by name."""
    if isinstance(mode, Position):
        return mode
    order, meanings = len(names), set()
    if isinstance(mode, Hashable) and not isinstance(mode, (bool, np.bool_, float)):
        if isinstance(mode, Integral) and -order <= int(mode) < order:
            meanings.add(int(mode) % order)
        if mode in names:
            meanings.add(names.index(mode))
    if len(meanings) > 1:
        raise ValueError(
            f"{mode} is the name of one mode and the position of another, as the names are {list(names)}. "
            f"Rename the modes with text, or count from the end: the mode named {mode} is "
            f"{names.index(mode) - order}."
        )
    if not meanings:
        raise ValueError(
            f"There is no mode {mode!r}. Give a position from 0 to {order - 1}, "
            f"or one of the names {list(names)}."
        )
    return Position(meanings.pop())


def mode_numbers(modes: Any, names: tuple[Hashable, ...]) -> tuple[Position, ...]:
    """Return the sorted positions of one mode or of several."""
    listed = modes if np.iterable(modes) and not isinstance(modes, str) else [modes]
    return tuple(sorted({mode_number(mode, names) for mode in listed}))


def default_names(order: int) -> tuple[str, ...]:
    """Return the names of modes that the user has not named."""
    return tuple(f"mode_{mode}" for mode in range(order))


def check_shape(shape: Any) -> tuple[int, ...]:
    """Return the shape of a tensor with two or more modes."""
    if not np.iterable(shape) or not all(isinstance(n, Integral) for n in shape):
        raise TypeError(
            f"shape must give each mode's length as an integer, such as (40, 30, 20), not {shape!r}."
        )
    sizes = tuple(int(size) for size in shape)
    if len(sizes) < 2:
        raise ValueError(
            f"The data needs at least two modes, but has {len(sizes)}. Fold a series into a matrix, "
            "such as day × hour."
        )
    if min(sizes) < 1 or max(sizes) > _LONGEST_MODE:
        raise ValueError(f"Each mode needs a length from 1 to {_LONGEST_MODE:,}, but the shape is {sizes}.")
    return sizes


def symmetry_groups(symmetric: Symmetric, names: tuple[Hashable, ...]) -> Groups:
    """Partition the modes into those that share a factor, by first mode."""
    modes = [Position(mode) for mode in range(len(names))]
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

"""Pair the components of two fits, and measure how far their columns lie apart."""

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.layout import Layout
from tcbook.model.matching import match

Array = np.ndarray
REPLICATED = 0.9  # a congruence; two fits of one component reach it, and two components seldom do


def cosines(layout: Layout, first: Array, second: Array) -> Array:
    """Return the (groups, rank, other rank) cosines between the columns of two stacks of rows."""
    first, second = layout.unit_columns(first), layout.unit_columns(second)
    return np.array([first[group.rows].T @ second[group.rows] for group in layout.groups])


def congruences(layout: Layout, first: Array, second: Array) -> Array:
    """Return the size of the cosine between any two components, as tensors."""
    return np.abs(cosines(layout, first, second) ** layout.sharing[:, None, None]).prod(axis=0)


def match_components(layout: Layout, model: Model, other: Model) -> tuple[Array, Array]:
    """Pair the most similar components of two models, none used twice."""
    ours, theirs = (layout.unit_columns(each.rows) for each in (model, other))
    modes = [layout.group(mode).rows for mode in range(layout.order)]
    return match([ours[rows] for rows in modes], [theirs[rows] for rows in modes])


def lined_up(layout: Layout, model: Model, other: Model) -> Array:
    """Return the other model's rows in this one's order and signs, and zeros for a component that it lacks.

    Where it has no row, it takes this model's.
    """
    lacking = np.isnan(other.rows).any(axis=1, keepdims=True)
    own, rows = np.where(lacking, 0, model.rows), np.where(lacking, 0, other.rows)
    ours, theirs = match_components(layout, model._replace(rows=own), other._replace(rows=rows))
    own, rows, found = own[:, ours], rows[:, theirs], np.zeros(model.rows.shape)
    rows = rows * layout.by_row(np.where(layout.by_group(own * rows) < 0, -1, 1))
    ratios = layout.by_row(layout.norms(rows) / layout.norms(own))
    found[:, ours] = np.where(lacking, model.rows[:, ours] * ratios, rows)
    return found


def weakest_match(layout: Layout, first: Model, second: Model, shared: Array) -> float:
    """Return the least congruence of paired components, in the factors that have ``shared`` rows."""
    same = ~layout.by_row(layout.by_group(shared.astype(int)) > 0)[:, None]
    first, second = (each._replace(rows=each.rows * shared[:, None] + same) for each in (first, second))
    return float(congruences(layout, first.rows, second.rows)[match_components(layout, first, second)].min())

"""A solution in the user's terms: positions for rows, and the data's units."""

from dataclasses import dataclass

import numpy as np

from tcbook.model.layout import Layout
from tcbook.solve.solution import Solution

Array = np.ndarray


def standard_form(solution: Solution) -> Solution:
    """Put the strongest component first, and apply the sign rule of ``Completion.factor``."""
    layout = solution.problem.layout
    ordered = solution.select(np.argsort(-layout.strengths(solution.model.rows), kind="stable")).balanced()
    rows = ordered.model.rows
    flips = np.where(layout.by_group(rows * np.abs(rows)) < 0, -1.0, 1.0)
    odd = np.flatnonzero(layout.sharing % 2)
    if len(odd):
        carrier = min(odd, key=lambda number: layout.groups[number].modes)
        flips[carrier] *= flips[odd].prod(axis=0)
    return ordered.rescaled(layout.by_row(flips)).amended(converged=solution.converged)


@dataclass(frozen=True, eq=False)
class Fitted:
    """The point estimates. ``rank`` may exceed the solution's, where the prior removed components."""

    solution: Solution
    rank: int

    @property
    def layout(self) -> Layout:
        return self.solution.problem.layout

    @property
    def scale(self) -> float:
        return self.solution.problem.scale

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def minimum(self) -> float:
        """The least that a cell or a factor entry can be."""
        return 0 if self.solution.problem.nonnegative else -np.inf

    def unit_factor(self, mode: int) -> Array:
        """Return the factor with unit columns. A component of weight zero has a constant column."""
        group, model = self.layout.group(mode), self.solution.model
        factor = np.full((self.layout.shape[mode], self.rank), np.nan)
        factor[group.slices] = group.size**-0.5
        factor[group.slices, : model.rank] = self.layout.unit_columns(model.rows)[group.rows]
        return factor

    def signed_weights(self) -> Array:
        model, weights = self.solution.model, np.zeros(self.rank)
        weights[: model.rank] = self.scale * self.layout.strengths(model.rows) * model.signs
        return weights


def spread_out(entries: Array, known: Array | None, filler: float) -> Array:
    """Put ``entries`` where ``known`` is true, and ``filler`` elsewhere."""
    if known is None:
        return entries
    full = np.full(len(known), filler)
    full[known] = entries
    return full

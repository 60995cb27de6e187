"""A solution in the user's terms: positions for rows, and the data's units."""

from dataclasses import dataclass

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.layout import Layout
from tcbook.model.problem import Problem
from tcbook.solve.orientation import oriented
from tcbook.solve.solution import Solution

Array = np.ndarray


def standard_form(solution: Solution) -> Solution:
    """Put the strongest component first, and apply the sign rule of ``Completion.factor``."""
    layout, turned = solution.problem.layout, oriented(solution)
    ordered = turned.select(np.argsort(-layout.strengths(turned.model.rows), kind="stable")).balanced()
    flips = standard_signs(solution.problem, ordered.model)
    return ordered.rescaled(layout.by_row(flips)).amended(converged=solution.converged)


def standard_signs(problem: Problem, model: Model) -> Array:
    """Return the (groups, rank) signs that make all columns but the carrier's mostly positive."""
    layout = problem.layout
    flips = np.where(layout.by_group(model.rows * np.abs(model.rows)) < 0, -1.0, 1.0)
    carries = np.array([[group is problem.sign_carrier] for group in layout.groups])
    return flips * np.where(carries, np.prod(flips ** layout.sharing[:, None], axis=0), 1)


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

    def minimum(self, mode: int) -> float:
        """Return the least that an entry of a factor can be."""
        return 0 if mode in self.solution.problem.nonnegative else -np.inf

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

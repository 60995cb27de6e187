"""A model in a problem, and what follows from the two."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from tcbook import kernels
from tcbook.model.censoring import drawn_past
from tcbook.model.cp import Model
from tcbook.model.layout import Group
from tcbook.model.noise import ROUNDING_VARIANCE
from tcbook.model.prior import Prior
from tcbook.model.problem import Problem

Array = np.ndarray


class LeftOut(NamedTuple):
    """Errors of prediction, and the variance of each prediction over that of a cell of weight 1."""

    residuals: Array
    uncertainty: Array


@dataclass(frozen=True, eq=False)
class Solution:
    """A Gaussian for each row: the model holds the means, and ``spreads`` the covariances.

    Under a fixed ridge the rows count as known, and the spreads are zero. ``parameters`` is the effective
    number that the fit has used. ``score`` is minus twice the bound on the log evidence, so lower is
    better; only the solver fills it in.
    """

    problem: Problem
    model: Model
    spreads: Array
    parameters: float
    score: float = math.inf
    converged: bool = False

    @classmethod
    def at(cls, problem: Problem, model: Model) -> Solution:
        """Take the rows as known."""
        spreads = np.zeros((*model.rows.shape, model.rank))
        return cls(problem, model, spreads, problem.free_parameters(model.rank))

    @classmethod
    def empty(cls, problem: Problem) -> Solution:
        return cls.at(problem, Model(np.zeros((problem.layout.size, 0)), np.zeros(0)))

    def moved(self, model: Model, spreads: Array | None = None) -> Solution:
        return Solution(self.problem, model, self.spreads if spreads is None else spreads, self.parameters)

    def stepped(self, rows: Array) -> Solution:
        """Move the means, within their bounds, and hold the spreads and the prior."""
        moved = self.moved(Model(np.maximum(rows, self.problem.floors), self.model.signs))
        return moved.amended(prior=self.prior)

    def on(self, problem: Problem) -> Solution:
        """Return this fit as a start for other cells, weights or priors."""
        if not problem.learned:
            return Solution.at(problem, self.model)
        return Solution(problem, self.model, self.spreads, self.parameters)

    def select(self, components: Array) -> Solution:
        return self.moved(self.model.select(components), self.spreads[:, components][:, :, components])

    def join(self, added: Model) -> Solution:
        spreads = np.zeros((len(added.rows), *[self.rank + added.rank] * 2))
        spreads[:, : self.rank, : self.rank] = self.spreads
        return self.moved(self.model.join(added), spreads)

    def rescaled(self, factors: Array) -> Solution:
        """Multiply each entry of the rows by its factor."""
        spreads = self.spreads * factors[:, :, None] * factors[:, None, :]
        return self.moved(Model(self.model.rows * factors, self.model.signs), spreads)

    def balanced(self) -> Solution:
        """Share each component's size among the modes."""
        layout, rows = self.problem.layout, self.model.rows
        balanced = layout.norms(layout.with_strengths(rows, layout.strengths(rows)))
        return self.rescaled(layout.by_row(balanced / layout.norms(rows)))

    def amended(self, **fields: object) -> Solution:
        """Return a copy with another score or verdict, which keeps what has been computed."""
        copy = object.__new__(Solution)
        vars(copy).update(vars(self), **fields)
        return copy

    @property
    def rank(self) -> int:
        return self.model.rank

    @cached_property
    def residuals(self) -> Array:
        fitted = self.model.at(self.problem.cells)
        return np.subtract(self.problem.values, fitted, out=fitted)

    @property
    def fitted(self) -> Array:
        return self.problem.values - self.residuals

    @cached_property
    def loss(self) -> float:
        """The weighted sum of squared residuals."""
        return float((self.problem.weights * self.residuals) @ self.residuals)

    @cached_property
    def shortfall(self) -> float:
        """The data's total over the fit's, if weights that follow the mean can have left the fit short."""
        biased = self.problem.noise.growth and self.rank and self.completed.values.min() >= 0
        return self.completed.total_over(self.fitted) if biased else 1.0

    @property
    def spare_cells(self) -> float:
        """The residuals' degrees of freedom, kept off zero for a start with too many components."""
        return max(self.problem.count - self.parameters, 0.1 * self.problem.count)

    @property
    def variance(self) -> float:
        """The noise variance of a cell of weight 1."""
        return max(self.loss / self.spare_cells, ROUNDING_VARIANCE)

    @property
    def shrinkage(self) -> float:
        """The variance against which the prior is weighed."""
        return self.problem.ridge * self.variance

    @property
    def exact(self) -> bool:
        return self.variance < 1e6 * ROUNDING_VARIANCE

    @cached_property
    def prior(self) -> Prior:
        return self.problem.prior(self.model.rows, self.spreads)

    def regressions(self, table: Array, group: Group) -> tuple[Array, Array]:
        """Return a group's row blocks of JᵀWJ, and JᵀW times the values, from a table of moments."""
        rank, signs = self.rank, self.model.signs
        sums = reduce(np.add, (self.problem.contract(table, mode, valued=rank) for mode in group.modes))
        blocks = kernels.unpacked(sums[:, rank:], rank)
        return blocks if signs.min() > 0 else blocks * np.outer(signs, signs), sums[:, :rank] * signs

    def _row_blocks(self, spreads: Array | None) -> Array:
        table = kernels.moments(self.model.rows, spreads)
        return np.concatenate([self.regressions(table, group)[0] for group in self.problem.layout.groups])

    @cached_property
    def _known_blocks(self) -> Array:
        return self._row_blocks(None)

    @cached_property
    def blocks(self) -> Array:
        """The row blocks of JᵀWJ."""
        problem, (rows, signs) = self.problem, self.model
        if problem.layout.sharing.max() == 1 and self.rank:
            return self._known_blocks
        return kernels.row_blocks(rows, problem.cells, problem.weights, signs)  # a cell may use a row twice

    @cached_property
    def doubt(self) -> Array:
        """The ridge matrix on each row that the spreads of the other rows amount to."""
        if not self.spreads.any():
            return self.spreads
        return self._row_blocks(self.spreads) - self._known_blocks

    @cached_property
    def penalties(self) -> Array:
        """The prior's block, which is added to each row's block of JᵀWJ."""
        return self.shrinkage * self.problem.layout.by_row(self.prior.precision)

    @property
    def bias(self) -> Array:
        """The mean square of the penalties' pull on each row."""
        pull = self.shrinkage**2 * self.prior.precision @ self.prior.covariance @ self.prior.precision
        return self.problem.layout.by_row(pull)

    @cached_property
    def inverse_blocks(self) -> Array:
        """The covariance of each row given the others, over the noise variance."""
        if self.problem.learned:
            return self.spreads / self.shrinkage
        return kernels.inverse_blocks(self.blocks + self.penalties, kernels.jitter(self.blocks))

    def row_uncertainty(self, cells: Array) -> Array:
        """Return the (n, order) variances that each row passes to a cell, over the noise variance."""
        rows, signs = self.model
        return np.maximum(kernels.block_forms(rows, cells, self.inverse_blocks, signs), 0)

    @cached_property
    def _left_out(self) -> LeftOut:
        """Remove each cell from each of its rows' regressions, and add up the changes."""
        weights = self.problem.weights
        leverages = self.row_uncertainty(self.problem.cells)
        leverages *= weights[:, None]
        np.minimum(leverages, 1 - 1e-6, out=leverages)
        odds = np.divide(leverages, 1 - leverages, out=leverages) @ np.ones(leverages.shape[1])
        return LeftOut(self.residuals * (1 + odds), odds / weights)

    def beliefs(self, cells: Array) -> tuple[Array, Array]:
        """Return the mean and the variance that the other cells give to these observed ones."""
        residuals, uncertainty = self._left_out
        return self.problem.values[cells] - residuals[cells], self.variance * uncertainty[cells]

    @cached_property
    def tail_weights(self) -> Array:
        """The weights that set how far past its limit each censored cell may lie."""
        censoring, noise = self.problem.censoring, self.problem.noise
        assert censoring
        means, weights = self.beliefs(censoring.cells)[0], noise.weights[censoring.cells]
        return censoring.faded(means, self.variance, weights) if noise.fades else weights

    def rematched(self, step: float = 1.0) -> Problem:
        """Return the problem with its stand-ins moved a ``step`` of the way to those that suit this fit."""
        if not (censoring := self.problem.censoring):
            return self.problem
        values, weights = self.problem.values.copy(), self.problem.noise.weights[censoring.cells]
        matched, fresh = censoring.matched(*self.beliefs(censoring.cells), self.variance, self.tail_weights)
        # A row whose stand-ins all let go at once would jump back over the limit, so it keeps half.
        layout, cells = self.problem.layout, self.problem.cells
        falls = layout.totals(cells[censoring.cells], weights * (censoring.shares - matched.shares))
        losses = 2 * falls / (layout.totals(cells, self.problem.weights) + 1e-300)
        steps = step / np.maximum(losses[cells[censoring.cells]].max(axis=1), 1)
        shares = steps * matched.shares + (1 - steps) * censoring.shares
        values[censoring.cells] += steps * matched.shares / shares * (fresh - values[censoring.cells])
        return replace(self.problem, values=values, censoring=matched._replace(shares=shares))

    @cached_property
    def completed(self) -> Problem:
        """The problem with a value drawn for each censored cell, from what the limit and the others allow."""
        if not (censoring := self.problem.censoring):
            return self.problem
        (cells, limits, sides, *_), values = censoring, self.problem.values.copy()
        means, doubts = self.beliefs(cells)
        spreads = np.sqrt(doubts + self.variance / self.tail_weights)
        values[cells] = drawn_past(
            limits, sides, means, spreads, 1 - np.random.default_rng(0).random(len(cells))
        )
        return replace(self.problem, values=values, censoring=None)

    @cached_property
    def left_out(self) -> LeftOut:
        """The errors on the cells of `completed`."""
        found = self._left_out
        if not self.problem.censoring:
            return found
        return found._replace(residuals=found.residuals + self.completed.values - self.problem.values)

    @cached_property
    def errors(self) -> Array:
        """The residuals, or for a censored cell the one that its drawn value would leave."""
        if not self.problem.censoring:
            return self.residuals
        return self.left_out.residuals / (1 + self.left_out.uncertainty * self.problem.noise.weights)

    def normal_product(self, directions: Array) -> Array:
        """Return JᵀWJ times one direction or several."""
        problem, model = self.problem, self.model
        return kernels.normal_product(model.rows, problem.cells, problem.weights, directions, model.signs)

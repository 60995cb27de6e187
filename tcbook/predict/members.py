"""The fits of an average: each made afresh without a fold of the cells, and then finished on all of them."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcbook.model.cp import Model
from tcbook.model.layout import Group, Layout
from tcbook.model.noise import Noise, learn_levels
from tcbook.model.order import Order
from tcbook.model.problem import Problem
from tcbook.select.search import extend
from tcbook.solve.solution import Solution
from tcbook.solve.solver import hurried

Array = np.ndarray
_LEAST_RANK = 24  # the prior removes what is not needed, and the search may have stopped early
_MOST_RANK = 50  # the time grows with its square, and the error hardly falls beyond it
_SWEEPS = 20  # at that rank; a lower one affords more, and needs them
_MOST_WORK = 1e9  # in cells × rank², past which a higher rank would take minutes
_FINISHING_SWEEPS = 6
_GROWTH = (4, 8, 16)
_MOST_EMPHASIS = 3


class Member(NamedTuple):
    """A CP model, with a factor of its own for each mode, of the values to some ``power``."""

    rows: Array
    power: float

    def at(self, layout: Layout, cells: Array) -> Array:
        values = Model(self.rows, np.ones(self.rows.shape[1])).at(_untied_cells(layout, cells))
        return values if self.power == 1 else np.maximum(values, 0) ** (1 / self.power)


class Problems:
    """The members' problem, which has the orders and noise levels of its own."""

    def __init__(self, solution: Solution, orders: tuple[Order, ...], *, reweight: bool) -> None:
        self._problem = problem = solution.completed.with_orders(orders)
        self._reweight = reweight
        squares = problem.values**2 + 1e-30
        sizes = learn_levels(problem.layout, problem.cells, squares, np.ones(len(squares))).at(problem.cells)
        # A slice that the fit reproduces exactly is no sure guide to its holes, so allow 1% of its size.
        self._squares = solution.left_out.residuals * solution.errors + 1e-4 * sizes * np.mean(
            squares / sizes
        )
        # A slice of zeros has no size, and would take all the weight. A zero may be rounded from half a step.
        zeros = problem.values == 0
        self._squares[zeros] += squares[~zeros].min(initial=1) / 12
        self.whole = self._weighted(np.ones(len(squares)))

    def without(self, hidden: Array) -> Problem:
        """Hide cells from the noise levels too, or they would give its errors away."""
        return self._weighted(1.0 - np.bincount(hidden, minlength=len(self._squares))).without(hidden)

    def _weighted(self, information: Array) -> Problem:
        """Give noisy slices somewhat more weight than is their due, since their errors matter most."""
        problem = self._problem
        if problem.noise.known:
            return problem
        noise = learn_levels(problem.layout, problem.cells, self._squares, information)
        noise = noise.times(
            np.average(self._squares / noise.at(problem.cells), weights=information), problem.layout
        )
        variances = noise.at(problem.cells)
        emphasis = np.clip(np.sqrt(variances / np.median(variances)), 1 / _MOST_EMPHASIS, _MOST_EMPHASIS)
        weights = emphasis / variances if self._reweight else np.ones(len(variances))
        return replace(problem, noise=noise._replace(weights=weights))


def rank_for(problem: Problem, chosen: int) -> int:
    """Return twice the chosen rank, as far as the cells and the time allow."""
    count = len(problem.values)
    most = min(_MOST_RANK, count // problem.layout.size, math.isqrt(int(_MOST_WORK / count)))
    return max(min(max(2 * chosen, _LEAST_RANK), most), chosen)


def fit_member(
    problem: Problem, rest: Problem, rank: int, rng: np.random.Generator, *, grown: bool, far: bool
) -> tuple[Member, Member]:
    """Return a fit to the ``rest`` of a problem's cells, and the same fit finished on all of them.

    A drawn member finds a few strong components, and draws the others at random. A grown one finds more of
    them in stages, which keeps it steady, so it takes a third of any extra weight on the prior. It fits
    square roots if no value is negative: they even out noise that grows with the value. Where the holes are
    ``far`` from any measurement, as whole fibres are, both kinds do, since the largest values then go less
    astray.
    """
    power = 0.5 if (grown or far) and problem.values.min() >= 0 else 1.0
    if grown:
        problem, rest = (replace(each, ridge=max(each.ridge / 3, 1)) for each in (problem, rest))
    fit = Solution.empty(part := _prepared(rest, power))
    for size in _GROWTH if grown else _GROWTH[:1]:
        if fit.rank < min(size, rank) and not fit.exact:
            fit = extend(fit, min(size, rank) - fit.rank, rng)
    left, count = max(fit.loss / len(part.values), 1e-20), rank - fit.rank
    added = Model(rng.standard_normal((part.layout.size, count)), np.ones(count))
    added.rows[:] *= np.sqrt(part.noise.levels)[:, None]
    size = np.mean(part.weights * added.at(part.cells) ** 2) + 1e-100
    added.rows[:] *= (0.02 * left / size) ** (0.5 / part.layout.order)
    # The noise starts low, or the prior would remove components before they have found anything.
    sweeps = min(_SWEEPS * _MOST_RANK // rank, 3 * _SWEEPS)
    fit = hurried(fit.join(added), sweeps, left * (0.1 if fit.rank else 1e-3))
    finished = hurried(fit.on(_prepared(problem, power)), _FINISHING_SWEEPS, fit.variance)
    return _member(fit, rest, power), _member(finished, problem, power)


def _member(solution: Solution, problem: Problem, power: float) -> Member:
    """Scale a fit of roots to the data's own total, which the squares would fall short of."""
    member = Member(solution.model.rows, power)
    if power == 1:
        return member
    ratio = problem.total_over(member.at(problem.layout, problem.cells))
    return member._replace(rows=member.rows * ratio ** (power / problem.layout.order))


def _prepared(problem: Problem, power: float) -> Problem:
    """Take the power of the values, and give each mode a factor of its own, which sweeps can move."""
    layout, values = problem.layout, problem.values**power
    noise = Noise(problem.noise.levels**power, problem.weights**power)
    noise = noise.times(float(np.mean(noise.weights * values**2)) + 1e-100, layout)
    problem = replace(problem, values=values, noise=noise, replicates=None, nonnegative=())
    if (copies := layout.sharing.max()) == 1:
        return problem
    # Each cell comes once for each turn of its shared modes.
    turned = np.tile(problem.cells, (copies, 1, 1))
    for turn, group in itertools.product(range(copies), layout.groups):
        turned[turn][:, group.modes] = problem.cells[:, np.roll(group.modes, turn)]
    (untied, rows), cells = untie(layout), _untied_cells(layout, turned.reshape(-1, layout.order))
    noise = Noise(noise.levels[rows], np.tile(noise.weights, copies))
    return replace(problem, layout=untied, cells=cells, values=np.tile(values, copies), noise=noise)


def untie(layout: Layout) -> tuple[Layout, Array]:
    """Return the layout with a copy of a shared factor for each mode, and the row that each one copies."""
    groups, rows = [], np.zeros(0, dtype=int)
    for group in layout.groups:
        for mode in group.modes:
            groups.append(Group((mode,), slice(len(rows), len(rows) + group.size), group.slices))
            rows = np.r_[rows, group.rows]
    return Layout(layout.shape, tuple(groups), layout.counts[rows]), rows


def _untied_cells(layout: Layout, cells: Array) -> Array:
    if layout.sharing.max() == 1:
        return cells
    untied = untie(layout)[0]
    moves = [untied.group(mode).rows.start - layout.group(mode).rows.start for mode in range(layout.order)]
    return cells + np.array(moves, dtype=cells.dtype)

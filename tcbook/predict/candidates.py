"""The ways to predict a cell that an average chooses among, and the shares that held-out cells give them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcbook.model.correlation import Correlation, Smoother, learn_correlation
from tcbook.model.cp import Model
from tcbook.model.fibres import Fibres
from tcbook.model.problem import Problem
from tcbook.predict.baselines import Baselines
from tcbook.predict.forecast import effective_count
from tcbook.predict.members import Member

Array = np.ndarray
_MARGIN = 0.5  # of the data's range: a fit that goes further beyond it has lost its way
_CAUTION = 10  # the even average is worth as much as this many held-out pieces


class Guesses(NamedTuple):
    """A column for each candidate, and each cell's distance to an observed one along each ordered mode.

    The columns of ``values`` are the drawn members, the grown ones, slice means, interpolation along each
    ordered mode, and the single fit. Where one has no answer, it repeats the mean of the first two.
    ``carried`` has the residuals that each correlation carries over, and ``doubt`` is the gap between the
    two kinds of member.
    """

    values: Array
    carried: Array
    depths: Array
    doubt: Array

    def where(self, chosen: Array) -> Guesses:
        return Guesses(*(array[chosen] for array in self))

    def blended(self, shares: Array) -> Array:
        """Add up the columns, with the same shares for all cells or with a row of them for each."""
        return np.sum(np.hstack([self.values, self.carried]) * shares, axis=1)


class Candidates:
    """All of them, from the cells of one problem. The members come as pairs, one drawn and one grown."""

    def __init__(
        self,
        problem: Problem,
        members: list[Member],
        single: Model | None,
        carried: tuple[Correlation, ...] = (),
    ) -> None:
        self._problem, self._members, self._single = problem, members, single
        self._baselines, low, high = Baselines(problem), problem.values.min(), problem.values.max()
        self._bounds = (
            max(low - _MARGIN * (high - low), -np.inf if low < 0 else 0),
            high + _MARGIN * (high - low),
        )
        self._lines = {lines.mode: lines for lines in self._baselines.lines}
        for mode in {each.mode for each in carried} - set(self._lines):
            self._lines[mode] = Fibres(problem.layout, problem.cells, mode)
        self._smoothers = [
            (each.mode, Smoother(self._lines[each.mode], self._residuals, each)) for each in carried
        ]

    @cached_property
    def _residuals(self) -> Array:
        problem = self._problem
        return (problem.values - self._fits(problem.cells).mean(axis=0)) / np.sqrt(
            problem.noise.at(problem.cells)
        )

    def correlations(self, noise: Correlation | None) -> tuple[Correlation, ...]:
        """Return that of the members' residuals along each ordered mode, and that of the fit's ``noise``."""
        found = [learn_correlation(lines, self._residuals)[0] for lines in self._baselines.lines]
        return (*found, noise) if noise else tuple(found)

    def _fits(self, cells: Array) -> Array:
        return np.clip([member.at(self._problem.layout, cells) for member in self._members], *self._bounds)

    def at(self, cells: Array) -> Guesses:
        fits, around = self._fits(cells), {mode: lines.around(cells) for mode, lines in self._lines.items()}
        sides = [around[lines.mode] for lines in self._baselines.lines]
        averages = np.column_stack([fits[0::2].mean(axis=0), fits[1::2].mean(axis=0)])
        # The gaps' mean size overstates the doubt in an average, and the size of their mean understates it.
        gaps = fits[0::2] - fits[1::2]
        single = np.full(len(cells), np.nan) if self._single is None else self._single.at(cells)
        others = np.column_stack([self._baselines.at(cells, sides), single])
        values = np.hstack(
            [averages, np.where(np.isnan(others), averages.mean(axis=1, keepdims=True), others)]
        )
        carried = [smoother.at(around[mode]) for mode, smoother in self._smoothers]
        depths = [np.minimum(back.distance, ahead.distance) for back, ahead in sides]
        return Guesses(
            values,
            (np.reshape(carried, (len(carried), len(cells))) * np.sqrt(self._problem.noise.at(cells))).T,
            np.reshape(depths, (len(depths), len(cells))).T,
            (np.abs(gaps).mean(axis=0) + np.abs(gaps.mean(axis=0))) / 2,
        )


def best_shares(guesses: Guesses, values: Array, weights: Array, pieces: Array) -> Array:
    """Return the non-negative shares of least squared error. Those of the predictions add up to 1.

    The single fit gets none, and with no cell to go by the two kinds of member get a half each.
    """
    from scipy.optimize import nnls

    count, even = guesses.values.shape[1], guesses.values[:, :2].mean(axis=1)
    columns = np.hstack([guesses.values[:, :-1] - even[:, None], guesses.carried]) * np.sqrt(weights)[:, None]
    errors = (values - even) * np.sqrt(weights)
    size = np.linalg.norm(errors) + 1e-100
    columns, errors = columns / size, errors / size
    caution = np.sqrt(_CAUTION / effective_count(pieces, errors**2)) * np.linalg.norm(columns, axis=0) + 1e-6
    start, whole = np.zeros((2, columns.shape[1]))
    start[:2], whole[: count - 1] = 0.5, 1e4
    shares = nnls(np.vstack([columns, np.diag(caution), whole]), np.r_[errors, caution * start, 1e4])[0]
    return np.r_[shares[: count - 1] / shares[: count - 1].sum(), 0, shares[count - 1 :]]

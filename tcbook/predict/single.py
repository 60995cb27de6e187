"""Predictions from one fit, with the errors that it makes on cells that are left out of it."""

import copy
from functools import cached_property, reduce

import numpy as np

from tcbook import kernels
from tcbook.model.cp import Model
from tcbook.model.holes import Fold, Holes
from tcbook.model.problem import Problem
from tcbook.predict.forecast import Forecast, Held
from tcbook.select.correlated import Correlations
from tcbook.select.holdout import FOLDS, each_cell_once, folds_like, refit, uncertainty
from tcbook.select.rivals import Rivals
from tcbook.select.structure import is_all_but_noise
from tcbook.solve.fitted import Fitted, spread_out
from tcbook.solve.noise_estimate import NoiseEstimate, estimate_noise
from tcbook.solve.solution import Solution

Array = np.ndarray
_ENOUGH_CELLS = 100_000  # fixes a coverage to a thousandth


class SingleFit:
    def __init__(self, fitted: Fitted, rivals: Rivals) -> None:
        self.fitted, self._solution, self.rank = fitted, fitted.solution, fitted.solution.rank
        self._model, self.rivals = fitted.solution.model, rivals

    def centred_on(self, model: Model) -> SingleFit:
        """Predict from a better model, and keep this fit's errors as a bound on its own."""
        other = copy.copy(self)
        other._model = model
        return other

    @property
    def problem(self) -> Problem:
        return self._solution.completed

    @cached_property
    def leaves_only_noise(self) -> bool:
        return is_all_but_noise(self._solution) and not self.pooled

    @cached_property
    def estimate(self) -> NoiseEstimate:
        return estimate_noise(self._solution)

    @cached_property
    def pooled(self) -> Model | None:
        """The mean of the positive rivals and this fit, unless it leaves correlated noise to foresee."""
        if not (others := self.rivals.positive):
            return None
        solution, problem, order = self._solution, self.problem, self.problem.layout.order
        mean = reduce(Model.join, others).times(1 / len(others), order)
        squares = solution.residuals**2 - (problem.values - mean.at(problem.cells)) ** 2
        behind = max(squares @ self.estimate.noise.weights / self.estimate.variance, 0)
        share = solution.parameters / (solution.parameters + behind) / 3
        pooled = solution.model.times(share * solution.shortfall, order).join(mean.times(1 - share, order))
        correlated = problem.noise.correlation and Correlations(problem).of(Solution.at(problem, pooled))[0]
        return None if correlated else pooled

    @cached_property
    def holes(self) -> Holes:
        return Holes(self.problem)

    def values(self, cells: Array) -> Array:
        return self._model.at(cells)

    def forecast(self, cells: Array, shapes: Array | None = None) -> Forecast:
        shapes = self.holes.shapes(cells) if shapes is None else shapes
        return self._forecast(
            self.values(cells), shapes, self._levels(cells), uncertainty(self._solution, cells)
        )

    def _levels(self, cells: Array) -> Array:
        noise = self.estimate.noise._replace(growth=None)
        return self.estimate.variance * noise.variances(self.problem.layout, cells, np.zeros(()), 0)

    def _forecast(self, values: Array, shapes: Array, levels: Array, relative: Array) -> Forecast:
        growth, doubt = self.estimate.noise.growth, relative * self._solution.variance
        noise = levels * growth.at(values, doubt) if growth else levels
        # An unweighted fit inherits the noise of the cell's own slices, a weighted one that of weight 1.
        doubt = relative * noise if self.problem.noise.is_even else doubt
        return Forecast(values, shapes, noise + doubt, np.sqrt(doubt), np.zeros((len(values), 0)))

    def in_units(self, positions: Array) -> Array:
        cells, known = self.problem.layout.known_cells(positions)
        return spread_out(self.fitted.scale * self.values(cells), known, np.nan)

    def spreads(self, positions: Array, *, of_noise: bool = False) -> Array:
        """Return the standard deviation of a new measurement about the fit, or of its noise alone."""
        cells, known = self.problem.layout.known_cells(positions)
        if len(cells) == 0:
            return np.full(len(positions), np.nan)
        found = self.forecast(cells, np.zeros(len(cells), dtype=int))
        variances = np.maximum(found.variance - of_noise * found.doubt**2, 0)
        return spread_out(self.fitted.scale * np.sqrt(variances), known, np.nan)

    @cached_property
    def _own_levels(self) -> Array:
        """The variance of one measurement of each observed cell, less growth, as the other cells show it."""
        noise, variance, dilution, _ = self.estimate
        return variance / (noise.weights * dilution * self.estimate.grown)

    def _without(self, fold: Fold) -> Forecast:
        other, cells = refit(self._solution, fold), self.problem.cells[fold.cells]
        return self._forecast(
            other.model.at(cells), fold.shapes, self._own_levels[fold.cells], uncertainty(other, cells)
        )

    @cached_property
    def _left_out(self) -> tuple[list[Fold], Forecast]:
        """Leave out each cell: by formula where leverages are small, and by refits where it would flatter."""
        count = len(self.problem.values)
        if self._solution.parameters >= 0.05 * count:
            folds = each_cell_once(count)
            found = Forecast.joined([self._without(fold) for fold in folds])
            return folds, found.where(np.concatenate([fold.cells for fold in folds]).argsort())
        residuals, relative = self._solution.left_out
        cells = np.random.default_rng(0).choice(count, min(count, _ENOUGH_CELLS), replace=False)
        folds = [Fold(each, 0 * each, each) for each in map(np.sort, np.array_split(cells, FOLDS))]
        return folds, self._forecast(
            self.problem.values - residuals, np.zeros(count, int), self._own_levels, relative
        )

    @cached_property
    def held(self) -> Held:
        folds, found = self._left_out
        parts = [found.where(fold.cells) for fold in folds]
        if self.holes.fibres:
            mixed = folds_like(self.holes, FOLDS)
            fibres = [Fold(*(array[fold.shapes > 0] for array in fold)) for fold in mixed]
            folds, parts = folds + fibres, parts + [self._without(fold) for fold in fibres]
        held = Held.of(folds, forecast := Forecast.joined(parts))
        if self.problem.noise.known:  # score them by what is known of holes, which may be less
            forecast.variance[:] = self._levels(self.problem.cells[held.cells]) + forecast.doubt**2
        return held.where(np.isfinite(held.forecast.variance))  # a slice that is hidden whole is unknown

    def left_out_errors(self) -> tuple[Array, Array]:
        """Return each fitted measurement's left-out error, in the data's units and standardized."""
        found, replicates = self._left_out[1], self.problem.replicates
        errors, sizes = self.problem.values - found.values, np.sqrt(found.variance)
        if replicates is not None:
            errors, sizes = (
                errors.repeat(replicates.counts) + replicates.deviations,
                sizes.repeat(replicates.counts),
            )
        return self.fitted.scale * errors, errors / sizes

    def row_errors(self, cells: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw errors of the rows, and return what each draw does to the cells, scaled to variance 1."""
        rows, signs = self._solution.model
        sizes, directions = np.linalg.eigh(self._solution.inverse_blocks)
        moves = (
            directions * np.sqrt(np.maximum(sizes, 0))[:, None] @ rng.standard_normal((*rows.shape, count))
        )
        return kernels.push_forward(rows, cells, moves, signs).T / np.sqrt(
            uncertainty(self._solution, cells) + 1e-300
        )

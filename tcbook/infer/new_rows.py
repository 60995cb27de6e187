"""Rows for new slices, by regression on the fitted factors of the other modes, under the fit's noise."""

import numpy as np

from tcbook import kernels
from tcbook.data.measurements import Measurements
from tcbook.model.censoring import Censoring
from tcbook.model.gaps import beyond_a_gap
from tcbook.solve.solution import Solution

Array = np.ndarray
_MOST_STEPS = 30


class NewRows:
    """``stack`` has the new rows under the old ones. Cells in a slice that the fit never saw are not used.

    ``places`` holds the cells with a fitted row in the place of each new one, to look up their noise.
    """

    def __init__(self, solution: Solution, new: Measurements, mode: int) -> None:
        problem, index = solution.problem, new.observations.index
        layout, group = problem.layout, problem.layout.group(mode)
        self._solution, self._new, self._mode = solution, new, mode
        self.group = next(number for number, each in enumerate(layout.groups) if each is group)
        self.fresh, positions = slice(layout.size, None), index.copy()
        self.penalty = solution.shrinkage * solution.prior.precision[self.group]
        positions[:, mode] = group.slices[0]
        self._places = layout.cells(positions)
        # The fit's weights may have been capped, and the new ones must have their typical size.
        doubts = solution.variance * solution.left_out.uncertainty if problem.noise.growth else 0.0
        variances = problem.noise.variances(layout, problem.cells, solution.fitted, doubts)
        self._typical = (
            1.0 if problem.noise.is_even else np.exp(np.log(problem.noise.weights * variances).mean())
        )
        usable = np.flatnonzero((self._places >= 0).all(axis=1))
        self._regress(usable)
        if new.screened and len(usable) and len(wild := usable[self._wild()]):
            self._regress(np.setdiff1d(usable, wild))

    def _regress(self, used: Array) -> None:
        """Weights that follow the mean, and stand-ins for censored cells, take some rounds to settle."""
        solution, problem, new = self._solution, self._solution.problem, self._new
        self.used, self.places = used, self._places[used]
        self.slices = new.observations.index[used, self._mode]
        self.cells, self.values = self.places.copy(), new.values[used] / problem.scale
        self.cells[:, self._mode] = problem.layout.size + self.slices
        self.censoring, self.weights = Censoring.of(self.values, new.sides[used]), self._weights(None)
        self._solve(self.weights)
        for _ in range(_MOST_STEPS if self.censoring or problem.noise.growth else 0):
            before, self.weights = self.residuals - self.values, self._weights(self.values - self.residuals)
            if self.censoring:
                cells, odds = self.censoring.cells, self.leverages / (1 - self.leverages)
                means = (self.values - self.residuals * (1 + odds))[cells]
                doubts = (solution.variance * odds / self._used_weights)[cells]
                tails = self.weights[cells]
                if problem.noise.fades:
                    tails = self.censoring.faded(means, solution.variance, tails)
                self.censoring, self.values[cells] = self.censoring.matched(
                    means, doubts, solution.variance, tails
                )
                self.weights[cells] *= self.censoring.shares
            self._solve(self.weights)
            if self.weights @ (self.residuals - self.values - before) ** 2 < 1e-4 * solution.variance:
                break

    def _weights(self, means: Array | None) -> Array:
        """A new slice is taken to be as noisy as a typical one."""
        solution, (levels, _, growth, _, known, _) = self._solution, self._solution.problem.noise
        problem, rows = solution.problem, solution.problem.layout.group(self._mode).rows
        if known and (shared := known.for_new_slices(self._new.observations, self._mode)):
            variances = shared.own[self.used]
            if np.isfinite(variances).all() and variances.all():
                return 1 / variances
        weights = levels[rows.start] / problem.noise.at(self.places) / np.exp(np.log(levels[rows]).mean())
        if growth and means is not None:
            weights /= growth.at(means, solution.variance * self.leverages / self._used_weights)
        return weights * self._typical

    def _solve(self, weights: Array) -> None:
        solution, fresh, (rows, signs) = self._solution, self.fresh, self._solution.model
        count = self._new.observations.shape[self._mode]
        self.stack = stack = np.vstack([rows, np.tile(solution.prior.mean[self.group], (count, 1))])
        regression = kernels.linearize(stack, self.cells, self.values, weights, signs)
        self.blocks, self.inverse = regression.blocks[fresh], np.zeros(regression.blocks.shape)
        roots = kernels.inverse_roots(self.blocks + self.penalty, kernels.jitter(self.blocks))
        self.inverse[fresh] = roots.mT @ roots
        stack[fresh] += kernels.times_blocks(self.inverse[fresh], regression.descent[fresh])
        if self._mode in solution.problem.nonnegative:
            stack[fresh] = _nonnegative(roots, stack[fresh])
        self.residuals, self._used_weights = self.values - kernels.evaluate(stack, self.cells, signs), weights
        forms = kernels.block_forms(stack, self.cells, self.inverse, signs)[:, self._mode]
        self.leverages = np.clip(weights * forms, 0, 1 - 1e-6)

    def _wild(self) -> Array:
        """Judge the errors of a fit under Huber's loss, each against the median one of its slice."""
        from scipy.ndimage import median

        weights, spread = self.weights, np.sqrt(self._solution.variance)
        for _ in range(_MOST_STEPS):
            sizes = np.abs(self.residuals) * np.sqrt(weights) / spread
            if sizes.max() < 4:
                break
            self._solve(weights / np.maximum(sizes / 2, 1))
        sizes = self.residuals * np.sqrt(weights) / spread
        self._solve(weights)
        typical = np.asarray(median(np.abs(sizes), self.slices, np.arange(self.slices.max() + 1)))
        # The fit's own errors lengthen the tail, so that a few new cells need not show all of it.
        past = self._solution.errors * np.sqrt(self._solution.problem.noise.weights) / spread
        errors = sizes / np.maximum(1.483 * typical, 1)[self.slices]
        return beyond_a_gap(np.r_[errors, past[:: 1 + len(past) // 10_000]])[: len(errors)]


def _nonnegative(inverse_roots: Array, free: Array) -> Array:
    """Return the non-negative rows nearest to ``free``, in the metric of each row's regression."""
    from scipy.optimize import nnls

    roots = np.linalg.inv(inverse_roots).mT
    return np.array([nnls(root, root @ row)[0] for root, row in zip(roots, free, strict=True)])

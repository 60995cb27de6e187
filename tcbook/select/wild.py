"""Find the measurements that have nothing to do with the rest, and fit without them.

A cell is wild if a gap parts its error from the tail of the others. A long tail has no gap, so it stays,
but for any cells that would take over the whole fit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from tcbook.data.measurements import Measurements
from tcbook.model.fibres import keys
from tcbook.model.gaps import LEAST_ERROR, wild_errors
from tcbook.model.layout import Layout
from tcbook.select.codes import coded_cells
from tcbook.select.holdout import uncertainty
from tcbook.select.misfit import lone_spikes
from tcbook.select.search import Search, spikes
from tcbook.select.selection import Selected
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve

Array = np.ndarray
_MOST_ROUNDS = 8
_MOST_PILOTS = 4
_LOW_RANK = 6  # up to here, wild cells may have hidden components
_ROUNDING = 1e-6  # of the data's size: an exact fit's errors are all alike
_BY_CHANCE = 1e-3
_MANY_CELLS = 200  # among fewer, a true component can rest on two


def without_wild_cells(
    measurements: Measurements, fit: Callable[[Measurements, bool], Selected]
) -> tuple[Measurements, Selected]:
    """Set cells aside and start again, until each of them is still wild to the fit of all the others.

    If its second argument allows, ``fit`` gives up at the sight of wild cells.
    """
    cleared, certain = measurements.wild, coded_cells(measurements)
    measurements = replace(measurements, wild=certain)
    fits = {certain.tobytes(): (found := fit(measurements, True))}
    for _ in range(_MOST_ROUNDS):
        if found.finished:
            certain = np.union1d(certain, _captors(found.solution, measurements))
        wild = np.union1d(certain, np.setdiff1d(wild_cells(found.solution, measurements), cleared))
        if np.array_equal(wild, measurements.wild) and found.finished:
            break
        # A verdict is final if no wild cell spoiled the fit that gave it, or if the trial goes in circles.
        if np.isin(wild, measurements.wild).all() or wild.tobytes() in fits:
            cleared = np.union1d(cleared, np.setxor1d(measurements.wild, wild))
            wild = np.intersect1d(measurements.wild, wild)
        measurements, earlier = replace(measurements, wild=wild), fits.get(wild.tobytes())
        found = fits[wild.tobytes()] = earlier if earlier and earlier.finished else fit(measurements, False)
    return measurements, found


def _captors(solution: Solution, measurements: Measurements) -> Array:
    """Return the observations that have drawn every component to themselves, leaving none for the rest."""
    problem = solution.problem
    if not (solution.rank and len(problem.values) > _MANY_CELLS and lone_spikes(solution).all()):
        return np.zeros(0, dtype=int)
    parts = problem.weights * solution.fitted**2
    return _Judge(solution, measurements).observations_of(parts > 0.1 * parts.max())


def wild_cells(solution: Solution, measurements: Measurements) -> Array:
    """Return the numbers of the observations that are wild, be they in this fit or not.

    Wild cells spoil a fit, and can be components of it. So every suspect is left out of the fit that judges.
    """
    problem, spiky = solution.problem, spikes(solution)
    if not (len(measurements.wild) or spiky.any() or _has_long_tail(solution)):
        return measurements.wild
    judge, pilot = _Judge(solution, measurements), solution.select(~spiky)
    errors = judge.errors(pilot, np.zeros(len(problem.values), dtype=bool))
    sizes = judge.standardized(errors)
    for _ in range(_MOST_PILOTS):
        far, spread = np.abs(sizes) > LEAST_ERROR, np.median(np.abs(errors)) if len(errors) else 0
        suspects = judge.cells_of(far)
        # Cells with under half of the loss have done the fit too little harm to hide.
        squares = sizes**2 * judge.is_fitted
        harmless = not spiky.any() and 2 * squares[far].sum() <= squares.sum()
        if harmless or suspects.mean() > 0.5 or len(errors) == 0:
            break
        pilot = solve(pilot.on(problem.subset(~suspects)), rough=True)
        if pilot.rank < _LOW_RANK or spiky.any():
            pilot = Search(None, np.random.default_rng(0), most=max(solution.rank, _LOW_RANK)).run(pilot)
        pilot = pilot.select(~spikes(pilot))
        sizes = judge.standardized(errors := judge.errors(pilot, suspects))
        if np.median(np.abs(errors)) > 0.8 * spread:
            break
    wild = np.flatnonzero(wild_errors(sizes))
    if not (len(wild) or len(measurements.wild) or solution.exact):
        wild = judge.observations_of(_overbearing(solution))
    return wild[~_in_events(problem.layout, judge.cells, wild, measurements.values)]


def _overbearing(solution: Solution) -> Array:
    """Mark the cells with so much of their slices' errors that only a fit without them can judge."""
    problem, squares = solution.problem, solution.left_out.residuals**2
    counts, totals = problem.layout.counts, problem.layout.totals(problem.cells, squares)
    shares = np.maximum(0.2, 40 / (40 + counts))  # in a small slice, chance gives one cell a large share
    return (squares[:, None] > (shares * totals)[problem.cells]).all(axis=1)


def _has_long_tail(solution: Solution) -> bool:
    problem = solution.problem
    if problem.replicates or not problem.noise.is_even:
        return True
    sample = solution.errors[:: 1 + len(problem.values) // 5000]
    centre = np.median(sample)
    largest = max(solution.errors.max() - centre, centre - solution.errors.min())
    return bool(largest > (LEAST_ERROR + 1) * 1.483 * np.median(np.abs(sample - centre)))


class _Judge:
    """Measures every observation against fits to some of a problem's cells."""

    def __init__(self, solution: Solution, measurements: Measurements) -> None:
        self._problem, self._measurements = solution.problem, measurements
        self.cells = solution.problem.layout.cells(measurements.observations.index)
        self._known = self.cells.min(axis=1) >= 0
        self._owners, count = np.full(len(self.cells), -1), len(solution.problem.values)
        replicates = solution.problem.replicates
        self._owners[measurements.kept] = np.arange(count).repeat(replicates.counts if replicates else 1)
        self.is_fitted = self._owners >= 0
        # Where most values are one number, as in rare counts, their errors say nothing of the others' size.
        values, middle = measurements.values, len(self.cells) // 2
        usual = values == np.partition(values, middle)[middle]
        self._telling = self._known & ~(usual & (usual.mean() > 0.25)) & (measurements.sides == 0)

    def cells_of(self, marked: Array) -> Array:
        owners = self._owners[marked]
        return np.bincount(owners[owners >= 0], minlength=len(self._problem.values)) > 0

    def observations_of(self, marked: Array) -> Array:
        return np.flatnonzero(np.r_[marked, False][self._owners] & self._telling)

    def errors(self, fit: Solution, hidden: Array) -> Array:
        """Return the telling observations' errors, less what the doubt about unseen cells explains."""
        measurements, noise, cells = self._measurements, self._problem.noise, np.maximum(self.cells, 0)
        means = fit.model.at(cells)
        errors = measurements.values / self._problem.scale - means
        units = np.sqrt(noise.at(cells))
        errors -= np.median(errors / units) * units
        unseen = np.flatnonzero(self._known & np.r_[hidden, True][self._owners])
        if len(unseen) and fit.rank:
            doubts = uncertainty(fit, cells[unseen])
            variances = noise.variances(
                fit.problem.layout, cells[unseen], means[unseen], fit.variance * doubts
            )
            errors[unseen] /= np.sqrt(1 + doubts / variances)
        errors = np.copysign(np.maximum(np.abs(errors), _ROUNDING * units), errors)
        if measurements.deviations:
            errors /= measurements.deviations.own
        return errors[self._telling]

    def standardized(self, errors: Array) -> Array:
        """Return every observation's error in robust standard deviations of its slices, or else 0."""
        sizes = np.zeros(len(self.cells))
        if len(errors):
            errors = errors / _slice_sizes(self._problem.layout, self.cells[self._telling], errors)
            sizes[self._telling] = errors / (1.483 * np.median(np.abs(errors)))
        return sizes


def _slice_sizes(layout: Layout, cells: Array, errors: Array) -> Array:
    """Return a product of one size for each slice, from logarithms, which wild cells hardly move."""
    logs = np.log(np.abs(errors))
    rest = logs - logs.mean()
    for rows in [*cells.T] * 2:
        counts = np.bincount(rows, minlength=layout.size)
        means = np.bincount(rows, rest, layout.size) / np.maximum(counts, 1)
        within = np.var(rest - means[rows]) + 1e-12
        between = max(np.mean(means[rows] ** 2) - within * np.count_nonzero(counts) / len(rows), 0)
        rest -= (means * between * counts / (between * counts + within))[rows]
    return np.exp(logs - rest)


def _in_events(layout: Layout, cells: Array, wild: Array, values: Array) -> Array:
    """Mark the wild cells that crowd in a fibre, as those of a peak do, unless they repeat a code."""
    crowded = np.zeros(len(wild), dtype=bool)
    if len(wild) < 2:
        return crowded
    _, numbers, repeats = np.unique(values[wild], return_inverse=True, return_counts=True)
    rest = np.delete(values, wild)
    margin = 0.1 * np.ptp(rest)  # a code lies clear of the range of the data
    inside = (rest.min() - margin <= values[wild]) & (values[wild] <= rest.max() + margin)
    lone = np.flatnonzero((repeats[numbers] < 3) | inside)
    for mode in range(layout.order if len(lone) else 0):
        others = [other for other in range(layout.order) if other != mode]
        _, fibres, sizes = np.unique(keys(layout, cells, others), return_inverse=True, return_counts=True)
        own = fibres[wild[lone]]
        chances = special.bdtrc(np.bincount(own)[own] - 1, sizes[own], len(lone) / len(cells))
        crowded[lone] |= chances * len(sizes) < _BY_CHANCE
    return crowded

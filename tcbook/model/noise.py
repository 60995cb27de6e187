"""The noise: a level for each slice, times a function of the mean, and correlated along a mode."""

import math
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from tcbook import kernels
from tcbook.data.measurements import Given
from tcbook.model.correlation import Correlation
from tcbook.model.growth import Growth
from tcbook.model.layout import Group, Layout

Array = np.ndarray
ROUNDING_VARIANCE = 1e-26  # in data of unit size, a smaller residual variance is rounding error
HARMLESS = 0.1  # weights that are off by a tenth lose a hundredth of the precision
_LEAST_REST = 0.5  # else a cell with most of its slice's errors would get most of its weight
_SWEEPS = 2  # the modes' levels are nearly independent, so they settle at once


class Replicates(NamedTuple):
    """How often each observed cell was measured, and how far each measurement lies from its cell's mean."""

    counts: Array
    deviations: Array

    def one_of(self, cells: Array) -> Array:
        """Return the deviation of one measurement of each of these cells, drawn at random."""
        return self.deviations[
            np.cumsum(self.counts)[cells] - 1 - np.random.default_rng(0).integers(self.counts[cells])
        ]

    def dilution(self, variances: Array, squares: Array) -> Array:
        """Return the variance of each cell's mean over that of one measurement.

        Replicates share the misfit, so only the part of the variance that shows between them averages out.
        """
        spare = np.sum(self.counts - 1)
        within = np.sum(self.deviations**2 / np.repeat(variances, self.counts)) / spare
        shared = max(float(np.mean(squares / variances - within / self.counts)), 0)
        return (shared + within / self.counts) / (shared + within)


class Noise(NamedTuple):
    """Variances up to a common factor, which a solution supplies.

    One measurement has the product of its rows' ``levels``, times the ``growth`` at its mean. The mean of an
    observed cell's measurements has one over its entry of ``weights``, whose levels are learned from the
    other cells: else a cell could earn its weight by a small residual. Where variances are ``known``, the
    levels only serve the holes that have none.
    """

    levels: Array
    weights: Array
    growth: Growth | None = None
    correlation: Correlation | None = None
    known: Given | None = None
    fades: bool = False  # under a detection limit, so that values there stay above zero

    @property
    def is_even(self) -> bool:
        return not (self.growth or self.known) and bool((self.levels == 1).all())

    def at(self, cells: Array) -> Array:
        """Return the product of the cells' levels."""
        return kernels.evaluate(self.levels[:, None], cells)

    def variances(self, layout: Layout, cells: Array, means: Array, doubts: Array | float) -> Array:
        """Return those of one measurement of any cells, whose ``means`` have the variances ``doubts``."""
        variances = self.at(cells)
        if self.known:
            given = self.known.at(layout.positions(cells))
            return np.where(np.isfinite(given) & (given > 0), given, variances)
        return variances * self.growth.at(means, doubts) if self.growth else variances

    def capped(self) -> Noise:
        """Add the mean variance to every cell's. That evens out the high weights and leaves the lowest."""
        return self._replace(weights=1 / (1 / self.weights + np.mean(1 / self.weights)))

    def times(self, factor: float, layout: Layout) -> Noise:
        known = self.known and self.known.times(factor)
        levels = self.levels * factor ** (1 / layout.order)
        return self._replace(levels=levels, weights=self.weights / factor, known=known)


def is_uneven(group: Group, counts: Array, totals: Array, sizes: Array) -> bool:
    """Say whether a level for each slice has more evidence than one for all, given the slices' total sizes.

    The evidence is that of random effects on the residuals' sizes, whose squares heavy tails would rule.
    The effects' variance is one more parameter, and costs the logarithm of the number of cells. Among very
    many slices even their leverages show, so differences too small to matter are not counted.
    """
    mean, counts = sizes.mean(), counts[group.rows]
    between = counts @ (totals / np.maximum(counts, 1) - mean) ** 2 / group.size
    within = max(sizes @ sizes / len(sizes) - mean**2, 1e-12 * mean**2, 1e-300)
    ratio = max(between / within, 1)
    matters = between - within > counts.mean() * (HARMLESS / 2 * mean) ** 2
    return bool(matters and group.size * (ratio - 1 - math.log(ratio)) > math.log(len(sizes)))


def learn_levels(layout: Layout, cells: Array, squares: Array, information: Array) -> Noise:
    """Fit the levels to estimates of each cell's variance, which count by their ``information``."""
    levels, ratios = np.ones(layout.size), squares.copy()
    slices = [_Slices(group, cells, information) for group in layout.groups]
    uneven, own = [False] * len(slices), np.ones(len(squares))
    for sweep in range(_SWEEPS):
        for number, (group, each) in enumerate(zip(layout.groups, slices, strict=True)):
            if not uneven[number]:
                sizes = np.sqrt(ratios)
                uneven[number] = is_uneven(group, layout.counts, each.totals(sizes), sizes)
            if uneven[number]:
                change = each.update(ratios, levels[group.rows], own if sweep == _SWEEPS - 1 else None)
                levels[group.rows] *= change
                for places in each.places:
                    ratios /= change.take(places)
    return Noise(levels, own * ratios / squares if any(uneven) else own)


class _Slices:
    """The cells of one group's slices."""

    def __init__(self, group: Group, cells: Array, information: Array) -> None:
        self._group, self._cells, self._information = group, cells, information
        self._counts = self.totals(information) + 1e-3  # a sample of the cells may miss a slice

    @cached_property
    def places(self) -> list[Array]:
        return [self._cells[:, mode].astype(np.intp) - self._group.rows.start for mode in self._group.modes]

    def totals(self, entries: Array) -> Array:
        rows = self._group.rows
        return reduce(
            np.add,
            (kernels.totals(self._cells, entries, rows.stop, mode)[rows] for mode in self._group.modes),
        )

    def update(self, ratios: Array, levels: Array, own: Array | None) -> Array:
        """Return the factor by which each level should change. Multiply ``own`` by each cell's pull on it."""
        evidence, counts = self._information * ratios, self._counts
        means = (self.totals(evidence) + 1e-100) / counts
        # 2 for Gaussian noise, and more when the tails are heavy.
        dispersion = max(np.sum(self.totals(evidence * ratios) / means**2) / counts.sum() - 1, 2)
        halves = counts / dispersion
        least = np.maximum(halves, 0.5)  # the logarithm of a mean square is too low, as for one cell at worst
        logs = np.log(levels * means * least) - special.digamma(least)
        errors = special.zeta(2, halves)  # the trigamma function
        precision = 1 / (errors + np.median(errors))
        precision /= precision.sum()
        centre = precision @ logs
        seen = precision @ (logs - centre) ** 2 + 1e-6
        # The slices are known to differ. Until the other levels are found, the errors are overstated.
        spread = max(seen - precision @ errors, seen / 4)
        change = np.exp(spread / (spread + errors) * (logs - centre)) / levels
        if own is not None:
            extra = dispersion / min(spread, 1.0)  # the prior is worth about this many cells
            sums, counts = means * counts + extra * np.exp(centre) * change, counts + extra
            for places in self.places:
                own *= (1 - self._information / counts.take(places)) / np.maximum(
                    1 - evidence / sums.take(places), _LEAST_REST
                )
        return change

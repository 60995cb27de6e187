"""The data in the engine's terms: stacked rows, unit scale, no empty slices and one value for each cell."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tcbook import kernels
from tcbook.data.labels import Labels
from tcbook.data.measurements import Given, Measurements
from tcbook.model.censoring import Censoring
from tcbook.model.fibres import Fibres, lines_along
from tcbook.model.layout import Group, Layout
from tcbook.model.noise import Noise, Replicates, learn_levels
from tcbook.model.order import Order
from tcbook.model.prior import Prior

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """Cells and values, with the noise and the kind of prior under which to fit them."""

    layout: Layout
    cells: Array
    values: Array
    noise: Noise
    scale: float  # the root mean square of the data, by which the values are divided
    labels: Labels
    replicates: Replicates | None = None
    censoring: Censoring | None = None  # the values of those cells are stand-ins
    learned: bool = True  # the prior on the rows; else it is a plain ridge
    ridge: float = 1.0  # the weight of the prior against the cells, over what Bayes' rule gives it
    nonnegative: tuple[int, ...] = ()  # modes, with all that share their factors
    orders: tuple[Order, ...] = ()

    @classmethod
    def of(cls, measurements: Measurements) -> Problem:
        """Take the mean of each cell's replicates, so that no later step can mistake them for more cells.

        Censored values have no mean, so with them each replicate stays a cell.
        """
        observations, kept = measurements.observations, measurements.kept
        layout, values = Layout.of(observations, kept), measurements.values[kept]
        largest = float(np.abs(values).max()) or 1.0  # first, so that squares cannot overflow
        values = values / largest
        size = math.sqrt(values @ values / len(values)) or 1.0
        values /= size
        cells, ones = layout.cells(observations.index[kept]), np.ones(len(values))
        noise, censoring = Noise(np.ones(layout.size), ones), Censoring.of(values, measurements.sides[kept])
        problem = cls(layout, cells, values, noise, largest * size, observations.labels, None, censoring)
        if measurements.deviations:
            (own, grid), unit = measurements.deviations, np.median(measurements.deviations.own)
            known = Given((own[kept] / unit) ** 2, None if grid is None else (grid / unit) ** 2 * (grid > 0))
            levels = learn_levels(layout, cells, known.own, ones)
            noise = levels.times(float(np.mean(known.own / levels.at(cells))), layout)
            problem = problem.with_noise(Noise(noise.levels, 1 / known.own, known=known))
        bounds = kernels.run_bounds(cells, layout.order)
        if len(bounds) > len(cells) or censoring:
            return problem
        counts, weights = np.diff(bounds), np.add.reduceat(problem.weights, bounds[:-1])
        means = np.add.reduceat(problem.weights * values, bounds[:-1]) / weights
        return replace(
            problem.subset(bounds[:-1]),
            values=means,
            noise=problem.noise._replace(weights=weights),
            replicates=Replicates(counts, values - np.repeat(means, counts)),
        )

    @cached_property
    def weights(self) -> Array:
        if not self.censoring:
            return self.noise.weights
        weights = self.noise.weights.copy()
        weights[self.censoring.cells] *= self.censoring.shares
        return weights

    @cached_property
    def count(self) -> float:
        """The number of cells that speak of the noise variance."""
        return len(self.values) + (float(np.sum(self.censoring.counts - 1)) if self.censoring else 0)

    @cached_property
    def measured(self) -> Array:
        """The number of cells in each row that are not censored."""
        if not self.censoring:
            return self.layout.counts
        return self.layout.counts - np.bincount(
            self.cells[self.censoring.cells].ravel(), None, self.layout.size
        )

    @cached_property
    def floors(self) -> Array:
        """The least that the entries of each row can be, as a column."""
        bounded = np.array([[group.modes[0] in self.nonnegative] for group in self.layout.groups])
        return self.layout.by_row(np.where(bounded, 0, -np.inf))

    @property
    def is_nonnegative(self) -> bool:
        """Whether the bounds on the factors keep every cell at or above zero."""
        return len(self.nonnegative) == self.layout.order

    @property
    def can_turn(self) -> bool:
        """Whether these are the free factors of a matrix, which the cells fix only up to a turn."""
        return self.layout.order == 2 and not self.nonnegative

    @property
    def sign_carrier(self) -> Group | None:
        """The first factor that can change the sign of a component, if any can."""
        free = (each for each in self.layout.groups if each.modes[0] not in self.nonnegative)
        return min((each for each in free if len(each.modes) % 2), key=lambda each: each.modes, default=None)

    @cached_property
    def fibres(self) -> Array:
        return kernels.run_bounds(self.cells, self.layout.order - 1)

    @cached_property
    def weighted_values(self) -> Array:
        return self.weights * self.values

    @cached_property
    def total_squares(self) -> float:
        return float(self.weighted_values @ self.values)

    @cached_property
    def log_weights(self) -> float:
        weights, offset = self.noise.weights, 0.0
        if self.censoring:
            weights, offset = np.delete(weights, self.censoring.cells), self.censoring.offsets.sum()
        return float(np.log(weights[weights != 1]).sum() + offset)

    def prior(self, rows: Array, spreads: Array) -> Prior:
        if self.learned:
            return Prior.learned(self.layout, rows, spreads, self.orders)
        return Prior.ridge(self.layout, rows)

    def order_along(self, mode: int) -> Order | None:
        return next((order for order in self.orders if order.mode == mode), None)

    def lines(self, mode: int, chosen: Array | slice = slice(None)) -> Fibres:
        """Return the fibres of some cells along an unshared mode, spaced as its labels are."""
        return lines_along(self.layout, self.cells[chosen], self.labels, mode)

    def with_orders(self, orders: tuple[Order, ...]) -> Problem:
        """Give each slice of an ordered mode a row, in that order, whether or not it has a cell."""
        layout = self.layout.with_slices({order.mode: order.slices for order in orders})
        rows, levels = layout.rows_of(self.layout), np.ones(layout.size)
        for old, new in zip(self.layout.groups, layout.groups, strict=True):
            levels[new.rows] = np.exp(np.log(self.noise.levels[old.rows]).mean())
        levels[rows] = self.noise.levels
        noise = self.noise._replace(levels=levels)
        return replace(self, layout=layout, cells=rows[self.cells], noise=noise, orders=orders)

    def with_noise(self, noise: Noise) -> Problem:
        """Scale uneven weights so that the weighted values have unit size, as a fixed ridge expects."""
        if not noise.is_even:
            noise = noise.times(float(noise.weights @ self.values**2) / len(self.values), self.layout)
        return replace(self, noise=noise)

    def evenly_weighted(self) -> Problem:
        """Give every measurement the same weight, unless its variance is known."""
        if self.noise.known:
            return self
        weights = np.ones(len(self.values)) if self.replicates is None else 1.0 * self.replicates.counts
        return replace(self, noise=Noise(np.ones(self.layout.size), weights))

    def subset(self, chosen: Array) -> Problem:
        """Keep some of the cells, each as one measurement, and all of the rows."""
        numbers = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        cells = self.cells.take(numbers, axis=0)
        return replace(
            self,
            layout=replace(self.layout, counts=self.layout.totals(cells, np.ones(len(cells))).astype(int)),
            cells=cells,
            values=self.values.take(numbers),
            noise=self.noise._replace(weights=self.noise.weights.take(numbers)),
            replicates=None,
            censoring=self.censoring and self.censoring.subset(chosen, len(self.values)),
        )

    def without(self, hidden: Array) -> Problem:
        """Leave out some of the cells, by number."""
        return self.subset(np.bincount(hidden, minlength=len(self.values)) == 0)

    def contract(self, table: Array, mode: int, values: Array | None = None, valued: int = 0) -> Array:
        """Add up, in each slice of ``mode``, the cells' weights times their other rows of ``table``.

        The first ``valued`` columns are also multiplied by ``values``.
        """
        values = self.values if values is None else values
        sums = kernels.contract(table, self.cells, self.fibres, self.weights, mode, values, valued)
        return sums[self.layout.group(mode).rows]

    def total_over(self, fitted: Array) -> float:
        """Return the values' total over that of a fit, with every slice in the unit of its noise."""
        scales = self.noise.at(self.cells) ** -0.5
        return float(scales @ self.values / max(scales @ fitted, 1e-100))

    def free_parameters(self, rank: int) -> float:
        """Count what plain least squares fits. A row cannot use more parameters than it has cells."""
        return float(self.layout.parameters(rank) - np.maximum(rank - self.layout.counts, 0).sum())

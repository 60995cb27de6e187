"""The least-squares problem in the engine's terms: stacked rows, unit scale and no empty slices."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tcbook import kernels
from tcbook.data.observations import Observations
from tcbook.model.cp import Model
from tcbook.model.layout import Layout

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimize Σ weights·(values − model)² + λ‖rows‖², with λ at ``ridge`` times the Bayes rule."""

    layout: Layout
    cells: Array
    values: Array
    weights: Array
    scale: float  # the root mean square of the data, by which the values are divided
    ridge: float = 1.0
    nonnegative: bool = False

    @classmethod
    def of(cls, observations: Observations) -> Problem:
        layout = Layout.of(observations)
        largest = float(np.abs(observations.values).max()) or 1.0  # first, so that squares cannot overflow
        values = observations.values / largest
        size = math.sqrt(values @ values / len(values)) or 1.0
        values /= size
        return cls(layout, layout.cells(observations.index), values, np.ones(len(values)), largest * size)

    def empty_model(self) -> Model:
        return Model(np.zeros((self.layout.size, 0)), np.zeros(0))

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def weighted(self, weights: Array) -> Problem:
        return replace(self, weights=weights / weights.mean())

    def subset(self, chosen: Array) -> Problem:
        """Keep some of the cells, and all of the rows."""
        cells = self.cells[chosen]
        layout = replace(self.layout, counts=np.bincount(cells.ravel(), minlength=self.layout.size))
        return replace(
            self, layout=layout, cells=cells, values=self.values[chosen], weights=self.weights[chosen]
        )

    def linearize(self, model: Model) -> kernels.Linearization:
        return kernels.linearize(model.rows, self.cells, self.values, self.weights, model.signs)

    def spare_cells(self, rank: int) -> float:
        """Return the residual degrees of freedom. A row cannot use more parameters than it has cells."""
        used = self.layout.parameters(rank) - np.maximum(rank - self.layout.counts, 0).sum()
        return max(len(self.values) - used, 0.1 * len(self.values), 1)

    def penalty(self, rank: int, variance: float) -> float:
        """Return λ: the noise variance over the variance of a factor entry in data of unit size."""
        lengths = np.array(self.layout.lengths)
        imbalance = lengths.mean() / math.exp(np.log(lengths).mean())
        return self.ridge * variance * imbalance * rank ** (1 / self.layout.order)

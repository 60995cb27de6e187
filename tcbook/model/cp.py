"""The CP model: a sum of components, each a product of one entry from each of a cell's rows."""

from typing import NamedTuple

import numpy as np

from tcbook import kernels

Array = np.ndarray


class Model(NamedTuple):
    """Stacked factors and the sign of each component, which is +1 wherever a factor can carry it."""

    rows: Array
    signs: Array

    @property
    def rank(self) -> int:
        return len(self.signs)

    def select(self, components: Array) -> Model:
        return Model(self.rows[:, components], self.signs[components])

    def join(self, other: Model) -> Model:
        return Model(np.hstack([self.rows, other.rows]), np.concatenate([self.signs, other.signs]))

    def at(self, cells: Array) -> Array:
        return kernels.evaluate(self.rows, cells, self.signs)

    def times(self, factor: float, order: int) -> Model:
        return Model(self.rows * factor ** (1 / order), self.signs)

"""What a single fit and an average both say about cells: new ones, and those that were held out."""

from typing import NamedTuple

import numpy as np

from tcbook.model.holes import Fold

Array = np.ndarray


class Forecast(NamedTuple):
    """Predictions for holes of some ``shapes``, and signs of how large their errors will be.

    ``variance`` is that of the error, up to a factor, if the model is true. ``doubt`` measures in the data's
    units how unsure the fits are. ``clues`` has a column for anything else that may make a cell hard.
    """

    values: Array
    shapes: Array
    variance: Array
    doubt: Array
    clues: Array

    def where(self, chosen: Array) -> Forecast:
        return Forecast(*(array[chosen] for array in self))

    @classmethod
    def joined(cls, parts: list[Forecast]) -> Forecast:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Held(NamedTuple):
    """Observed cells by number, the fold and the piece that hid each, and what was forecast without them."""

    cells: Array
    folds: Array
    pieces: Array
    forecast: Forecast

    @classmethod
    def of(cls, folds: list[Fold], forecast: Forecast) -> Held:
        cells, _, pieces = map(np.concatenate, zip(*folds, strict=True))
        numbers = np.repeat(np.arange(len(folds)), [len(fold.cells) for fold in folds])
        return cls(cells, numbers, pieces, forecast)

    def where(self, chosen: Array) -> Held:
        return Held(self.cells[chosen], self.folds[chosen], self.pieces[chosen], self.forecast.where(chosen))


def effective_count(pieces: Array, losses: Array) -> float:
    """Count the pieces by Kish's rule: where a few hold most of the loss, only they are evidence."""
    totals = np.bincount(np.unique_inverse(pieces).inverse_indices, losses)
    return float(1 / np.sum((totals / totals.sum()) ** 2)) if totals.any() else 1.0

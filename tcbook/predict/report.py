"""The error to expect in holes of each kind, beside that of the plain baselines."""

import math
from typing import NamedTuple

import numpy as np

from tcbook.model.problem import Problem
from tcbook.predict.baselines import Baselines
from tcbook.predict.calibration import Calibration
from tcbook.predict.predictor import Predictor

Array = np.ndarray
_MOST_FOLDS = 5  # for each kind of hole


class Errors(NamedTuple):
    """Root mean squares in the data's units. Interpolation is along the ``mode`` that suits it best."""

    ours: float
    slice_means: float
    interpolation: float = math.nan
    mode: int = 0


def held_out_errors(predictor: Predictor) -> dict[str, Errors]:
    """Return those for cells, and for fibres and empty slices if holes come as such."""
    source, calibration = predictor.source, predictor.calibration
    kinds, in_slice = {"cells": {0: 1.0}}, 2 ** len(source.holes.fibres)
    if fibres := {shape: share for shape, share in enumerate(source.holes.shares()[1:in_slice], 1) if share}:
        kinds["fibres"] = fibres
    if not source.problem.layout.counts.all():
        kinds["slices"] = {in_slice: 1.0}
    problem, found = source.problem.with_orders(predictor.plan.orders), {}
    modes = [order.mode for order in problem.orders]
    for name, shares in kinds.items():
        squares = [_mean_squares(problem, calibration, calibration.like(shape)) for shape in shares]
        ours, means, *lines = source.problem.scale * np.sqrt(np.average(squares, 0, list(shares.values())))
        found[name] = Errors(ours, means, *min(zip(lines, modes, strict=True), default=()))
    return found


def _mean_squares(problem: Problem, calibration: Calibration, alike: Array) -> Array:
    """Return our mean squared error on some held-out cells, then each baseline's."""
    held = calibration.held
    if not alike.any() or len(problem.values) < 2:
        return np.full(2 + len(problem.orders), math.inf)
    squares = []
    for fold in np.unique(held.folds[alike])[:_MOST_FOLDS]:
        hidden, own = held.cells[held.folds == fold], alike & (held.folds == fold)
        guesses = Baselines(problem.without(hidden)).at(problem.cells[held.cells[own]])
        measured = calibration.measured[own]
        squares.append((np.where(np.isnan(guesses), guesses[:, :1], guesses) - measured[:, None]) ** 2)
    return np.r_[np.mean(calibration.errors[alike] ** 2), np.concatenate(squares).mean(axis=0)]

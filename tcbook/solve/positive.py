"""A fit with positive factors, for data that is never negative and whose noise rivals its size.

There, that a mean is small and positive says much, and a Gaussian prior cannot use it. Each factor entry gets
a gamma prior, and each cell counts as so many events that a Poisson law gives it its own variance.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from tcbook import kernels, progress
from tcbook.model.cp import Model
from tcbook.model.problem import Problem

Array = np.ndarray
_SWEEPS = 120
_MOMENTUM = 0.85
_FREE_SWEEPS = 20  # before the components have parted, the prior would learn that all rows are alike


def fit_positive(problem: Problem, exposures: Array, rank: int, rng: np.random.Generator) -> Model:
    """Return the variational means, given that each value times its exposure is a count of events."""
    layout, cells = problem.layout, problem.cells
    exposed = replace(problem, noise=problem.noise._replace(weights=exposures))
    eventful, events = cells[problem.values > 0], (exposures * problem.values)[problem.values > 0]
    means = rng.gamma(5, size=(layout.size, rank))
    means *= (events.sum() / (exposures @ kernels.evaluate(means, cells))) ** (1 / layout.order)
    last, typical, prior_shapes = means, means.copy(), np.ones(len(layout.groups))
    for sweep in range(_SWEEPS):
        progress.tick()
        if sweep > _FREE_SWEEPS:  # momentum, as surplus components fade slowly
            pace = np.clip(means / last, 0.5, 2) ** _MOMENTUM
            last, means, typical = means, means * pace, typical * pace
        else:
            last = means.copy()
        for number, group in enumerate(layout.groups):
            # The components share each event out by their geometric means.
            rates = events / (kernels.evaluate(typical, eventful) + 1e-300)
            shares = (typical * kernels.pull_back(typical, eventful, rates))[group.rows]
            own, prior_shape = means[group.rows], prior_shapes[number]
            shapes, exposure = (
                prior_shape + shares,
                sum(exposed.contract(means, mode) for mode in group.modes),
            )
            # A factor that several modes share would overshoot with a whole step.
            own *= (shapes / (own * (prior_shape / own.mean(axis=0) + exposure))) ** (1 / len(group.modes))
            typical[group.rows] = own * np.exp(special.digamma(shapes)) / shapes + 1e-100
            if sweep > _FREE_SWEEPS:
                spreads = np.log(own.mean(axis=0)) - np.log(typical[group.rows]).mean(axis=0)
                prior_shapes[number] = _gamma_shape(np.average(spreads, weights=shares.sum(axis=0)))
    return Model(means, np.ones(rank))


def _gamma_shape(spread: float) -> float:
    """Return the shape at which the log of the mean exceeds the mean log by ``spread``, to within 2%."""
    return (3 - spread + math.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)

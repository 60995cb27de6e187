"""The errors that correlated noise leaves in the rows, by passing draws of it through the linearized fit."""

import math

import numpy as np

from tcbook import kernels, progress
from tcbook.infer.forms import Form
from tcbook.model.correlation import Correlation
from tcbook.model.cp import Model
from tcbook.model.fibres import Fibres
from tcbook.solve.noise_estimate import estimate_noise
from tcbook.solve.solution import Solution

Array = np.ndarray
_AT_ONCE = 16
_FEWEST, _MOST = 64, 1024  # draws, which fix a standard error to within 9% and 2%
_WORK = 4e7  # cells or parameters, times draws


def forces(model: Model, cells: Array, sizes: Array, correlation: Correlation, lines: Fibres) -> Array:
    """Return (rows, rank, k) columns F, such that FFᵀ is the covariance of Jᵀ times correlated errors."""
    rounds = int(np.clip(_WORK / max(len(cells), 4 * model.rows.size), _FEWEST, _MOST)) // _AT_ONCE
    rng, sizes, pulls = np.random.default_rng(0), sizes[:, None] / math.sqrt(rounds * _AT_ONCE), []
    for _ in range(rounds):
        progress.tick()
        drawn = sizes * correlation.draw(lines, _AT_ONCE, rng)
        pulls.append(kernels.pull_back(model.rows, cells, drawn, model.signs))
    return np.concatenate(pulls, axis=2)


def correlated_errors(solution: Solution, correlation: Correlation, inverse: Form, leverage: float) -> Array:
    """Return columns C, such that CCᵀ is the covariance that this part of the noise adds."""
    problem, estimate = solution.problem, estimate_noise(solution)
    squares = estimate.variance * problem.noise.weights / estimate.noise.weights
    sizes = np.sqrt(problem.weights * squares)
    pulls = forces(solution.model, problem.cells, sizes, correlation, problem.lines(correlation.mode))
    errors = inverse.times(pulls)
    # The fit follows correlated noise more closely than white, and so hides more of it from the residuals.
    # What it takes out is itself less correlated than the noise, which about doubles the loss.
    absorbed = np.vdot(pulls, errors) / squares.sum()
    share = correlation.share * (max(1 - leverage, 0.5) / max(1 - absorbed, 0.5)) ** 2
    return errors.reshape(-1, errors.shape[2]) * math.sqrt(share)

"""Errors for many holes at once, which go together as the held-out errors do.

Each error is a sum of effects: its own, one for each of its fibres and slices, and one for each window that
holds it along an ordered mode. The products of held-out errors that share an effect give that effect's size.
"""

import itertools

import numpy as np
from scipy import special

from tcbook.model.fibres import keys
from tcbook.model.problem import Problem
from tcbook.predict.calibration import Calibration

Array = np.ndarray
_WINDOWS = (3, 8, 25)  # in slices; no edge of one is often an edge of another
_MOST_SHARED = 0.99


def _groupings(problem: Problem, cells: Array) -> list[Array]:
    """Return, for each kind of effect, a key that is equal for the cells that share one."""
    layout, modes = problem.layout, list(range(problem.layout.order))
    found = [keys(layout, cells, [mode]) for mode in modes]
    found += [keys(layout, cells, modes[:mode] + modes[mode + 1 :]) for mode in modes]
    for order, width in itertools.product(problem.orders, _WINDOWS):
        if 2 * width <= len(order.places):
            coarse = cells.copy()
            coarse[:, order.mode] -= (cells[:, order.mode] - layout.group(order.mode).rows.start) % width
            found.append(keys(layout, coarse, modes))
    return found


def _numbered(grouping: Array) -> Array:
    """Number the distinct keys from 0."""
    return np.unique_inverse(grouping).inverse_indices


def _pairs(numbers: Array, entries: Array) -> float:
    """Add up the products of the entries of each two cells that have one number."""
    return float(np.sum(np.bincount(numbers, entries) ** 2) - entries @ entries)


def shared_variances(problem: Problem, calibration: Calibration, alike: Array) -> Array:
    """Return the share of the errors' variance that each kind of effect has, by least squares on products."""
    from scipy.optimize import nnls

    held = calibration.held.where(alike)
    # Large errors count for more, as they do in a total, but a slice's units do not.
    scales = np.sqrt(problem.weights[held.cells])
    errors, sizes = scales * calibration.errors[alike], scales * calibration.sizes(held.forecast)
    sizes *= np.linalg.norm(errors) / np.linalg.norm(sizes)
    groupings = _groupings(problem, problem.cells[held.cells])
    groups = [_numbered(held.folds * len(errors) + _numbered(each)) for each in groupings]
    overlaps = np.empty((len(groups), len(groups)))
    for a, b in itertools.combinations_with_replacement(range(len(groups)), 2):
        overlaps[a, b] = overlaps[b, a] = _pairs(_numbered(groups[a] * len(errors) + groups[b]), sizes)
    lower = np.linalg.cholesky(overlaps + (sizes @ sizes + 1e-300) * 1e-3 * np.eye(len(groups)))
    shares = nnls(lower.T, np.linalg.solve(lower, [_pairs(each, errors) for each in groups]))[0]
    return shares / max(1, shares.sum() / _MOST_SHARED)


def draw_scores(
    problem: Problem, calibration: Calibration, cells: Array, shape: int, count: int, rng: np.random.Generator
) -> Array:
    """Return (count, cells) errors over their sizes, for holes of one shape. Equal cells get equal errors."""
    alike = calibration.like(shape)
    if not alike.any():
        return np.full((count, len(cells)), np.nan)
    shares, normal = shared_variances(problem, calibration, alike), np.zeros((count, len(cells)))
    groupings = [*_groupings(problem, cells), keys(problem.layout, cells, list(range(cells.shape[1])))]
    for share, grouping in zip([*shares, 1 - shares.sum()], groupings, strict=True):
        if share > 0:
            numbers = _numbered(grouping)
            for row in normal:
                row += (np.sqrt(share) * rng.standard_normal(numbers.max() + 1))[numbers]
    # The sum is normal. Reading the held-out scores at the same quantile gives it their skew and tails.
    scores = np.sort(calibration.scores[alike] - calibration.scores[alike].mean()) * calibration.allowance(
        alike
    )
    places = special.ndtr(normal, out=normal)
    places *= len(scores)
    return scores[np.minimum(places.astype(np.intp), len(scores) - 1)]

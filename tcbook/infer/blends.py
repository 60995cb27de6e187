"""The doubt that a component is one and not several, too much alike for the noise to let the fit part them.

If K components each take a random share of every entry of their sum, they differ from that sum only in how
the modes interact. The size of that difference follows from K and the sum's own factors, so the residuals can
rule a K out. They do so at once for a strong component, or for one whose factors have no mean.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from tcbook.model.cp import Model
from tcbook.model.fibres import keys
from tcbook.solve.normal_equations import diagonal
from tcbook.solve.solution import Solution

Array = np.ndarray
_OTHERS = np.arange(6)  # K - 1, all equally likely beforehand
_MOST_HIDDEN = 0.25  # of the residuals' squares; more than that is misfit, for the search to find
_UNMISSABLE = 50  # noise variances for each row: the search finds components that are worth far less


class Blends(NamedTuple):
    """The chance that each component is a blend, and the squared errors to expect of that.

    ``cells`` evaluates to those of cells. ``entries`` has those of the stacked unit factors, and ``weights``
    the relative ones of the weights.
    """

    chances: Array
    cells: Model
    entries: Array
    weights: Array


def blends(solution: Solution, supported: Array) -> Blends:
    """A component that is not ``supported`` could be noise, and is allowed for as such."""
    layout, (rows, signs) = solution.problem.layout, solution.model
    norms, unit = layout.norms(rows), layout.unit_columns(rows)
    cosines = layout.by_group(unit[:, :, None] * unit[:, None, :])
    # The share of each column's square that its mean does not account for.
    squares = layout.by_group(rows**2 + diagonal(solution.spreads)) + 1e-300
    uneven = np.maximum(1 - layout.by_group(rows) ** 2 / layout.sizes[:, None] / squares, 0)
    # In a nearly constant column, the parts of a small entry differ almost as much as those of a large one.
    evenness, typical = map(layout.by_row, ((1 - uneven) ** 2 / 2, norms / np.sqrt(layout.sizes)[:, None]))
    spans = Model(np.sign(rows) * np.abs(rows) ** (1 - evenness) * typical**evenness, signs)

    hidden = _interactions(uneven.repeat(layout.sharing, axis=0))
    worth = (
        layout.by_group(rows**2 * diagonal(solution.blocks))[0] / layout.sharing[0] ** 2 / solution.variance
    )
    chances, others, shortfalls = np.zeros((3, solution.rank))
    # Parts that differ by more than their sum's size are not alike. A large difference is no secret.
    most = min(_UNMISSABLE * layout.size, len(solution.problem.values)) * solution.problem.learned
    for component in supported[((hidden < 1) & (hidden * worth < most))[supported]]:
        own = spans.select(np.array([component])).at(solution.problem.cells)
        seen, precision = _other_parts(
            solution, own, uneven[:, component], np.sum(cosines[:, component] ** 2, axis=1)
        )
        # Unequal parts count as a fraction, which is believed only where the residuals clearly show it.
        counts = np.r_[_OTHERS, np.clip(seen, 0, _OTHERS[-1])]
        costs = precision * (counts - seen) ** 2 + np.r_[0 * _OTHERS, 3**2]
        odds = special.softmax(-costs / 2)
        chances[component], others[component] = odds @ (counts > 0), odds @ counts
        shortfalls[component] = odds @ (counts / (1 + counts)) ** 2

    excess = others @ (hidden * worth) / (_MOST_HIDDEN * len(solution.problem.values))
    others /= max(excess, 1)
    # A part that has no component of its own is shared out among all those that resemble it.
    nearby, shortfalls = ((np.abs(cosines).mean(axis=0) * each).max(axis=1) for each in (others, shortfalls))
    entries = (spans.rows / layout.by_row(norms)) ** 2 * layout.by_row(nearby * uneven)
    return Blends(chances, Model(spans.rows**2, others * hidden).select(others > 0), entries, shortfalls)


def _interactions(shares: Array) -> Array:
    """Add up the products of two or more of the modes' shares."""
    return np.prod(1 + shares, axis=0) - 1 - shares.sum(axis=0)


def _other_parts(solution: Solution, own: Array, uneven: Array, overlaps: Array) -> tuple[float, float]:
    """Return K - 1 for one component, and its precision, from the errors that a fibre's cells share."""
    problem, layout = solution.problem, solution.problem.layout
    pulls, masses = (problem.weights * own * each / solution.variance for each in (solution.residuals, own))
    shares, overlaps = (layout.by_row(each)[problem.cells[0]] for each in (uneven, overlaps))
    total, precision = 0.0, 1e-100
    leverages = solution.row_uncertainty(problem.cells) * problem.weights[:, None]
    for mode in range(layout.order):
        if problem.noise.correlation and problem.noise.correlation.mode == mode:
            continue
        others = [other for other in range(layout.order) if other != mode]
        fibres = np.unique_inverse(keys(layout, problem.cells, others)).inverse_indices
        # Products of two cells of a fibre, and what they would be for a shared relative error of variance 1.
        found, unit = (
            np.bincount(fibres, each) ** 2 - np.bincount(fibres, each**2) for each in (pulls, masses)
        )
        # The fit has taken its part of each fibre's sum, through all components that resemble this one there.
        taken = leverages[:, others].sum(axis=1) * overlaps[mode] / solution.rank
        step, mass, lost = (
            _interactions(shares[others]),
            np.bincount(fibres, masses),
            np.bincount(fibres, taken),
        )
        found += np.minimum(lost, 1) * mass - np.bincount(fibres, taken * masses)
        trust = 1 / (1 + step * mass) ** 2
        squares = np.bincount(fibres, pulls**2) ** 2 - np.bincount(fibres, pulls**4)
        slope, variance = (
            step * trust @ (unit * np.maximum(1 - lost, 0)),
            2 * trust**2 @ np.maximum(squares, unit) + 1e-100,
        )
        total, precision = total + slope * (trust @ found) / variance, precision + slope**2 / variance
    return total / precision, precision

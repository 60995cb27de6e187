"""Estimates and their spread in the data's units, with what surplus components add to the doubt."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.infer.blends import blends
from tcbook.infer.covariance import Covariance, Spread
from tcbook.model.cp import Model
from tcbook.model.layout import Layout
from tcbook.solve.fitted import Fitted, spread_out
from tcbook.solve.normal_equations import diagonal

Array = np.ndarray


class Numbers(NamedTuple):
    """The arguments of an Estimate."""

    value: Array
    standard_error: Array
    degrees: Array


def match_components(layout: Layout, model: Model, other: Model) -> tuple[Array, Array]:
    """Pair the most similar components of two models, none used twice."""
    from scipy.optimize import linear_sum_assignment

    first, second = layout.unit_columns(model.rows), layout.unit_columns(other.rows)
    cosines = layout.by_group(first[:, :, None] * second[:, None, :])
    return linear_sum_assignment(-np.abs(cosines ** layout.sharing[:, None, None]).prod(axis=0))


class Inference:
    """Standard errors for one fit, given its ``rivals`` and its weakly linked ``parts``.

    The sandwich sees one minimum at one rank. So the squared gap to the farthest rival is added to every
    variance, and a component that some rival does without counts as unknown.
    """

    def __init__(self, fitted: Fitted, rivals: list[Model], parts: Array | None) -> None:
        self.fitted, self.solution, self.rank = fitted, fitted.solution, fitted.rank
        self._layout, self._scale, self._rivals = fitted.layout, fitted.scale, rivals
        pairs = [match_components(self._layout, self.solution.model, rival) for rival in rivals]
        self.supported = reduce(np.intersect1d, (ours for ours, _ in pairs), np.arange(self.solution.rank))
        self._counterparts = [
            rival.select(theirs[np.isin(ours, self.supported)]).rows
            for rival, (ours, theirs) in zip(rivals, pairs, strict=True)
        ]
        if self.solution.rank:
            self.covariance, self.blends = (
                Covariance(self.solution, parts),
                blends(self.solution, self.supported),
            )

    def entries(self, positions: Array, best: Array | None = None) -> Numbers:
        """Gaps are taken from the ``best`` estimate if that is another one, and this fit is then a rival."""
        cells, known = self._layout.known_cells(positions)
        value = self.solution.model.at(cells)
        if not len(self.supported):
            variance, degrees = self._nothing_found(np.ones(len(cells)))
        else:
            variance, degrees = self.covariance.of_cells(cells)
        centre = value if best is None else (best if known is None else best[known]) / self._scale
        variance += self._squared_gap(value, centre, lambda model: model.at(cells), self._blended(cells))
        return Numbers(
            spread_out(self._scale * value, known, np.nan),
            spread_out(self._scale * np.sqrt(variance), known, np.inf),
            spread_out(degrees, known, 1.0),
        )

    def _blended(self, cells: Array) -> Array:
        return self.blends.cells.at(cells) if self.solution.rank and self.blends.cells.rank else np.zeros(1)

    def _squared_gap(
        self, own: Array, centre: Array, answer: Callable[[Model], Array], foreseen: Array
    ) -> Array:
        """Return that to the farthest rival, or the one ``foreseen`` to rivals that the noise hides."""
        squares = (
            (centre - each) ** 2 for each in chain([self.solution.shortfall * own], map(answer, self._rivals))
        )
        return reduce(np.maximum, squares, foreseen)

    def undetermined(self, positions: Array) -> Array:
        """Mark the cells that the data leave free."""
        cells, known = self._layout.known_cells(positions)
        free = self.covariance.undetermined(cells) if self.solution.rank else np.zeros(len(cells))
        return spread_out(free, known, True).astype(bool)

    def _nothing_found(self, sizes: Array) -> Spread:
        """With no component found, all that is known of the signal is that it is no larger than the data."""
        return Spread(np.mean(self.solution.problem.values**2) * sizes**2, np.full(len(sizes), np.inf))

    def sums(self, coefficients: Array, positions: Array, best: Array | None = None) -> Numbers:
        """Return the sums with each row of the (k, m) ``coefficients``."""
        model = self.solution.model
        cells, known = self._layout.known_cells(positions)
        unknown: Any = np.zeros(len(coefficients), dtype=bool)
        if known is not None:
            unknown, coefficients = coefficients[:, ~known].any(axis=1), coefficients[:, known]
        value = coefficients @ model.at(cells)
        if not len(self.supported):
            variance, degrees = self._nothing_found(np.abs(coefficients).sum(axis=1))
        else:
            gradients = []
            for row in coefficients:
                used = np.flatnonzero(row)
                gradient = kernels.pull_back(model.rows, cells[used], row[used], model.signs)
                gradients.append(sparse.csr_array(gradient.reshape(1, -1)))
            variance, degrees = self.covariance.of_gradients(sparse.vstack(gradients, format="csr"))
            variance[coefficients[:, self.covariance.between_parts(cells)].any(axis=1)] = np.inf
        centre, blended = (
            value if best is None else best / self._scale,
            coefficients**2 * self._blended(cells),
        )
        variance += self._squared_gap(
            value, centre, lambda model: coefficients @ model.at(cells), blended.sum(axis=1)
        )
        value[unknown], variance[unknown] = np.nan, np.inf
        return Numbers(self._scale * value, self._scale * np.sqrt(variance), degrees)

    def row_spread(self, mode: int) -> Spread:
        """Return the covariance of each row of the unit factor, and each entry's degrees of freedom."""
        group, size, kept = self._layout.group(mode), self._layout.shape[mode], self.supported
        covariance, degrees = np.zeros((size, self.rank, self.rank)), np.ones((size, self.rank))
        diagonal(covariance)[:] = np.inf
        if len(kept):
            found = self.covariance.of_unit_rows(mode)
            blocks = found.variance[:, kept[:, None], kept]
            foreseen, gap = self.blends.entries[group.rows][:, kept], np.zeros(())
            if self._rivals:
                own = self.fitted.unit_factor(mode)[group.slices][:, kept]
                others = (self._layout.unit_columns(rows)[group.rows] for rows in self._counterparts)
                gap = _largest(own - other * np.sign((own * other).sum(axis=0)) for other in others)
                blocks += gap[:, :, None] * gap[:, None, :]
            diagonal(blocks)[:] += np.maximum(foreseen - gap**2, 0)
            covariance[np.ix_(group.slices, kept, kept)] = blocks
            degrees[np.ix_(group.slices, kept)] = found.degrees[:, kept]
        return Spread(covariance, degrees)

    def weights(self) -> Numbers:
        value, kept = self.fitted.signed_weights(), self.supported
        error, degrees = np.full(self.rank, np.inf), np.ones(self.rank)
        if len(kept):
            found, sizes = self.covariance.of_log_strengths(), np.abs(value[kept])
            # Averaging over a column's doubtful direction shortens it. Its expected length counts as a rival.
            rows, spreads = self.solution.model.rows, diagonal(self.solution.spreads)
            matched = self.solution.model.times(self.solution.shortfall, self._layout.order).rows
            others = [np.sqrt(rows**2 + spreads)[:, kept], matched[:, kept], *self._counterparts]
            gap = _largest(sizes - self._scale * self._layout.strengths(other) for other in others)
            error[kept], degrees[kept] = (
                np.hypot(sizes * np.sqrt((found.variance + self.blends.weights)[kept]), gap),
                found.degrees[kept],
            )
        return Numbers(value, error, degrees)


def _largest(gaps: Iterable[Array]) -> Array:
    """Return the gap of largest size in each place, or zero if there is none."""
    return reduce(
        lambda first, second: np.where(np.abs(first) > np.abs(second), first, second), gaps, np.zeros(())
    )

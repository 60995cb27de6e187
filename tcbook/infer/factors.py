"""The errors of factors and weights: the sandwich, and the gap to the farthest rival."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from tcbook.infer.components import REPLICATED, congruences, cosines, lined_up
from tcbook.infer.covariance import Spread
from tcbook.infer.inference import Inference, Numbers
from tcbook.solve.normal_equations import diagonal

Array = np.ndarray
_BENDING = 4.5  # standard errors; where so many reach from one component to another, the fit is not linear


class FactorInference:
    """A component that some peer does without counts as unknown."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._layout, self._model = (
            inference,
            inference.fitted.layout,
            inference.solution.model,
        )
        self._unit = self._layout.unit_columns(self._model.rows)
        # Whoever gives a rank too low asks for blends. The halves then show how firm those are.
        # A singular vector is a blend by definition.
        self._blending = not (inference.rivals.is_held_back or inference.solution.problem.can_turn)
        self._peers, self._halves = (
            [lined_up(self._layout, self._model, each) for each in rivals if len(inference.supported)]
            for rivals in (inference.rivals.peers, inference.rivals.halves)
        )

    @cached_property
    def replicated(self) -> int | None:
        """The number of components that every half finds again, if the halves were called for."""
        if not self._halves:
            return None
        found = (np.diag(congruences(self._layout, self._model.rows, rows)) for rows in self._halves)
        return int(np.sum(reduce(np.minimum, found) > REPLICATED))

    @cached_property
    def _sandwiches(self) -> list[Spread]:
        return [self._inference.covariance.of_unit_rows(group.modes[0]) for group in self._layout.groups]

    def _sandwich(self, mode: int) -> Spread:
        return next(
            each
            for each, group in zip(self._sandwiches, self._layout.groups, strict=True)
            if mode in group.modes
        )

    @cached_property
    def _gaps(self) -> Array:
        """The gap to the farthest rival, for each entry of the stacked unit factors."""
        layout = self._layout
        variances = np.vstack([diagonal(each.variance) for each in self._sandwiches])
        known = np.isfinite(variances)
        foreseen = layout.by_group(np.where(known, variances, 0))
        gaps = [self._unit - layout.unit_columns(rows) for rows in self._peers]
        moves = [self._unit - layout.unit_columns(rows) for rows in self._halves]
        if moves:
            squares = np.mean(np.square(moves), axis=0)
            excess = layout.by_row(_unforeseen(layout.by_group(known * squares), foreseen))
            gaps.append(np.copysign(np.sqrt(squares * excess), _largest(moves)))
        return _largest([np.zeros(variances.shape), *gaps, *self._towards_alike(foreseen)])

    def _towards_alike(self, variances: Array) -> Iterator[Array]:
        """Components that are alike can trade parts, far beyond where their standard errors would stop."""
        layout, rows = self._layout, self._model.rows
        # What the noise would give a component on its own is no trade.
        solution = self._inference.solution
        alone = (
            solution.variance
            * layout.by_group(1 / diagonal(solution.blocks + solution.penalties + 1e-300))
            / layout.norms(rows) ** 2
        )
        alike, doubts = cosines(layout, rows, rows), layout.sharing @ np.maximum(variances - alone, 0)
        doubts = np.maximum.outer(doubts, doubts) + 1e-300
        distances = np.sort(2 - 2 * np.abs(alike).repeat(layout.sharing, axis=0), axis=0) + 1e-12
        # To be alike in all modes but one is enough: a matrix's factors can turn freely.
        bent = 1 / (1 + np.minimum(distances[:-1].sum(axis=0) / (_BENDING**2 * doubts), 1e100) ** 2)
        steps = bent * np.minimum(2 * np.sqrt(doubts / distances.sum(axis=0)), 0.6)
        steps *= np.prod(1 - distances[:-1] / 2, axis=0)
        for other in range(self._model.rank * solution.problem.learned):
            signs = layout.by_row(np.sign(alike[:, other]))
            yield steps[other] * (self._unit - signs * self._unit[:, [other]])

    def row_spread(self, mode: int) -> Spread:
        """Return the covariance of each row of the unit factor, and each entry's degrees of freedom."""
        inference, group, size = self._inference, self._layout.group(mode), self._layout.shape[mode]
        covariance, degrees = (
            np.zeros((size, inference.rank, inference.rank)),
            np.ones((size, inference.rank)),
        )
        diagonal(covariance)[:] = np.inf
        if len(kept := inference.supported):
            found, gap = self._sandwich(mode), self._gaps[group.rows][:, kept]
            blocks = found.variance[:, kept[:, None], kept] + gap[:, :, None] * gap[:, None, :]
            diagonal(blocks)[:] += np.maximum(
                self._blending * inference.blends.entries[group.rows][:, kept] - gap**2, 0
            )
            covariance[np.ix_(group.slices, kept, kept)] = blocks
            degrees[np.ix_(group.slices, kept)] = found.degrees[:, kept]
        return Spread(covariance, degrees)

    def of_sums(self, pulls: Array, mode: int) -> tuple[Array, Array]:
        """Return the variance of weighted sums of a factor's rows, and that of independent rows."""
        group, rows, covariance = self._layout.group(mode), self._model.rows, self._inference.covariance
        stacked = np.zeros((len(pulls), self._layout.size))
        stacked[:, group.rows] = pulls
        gradients = sparse.csr_array(sparse.kron(stacked, sparse.eye_array(self._model.rank)))
        whole = covariance.of_scaled_rows(gradients, stacked @ rows, mode).variance / np.sum(
            rows[group.rows] ** 2, axis=0
        )
        used, gaps = pulls.any(axis=0), self._gaps[group.rows]
        apart = pulls[:, used] ** 2 @ diagonal(self._sandwich(mode).variance)[used]
        whole += np.maximum((pulls @ gaps) ** 2 - pulls**2 @ gaps**2, 0)
        return np.where(np.isfinite(apart), whole, np.inf), apart

    def weights(self) -> Numbers:
        inference, layout, solution = self._inference, self._layout, self._inference.solution
        value, error, degrees = (
            inference.fitted.signed_weights(),
            np.full(inference.rank, np.inf),
            np.ones(inference.rank),
        )
        if len(kept := inference.supported):
            found, sizes = inference.covariance.of_log_strengths(), layout.strengths(self._model.rows)
            variance = sizes**2 * (found.variance + self._blending * inference.blends.weights)
            # Averaging over a column's doubtful direction shortens it. Its expected length counts as a rival.
            expected = np.sqrt(self._model.rows**2 + diagonal(solution.spreads))
            gaps = [sizes - layout.strengths(rows) for rows in (expected, *self._peers)]
            gaps.append(sizes * (1 - solution.shortfall))
            if self._halves:
                squares = np.mean([(sizes - layout.strengths(rows)) ** 2 for rows in self._halves], axis=0)
                gaps.append(np.sqrt(squares * _unforeseen(squares, variance)))
            error[kept] = inference.fitted.scale * np.sqrt(variance + _largest(gaps) ** 2)[kept]
            degrees[kept] = found.degrees[kept]
        return Numbers(value, error, degrees)


def _unforeseen(squares: Array, variances: Array) -> Array:
    """Return the share of the halves' squared gaps beyond our variance, which noise alone gives them."""
    return np.maximum(1 - variances / (squares + 1e-300), 0)


def _largest(gaps: Iterable[Array]) -> Array:
    return reduce(lambda first, second: np.where(np.abs(first) > np.abs(second), first, second), gaps)

"""Cells and sums with their spread in the data's units, and with what rival fits add to the doubt."""

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tcbook import kernels
from tcbook.infer.blends import Blends, blends
from tcbook.infer.components import match_components
from tcbook.infer.covariance import Covariance, Spread
from tcbook.infer.inverses import BlockInverse
from tcbook.infer.singular import SingularCovariance
from tcbook.model.cp import Model
from tcbook.progress import showing
from tcbook.select.rivals import Rivals
from tcbook.solve.fitted import Fitted, spread_out

Array = np.ndarray


class Numbers(NamedTuple):
    """The arguments of an Estimate."""

    value: Array
    standard_error: Array
    degrees: Array
    bias: Array | None = None


class Inference:
    """Standard errors for the cells of one fit, given its ``rivals`` and its weakly linked ``parts``.

    The sandwich sees one minimum at one rank. So the squared gap to the farthest rival is added to every
    variance. Gaps are taken from the ``best`` estimate, if a method is given one.
    """

    def __init__(self, fitted: Fitted, rivals: Rivals, parts: Array | None) -> None:
        self.fitted, self.solution, self.rank, self.rivals = fitted, fitted.solution, fitted.rank, rivals
        self._layout, self._scale, self._parts = fitted.layout, fitted.scale, parts
        matched = (match_components(self._layout, self.solution.model, each)[0] for each in rivals.peers)
        self.supported = reduce(np.intersect1d, matched, np.arange(self.solution.rank))

    @cached_property
    def covariance(self) -> Covariance:
        with showing("Standard errors", self.rivals.shown):
            kind = SingularCovariance if self.solution.problem.can_turn else Covariance
            return kind(self.solution, self._parts, method=BlockInverse if self.rivals.is_sketch else None)

    @cached_property
    def blends(self) -> Blends:
        return blends(self.solution, self.supported)

    @cached_property
    def _freer(self) -> Inference | None:
        freer = self.rivals.freer
        return Inference(freer.fitted, freer, self._parts) if freer else None

    def entries(self, positions: Array, best: Array | None = None) -> Numbers:
        return self._allowing_for_bias(lambda each, centre: each._entries(positions, centre), best)

    def sums(self, coefficients: Array, positions: Array, best: Array | None = None) -> Numbers:
        """Return the sums with each row of the (k, m) ``coefficients``."""
        return self._allowing_for_bias(lambda each, centre: each._sums(coefficients, positions, centre), best)

    def _allowing_for_bias(
        self, answer: Callable[[Inference, Array | None], Numbers], best: Array | None
    ) -> Numbers:
        """A fit that is held back errs by its gap to the freer one, plus that one's error."""
        own = answer(self, best)
        if not self._freer:
            return own
        freer = answer(self._freer, None)
        bias = np.abs((own.value if best is None else best) - freer.value)
        # Its further components can leave it cells that only its prior determines.
        known = np.isfinite(freer.standard_error) & np.isfinite(own.standard_error)
        errors, degrees = np.where(known, freer[1:3], own[1:3])
        return Numbers(own.value, np.hypot(errors, bias), degrees, bias * known)

    def _entries(self, positions: Array, best: Array | None) -> Numbers:
        cells, known = self._layout.known_cells(positions)
        value = self.solution.model.at(cells)
        if not len(self.supported):
            variance, degrees = self._nothing_found(np.ones(len(cells)))
        else:
            variance, degrees = self.covariance.of_cells(cells)
        centre = value if best is None else (best if known is None else best[known]) / self._scale
        variance += self._squared_gap(value, centre, lambda model: model.at(cells), self._hidden(cells))
        return Numbers(
            spread_out(self._scale * value, known, np.nan),
            spread_out(self._scale * np.sqrt(variance), known, np.inf),
            spread_out(degrees, known, 1.0),
        )

    def _sums(self, coefficients: Array, positions: Array, best: Array | None) -> Numbers:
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
        centre, hidden = value if best is None else best / self._scale, self._hidden(cells)
        hidden = coefficients**2 @ hidden if np.ndim(hidden) else hidden
        variance += self._squared_gap(value, centre, lambda model: coefficients @ model.at(cells), hidden)
        value[unknown], variance[unknown] = np.nan, np.inf
        return Numbers(self._scale * value, self._scale * np.sqrt(variance), degrees)

    def _hidden(self, cells: Array) -> Array:
        """Return the variance of what the noise hides: parts of a blend, or components that fade."""
        solution = self.solution
        hidden = self.blends.cells.at(cells) if solution.rank and self.blends.cells.rank else np.zeros(())
        if not self.rivals.tail:
            return hidden
        return np.maximum(hidden, self._tail_variance * self._noise_variances(cells))

    def _noise_variances(self, cells: Array) -> Array:
        noise = self.solution.problem.noise._replace(known=None)
        return noise.variances(self._layout, cells, self.solution.model.at(cells), 0)

    @cached_property
    def _tail_variance(self) -> float:
        problem, weights = self.solution.problem, self.solution.problem.noise.weights
        return (
            self.rivals.tail
            * (weights @ self.solution.errors**2)
            / (weights @ self._noise_variances(problem.cells))
        )

    def _squared_gap(
        self, own: Array, centre: Array, answer: Callable[[Model], Array], hidden: Array
    ) -> Array:
        """Return that to the farthest rival, or the one to expect of those that are ``hidden``."""
        answers = chain([self.solution.shortfall * own], map(answer, self.rivals.peers))
        return reduce(np.maximum, ((centre - each) ** 2 for each in answers), hidden)

    def undetermined(self, positions: Array) -> Array:
        """Mark the cells that the data leave free."""
        cells, known = self._layout.known_cells(positions)
        free = self.covariance.undetermined(cells) if self.solution.rank else np.zeros(len(cells))
        return spread_out(free, known, True).astype(bool)

    def _nothing_found(self, sizes: Array) -> Spread:
        """With no component found, all that is known of the signal is that it is no larger than the data."""
        return Spread(np.mean(self.solution.problem.values**2) * sizes**2, np.full(len(sizes), np.inf))

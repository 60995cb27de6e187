"""The best guess at any cell, in the user's terms: one fit where that is enough, and an average elsewhere."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcbook.data.measurements import Measurements
from tcbook.data.observations import Observations
from tcbook.model.cp import Model
from tcbook.model.order import Order
from tcbook.predict import members
from tcbook.predict.average import Average, build_average
from tcbook.predict.calibration import Calibration
from tcbook.predict.draws import draw_scores
from tcbook.predict.ordering import Slices
from tcbook.predict.single import SingleFit
from tcbook.select.search import CHEAP_RANK
from tcbook.solve.fitted import spread_out
from tcbook.solve.solution import Solution

Array = np.ndarray


class Options(NamedTuple):
    """What `complete` was told. ``ordered`` is None if the evidence is to decide."""

    ordered: tuple[int, ...] | None
    rank_is_given: bool
    seed: int


class Plan(NamedTuple):
    """All that is learned for prediction, beyond the fit. No prediction is below ``floor``.

    An average ``of_noise`` only foresees correlated noise, so it is no better an estimate of the signal.
    Without an average, the ``pooled`` model predicts if there is one. It mixes the fit with positive ones.
    """

    floor: float = -np.inf
    orders: tuple[Order, ...] = ()
    average: Average | None = None
    of_noise: bool = False
    pooled: Model | None = None


def orderable_modes(observations: Observations) -> list[int]:
    """Every slice of an ordered mode gets a row of its own, so there may be no more of them than values."""
    unshared = (group[0] for group in observations.groups if len(group) == 1)
    return sorted(mode for mode in unshared if observations.shape[mode] <= len(observations))


def _has_misfit(single: SingleFit) -> bool:
    return bool(single.problem.noise.correlation) or single.rivals.leaves_structure


def ordered_modes(single: SingleFit, observations: Observations, options: Options) -> list[Slices]:
    """Return the modes that were named, or else those that the evidence asks for."""
    solution, misfit = single.fitted.solution, _has_misfit(single)
    if not (solution.problem.learned and solution.rank):
        return []
    if options.ordered is not None:
        return [Slices(solution, observations.labels, mode) for mode in options.ordered]
    modes = [Slices(solution, observations.labels, mode) for mode in orderable_modes(observations)]
    smooth = [each for each in modes if each.fit_is_smooth and each.order.links_rows]
    if not (misfit or smooth):  # the residuals are then noise, and testing them takes a pass over the cells
        return []
    return [each for each in modes if each in smooth or each.residuals_are_smooth]


def _is_never_negative(solution: Solution, measurements: Measurements) -> bool:
    """Values under a detection limit count as negative only if the fit clearly puts some of them there."""
    if measurements.values[measurements.kept].min() < 0:
        return False
    if not (censoring := solution.problem.censoring) or solution.problem.is_nonnegative:
        return True
    means, doubts = solution.beliefs(censoring.cells)
    above_zero = (censoring.limits > 0) | (censoring.sides > 0)
    return bool(above_zero.all() and np.mean(means + 4 * np.sqrt(doubts) < 0) < 0.01)


def make_plan(single: SingleFit, measurements: Measurements, options: Options) -> Plan:
    """Look for order, misfit and correlated noise, and average only if they leave something to gain."""
    fitted, observations = single.fitted, measurements.observations
    solution, problem = fitted.solution, single.problem
    floor = 0.0 if _is_never_negative(solution, measurements) else -np.inf
    if not (problem.learned and solution.rank):
        return Plan(floor)
    misfit, modes = _has_misfit(single), ordered_modes(single, observations, options)
    orders = tuple(each.order for each in modes)
    # With more cells for each parameter, the fit's own variance is under a tenth of the noise's.
    unsure = len(problem.values) < 10 * problem.layout.parameters(solution.rank)
    gains = (each.has_empty or unsure or each.residuals_are_smooth for each in modes)
    pooled = None if options.rank_is_given else single.pooled
    # Components that fade into such noise are what the pooled model holds.
    if not (any(gains) or (misfit and (modes or not pooled))):
        return Plan(floor, orders, pooled=pooled)
    problems = members.Problems(solution, orders, reweight=measurements.screened)
    of_noise = not options.rank_is_given and single.leaves_only_noise
    average = build_average(
        solution,
        problems,
        fitted.rank if options.rank_is_given or of_noise else members.rank_for(problems.whole, solution.rank),
        np.random.default_rng(options.seed),
        contest=not misfit or solution.rank <= CHEAP_RANK,
    )
    return Plan(floor, orders, average, of_noise, None if average else pooled)


class Predictor:
    """Every method takes positions, and leaves unknown the cells of an empty slice that no order fills."""

    def __init__(self, single: SingleFit, plan: Plan) -> None:
        self.plan = plan
        self.source = plan.average or (single.centred_on(plan.pooled) if plan.pooled else single)
        self._problem = self.source.problem

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self._problem, self.source.held, self.plan.floor)

    def _in_units(self, values: Array, known: Array | None) -> Array:
        return spread_out(np.maximum(self._problem.scale * values, self.plan.floor), known, np.nan)

    def values(self, positions: Array) -> Array:
        cells, known = self._problem.layout.known_cells(positions)
        return self._in_units(self.source.values(cells), known)

    def intervals(self, positions: Array, level: float) -> tuple[Array, Array]:
        """Return the predictions and their half-widths."""
        cells, known = self._problem.layout.known_cells(positions)
        forecast = self.source.forecast(cells)
        half_widths = self._problem.scale * self.calibration.half_widths(forecast, level)
        return self._in_units(forecast.values, known), spread_out(half_widths, known, np.inf)

    def draws(self, positions: Array, count: int, rng: np.random.Generator) -> Array:
        """Return (count, cells) new measurements."""
        cells, known = self._problem.layout.known_cells(positions)
        forecast, calibration = self.source.forecast(cells), self.calibration
        scores = np.empty((count, len(cells)))
        for shape in np.unique(forecast.shapes).tolist():
            own = forecast.shapes == shape
            scores[:, own] = draw_scores(self._problem, calibration, cells[own], shape, count, rng)
        if isinstance(self.source, SingleFit) and self.source.rank and len(cells):
            # The fit's own error has the pattern of its factors, which sums can line up with.
            share = forecast.doubt**2 / forecast.variance
            scores *= np.sqrt(1 - np.minimum(share, 1))
            scores += np.sqrt(share) * calibration.scores.std() * self.source.row_errors(cells, count, rng)
        sizes = calibration.sizes(forecast)
        return np.array([self._in_units(forecast.values + sizes * row, known) for row in scores])

"""A fit in a few lines, with whatever limits trust in it."""

import html
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tcbook.data.measurements import Measurements
from tcbook.data.observations import Observations
from tcbook.data.spacing import spacing
from tcbook.infer.factors import FactorInference
from tcbook.infer.inference import Inference
from tcbook.predict import noise_report
from tcbook.predict.predictor import Predictor
from tcbook.predict.report import Errors, held_out_errors
from tcbook.select import search, structure
from tcbook.solve.solution import Solution

Array = np.ndarray


@dataclass(frozen=True, repr=False)
class Summary:
    """What `Completion.summary` returns. It prints as text, and shows as a table in a notebook.

    Attributes
    ----------
    title : str
        The tensor's shape, in a line.
    facts : dict
        Each heading and its text.
    cautions : tuple of str
        What limits trust in the fit, in plain words.

    Examples
    --------
    >>> fit.summary().facts["rank"]
    '2, chosen from the data'
    """

    title: str
    facts: dict[str, str]
    cautions: tuple[str, ...]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = [self.title, *(f"  {name:<{width}}  {text}" for name, text in self.facts.items())]
        notes = (
            textwrap.fill(text, 88, initial_indent="! ", subsequent_indent="  ") for text in self.cautions
        )
        return "\n".join([*lines, *notes])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{name}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in self.facts.items()
        )
        notes = "".join(f"<li>{html.escape(text)}</li>" for text in self.cautions)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{self.title}</strong></p>'
            f"<table>{rows}</table><ul>{notes}</ul></div>"
        )


def summarize(
    measurements: Measurements,
    inference: Inference,
    factors: FactorInference,
    predictor: Predictor,
    curve: search.RankCurve | None,
) -> Summary:
    observations, solution = measurements.observations, inference.solution
    problem, scale = solution.problem, solution.problem.scale
    distinct = math.prod(
        math.comb(observations.shape[group[0]] + len(group) - 1, len(group)) for group in observations.groups
    )
    symmetry = f", symmetric in modes {', '.join(map(str, observations.symmetric or ()))}"
    facts = {
        "observed": f"{len(observations):,} values for {distinct:,} cells"
        + symmetry * bool(observations.symmetric),
        "rank": f"{inference.rank}, " + ("as given" if curve is None else "chosen from the data"),
        "converged": "yes" if solution.converged else "no",
        "ridge": f"{_rounded(problem.ridge, 3)} × the Bayes rule"
        + ", for a learned prior" * problem.learned
        + ", with non-negative factors" * bool(problem.nonnegative)
        + f" in {', '.join(map(observations.labels.name, problem.nonnegative))}"
        * (0 < len(problem.nonnegative) < observations.order),
        "weights": noise_report.weights(problem.noise),
        **noise_report.facts(measurements, problem.noise),
        "size of the data": f"{_rounded(scale * _size(problem.values))} "
        "(root mean square, as are the errors)",
        "error in sample": _rounded(scale * _size_in_sample(solution)),
    }
    errors = held_out_errors(predictor)
    facts |= _about_predictions(observations, predictor, errors)
    if not solution.exact:
        facts["worst-fitting slices"] = _worst_slices(observations, inference)
    cautions = [
        *noise_report.cautions(measurements),
        *_about_the_fit(inference, factors, errors["cells"].ours),
        *_about_the_search(inference, curve),
        *_about_the_holes(observations, inference, predictor),
        *_about_the_dates(observations),
        *_about_the_fibres(observations, predictor),
    ]
    return Summary(
        f"Completion of a {' × '.join(map(str, observations.shape))} tensor", facts, tuple(cautions)
    )


def _about_predictions(
    observations: Observations, predictor: Predictor, errors: dict[str, Errors]
) -> dict[str, str]:
    (_, orders, average, _, pooled), name = predictor.plan, observations.labels.name
    found = [name(each.mode) + f" (period {each.period})" * bool(each.period) for each in orders]
    facts = {"ordered modes": ", ".join(found) or "none", "predictions": "from this fit"}
    if pooled is not None:
        facts["predictions"] = "from the mean of this fit and others with positive factors"
    if average is not None:
        rank = max(member.rows.shape[1] for member in average.members)
        facts["predictions"] = f"from an average of {len(average.members)} fits, of rank up to {rank}"
    for holes, (ours, means, line, mode) in errors.items():
        facts[f"error on left-out {holes}"] = _rounded(ours)
        plain = f"{_rounded(means)} by slice means"
        facts[f"baselines on those {holes}"] = plain + (
            f", {_rounded(line)} by interpolation along {name(mode)}" if orders else ""
        )
    return facts


def _rounded(size: float, digits: int = 2) -> str:
    return f"{float(f'{size:.{digits}g}'):,.15g}"


def _size(entries: Array) -> float:
    return math.sqrt(np.mean(entries**2))


def _size_in_sample(solution: Solution) -> float:
    errors, replicates = solution.errors, solution.problem.replicates
    return _size(errors.repeat(replicates.counts) + replicates.deviations if replicates else errors)


def _worst_slices(observations: Observations, inference: Inference) -> str:
    problem, squares = inference.solution.problem, inference.solution.errors**2
    found = []
    for group in problem.layout.groups:
        errors = np.sqrt(problem.layout.totals(problem.cells, squares) / problem.layout.counts)[group.rows]
        found += [(errors[row], group.modes[0], group.slices[row]) for row in np.argsort(-errors)[:3]]
    labels = observations.labels
    return ", ".join(
        f"{labels.name(mode)} {labels.label(mode, place)} ({_rounded(problem.scale * error)})"
        for error, mode, place in sorted(found, reverse=True)[:3]
    )


def _about_the_fit(inference: Inference, factors: FactorInference, left_out_error: float) -> Iterator[str]:
    solution, supported = inference.solution, len(inference.supported)
    problem = solution.problem
    if not solution.converged:
        yield "The fit was still moving when it stopped, as when components nearly cancel. Try a lower rank."
    if supported == 0:
        yield (
            "No component stands out from the noise: there is no low-rank signal, or too few cells to find "
            "it. The intervals only say that a cell is no larger than the data."
        )
        return
    if supported < inference.rank:
        yield (
            f"The data support {supported} of the {inference.rank} components. The others could be noise, so "
            "their intervals are infinite and those of the cells are widened."
        )
    if not inference.rivals.is_held_back and (blended := np.count_nonzero(inference.blends.chances > 0.2)):
        yield (
            f"{blended} of the components could each be a blend of several, too alike to part at this "
            "noise level. The intervals of cells, factors and weights allow for that."
        )
    if not inference.covariance.is_reliable:
        yield "The covariance is too large to compute in full at this rank. Intervals may be too short."
    if inference.rivals.bound_is_wrong:
        yield (
            "The nonnegative factors fit clearly worse than free ones do, as when the signal is partly "
            "negative. The intervals of cells allow for that. Check the baseline, or drop the option."
        )
    has_structure, higher = structure.further_components(solution)
    if has_structure:
        yield "The residuals still have low-rank structure. The intervals of cells allow for that misfit."
    if factors.replicated is not None and factors.replicated < supported:
        yield (
            f"{factors.replicated} of the {inference.rank} components replicate in random halves of the "
            "cells, and the others have wide intervals. To choose a rank that can be read, use compare_ranks."
        )
    if higher:
        yield f"A higher rank predicts left-out data better. Try {higher}."
    if left_out_error > 0.8 * problem.scale:
        yield "The fit predicts little of the data. Noise dominates, or the cells are too few for the signal."
    if (ratio := len(problem.values) / problem.layout.parameters(solution.rank)) < 4:
        yield f"There are only {ratio:.1f} cells for each parameter. Below 4, intervals may be too short."


def _about_the_search(inference: Inference, curve: search.RankCurve | None) -> Iterator[str]:
    if curve is not None and inference.rank >= search.largest_rank(inference.solution.problem):
        yield "The search stopped at the highest rank that it tries for these cells."


def _about_the_fibres(observations: Observations, predictor: Predictor) -> Iterator[str]:
    if not (fibres := predictor.source.holes.fibres):
        return
    count = min(fibres.values())
    yield (
        f"Holes come as whole fibres along {' and '.join(map(observations.labels.name, fibres))}. The "
        "prediction intervals there are calibrated on left-out fibres."
        + f" With only {count} fibres, their coverage is rough."
        * (count < 200)
    )


def _about_the_dates(observations: Observations) -> Iterator[str]:
    labels = observations.labels
    for mode in range(observations.order):
        slices, places, regular, dated = spacing(labels, mode)
        if regular and dated and len(gaps := np.flatnonzero(np.diff(places) > 1)):
            ends = (
                " and ".join(labels.label(mode, place) for place in slices[gap : gap + 2]) for gap in gaps[:3]
            )
            yield (
                f"{labels.name(mode)} skips dates between {', between '.join(ends)}"
                + f", and in {len(gaps) - 3:,} more places" * (len(gaps) > 3)
                + ". To have them filled, add them to the data with no values."
            )


def _about_the_holes(observations: Observations, inference: Inference, predictor: Predictor) -> Iterator[str]:
    layout, labels, rank = inference.solution.problem.layout, observations.labels, inference.solution.rank

    def listed(mode: int, places: Array) -> str:
        more = f" and {len(places) - 5:,} more" * (len(places) > 5)
        return f"{labels.name(mode)} {', '.join(labels.label(mode, place) for place in places[:5])}{more}"

    for group in sorted(layout.groups, key=lambda group: group.modes):
        mode = group.modes[0]
        if len(empty := np.setdiff1d(np.arange(layout.shape[mode]), group.slices)):
            filled = predictor.source.problem.order_along(mode) is not None
            fate = "are predicted from other slices, and have no factor row" if filled else "are unknown"
            yield f"Nothing is observed in {listed(mode, empty)}. Those cells {fate}."
        if len(thin := group.slices[layout.counts[group.rows] < rank]):
            fate = "are unknown" if predictor.plan.average is None else "lean on other slices"
            yield f"There are fewer cells than components in {listed(mode, thin)}. Holes there {fate}."
        if len(
            bounded := group.slices[
                ((inference.solution.problem.measured < rank) & (layout.counts >= rank))[group.rows]
            ]
        ):
            yield f"Nearly all of {listed(mode, bounded)} is censored. Its cells have infinite intervals."
    if len(inference.supported) and np.isinf(inference.covariance.of_log_strengths().variance).any():
        yield (
            "Other factors fit the observed cells just as well: too few observations link some parts of the "
            "tensor, or the rank is too high for its shape. Whatever differs has an infinite interval."
        )

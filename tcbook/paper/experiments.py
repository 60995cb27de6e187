"""Monte Carlo studies, among them those of section 3.4."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcbook.estimate import Estimate
from tcbook.paper.alignment import align
from tcbook.paper.estimator import fit
from tcbook.paper.model import Model
from tcbook.paper.symmetric import Seed, as_cells, multiplicity
from tcbook.simulate import repeat


@dataclass(frozen=True)
class Study:
    """The errors and intervals of many fits to samples of one model (section 3.4).

    Factors are aligned with the truth by (P16). A score is an error over its estimated standard error.

    Parameters
    ----------
    factor_errors, factor_scores : ndarray, (trials, d, r)
    entry_errors, entry_scores : ndarray, (trials, m)
        For the cells that were watched.
    factor_coverage : ndarray, (d, r)
        The share of trials in which the interval (P28) held the truth.
    entry_coverage : ndarray, (N,)
        The same for (P29), for every cell of ``model.cells``.
    tensor_errors : ndarray, (trials,)
        The squared error summed over all d**3 entries.

    Examples
    --------
    >>> from tcbook import paper
    >>> paper.study(paper.Model.random(50, 2), 3, n_jobs=1).tensor_errors.round()
    array([32., 31., 30.])
    """

    factor_errors: NDArray
    factor_scores: NDArray
    entry_errors: NDArray
    entry_scores: NDArray
    tensor_errors: NDArray
    factor_coverage: NDArray
    entry_coverage: NDArray


def study(
    model: Model,
    trials: int = 100,
    *,
    watch: ArrayLike = (0, 0, 0),
    confidence_level: float = 0.95,
    rng: Seed = 0,
    n_jobs: int = -1,
) -> Study:
    """Sample a model, fit it, and check every interval (P28) and (P29), many times over.

    The truth and the variances stay fixed. Each trial draws new cells, noise and probes, and calls
    `fit` with its defaults and the true sampling rate.

    Parameters
    ----------
    model : Model
    trials : int
    watch : array_like, (m, 3)
        The cells whose error is kept for every trial; by default the first.
    confidence_level : float
    rng, n_jobs
        As for `tcbook.simulate.repeat`.

    Returns
    -------
    Study
        The errors of every trial, and the coverage of every interval.

    Examples
    --------
    >>> from tcbook import paper
    >>> result = paper.study(paper.Model.random(50, 2), 5, n_jobs=1)
    >>> print(f"{result.entry_coverage.mean():.0%}")
    92%
    """
    trial = partial(_trial, model, as_cells(watch, model.size), confidence_level)
    results = repeat(trial, trials, rng=rng, n_jobs=n_jobs)
    *kept, factor_hits, entry_hits = map(np.array, zip(*results, strict=True))
    return Study(*kept, *(hits.mean(axis=0) for hits in (factor_hits, entry_hits)))


def _trial(model: Model, watch: NDArray, level: float, rng: np.random.Generator) -> tuple:
    result = fit(model.sample(rng), model.rank, sampling_rate=model.sampling_rate, rng=rng)
    unordered = result.factor()
    alignment = align(unordered.value, model.factors)
    factor = Estimate(unordered.value[:, alignment.order], unordered.standard_error[:, alignment.order])
    truth, entries, watched = model.entries(model.cells), result.entries(model.cells), result.entries(watch)
    watched_errors = watched.value - model.entries(watch)
    return (
        alignment.error,
        alignment.error / factor.standard_error,
        watched_errors,
        watched_errors / watched.standard_error,
        np.sum(multiplicity(model.cells) * (entries.value - truth) ** 2),
        _covers(factor, model.factors, level),
        _covers(entries, truth, level),
    )


def _covers(estimate: Estimate, truth: NDArray, level: float) -> NDArray:
    low, high = estimate.confidence_interval(level)
    return (low <= truth) & (truth <= high) & np.isfinite(high - low)

"""Random problems with a known truth, and studies of how often intervals cover it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from tcbook import kernels
from tcbook.completion import Completion
from tcbook.data import cells
from tcbook.data.modes import Groups, Position, Symmetric, default_names, symmetry_groups
from tcbook.data.observations import Observations
from tcbook.estimate import Estimate
from tcbook.fitting import complete
from tcbook.model.matching import match

Array = np.ndarray
Seed = int | np.random.Generator | None
_MOST_CHECKED_CELLS = 50_000
_MOST_DRAWN_CELLS = 2 * 10**8


@dataclass(frozen=True)
class Design:
    """A recipe for random problems.

    Parameters
    ----------
    shape : tuple of int
        The length of each mode.
    rank : int
        The number of components; 0 gives pure noise.
    sampling_rate : float
        The chance that a cell is observed. A cell and its mirror images share one chance.
    noise : float, optional
        The standard deviation of the noise.
    symmetric : bool or tuple, optional
        As for `tcbook.complete`.
    factors : {"gaussian", "uniform", "sparse"}, optional
        Standard normal entries; uniform on [0, 2]; or that with three entries in ten set to zero.
    tail_degrees : float, optional
        If finite, the noise is Student's t with these degrees of freedom, scaled to the same variance.
    beta : float, optional
        Each cell's noise variance is proportional to a uniform number to this power, as in the paper.
    noise_spread, rate_spread : float, optional
        Each slice multiplies the noise level, or the sampling rate, by a log-normal number whose
        logarithm has this standard deviation. The noise has median ``noise``; the rates keep their mean.

    Examples
    --------
    >>> Design((40, 30, 20), rank=3, sampling_rate=0.25).draw(rng=0).observations
    Observations(6,053 values, shape=(40, 30, 20))
    """

    shape: tuple[int, ...]
    rank: int
    sampling_rate: float
    noise: float = 0.1
    symmetric: Symmetric = False
    factors: Literal["gaussian", "uniform", "sparse"] = "gaussian"
    tail_degrees: float = math.inf
    beta: float = 0.0
    noise_spread: float = 0.0
    rate_spread: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.sampling_rate <= 1:
            raise ValueError(f"sampling_rate must be a share above 0 and up to 1, not {self.sampling_rate}.")
        if self.factors not in ("gaussian", "uniform", "sparse"):
            raise ValueError(f'factors must be "gaussian", "uniform" or "sparse", not {self.factors!r}.')
        if not self.tail_degrees > 2:
            raise ValueError("tail_degrees must be above 2, or the noise has no standard deviation.")

    @property
    def _groups(self) -> Groups:
        return symmetry_groups(self.symmetric, default_names(len(self.shape)))

    def _for_each_mode(self, draw: Callable[[int], Array]) -> list[Array]:
        drawn = {group: draw(self.shape[group[0]]) for group in self._groups}
        return [next(drawn[group] for group in drawn if mode in group) for mode in range(len(self.shape))]

    def _factor(self, rng: np.random.Generator, size: int) -> Array:
        if self.factors == "gaussian":
            return rng.standard_normal((size, self.rank))
        entries = rng.uniform(0, 2, (size, self.rank))
        return entries * (rng.random(entries.shape) > 0.3) if self.factors == "sparse" else entries

    def _slice_effects(self, rng: np.random.Generator, spread: float) -> list[Array]:
        return self._for_each_mode(lambda size: rng.lognormal(0, spread, (size, 1)))

    def _sample(self, rng: np.random.Generator) -> Array:
        effects = [effect / effect.mean() for effect in self._slice_effects(rng, self.rate_spread)]
        highest = min(1.0, self.sampling_rate * math.prod(effect.max() for effect in effects))
        size = math.prod(self.shape)
        if size * highest > _MOST_DRAWN_CELLS:
            raise ValueError(
                f"This design would draw over {_MOST_DRAWN_CELLS:,} cells. Lower the sampling rate."
            )
        # The gaps between observed cells are geometric, so no array has the tensor's size.
        most = int(size * highest + 10 * math.sqrt(size * highest) + 10)
        places = np.cumsum(rng.geometric(highest, most)) - 1
        index = cells.unravel(places[: np.searchsorted(places, size)], self.shape)
        if self.symmetric:
            index = index[(index == cells.canonical(index, self._groups)).all(axis=1)]
        if self.rate_spread:
            index = index[rng.random(len(index)) * highest < self.sampling_rate * _values(effects, index)]
        return index

    def draw(self, rng: Seed = 0) -> Truth:
        """Draw factors, observed cells and noise.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        Truth
            The observations, and the factors behind them.

        Examples
        --------
        >>> Design((3, 4, 5), 2, 0.5).draw(rng=1).factors[0].round(2)
        array([[ 0.35,  0.82],
               [ 0.33, -1.3 ],
               [ 0.91,  0.45]])
        """
        rng = np.random.default_rng(rng)
        factors, index = self._for_each_mode(partial(self._factor, rng)), self._sample(rng)
        if math.isinf(self.tail_degrees):
            noise = rng.standard_normal(len(index))
        else:
            noise = rng.standard_t(self.tail_degrees, len(index)) * math.sqrt(1 - 2 / self.tail_degrees)
        if self.beta:
            noise *= np.sqrt((self.beta + 1) * rng.random(len(index)) ** self.beta)
        if self.noise_spread:
            noise *= _values(self._slice_effects(rng, self.noise_spread), index)
        values = _values(factors, index) + self.noise * noise
        return Truth(Observations(index, values, self.shape, symmetric=self.symmetric), factors)


def _values(factors: list[Array], index: Array) -> Array:
    offsets = np.cumsum([0, *map(len, factors[:-1])], dtype=np.int32)
    return kernels.evaluate(np.vstack(factors), index + offsets)


def _singular_vectors(factors: list[Array]) -> list[Array]:
    roots: list[Any] = [np.linalg.qr(np.nan_to_num(factor), mode="r") for factor in factors]
    left, _, right = np.linalg.svd(roots[0] @ roots[1].T)
    return [factors[0] @ roots[1].T @ right.T, factors[1] @ roots[0].T @ left]


class Truth(NamedTuple):
    """A random problem, with its ``observations`` and the true ``factors`` of each mode.

    Examples
    --------
    >>> truth.observations.values[:3].round(2), truth.entries(truth.observations.index[:3]).round(2)
    (array([-0.14, -0.06,  0.24]), array([0.03, 0.06, 0.1 ]))
    """

    observations: Observations
    factors: list[Array]

    def entries(self, index: Any = None) -> Array:
        """Return the noise-free cells; by default all, in the tensor's shape.

        Parameters
        ----------
        index : array_like, tuple of arrays or table, optional
            The cells, as positions or as a table of labels; by default all.

        Returns
        -------
        ndarray
            An entry for each cell.

        Examples
        --------
        >>> truth.entries([[0, 0, 0], [3, 1, 4]]).round(2)
        array([ 0.03, -0.57])
        """
        values = _values(self.factors, self.observations.positions(index))
        return values.reshape(self.observations.shape) if index is None else values

    def unit_factors(self, fit: Completion) -> list[Array]:
        """Return the true unit factors in the fit's order and signs, with NaN for a surplus component.

        Those of a matrix are its singular vectors, unless the fit is non-negative.

        Parameters
        ----------
        fit : Completion
            A fit to these observations.

        Returns
        -------
        list of ndarray
            For each mode, an array shaped like ``fit.factor(mode).value``.

        Examples
        --------
        >>> truth.unit_factors(fit)[2][0].round(3), fit.factor(2).value[0].round(3)
        (array([ 0.089, -0.107]), array([ 0.088, -0.104]))
        """
        found = [np.asarray(fit.factor(Position(mode)).value) for mode in range(len(self.factors))]
        seen = [
            np.where(np.isnan(own[:, :1]), np.nan, true)
            for own, true in zip(found, self.factors, strict=True)
        ]
        if fit._fitted.solution.problem.can_turn:
            seen = _singular_vectors(seen)
        units = [true / np.sqrt(np.nansum(true**2, axis=0)) for true in seen]
        mine, theirs = match(*([np.nan_to_num(factor) for factor in each] for each in (found, units)))
        aligned = [np.full(own.shape, np.nan) for own in found]
        for result, own, true in zip(aligned, found, units, strict=True):
            result[:, mine] = true[:, theirs] * np.sign(np.nansum(own[:, mine] * true[:, theirs], axis=0))
        return aligned


class Study(NamedTuple):
    """The results of `coverage`, as arrays with an entry for each trial.

    An infinite interval counts as a miss, and widths are means over the finite ones. Factor figures are
    over the true components, and one that the fit lacks counts as an infinite interval.

    Examples
    --------
    >>> coverage(Design((20, 15, 10), 2, 0.3), trials=3, n_jobs=1).factor_coverage.round(2)
    array([0.94, 1.  , 0.91])
    """

    entry_coverage: Array
    entry_width: Array
    entry_infinite: Array
    factor_coverage: Array
    factor_width: Array
    factor_infinite: Array
    error: Array
    rank: Array


def covers(
    estimate: Estimate, truth: Any, confidence_level: float = 0.95, *, simultaneous: bool = False
) -> Array:
    """Mark where a finite interval holds the truth.

    Parameters
    ----------
    estimate : Estimate
        The values and their errors.
    truth : array_like
        The true values, which broadcast against them.
    confidence_level, simultaneous : optional
        As for `Estimate.confidence_interval`.

    Returns
    -------
    ndarray of bool
        Shaped like the estimate.

    Examples
    --------
    >>> covers(Estimate([0.0, 0.0, 0.0], [1.0, 1.0, np.inf]), [1.0, 3.0, 0.0])
    array([ True, False, False])
    """
    low, high = map(np.asarray, estimate.confidence_interval(confidence_level, simultaneous=simultaneous))
    return (low <= truth) & (truth <= high) & np.isfinite(high)


def repeat[Result](
    trial: Callable[[np.random.Generator], Result], trials: int, *, rng: Seed = 0, n_jobs: int | None = -1
) -> list[Result]:
    """Call ``trial`` with independent generators, spread over joblib's workers.

    The numbers are the same for any ``n_jobs`` and any joblib backend, Dask's included.

    Parameters
    ----------
    trial : callable
        It takes a generator, and returns one result.
    trials : int
        The number of calls.
    rng : int or numpy.random.Generator, optional
        The seed from which the generators are spawned.
    n_jobs : int, optional
        The number of workers; by default one for each core.

    Returns
    -------
    list
        The results, in order.

    Examples
    --------
    >>> repeat(lambda rng: int(rng.integers(100)), 3, n_jobs=1)
    [80, 66, 65]
    """
    if trials < 1:
        raise ValueError(f"trials must be at least 1, not {trials}.")
    generators = np.random.default_rng(rng).spawn(trials)
    return list(
        joblib.Parallel(n_jobs, max_nbytes=None)(
            joblib.delayed(_on_one_thread)(trial, each) for each in generators
        )
    )


def _on_one_thread[Result](
    trial: Callable[[np.random.Generator], Result], rng: np.random.Generator
) -> Result:
    # BLAS rounds differently on different numbers of threads.
    with _thread_pools().limit(limits=1):
        return trial(rng)


_thread_pools = cache(ThreadpoolController)


def coverage(
    design: Design,
    trials: int = 100,
    *,
    confidence_level: float = 0.95,
    rng: Seed = 0,
    n_jobs: int | None = -1,
    **options: Any,
) -> Study:
    """Draw problems, complete them, and check the intervals against the truth.

    ``options`` go to `tcbook.complete`; the rank is the design's unless they give one. Every cell is
    checked, or 50,000 at random in a larger tensor. ``error`` is their root mean square error.

    Parameters
    ----------
    design : Design
        The recipe.
    trials : int, optional
        The number of problems.
    confidence_level : float, optional
        The level of the intervals.
    rng, n_jobs : optional
        As for `repeat`.
    **options
        Passed to `tcbook.complete`.

    Returns
    -------
    Study
        Arrays with an entry for each trial.

    Examples
    --------
    >>> study = coverage(Design((20, 15, 10), 2, 0.3), trials=10, n_jobs=1)
    >>> print(f"{study.entry_coverage.mean():.0%} covered, at width {study.entry_width.mean():.2f}")
    95% covered, at width 0.12
    """
    trial = partial(_trial, design, confidence_level, {"rank": design.rank, "progress": False} | options)
    return Study(*map(np.array, zip(*repeat(trial, trials, rng=rng, n_jobs=n_jobs), strict=True)))


def _trial(
    design: Design, level: float, options: dict[str, Any], rng: np.random.Generator
) -> tuple[float, ...]:
    truth = design.draw(rng)
    fit = complete(truth.observations, **options)
    index = None
    if math.prod(design.shape) > _MOST_CHECKED_CELLS:
        index = rng.integers(design.shape, size=(_MOST_CHECKED_CELLS, len(design.shape)))
    entries, true_entries = fit.entries(index), truth.entries(index)
    modes, true_factors = [group[0] for group in truth.observations.groups], truth.unit_factors(fit)
    factors = [(fit.factor(mode), true_factors[mode]) for mode in modes]
    return (
        *_score([(entries, true_entries)], level, true_entries.size),
        *_score(factors, level, design.rank * sum(design.shape[mode] for mode in modes)),
        math.sqrt(np.nanmean((entries.value - true_entries) ** 2)),
        fit.rank,
    )


def _score(pairs: list[tuple[Estimate, Array]], level: float, count: int) -> tuple[float, float, float]:
    """Return the coverage, the mean finite width, and the share of ``count`` with no finite interval."""
    hits = sum(covers(estimate, true, level).sum() for estimate, true in pairs)
    spans = [
        np.diff(estimate.confidence_interval(level), axis=0)[0][~np.isnan(true)] for estimate, true in pairs
    ]
    widths = np.concatenate(spans)
    finite = widths[np.isfinite(widths)]
    if not len(finite):
        return 0.0, math.nan, 1.0
    return hits / count, finite.mean(), 1 - len(finite) / count

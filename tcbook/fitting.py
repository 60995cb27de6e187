"""The two ways to get a fit: from data, and from a file."""

import copy
import math
import os
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from tcbook import storage
from tcbook.completion import Completion
from tcbook.data.measurements import Measurements
from tcbook.data.mirrors import with_mirrors_merged
from tcbook.data.modes import Symmetric, mode_numbers
from tcbook.data.observations import Observations, as_observations
from tcbook.model.problem import Problem
from tcbook.predict.predictor import Options, orderable_modes
from tcbook.progress import showing
from tcbook.select.selection import Selected, select
from tcbook.select.wild import without_wild_cells
from tcbook.solve.fitted import Fitted, standard_form

MOST_RANK = 100
MOST_ORDER = 12


def complete(
    data: Any,
    rank: int | None = None,
    *,
    symmetric: Symmetric | None = None,
    nonnegative: Any = False,
    ordered: Any = "auto",
    censored: tuple[Any, Any] | None = None,
    ridge: float | Literal["auto"] = "auto",
    noise: Any = "auto",
    rng: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Completion:
    """Fit a low-rank (CP) tensor to the observed cells, with error bars on every cell and factor.

    Parameters
    ----------
    data : array_like, DataArray, Series or Observations
        A matrix, or a tensor of any order. NaN, None or a mask marks a hole.
    rank : int, optional
        The number of components. By default it is chosen, and is 0 where there is no signal. If the data
        cannot support all of a given rank, the surplus components may get the weight 0.
    symmetric : bool or tuple, optional
        True if all modes share one factor, a tuple of the modes that do, such as ``(0, 1)``, or a tuple
        of such groups. By default it is taken from the `Observations`, or recognised where mirror images are
        copies of each other. False turns that off.
    nonnegative : bool, name or sequence of modes, optional
        Keep the entries of all factors at or above zero, or those of some modes, such as ``(1, 2)``.
    ordered : "auto", mode or sequence of modes, optional
        The modes along which neighbouring slices are alike, by position or by name. Predictions then borrow
        from neighbours, and from slices one period away, and fill empty slices. "auto" lets the evidence
        decide, and ``()`` means none. Labels that are numbers or dates give the order and the spacing.
    censored : (low, high), optional
        Detection limit and saturation: a value at or past a limit is known only to be so. Each is None, a
        number, or an array that broadcasts against the data, with NaN for no limit. For a table or
        `Observations` made from rows, an array has an entry for each row given.
    ridge : "auto" or float, optional
        "auto" learns a mean and a covariance for each factor's rows, and shrinks the rows towards them. A
        number asks for a plain penalty on the size of the factors, as a multiple of the one that Bayes' rule
        gives for the estimated noise. 0 turns it off. With a number, predictions come from that one fit.
    noise : "auto", "constant" or array_like, optional
        "auto" learns, each only if the evidence asks for it: a level for each slice, growth with the value,
        correlation along a mode, and wild cells to set aside. "constant" learns none of these. An array,
        shaped as for ``censored``, gives standard deviations that are right up to a common factor; they take
        the place of the levels and the growth. The standard errors allow for uneven noise under any choice.
    rng : int or numpy.random.Generator, optional
        The seed of the starting points.
    progress : bool, optional
        Show a progress bar. By default it appears after a few seconds, in a terminal or notebook.

    Returns
    -------
    Completion
        The fit, which answers for cells, factors and sums.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> exact = np.einsum("ir,jr,kr->ijk", *rng.normal(size=(3, 20, 2)))
    >>> data = exact + 0.1 * rng.normal(size=exact.shape)
    >>> data[rng.random(data.shape) < 0.8] = np.nan
    >>> print(found := tcbook.complete(data))
    Completion(shape=(20, 20, 20), rank=2, converged=True)
    >>> low, high = found.entries().confidence_interval()
    >>> print(f"{np.mean((low < exact) & (exact < high)):.0%} covered, at width {np.mean(high - low):.2f}")
    94% covered, at width 0.10
    """
    _check_options(rank, ridge, noise)
    observations = as_observations(data, symmetric)
    if symmetric is None and not observations.symmetric:
        observations = with_mirrors_merged(observations)
    measurements = Measurements.read(observations, censored, noise)
    modes, generator = _ordered_modes(ordered, observations, ridge), np.random.default_rng(rng)
    rank, learn_noise = None if rank is None else int(rank), measurements.screened
    bounded, start = _bounded_modes(nonnegative, observations), copy.deepcopy(generator.bit_generator.state)

    def fit(measurements: Measurements, wary: bool) -> Selected:
        problem = Problem.of(measurements)
        _check_size(problem, rank)
        generator.bit_generator.state = start  # so that a wild cell leaves the very fit that a hole does
        return select(
            problem,
            rank,
            nonnegative=bounded,
            ridge=None if isinstance(ridge, str) else float(ridge),
            learn_noise=learn_noise,
            ordered=modes,
            rng=generator,
            wary=wary,
        )

    with showing("Fitting", progress):
        if learn_noise:
            measurements, (solution, curve, _) = without_wild_cells(measurements, fit)
        else:
            solution, curve, _ = fit(measurements, False)
    options = Options(modes, rank is not None, int(generator.integers(2**63)))
    fitted = Fitted(standard_form(solution), rank or solution.rank)
    return Completion(measurements, fitted, curve, options, progress)


def load(path: str | os.PathLike[str]) -> Completion:
    """Read a fit that `Completion.save` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Completion
        The fit, with the values and labels that it had.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(path := pathlib.Path(folder, "fit.npz"))
    ...     tcbook.load(path)
    Completion(shape=(12, 10, 8), rank=2, converged=True)
    """
    return Completion(*storage.read(path))


def _check_options(rank: Any, ridge: Any, noise: Any) -> None:
    if rank is not None and (isinstance(rank, bool) or not isinstance(rank, Integral) or int(rank) < 1):
        raise ValueError(f"rank must be a positive integer, or None to have it chosen, not {rank!r}.")
    is_number = isinstance(ridge, Real) and not isinstance(ridge, bool) and 0 <= float(ridge) < math.inf
    if not is_number and not (isinstance(ridge, str) and ridge == "auto"):
        raise ValueError(f'ridge must be "auto" or a number from 0 up, not {ridge!r}.')
    if noise not in ("auto", "constant") if isinstance(noise, str) else np.ndim(noise) == 0:
        raise ValueError(
            f'noise must be "auto", "constant" or an array of standard deviations, not {noise!r}. '
            "Its overall level is learned."
        )


def _bounded_modes(nonnegative: Any, observations: Observations) -> tuple[int, ...]:
    if isinstance(nonnegative, (bool, np.bool_)):
        return tuple(range(observations.order)) if nonnegative else ()
    if nonnegative is None or (isinstance(nonnegative, Real) and nonnegative in (0, 1)):
        raise ValueError(f"nonnegative must be True, False or the modes, such as (1,), not {nonnegative!r}.")
    named = set(mode_numbers(nonnegative, observations.labels.names))
    return tuple(sorted(mode for group in observations.groups if named & set(group) for mode in group))


def _ordered_modes(ordered: Any, observations: Observations, ridge: Any) -> tuple[int, ...] | None:
    if isinstance(ordered, str) and ordered == "auto":
        return None
    if ordered is None or isinstance(ordered, bool):
        raise ValueError(
            f'ordered must be "auto", () for none, or the modes, such as (1, 2), not {ordered!r}.'
        )
    modes = mode_numbers(ordered, observations.labels.names)
    if refused := [mode for mode in modes if mode not in orderable_modes(observations)]:
        raise ValueError(
            f"{observations.labels.name(refused[0])} cannot be ordered: it is symmetric with another, or "
            "has more slices than there are values. Leave it out of ordered."
        )
    if modes and not isinstance(ridge, str):
        raise ValueError(
            'An order is part of the learned prior, which a numeric ridge turns off. Use ridge="auto".'
        )
    return modes


def _check_size(problem: Problem, rank: int | None) -> None:
    layout, count = problem.layout, len(problem.values)
    if layout.order > MOST_ORDER:
        raise ValueError(f"The tensor has {layout.order} modes; the limit is {MOST_ORDER}. Merge some modes.")
    if layout.order == 2 and (rank or 1) > min(layout.lengths):
        raise ValueError(
            f"Only {min(layout.lengths)} rows or columns of the matrix have data. Use a rank below that, "
            f"not {rank}."
        )
    if layout.parameters(rank or 1) > count:
        most = layout.highest_rank(count)
        remedy = f"Use a rank of at most {most}, or observe more cells." if most else "Observe more cells."
        raise ValueError(
            f"Rank {rank or 1} has {layout.parameters(int(rank or 1)):,} free parameters, but only "
            f"{count:,} cells are observed. {remedy}"
        )
    if problem.censoring and count - len(problem.censoring.cells) <= layout.order:
        raise ValueError(
            f"{len(problem.censoring.cells):,} of the {count:,} values are at or past a limit, which leaves "
            "nothing to set the scale. Check that censored is (low, high), in the data's units."
        )
    if (rank or 1) > MOST_RANK:
        raise ValueError(f"Rank {rank} is above the limit of {MOST_RANK}. Use a lower rank, or None.")

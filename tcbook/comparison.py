"""Ranks side by side, for those who read the factors."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tcbook.completion import Completion
from tcbook.data.modes import FIRST
from tcbook.data.observations import as_observations
from tcbook.fitting import complete
from tcbook.infer.components import REPLICATED, weakest_match
from tcbook.infer.core import core_consistency
from tcbook.model.holes import Holes
from tcbook.model.problem import Problem
from tcbook.progress import showing, stage
from tcbook.select.holdout import folds_like

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray
CONSISTENT = 0.8
_FOLDS = 2
_SPLITS = 3
_LEAST_SLICES = 10


@dataclass(frozen=True, eq=False)
class RankComparison:
    """What `compare_ranks` returns: four arrays with an entry for each rank, in rising order.

    Attributes
    ----------
    rank : ndarray
        The ranks.
    held_out_error : ndarray
        The root mean square error of the factors on cells that were hidden, in the pattern of the data's
        holes.
    core_consistency : ndarray
        1 if the components do not interact, and near 0 or below if they do. NaN if the cells are too few to
        say.
    congruence : ndarray
        The cosine between two halves' fits of the component that they agree on least; a median of three
        splits.
    split : name or None
        The name of the mode whose slices were split, or None if the cells were.

    Examples
    --------
    >>> tcbook.compare_ranks(fit.observations, [1, 2, 3]).suggested
    2
    """

    split: Any
    rank: Any
    held_out_error: Any
    core_consistency: Any
    congruence: Any

    @property
    def suggested(self) -> int | None:
        """The highest rank with a congruence above 0.9 and no core consistency under 0.8, if there is one."""
        sound = self.rank[(self.congruence > REPLICATED) & ~(self.core_consistency < CONSISTENT)]
        return int(sound.max()) if len(sound) else None

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas table with a row for each rank.

        Returns
        -------
        pandas.DataFrame
            The columns are the four arrays.

        Examples
        --------
        >>> tcbook.compare_ranks(fit.observations, [2]).to_frame().round(1)
           rank  held_out_error  core_consistency  congruence
        0     2             0.1               1.0         1.0
        """
        import pandas as pd

        return pd.DataFrame({name: column for name, column in vars(self).items() if name != "split"})


def compare_ranks(
    data: Any, ranks: Iterable[int], *, split: Hashable = FIRST, **options: Any
) -> RankComparison:
    """Fit each rank, and measure how well it predicts, and whether its components can be read.

    The rank that `complete` chooses predicts best. It can be far above the number of sources in the data.

    Parameters
    ----------
    data : array_like, DataArray, Series or Observations
        As for `complete`.
    ranks : sequence of int
        The ranks to compare, such as ``range(1, 7)``.
    split : int, name or None, optional
        The mode of the samples. Its slices are dealt to two halves, whose other factors should agree. With
        None, or if the mode is symmetric or has under ten slices, the cells are dealt instead.
    **options
        Passed to `complete`.

    Returns
    -------
    RankComparison
        The three measures of each rank, and the rank that they suggest.

    Examples
    --------
    >>> tcbook.compare_ranks(fit.observations, [1, 2, 3]).core_consistency[:2].round(1)
    array([1., 1.])
    """
    if not isinstance(ranks, Iterable) or not (listed := list(ranks)) or None in listed:
        raise ValueError(f"ranks must list the ranks to compare, such as range(1, 7), not {ranks!r}.")
    observations, rows = as_observations(data, options.get("symmetric")), []
    mode = None if split is None else observations.mode_number(split)
    shown, options["progress"] = options.get("progress"), False
    with showing("Comparing ranks", shown):
        for rank in sorted(set(listed)):
            fit = complete(observations, rank, **options)
            stage(f"Testing rank {rank}")
            problem, solution = Problem.of(fit._measurements), fit._fitted.solution
            if mode is not None and (
                len(problem.layout.group(mode).modes) > 1 or problem.layout.lengths[mode] < _LEAST_SLICES
            ):
                mode = None
            consistency = core_consistency(solution) if solution.rank == rank else 0.0
            rows.append((rank, _held_out_error(fit, problem), consistency, _congruence(fit, problem, mode)))
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    return RankComparison(None if mode is None else observations.labels.names[mode], *columns)


def _held_out_error(fit: Completion, problem: Problem) -> float:
    """A censored cell has no value to score, and a slice that is hidden whole has no row."""
    squares = []
    for fold in folds_like(Holes(problem), _FOLDS):
        rest = problem.without(fold.cells)
        scored = fold.cells[rest.layout.counts[problem.cells[fold.cells]].all(axis=1)]
        scored = np.setdiff1d(scored, problem.censoring.cells) if problem.censoring else scored
        squares += (
            (problem.values[scored] - fit._rivals.refitted(rest, fit.rank).at(problem.cells[scored])) ** 2
        ).tolist()
    return problem.scale * math.sqrt(np.mean(squares)) if squares else math.nan


def _congruence(fit: Completion, problem: Problem, mode: int | None) -> float:
    rng, layout, found = np.random.default_rng(0), problem.layout, []
    for _ in range(_SPLITS):
        if mode is None:
            chosen = rng.permutation(len(problem.values)) % 2 == 0
        else:
            own = layout.group(mode)
            chosen = (rng.permutation(own.size) % 2 == 0)[problem.cells[:, mode] - own.rows.start]
        parts = [problem.subset(each) for each in (chosen, ~chosen)]
        first, second = [fit._rivals.refitted(part, fit.rank) for part in parts]
        shared = np.minimum(*(part.layout.counts for part in parts)) > 0
        found.append(
            weakest_match(layout, first, second, shared) if min(first.rank, second.rank) == fit.rank else 0.0
        )
    return float(np.median(found))

"""Algorithms P4 to P6: the estimate that would result if one slice held no randomness."""

import numpy as np

from tcbook.data.observations import Observations
from tcbook.paper.descent import Descent, Loss, descend
from tcbook.paper.initialization import Initialization, initialize
from tcbook.paper.model import Model
from tcbook.paper.symmetric import Seed, as_factors, as_symmetric, check_count


def leave_slice_out(
    model: Model,
    observations: Observations,
    row: int,
    *,
    restarts: int | None = None,
    prune_threshold: float = 0.4,
    step_size: float | None = None,
    steps: int | None = None,
    rng: Seed = 0,
) -> tuple[Initialization, Descent]:
    """Compute the m-th leave-one-out sequence: Algorithms P4 to P6, equations (P57) and (P58).

    Every cell with an index equal to m is replaced by its true value, with the weight p. As this
    takes the truth, it is a device of proof and not an estimator.

    Parameters
    ----------
    model : Model
        The truth.
    observations : Observations
        A sample from it.
    row : int
        The number m of the slice, from 0.
    restarts, prune_threshold, step_size, steps, rng
        As for `fit`. The same integer `rng` gives the same Gaussian probes, as Algorithm P6 asks.

    Returns
    -------
    initialization : Initialization
        Algorithms P5 and P6.
    descent : Descent
        Algorithm P4; ``descent.factors`` is the leave-one-out estimate.

    Examples
    --------
    >>> from tcbook import paper
    >>> model = paper.Model.random(50, 2)
    >>> _, descent = paper.leave_slice_out(model, model.sample(), 7)
    >>> paper.align(descent.factors, model.factors).error[6:9].round(4)
    array([[-0.0078, -0.0016],
           [ 0.0019,  0.    ],
           [-0.0039, -0.0031]])
    """
    observations = as_symmetric(observations)
    size, rank = as_factors(model.factors, observations.shape[0]).shape
    check_count("row", row, 0, size - 1)
    others = (observations.index != row).all(axis=1)
    whole_slice = np.insert(np.column_stack(np.triu_indices(size)), 0, row, axis=1)
    repaired = Observations(
        np.vstack([observations.index[others], whole_slice]),
        np.concatenate([observations.values[others], model.entries(whole_slice)]),
        observations.shape,
        symmetric=True,
    )
    weights = np.where((repaired.index == row).any(axis=1), model.sampling_rate, 1.0)
    start = initialize(
        Observations(repaired.index, weights * repaired.values, repaired.shape, symmetric=True),
        rank,
        sampling_rate=model.sampling_rate,
        restarts=restarts,
        prune_threshold=prune_threshold,
        rng=rng,
    )
    return start, descend(Loss(repaired, weights), start.factors, step_size=step_size, steps=steps)

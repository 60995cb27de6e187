"""Each library from the user's array to a fit.

Given ``report``, a runner calls it with the factors after every iteration, and does not stop by itself.
Without, it runs with its library's defaults, and returns the factors.
"""

import contextlib
import logging
import time

import numpy as np

import tcbook


def _tensorly(array, rank, seed, report=None):
    from tensorly.decomposition import parafac

    def factors(cp):
        return [cp[1][0] * cp[0], *cp[1][1:]]

    mask, options = np.isfinite(array), {}
    if report:
        options = {"n_iter_max": 10**6, "tol": 1e-12, "linesearch": True, "init": "random"}
        options["callback"] = lambda cp, _: report(factors(cp))
    return factors(parafac(np.where(mask, array, 0), rank, mask=mask, random_state=seed, **options))


def _tensortools(array, rank, seed, report=None):
    from unittest.mock import patch

    import tensortools
    from tensortools.optimize import FitResult

    def update(result, objective, original=FitResult.update):
        report(list(result.factors))
        return original(result, objective)

    mask, options = np.isfinite(array), {"max_iter": 10**6, "tol": 1e-9} if report else {}
    with patch.object(FitResult, "update", update) if report else contextlib.nullcontext():
        found = tensortools.mcp_als(
            np.where(mask, array, 0), rank, mask, random_state=seed, verbose=False, **options
        )
    return list(found.factors)


def _pyttb(array, rank, seed, report=None):
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    def callback(vector):
        parts = np.split(vector, np.cumsum(array.shape)[:-1] * rank)
        report([part.reshape(-1, rank, order="F") for part in parts])

    logging.disable(logging.WARNING)
    np.random.seed(seed)  # noqa: NPY002  # pyttb draws its start from the global state
    mask, optimizer = np.isfinite(array), LBFGSB(maxiter=10**5, callback=callback) if report else LBFGSB()
    data, weights = pyttb.tensor(np.where(mask, array, 0)), pyttb.tensor(mask.astype(float))
    model = pyttb.gcp_opt(data, rank, Objectives.GAUSSIAN, optimizer, mask=weights, printitn=0)[0]
    return [model.factor_matrices[0] * model.weights, *model.factor_matrices[1:]]


def _tcbook(array, rank, seed, report=lambda factors: factors):
    weights, factors = tcbook.complete(array, rank, rng=seed).to_tensorly()
    return report([factors[0] * weights, *factors[1:]])


RUNNERS = {"tcbook": _tcbook, "pyttb": _pyttb, "tensortools": _tensortools, "TensorLy": _tensorly}


def error(factors, index, values):
    fitted = np.prod([factor[places] for factor, places in zip(factors, index, strict=True)], axis=0).sum(
        axis=1
    )
    return np.sqrt(np.nanmean((fitted - values) ** 2))


class _Stop(Exception):
    pass


def time_to_reach(library, array, rank, seed, index, values, goal, limit):
    """Return the seconds taken, and whether the error on ``index`` came down to ``goal`` within ``limit``.

    That favours the peers, as a user does not know the error. With no limit, the library stops by itself.
    """
    start, reached = time.perf_counter(), False
    if limit is None:
        with contextlib.suppress(np.linalg.LinAlgError):
            factors = RUNNERS[library](array, rank, seed)
            return time.perf_counter() - start, error(factors, index, values) <= goal
        return time.perf_counter() - start, False

    def report(factors):
        nonlocal start, reached
        paused = time.perf_counter()
        reached = error(factors, index, values) <= goal
        start += time.perf_counter() - paused
        if reached or time.perf_counter() - start > limit:
            raise _Stop

    with contextlib.suppress(_Stop, np.linalg.LinAlgError):
        RUNNERS[library](array, rank, seed, report)
    return time.perf_counter() - start, reached

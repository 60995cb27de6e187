"""Noise that breaks plain least squares: trials, which the tests share, and the tables of them."""

import contextlib
import logging
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

import tcbook
from tcbook.simulate import covers, repeat
from tests.benchmarks.problems import rms

SHAPE, OTHER_SHAPE = (24, 20, 16), (30, 14, 19)
FACTORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
}


def draw(shape, rng, factors="normal"):
    """Return three factors, their tensor, and holes that leave 40% to 70% of it."""
    columns = [FACTORS[factors](rng, (size, 3)) for size in shape]
    holes = np.where(rng.random(shape) < rng.uniform(0.4, 0.7), 0, np.nan)
    return columns, np.einsum("ir,jr,kr->ijk", *columns), holes


def scores(fit, truth):
    entries = fit.entries()
    low, high = entries.confidence_interval()
    return {
        "true rank": fit.rank == 3,
        "rank": fit.rank,
        "error": rms(entries.value - truth),
        "cells": covers(entries, truth).mean(),
        "width": np.mean((high - low)[np.isfinite(high)]) if np.isfinite(high).any() else 0,
        "infinite": np.isinf(high).mean(),
        "listed": len(fit.outliers().index),
    }


def sums(fit, truth):
    """Score the grand mean, and the mean of each slice of each mode."""
    slices = [
        np.arange(size)[:, None] == grid.ravel()
        for size, grid in zip(truth.shape, np.indices(truth.shape), strict=True)
    ]
    means = np.vstack([np.ones(truth.size), *slices])
    means /= means.sum(axis=1, keepdims=True)
    estimate = fit.linear(means.reshape(-1, *truth.shape))
    covered, (low, high) = covers(estimate, means @ truth.ravel()), estimate.confidence_interval()
    return {"total": covered[0], "slice means": covered[1:].mean(), "their width": np.mean((high - low)[1:])}


def factor_misses(fit, columns):
    """Count the finite factor intervals, and those that miss the most similar true component."""
    true = [each / np.linalg.norm(each, axis=0) for each in columns]
    found = [fit.factor(mode) for mode in range(3)]
    cosines = np.array([ours.value.T @ theirs for ours, theirs in zip(found, true, strict=True)])
    nearest = np.abs(cosines).prod(axis=0).argmax(axis=1)
    finite = missed = 0
    for estimate, theirs in zip(found, true, strict=True):
        theirs = theirs[:, nearest] * np.sign(np.sum(theirs[:, nearest] * estimate.value, axis=0))
        known = np.isfinite(estimate.standard_error)
        finite, missed = finite + known.sum(), missed + np.sum(known & ~covers(estimate, theirs))
    return {"finite": finite, "missed": missed, "entries": fit.rank * sum(map(len, true))}


def wild(kind, noise, shape, rng):
    _, truth, holes = draw(shape, rng)
    clean = truth + noise * rng.normal(size=shape) + holes
    data, observed = clean.copy(), np.flatnonzero(holes == 0)
    count = (
        {"none": 0, "a typo": 1, "five −999s": 5}.get(kind)
        if isinstance(kind, str)
        else round(kind * len(observed))
    )
    chosen = rng.choice(observed, count, replace=False)
    data.flat[chosen] = {"a typo": 100, "five −999s": -999}.get(
        kind, clean.flat[chosen] + 60 * noise * rng.choice([-1, 1], count)
    )
    fit = tcbook.complete(data)
    found = np.isin(np.ravel_multi_index(fit.outliers().index.T, shape), chosen).sum()
    reference = rms(tcbook.complete(clean).entries().value - truth)
    return scores(fit, truth) | {"clean": reference, "wild": count, "found": found, "observed": len(observed)}


def growing_data(kind, size, factors, shape, rng):
    columns, truth, holes = draw(shape, rng, factors)
    if kind == "Poisson":
        truth *= size / truth.mean()
        return columns, truth, rng.poisson(truth) + holes
    if kind == "Bernoulli":
        truth /= truth.max()
        return columns, truth, (rng.random(shape) < truth) + holes
    return columns, truth, truth * rng.lognormal(-(size**2) / 2, size, shape) + holes


def growing(kind, size, factors, shape, rng):
    columns, truth, data = growing_data(kind, size, factors, shape, rng)
    fit = tcbook.complete(data)
    return scores(fit, truth) | sums(fit, truth) | factor_misses(fit, columns)


def against_gcp(mean, factors, shape, rng):
    """Return our error, and the least of three runs of pyttb's Poisson fit, which is told the rank."""
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    _, truth, data = growing_data("Poisson", mean, factors, shape, rng)
    logging.disable(logging.WARNING)
    counts, mask, errors = pyttb.tensor(np.nan_to_num(data)), pyttb.tensor(1.0 * np.isfinite(data)), []
    for _ in range(3):
        start = pyttb.ktensor([rng.uniform(size=(size, 3)) for size in shape])
        with contextlib.redirect_stdout(None):
            model = pyttb.gcp_opt(counts, 3, Objectives.POISSON, LBFGSB(), start, mask, printitn=0)[0]
        errors.append(rms(model.full().data - truth))
    return {"error": rms(tcbook.complete(data).entries().value - truth), "pyttb": min(errors)}


def correlated_noise(likeness, shape, rng):
    """An autoregression along the last mode. At a likeness of 1, each fibre shares half the variance."""
    white = rng.normal(size=shape)
    if likeness == 1:
        return (white + rng.normal(size=(*shape[:-1], 1))) / np.sqrt(2)
    white[..., 1:] *= np.sqrt(1 - likeness**2)
    return signal.lfilter([1], [1, -likeness], white)


def correlated(likeness, factors, shape, rng):
    _, truth, holes = draw(shape, rng, factors)
    fit = tcbook.complete(truth + 0.3 * correlated_noise(likeness, shape, rng) + holes)
    return scores(fit, truth) | sums(fit, truth)


def censored(share, factors, shape, rng):
    _, truth, holes = draw(shape, rng, factors)
    data = truth + 0.3 * rng.normal(size=shape) + holes
    below = data <= (limit := np.nanquantile(data, share))
    fit = tcbook.complete(np.maximum(data, limit), censored=(limit, None))
    return scores(fit, truth) | {
        name: rms(tcbook.complete(np.where(below, filler, data)).entries().value - truth)
        for name, filler in {"dropped": np.nan, "half the limit": limit / 2}.items()
    }


def censored_and_growing(kind, share, factors, shape, rng):
    """Counts, or relative errors, which may lie on top of an even noise."""
    if kind == "Poisson":
        _, truth, data = growing_data(kind, 5, factors, shape, rng)
    else:
        _, truth, data = growing_data("log-normal", 0.2 if kind == "mixed" else 0.5, factors, shape, rng)
        data += (kind == "mixed") * rng.normal(0, 0.15 * np.median(truth), shape)
    limit = np.nanquantile(data, share) + 0.5 * (kind == "Poisson")  # halfway to the next count
    return scores(tcbook.complete(np.maximum(data, limit), censored=(limit, None)), truth)


def skewed(deviation, factors, shape, rng):
    """The noise is log-normal, less its mean, and its logarithm has standard deviation 1.5."""
    _, truth, holes = draw(shape, rng, factors)
    errors = (rng.lognormal(-(1.5**2) / 2, 1.5, shape) - 1) / np.sqrt(np.expm1(1.5**2))
    return scores(tcbook.complete(truth + deviation * errors + holes), truth)


def means_of(trial, count, seed):
    trials = repeat(trial, count, rng=seed)
    return {key: np.mean([each[key] for each in trials]) for key in trials[0]}


def rows_of(trial, cases, count, options):
    for shape in (SHAPE, OTHER_SHAPE):
        for name, arguments in cases.items():
            found = means_of(partial(trial, *arguments, shape), count, options.seed)
            yield {"shape": " × ".join(map(str, shape)), "case": name}, found


def shown(found, *keys):
    return {key: f"{found[key]:.3f}" for key in keys}


def wild_cells(options):
    kinds = {"clean": "none", "a typo": "a typo", "five −999s": "five −999s", "1%": 0.01, "5%": 0.05}
    for row, found in rows_of(wild, {name: (kind, 0.3) for name, kind in kinds.items()}, 100, options):
        yield row | {
            "true rank": f"{found['true rank']:.0%}",
            "error over clean": f"{found['error'] / found['clean']:.2f}",
            **shown(found, "cells", "width"),
            "wild listed": f"{found['found'] / found['wild']:.1%}" if found["wild"] else "",
            "others listed, in 10,000": f"{1e4 * (found['listed'] - found['found']) / found['observed']:.2f}",
        }


GROWING = {
    f"{name}, {factors}": (name.split()[0], size, factors)
    for factors in ("exponential", "uniform")
    for name, size in {
        "Poisson 0.3": 0.3,
        "Poisson 3": 3,
        "Bernoulli": 0,
        "log-normal 0.5": 0.5,
        "log-normal 1": 1,
    }.items()
}


def growing_noise(options):
    for row, found in rows_of(growing, GROWING, 100, options):
        yield row | {
            "rank": f"{found['rank']:.1f}",
            **shown(found, "cells", "width", "total", "slice means"),
            "factors finite": f"{found['finite'] / found['entries']:.0%}",
            "of those, missed": f"{found['missed'] / max(found['finite'], 1e-9):.1%}",
        }


def poisson_peer(options):
    cases = {name: arguments[1:] for name, arguments in GROWING.items() if "Poisson" in name}
    for row, found in rows_of(against_gcp, cases, 20, options):
        yield row | shown(found, "error", "pyttb")


def correlation(options):
    kinds = {"AR(1) 0.5": 0.5, "AR(1) 0.8": 0.8, "shared by fibres": 1}
    cases = {
        f"{name}, {each}": (kind, each) for each in ("normal", "exponential") for name, kind in kinds.items()
    }
    for row, found in rows_of(correlated, cases, 40, options):
        yield (
            row
            | {"true rank": f"{found['true rank']:.0%}"}
            | shown(found, "cells", "width", "slice means", "their width")
        )


def detection_limits(options):
    cases = {
        f"{share:.0%}, {each}": (share, each)
        for each in ("normal", "exponential")
        for share in (0.1, 0.3, 0.5)
    }
    for row, found in rows_of(censored, cases, 20, options):
        yield row | shown(found, "cells", "width", "infinite", "error", "dropped", "half the limit")


def limits_under_growth(options):
    cases = {
        f"{kind}, {share:.0%}, {each}": (kind, share, each)
        for kind in ("log-normal", "mixed", "Poisson")
        for each in ("exponential", "uniform")
        for share in (0.3, 0.6)
    }
    for row, found in rows_of(censored_and_growing, cases, 30, options):
        yield row | shown(found, "cells", "width", "infinite", "error")


def skewed_noise(options):
    cases = {f"{size}, {each}": (size, each) for size in (0.3, 3) for each in FACTORS}
    for row, found in rows_of(skewed, cases, 40, options):
        yield row | {"rank": f"{found['rank']:.1f}"} | shown(found, "cells", "width", "error")


def odd_slices(options):
    """Samples are counted from 1, as in the literature on this data."""
    if options.data:
        found = tcbook.complete(np.load(Path(options.data, "dorrit.npz"))["intensity"], 4).slices(0)
        groups = {str(number): [number - 1] for number in range(2, 6)} | {
            "largest of the rest": np.r_[0, 5:27]
        }
        for name, own in groups.items():
            yield {
                "sample": name,
                "misfit": f"{found.misfit[own].max():.1f}",
                "leverage": f"{found.leverage[own].max():.2f}",
            }


TABLES = [
    wild_cells,
    growing_noise,
    poisson_peer,
    correlation,
    detection_limits,
    limits_under_growth,
    skewed_noise,
    odd_slices,
]

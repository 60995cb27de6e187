"""Models that are only roughly right: trials, which the tests share, and the tables of them."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import optimize

import tcbook
from tcbook.simulate import covers
from tests.benchmarks.noise import OTHER_SHAPE, SHAPE, factor_misses, means_of, scores, sums
from tests.benchmarks.problems import real_data

COUNTS = np.arange(1, 41)
SPECTRA = {"1/k": 1 / COUNTS, "1/k²": 1 / COUNTS**2, "0.7^k": 0.7**COUNTS}
HALVED = [
    ("kinetic", 3),
    ("kinetic", 4),
    ("IL-2", 3),
    ("Birmingham", 3),
    ("Birmingham", 6),
    ("amino", 3),
    ("Dorrit", 4),
]


def measured(columns, noise, rng, weights=None):
    """Return the tensor of these factors, and 40% of its cells with noise."""
    truth = np.einsum("ir,jr,kr->ijk", columns[0] * (1 if weights is None else weights), *columns[1:])
    return truth, np.where(rng.random(truth.shape) < 0.4, rng.normal(truth, noise), np.nan)


def fading(spectrum, shape, rng):
    truth, data = measured([rng.normal(size=(size, 40)) for size in shape], 0.3, rng, SPECTRA[spectrum])
    fit = tcbook.complete(data)
    return scores(fit, truth) | sums(fit, truth)


def too_low(missing, shape, rng):
    truth, data = measured([rng.normal(size=(size, 4)) for size in shape], 0.3, rng)
    fit = tcbook.complete(data, 4 - missing)
    return scores(fit, truth) | sums(fit, truth)


def alike(modes, rank, shape, rng):
    """In the first ``modes``, any two columns have a correlation of 0.98."""
    columns = [rng.normal(size=(size, 3)) for size in shape]
    for each in columns[:modes]:
        each[:] = np.sqrt(0.02) * each + np.sqrt(0.98) * rng.normal(size=(len(each), 1))
    truth, data = measured(columns, 0.1, rng)
    fit = tcbook.complete(data, rank)
    errors = np.concatenate([fit.factor(mode).standard_error for mode in range(3)])
    width = 4 * np.median(errors[np.isfinite(errors)]) if np.isfinite(errors).any() else 0
    return scores(fit, truth) | factor_misses(fit, columns) | {"factor width": width}


def constrained(kind, rank, shape, rng):
    """The factors have 40% zeros, or a share of negative entries."""
    columns = [rng.uniform(size=(size, 3)) for size in shape]
    columns = [each * (rng.random(each.shape) > 0.4) if kind == "zeros" else each - kind for each in columns]
    truth, data = measured([2 * each for each in columns], 0.3, rng)
    fit = tcbook.complete(data, rank, nonnegative=True)
    named = any("nonnegative" in text for text in fit.summary().cautions)
    return scores(fit, truth) | sums(fit, truth) | {"named": named}


def _agreement(first, second, signs=1.0):
    """Count the entries that agree within their joint error. One that is unknown does not."""
    errors = np.hypot(first.standard_error, second.standard_error)
    degrees = np.minimum(first.degrees_of_freedom, second.degrees_of_freedom)
    seen = np.isfinite(first.value - second.value)
    gaps = tcbook.Estimate((first.value - signs * second.value)[seen], errors[seen], degrees[seen])
    return covers(gaps, 0), errors[seen]


def halves(name, rank, folder, rng):
    data = with_dorrit(folder)[name]
    chosen = rng.random(data.shape) < 0.5
    fits = [tcbook.complete(np.where(each, data, np.nan), rank) for each in (chosen, ~chosen)]
    ours, theirs = ([fit.factor(mode) for mode in range(data.ndim)] for fit in fits)
    cosines = np.array(
        [np.nan_to_num(a.value).T @ np.nan_to_num(b.value) for a, b in zip(ours, theirs, strict=True)]
    )
    order = optimize.linear_sum_assignment(-np.abs(cosines).prod(axis=0))[1]
    found = []
    for a, b, cosine in zip(ours, theirs, cosines, strict=True):
        b = tcbook.Estimate(*(each[:, order] for each in (b.value, b.standard_error, b.degrees_of_freedom)))
        found.append(_agreement(a, b, np.sign(cosine[np.arange(rank), order])))
    agree, errors = map(np.concatenate, zip(*found, strict=True))
    cells = np.argwhere(np.isfinite(data))[:: 1 + data.size // 30_000]
    same, cell_errors = _agreement(*(fit.entries(cells) for fit in fits))
    return {
        "factors": agree.mean(),
        "factor error": np.median(errors),
        "unknown": np.isinf(errors).mean(),
        "cells": same.mean(),
        "cell error": np.median(cell_errors) / np.nanstd(data),
    }


def with_dorrit(folder):
    return real_data(folder) | (
        {"Dorrit": np.load(Path(folder, "dorrit.npz"))["intensity"]} if folder else {}
    )

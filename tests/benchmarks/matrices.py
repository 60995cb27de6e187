"""Matrices: the coverage of cells, sums, singular vectors and singular values."""

from functools import partial

import numpy as np

import tcbook
from tcbook.simulate import covers, repeat

CASES = {
    "singular values 3 : 2 : 1": {},
    "two within one standard error": {"values": [2, 1.005, 1]},
    "two within four standard errors": {"values": [2, 1.02, 1]},
    "three equal": {"values": [1, 1, 1]},
    "five equal": {"values": [1] * 5},
    "noise 0.5": {"noise": 0.5},
    "noise that differs by column": {"uneven": 0.6},
    "symmetric, one negative eigenvalue": {"shape": (70, 70), "values": [2, -1.5, 1], "symmetric": True},
    "500 × 12, 80% observed": {"shape": (500, 12), "share": 0.8, "values": [2, 1]},
    "900 × 700, 5% observed": {"shape": (900, 700), "share": 0.05},
}


def matrix_trial(rng, shape=(80, 50), values=(3, 2, 1), share=0.5, noise=0.1, uneven=0, symmetric=False):
    """Return the figures of one fit. Vectors are compared in the order of their values, whatever the gaps."""
    vectors = [np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in shape]
    values = np.array(values) * np.sqrt(np.prod(shape) / np.sum(np.square(values)))
    vectors[1] = vectors[0] if symmetric else vectors[1]
    truth = vectors[0] * values @ vectors[1].T
    data = rng.normal(truth, noise * rng.lognormal(0, uneven, shape[1]))
    data[rng.random(shape) > share] = np.nan
    fit = tcbook.complete(np.where(np.tri(*shape), data, data.T) if symmetric else data)
    cells, count = fit.entries(), min(fit.rank, len(values))
    hits, widths, weights = np.zeros((2, len(values))), [], np.zeros(len(values))
    for mode, true in enumerate(vectors):
        factor, aligned = fit.factor(mode), np.zeros((shape[mode], fit.rank))
        aligned[:, :count] = true[:, :count]
        aligned *= np.sign(np.sum(aligned * factor.value, axis=0))
        hits[mode, :count] = covers(factor, aligned).mean(axis=0)[:count]
        widths.append(np.ptp(factor.confidence_interval(), axis=0)[:, :count].mean())
    weights[:count] = covers(fit.weights(), np.resize(values, fit.rank))[:count]
    means = fit.linear(np.eye(shape[1])[:12, None] * np.ones((shape[0], 1)) / shape[0])
    return {
        "true rank": fit.rank == len(values),
        "cells": covers(cells, truth).mean(),
        "cell width": np.ptp(cells.confidence_interval(), axis=0).mean(),
        "column means": covers(means, truth.mean(axis=0)[:12]).mean(),
        "mean width": np.ptp(means.confidence_interval(), axis=0).mean(),
        "vectors": hits.mean(),
        "vector width": np.mean(widths),
        "values": weights.mean(),
        "value width": np.ptp(fit.weights().confidence_interval(), axis=0)[:count].mean(),
    }


def matrices(options):
    for name, case in CASES.items():
        trials = repeat(partial(matrix_trial, **case), 20 if "900" in name else 100, rng=options.seed)
        yield {"case": name} | {key: f"{np.mean([each[key] for each in trials]):.3f}" for key in trials[0]}


TABLES = [matrices]

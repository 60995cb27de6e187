"""Data that misleads a search or a hold-out: trials, which the tests share, and the tables of them."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

import tcbook
from tcbook.simulate import Design, covers, repeat
from tests.benchmarks.problems import GENERAL, dense, hide, hide_where, real_data, rms


def _cell_scores(entries, truth):
    low, high = entries.confidence_interval()
    finite = np.isfinite(high)
    return {
        "covered": covers(entries, truth).mean(),
        "missed": np.mean((truth < low) | (truth > high)),
        "width": np.mean((high - low)[finite]) if finite.any() else np.nan,
        "infinite": 1 - finite.mean(),
    }


def offset(constant, rng):
    """Three components on top of a constant that dwarfs them."""
    truth = GENERAL.draw(rng)
    fit = tcbook.complete(dense(truth.observations) + constant, 4)
    return _cell_scores(fit.entries(), truth.entries() + constant)


def band(rank, rng, shape=(24, 20, 16)):
    """Cells near a diagonal, so that the far holes hang on a chain of rows."""
    truth = Design(shape, 3, 1.0, noise=0.3).draw(rng)
    i, j, _ = np.indices(shape)
    shown, hidden = hide_where(dense(truth.observations), np.abs(i * shape[1] / shape[0] - j) >= 2.1)
    return _cell_scores(tcbook.complete(shown, rank).entries(hidden), truth.entries(hidden))


def wild_noise(rank, rng):
    """Slices whose noise differs a thousandfold."""
    truth = replace(GENERAL, noise_spread=1).draw(rng)
    return _cell_scores(tcbook.complete(truth.observations, rank).entries(), truth.entries())


def units(rate, rng):
    """Return the chosen rank, and each variable's error in its own units and in common ones."""
    truth = Design((30, 20, 6), 3, rate).draw(rng)
    data, sizes = dense(truth.observations), np.geomspace(1e6, 1e-2, 6)
    mixed, common = tcbook.complete(data * sizes), tcbook.complete(data)
    errors = mixed.entries().value / sizes - truth.entries(), common.entries().value - truth.entries()
    return mixed.rank, *(np.sqrt(np.mean(each**2, axis=(0, 1))) for each in errors)


def replicates(rank, rng):
    """Return the coverage and the width of prediction intervals, from cells measured two or three times."""
    data = real_data()["serology"]
    shown, hidden = hide(data, 0.3, rng)
    index = np.argwhere(np.isfinite(shown))
    index = index.repeat(rng.integers(2, 4, len(index)), axis=0)
    measured = tcbook.Observations(index, rng.normal(data[*index.T], 0.1), data.shape)
    low, high = tcbook.complete(measured, rank).prediction_interval(hidden)
    fresh = rng.normal(data[hidden], 0.1)
    return np.mean((low <= fresh) & (fresh <= high) & np.isfinite(high)), np.mean(high - low)


def held_out_error(data, modes, rank, rng):
    """Hide about 30%, as cells or as fibres along some modes. Return the stated and the true error."""
    mask = rng.random(data.shape) < 0.3 * (not modes)
    for mode in modes:
        mask |= np.expand_dims(rng.random(np.delete(data.shape, mode)) < 0.3 / len(modes), mode)
    shown, hidden = hide_where(data, mask)
    fit = tcbook.complete(shown, rank)
    stated = fit.summary().facts[f"error on left-out {'fibres' if modes else 'cells'}"]
    return float(stated), rms(fit.impute()[hidden] - data[hidden])


def advice(data, rank, rng):
    """Return the error at the rank that the summary advises over that at this one, or NaN for no advice."""
    shown, hidden = hide(data, 0.3, rng)
    fit = tcbook.complete(shown, rank)
    if not (advised := re.search(r"Try (\d+)", " ".join(fit.summary().cautions))):
        return np.nan
    fits = tcbook.complete(shown, int(advised[1])), fit
    return np.divide(*(rms(each.impute()[hidden] - data[hidden]) for each in fits))


def misleading(options):
    cases = {
        "a constant of 3,000, rank 4 given": (partial(offset, 3e3), 60),
        "a constant of 10,000, rank 4 given": (partial(offset, 1e4), 60),
        "a band, rank given": (partial(band, 3), 60),
        "a band, rank chosen": (partial(band, None), 60),
        "wild noise, rank given": (partial(wild_noise, 3), 200),
        "wild noise, rank chosen": (partial(wild_noise, None), 200),
    }
    for name, (trial, count) in cases.items():
        trials = repeat(trial, count, rng=options.seed)
        means = {key: np.nanmean([each[key] for each in trials]) for key in trials[0]}
        yield {
            "case": name,
            "problems": count,
            "cells": f"{means['covered']:.3f}",
            "worst": f"{min(each['covered'] for each in trials):.2f}",
            "width": f"{means['width']:.3f}",
            "infinite": f"{means['infinite']:.2%}",
        }


def mixed_units(options):
    for rate in (0.3, 0.7):
        ranks, mixed, common = map(
            np.array, zip(*repeat(partial(units, rate), 50, rng=options.seed), strict=True)
        )
        yield {
            "observed": f"{rate:.0%}",
            "true rank": f"{np.sum(ranks == 3)} of 50",
            "error ratio of the worst variable": f"{(mixed.mean(axis=0) / common.mean(axis=0)).max():.2f}",
            "worst in any problem": f"{(mixed / common).max():.2f}",
        }


def replicated(options):
    for rank in (None, 6):
        rates, widths = np.transpose(repeat(partial(replicates, rank), 30, rng=options.seed))
        yield {
            "rank": rank or "chosen",
            "95%": f"{rates.mean():.3f}",
            "range": f"{rates.min():.3f}–{rates.max():.3f}",
            "width": f"{widths.mean():.2f}",
        }


def held_out(options):
    sets = {"simulated": dense(replace(GENERAL, sampling_rate=1, noise=0.5).draw(options.seed).observations)}
    sets |= {name: data for name, data in real_data(options.data).items() if name != "kinetic"}
    for name, data in sets.items():
        masks = 30 if name == "simulated" else 4
        for shape, modes in {
            "cells": (),
            "fibres": (data.ndim - 1,),
            "fibres along two modes": (1, 2),
        }.items():
            ratios = np.divide(
                *np.transpose(repeat(partial(held_out_error, data, modes, None), masks, rng=options.seed))
            )
            figures = {"median": np.median(ratios), "lowest": ratios.min(), "highest": ratios.max()}
            yield {"data": name, "hidden": shape} | {key: f"{each:.2f}" for key, each in figures.items()}


def higher_ranks(options):
    for name, data in real_data(options.data).items():
        if name != "kinetic":
            trials = [repeat(partial(advice, data, rank), 2, rng=options.seed) for rank in (2, 6, 12, None)]
            ratios = np.ravel(trials)[np.isfinite(np.ravel(trials))]
            yield {
                "data": name,
                "advised": f"{len(ratios)} of 8",
                "error at the advised rank": f"{ratios.min():.2f}–{ratios.max():.2f}" if len(ratios) else "",
            }


TABLES = [misleading, mixed_units, replicated, held_out, higher_ranks]

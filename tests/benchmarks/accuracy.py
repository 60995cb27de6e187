"""Coverage and error, in simulations and on real data. Each function yields the rows of one table."""

import itertools
import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import tcbook
from tcbook.simulate import Design, coverage, repeat
from tests.benchmarks.problems import (
    COVERAGE_DESIGNS,
    GENERAL,
    A,
    B,
    error_floor,
    hide,
    model_cells,
    real_data,
    rms,
)
from tests.test_covariance import structured_cases, structured_over_exact
from tests.test_questions import questions


def _columns(study):
    means = type(study)(*(np.nanmean(column) for column in study))
    return {
        "cells": f"{means.entry_coverage:.3f}",
        "factors": f"{means.factor_coverage:.3f}",
        "cell width": f"{means.entry_width:.3f}",
        "factor width": f"{means.factor_width:.4f}",
        "infinite cells": f"{means.entry_infinite:.2%}",
        "infinite factors": f"{means.factor_infinite:.2%}",
    }


def intervals(options):
    for noise, (name, design) in itertools.product([0.1, 1], COVERAGE_DESIGNS.items()):
        yield {"design": name, "noise": noise} | _columns(
            coverage(replace(design, noise=noise), 200, rng=options.seed)
        )


def variations(options):
    uneven, plain = replace(GENERAL, noise_spread=0.6), {"ridge": 0, "noise": "constant"}
    cases = {
        "even noise": (GENERAL, {}),
        "even noise, plain least squares": (GENERAL, plain),
        "uneven noise": (uneven, {}),
        "uneven noise, plain least squares": (uneven, plain),
        "uneven noise, rank chosen": (uneven, {"rank": None}),
        "rank given as 5": (GENERAL, {"rank": 5}),
        "non-negative, with true zeros": (replace(GENERAL, factors="sparse"), {"nonnegative": True}),
    }
    for name, (design, settings) in cases.items():
        study = coverage(design, 200, rng=options.seed, **settings)
        yield {"case": name, "error": f"{study.error.mean():.4f}"} | _columns(study)


def floor(options):
    for name, design in {"A": A, "B": B}.items():
        ratios = coverage(design, 20, rng=options.seed).error / error_floor(design)
        yield {
            "problem": name,
            "within 15%": f"{np.sum(ratios < 1.15)} of 20",
            "worst": f"{ratios.max():.2f}",
        }


def _rank_trial(design, rng):
    design = replace(design, rank=int(rng.integers(1, 9)))
    design = replace(design, noise=rng.uniform(0, 0.5) * math.sqrt(design.rank))
    found = tcbook.complete(design.draw(rng).observations).rank
    nothing = tcbook.complete(replace(design, rank=0).draw(rng).observations).rank
    too_high = coverage(design, 1, rng=rng, n_jobs=1, rank=design.rank + 2).entry_coverage[0]
    return found == design.rank, nothing == 0, too_high


def ranks(options):
    for shape, symmetric in [((40, 30, 20), False), ((20, 15, 12, 10), False), ((50, 50, 50), True)]:
        trial = partial(_rank_trial, Design(shape, 1, 0.3, symmetric=symmetric))
        right, nothing, too_high = np.mean(repeat(trial, 100, rng=options.seed), axis=0)
        yield {
            "shape": "symmetric " * symmetric + " × ".join(map(str, shape)),
            "true rank chosen": f"{right:.0%}",
            "rank 0 for pure noise": f"{nothing:.0%}",
            "cell coverage, rank two too high": f"{too_high:.3f}",
        }


def answers(options):
    design = Design((50, 30, 20), 3, 0.25)
    for name, changes in {
        "Gaussian": {},
        "uniform factors": {"factors": "uniform"},
        "noise 1": {"noise": 1},
    }.items():
        trials = repeat(partial(questions, design=replace(design, **changes)), 400, rng=options.seed)
        yield {"design": name} | {
            key: f"{np.mean([trial[key] for trial in trials]):.3f}" for key in trials[0]
        }


def structured(options):
    for name, observations in structured_cases(options.seed):
        gaps = np.abs(np.concatenate(structured_over_exact(observations)) - 1)
        middle, high, largest = (f"{gap:.1%}" for gap in np.quantile(gaps, [0.5, 0.99, 1]))
        yield {"case": name, "median gap": middle, "99th percentile": high, "largest": largest}


def _error_at_rank(data, shown, hidden, rank):
    fit = tcbook.complete(shown, rank)
    return rms(model_cells(fit)[hidden] - data[hidden]), fit.rank


def real_ranks(options):
    from joblib import Parallel, delayed

    for name, data in real_data(options.data).items():
        shown, hidden = hide(data, 0.9 if name == "kinetic" else 0.3, np.random.default_rng(options.seed))
        chosen, *given = Parallel(-1)(
            delayed(_error_at_rank)(data, shown, hidden, r) for r in [None, *range(1, 21)]
        )
        best = min(given)
        yield {
            "data": name,
            "chosen": chosen[1],
            "best to 20": best[1],
            "error ratio": f"{chosen[0] / best[0]:.2f}",
        }


def spectra(options):
    sets, rngs = real_data(options.data), np.random.default_rng(options.seed).spawn(5)
    data = sets["kinetic"]
    errors = [_error_at_rank(data, *hide(data, 0.95, rng), 4)[0] / np.nanstd(data) for rng in rngs]
    yield {
        "check": "kinetic, rank 4, 5% observed: error over the data's sd",
        "worst of 5 masks": f"{max(errors):.4f}",
    }
    if options.data:
        truth = np.load(Path(options.data, "amino_concentrations.npy"))
        factors = [tcbook.complete(hide(sets["amino"], 0.9, rng)[0], 3).factor(0).value for rng in rngs]
        least = min(np.abs(np.corrcoef(factor.T, truth.T)[:3, 3:]).max(axis=1).min() for factor in factors)
        yield {
            "check": "amino, rank 3, 10% observed: correlation with the truth",
            "worst of 5 masks": f"{least:.4f}",
        }


TABLES = [intervals, variations, floor, ranks, answers, structured, spectra, real_ranks]

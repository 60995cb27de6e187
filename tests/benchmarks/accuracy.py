"""Coverage and error, in simulations and on real data. Each function yields the rows of one table."""

import itertools
import math
import time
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
    hide_where,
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


def _hidden_scores(data, rank, shown, hidden):
    start = time.perf_counter()
    fit = tcbook.complete(shown, rank)
    seconds, values, rates = time.perf_counter() - start, data[hidden], []
    for level in (0.8, 0.95):
        low, high = fit.prediction_interval(hidden, confidence_level=level)
        rates.append(np.mean((low <= values) & (values <= high) & np.isfinite(high)))
    finite = np.isfinite(high)
    error = rms(np.asarray(fit.impute())[hidden] - values)
    return fit.rank, error, *rates, np.mean((high - low)[finite]), 1 - finite.mean(), seconds


def _mask_trial(data, rank, share, fibres, rng):
    return _hidden_scores(data, rank, *hide(data, share, rng, fibres=fibres))


def prediction(options):
    sets = real_data(options.data)
    cases = [(name, None, 0.9 if name == "kinetic" else 0.3, False) for name in sets]
    cases += [("serology", 6, 0.3, True)] + [("Birmingham", 20, 0.3, True)] * bool(options.data)
    for name, rank, share, fibres in cases:
        trials = repeat(
            partial(_mask_trial, sets[name], rank, share, fibres), 10 if fibres else 4, rng=options.seed
        )
        found, error, eighty, ninety_five, width, infinite, _ = np.mean(trials, axis=0)
        yield {
            "data": name,
            "hidden": f"{share:.0%} of {'fibres' if fibres else 'cells'}",
            "rank": rank or f"{found:.0f}, chosen",
            "error": f"{error:.3g}",
            "95%": f"{ninety_five:.3f}",
            "80%": f"{eighty:.3f}",
            "95% width": f"{width:.3g}",
            "infinite": f"{infinite:.2%}",
        }


def _error_at_rank(data, shown, hidden, rank):
    fit = tcbook.complete(shown, rank)
    return rms(fit.impute()[hidden] - data[hidden]), fit.rank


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
    errors = [
        _mask_trial(sets["kinetic"], 4, 0.95, False, rng)[1] / np.nanstd(sets["kinetic"]) for rng in rngs
    ]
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


def _transdim_mask(shape, kind, share, swapped):
    (places, days, times), draw = shape, np.random.RandomState(1000).rand
    if kind == "fibres":
        lots = draw(places, days, 1)
    elif kind == "blackouts":
        lots = draw(days, times // 6).repeat(6, axis=1)
    else:
        lots = draw(places, times, days).swapaxes(1, 2) if swapped else draw(*shape)
    return np.broadcast_to(np.round(lots + 0.5 - share) == 0, shape)


def traffic(options):
    """The default call, on the masks of the transdim project and beside the best errors that it publishes."""
    if not options.data:
        return
    counts = np.load(Path(options.data, "hangzhou.npz"))["counts"]
    sets = {"Birmingham": real_data(options.data)["Birmingham"], "Hangzhou": np.where(counts, counts, np.nan)}
    tcbook.complete(GENERAL.draw().observations)  # compiled code is not timed
    for name, kind, share, published in [
        ("Birmingham", "cells", 0.4, 18.19),
        ("Birmingham", "cells", 0.6, 25.90),
        ("Birmingham", "fibres", 0.4, 69.53),
        ("Hangzhou", "cells", 0.3, 24.95),
        ("Hangzhou", "cells", 0.7, 28.25),
        ("Hangzhou", "fibres", 0.3, 47.38),
        ("Hangzhou", "blackouts", 0.3, 28.64),
    ]:
        shown, hidden = hide_where(
            sets[name], _transdim_mask(sets[name].shape, kind, share, name == "Hangzhou")
        )
        start = time.perf_counter()
        fit = tcbook.complete(shown)
        seconds = time.perf_counter() - start
        yield {
            "data": name,
            "hidden": f"{share:.0%}, as {kind}",
            "rank": fit.rank,
            "error": f"{rms(fit.impute()[hidden] - sets[name][hidden]):.2f}",
            "best published": f"{published:.2f}",
            "seconds": f"{seconds:.1f}",
        }


def birmingham(options):
    """The masks and the best errors that the transdim project publishes."""
    cases = [(0.4, False, 25.21), (0.6, False, 27.89), (0.4, True, 74.29)]
    for share, fibres, published in cases if options.data else []:
        data = real_data(options.data)["Birmingham"]
        mask = _transdim_mask(data.shape, "fibres" if fibres else "cells", share, False)
        _, error, *_, seconds = _hidden_scores(data, 20, *hide_where(data, mask))
        hidden = f"{share:.0%} of {'fibres' if fibres else 'cells'}"
        yield {
            "hidden": hidden,
            "error": f"{error:.2f}",
            "best published": published,
            "seconds": f"{seconds:.0f}",
        }


TABLES = [
    intervals,
    variations,
    floor,
    ranks,
    answers,
    structured,
    spectra,
    prediction,
    real_ranks,
    traffic,
    birmingham,
]

"""Holes in real data: the error of the fills, their intervals, and other imputers."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import tcbook
from tcbook.simulate import repeat
from tests.benchmarks import imputers
from tests.benchmarks.problems import GENERAL, hide_where, model_cells, real_data, rms

# The data, the holes, their share, and the lowest error among the transdim project's notebooks.
PUBLISHED = [
    ("Birmingham", "cells", 0.4, 18.19),
    ("Birmingham", "cells", 0.6, 25.90),
    ("Birmingham", "fibres", 0.4, 69.53),
    ("Hangzhou", "cells", 0.3, 24.95),
    ("Hangzhou", "cells", 0.7, 28.25),
    ("Hangzhou", "fibres", 0.3, 47.38),
    ("Hangzhou", "blackouts", 0.3, 28.64),
]


def _passengers(folder):
    return np.load(Path(folder, "hangzhou.npz"))["counts"].astype(float)


def _sets(folder):
    hangzhou = {"Hangzhou": np.where(counts := _passengers(folder), counts, np.nan)} if folder else {}
    return real_data(folder) | hangzhou


def holes(shape, kind, share, rng, length=6):
    """Mark cells, fibres along the last mode, or blackouts: stretches of it, for all of the first mode."""
    if kind == "blackouts":
        lots = rng.random((*shape[1:-1], shape[-1] // length)).repeat(length, axis=-1)
    else:
        lots = rng.random(shape if kind == "cells" else (*shape[:-1], 1))
    return np.broadcast_to(lots < share, shape)


def published_holes(name, shape, kind, share):
    rng = np.random.RandomState(1000)
    if (name, kind) == ("Hangzhou", "cells"):
        return holes((shape[0], shape[2], shape[1]), kind, share, rng).swapaxes(1, 2)
    return holes(shape, kind, share, rng)


def traffic(options):
    if not options.data:
        return
    tcbook.complete(GENERAL.draw().observations).prediction_interval()  # compiled code is not timed
    for name, kind, share, published in PUBLISHED:
        data = _sets(options.data)[name]
        shown, hidden = hide_where(data, published_holes(name, data.shape, kind, share))
        start = time.perf_counter()
        fit = tcbook.complete(shown)
        fitted = time.perf_counter()
        filled, _ = fit.impute(), fit.prediction_interval()
        seconds = time.perf_counter() - start
        yield {
            "data": name,
            "hidden": f"{share:.0%}, {kind}",
            "one fit": f"{rms(model_cells(fit)[hidden] - data[hidden]):.2f}",
            "`impute`": f"{rms(filled[hidden] - data[hidden]):.2f}",
            "transdim": f"{published:.2f}",
            "fit": f"{fitted - start:.1f} s",
            "in all": f"{seconds:.1f} s",
        }


def _other_imputer(method, name, kind, share, folder):
    data = _sets(folder)[name]
    shown, hidden = hide_where(data, published_holes(name, data.shape, kind, share))
    start = time.process_time()
    filled = imputers.METHODS[method](shown, hidden)
    return f"{rms(filled - data[hidden]):.1f}", f"{time.process_time() - start:.1f} s"


def other_imputers(options):
    from joblib import Parallel, delayed

    for name, kind, share, _ in PUBLISHED if options.data else []:
        runs = (delayed(_other_imputer)(each, name, kind, share, options.data) for each in imputers.METHODS)
        for figure, *cells in zip(("error", "time"), *Parallel(-1)(runs), strict=True):
            labels = {"data": name, "hidden": f"{share:.0%}, {kind}", "figure": figure}
            yield labels | dict(zip(imputers.METHODS, cells, strict=True))


def _errors(data, kind, share, rng, length=4):
    """Return the root mean square error, and the highest fill over the highest measurement."""
    shown, hidden = hide_where(data, holes(data.shape, kind, share, rng, length))
    filled = tcbook.complete(shown).impute(hidden)
    return rms(filled - data[hidden]), filled.max() / data.max()


def half_hours(options):
    if not options.data:
        return
    data = _passengers(options.data).reshape(80, 25, 36, 3).sum(axis=3)
    for kind, share in [("cells", 0.2), ("fibres", 0.2), ("blackouts", 0.1)]:
        errors, peaks = np.transpose(repeat(partial(_errors, data, kind, share), 10, rng=options.seed))
        yield {
            "hidden": f"{share:.0%}, {kind}",
            "median error": f"{np.median(errors):.1f}",
            "range": f"{errors.min():.1f}–{errors.max():.1f}",
            "highest fill": f"{peaks.max():.2f}",
        }
    for days in ([8, 18], [9, 19]):
        shown, hidden = hide_where(data, np.isin(np.indices(data.shape)[1], days))
        filled = tcbook.complete(shown).impute(hidden)
        yield {
            "hidden": f"{days[0] + 1} and {days[1] + 1} January",
            "median error": f"{rms(filled - data[hidden]):.1f}",
            "range": "",
            "highest fill": f"{filled.max() / data.max():.2f}",
        }


def picture_error(rng):
    """A wave, a disc and a ramp, with no noise and 30% of the pixels hidden."""
    y, x = np.mgrid[:40, :40]
    channels = (
        127.5 * (1 + np.sin(x / 4 + y / 7)),
        255.0 * (np.hypot(x - 20, y - 20) < 12),
        (x + y) * 255 / 78,
    )
    return _errors(np.stack(channels, axis=2), "fibres", 0.3, rng)[0]


def picture(options):
    errors = repeat(picture_error, 10, rng=options.seed)
    yield {"median error": f"{np.median(errors):.1f}", "worst of 10": f"{max(errors):.1f}"}


def interval_scores(data, kind, share, rng, rank=None):
    shown, hidden = hide_where(data, holes(data.shape, kind, share, rng))
    fit, values = tcbook.complete(shown, rank), data[hidden]
    short, long = (fit.prediction_interval(hidden, confidence_level=level) for level in (0.8, 0.95))
    inside = [(low <= values) & (values <= high) & np.isfinite(high) for low, high in (short, long)]
    fibres = np.unique_inverse(np.ravel_multi_index(hidden[:-1], data.shape[:-1])).inverse_indices
    some = fibres < 1500
    totals = [np.bincount(fibres[some], each) for each in fit.draws(199, np.transpose(hidden)[some])]
    (low, high), true = (
        np.quantile(totals, [0.025, 0.975], axis=0, method="weibull"),
        np.bincount(fibres[some], values[some]),
    )
    return {
        "error": rms(long.value - values),
        "80%": inside[0].mean(),
        "95%": inside[1].mean(),
        "top tenth": inside[1][long.value >= np.nanquantile(long.value, 0.9)].mean(),
        "width": np.mean((long.high - long.low)[np.isfinite(long.high)]),
        "infinite": np.isinf(long.high).mean(),
        "totals": np.mean((low <= true) & (true <= high)),
        "total width": np.nanmean(high - low),
    }


def prediction(options):
    kinds = {"kinetic": 3, "Birmingham": 3, "Hangzhou": 3, "serology": 2}
    for name, data in _sets(options.data).items():
        for kind in ("cells", "fibres", "blackouts")[: kinds.get(name, 1)]:
            share = 0.9 if (name, kind) == ("kinetic", "cells") else 0.3
            masks = 4 if kind == "cells" or name == "kinetic" else 8
            trials = repeat(partial(interval_scores, data, kind, share), masks, rng=options.seed)
            styles = {"error": ".3g", "width": ".3g", "total width": ".4g", "infinite": ".2%"}
            means = {
                key: format(np.mean([each[key] for each in trials]), styles.get(key, ".3f"))
                for key in trials[0]
            }
            yield {"data": name, "hidden": f"{share:.0%}, {kind}"} | means


def finds_order_when_shuffled(data, rng):
    shuffled = data[np.ix_(*(rng.permutation(size) for size in data.shape))]
    shown = np.where(rng.random(data.shape) < 5000 / data.size + 0.1, shuffled, np.nan)
    return tcbook.complete(shown, 3).summary().facts["ordered modes"] != "none"


def shuffled(options):
    for name, data in real_data(options.data).items():
        found = repeat(partial(finds_order_when_shuffled, data), 30, rng=options.seed)
        yield {"data": name, "an order is found": f"{sum(found)} of 30"}


TABLES = [traffic, other_imputers, half_hours, picture, prediction, shuffled]

"""Time and peak memory. Each function yields the rows of one table."""

import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import tcbook
from tcbook.simulate import Design, covers
from tests.benchmarks import peers
from tests.benchmarks.problems import GENERAL, A, B, dense, error_floor, hide, model_cells, real_data, rms

MATRIX = Design((1000, 500), 5, 0.2)
SMALL = Design((12, 10, 8), 2, 0.6)


def _in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _peak_gigabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def _seconds(function, repeats=5):
    return float(np.median(timeit.repeat(function, number=1, repeat=repeats)))


def _simulated(design, rng):
    truth, index = design.draw(rng), tuple(rng.integers(design.shape, size=(20_000, 3)).T)
    return dense(truth.observations), design.rank, index, truth.entries(index), 1.15 * error_floor(design)


def _real(data, rank, share, rng):
    shown, hidden = hide(data, share, rng)
    hidden = tuple(places[:: 1 + len(places) // 50_000] for places in hidden)
    return (
        shown,
        rank,
        hidden,
        data[hidden],
        1.01 * rms(model_cells(tcbook.complete(shown, rank))[hidden] - data[hidden]),
    )


def _race(library, make, arguments, runs, limit, seed):
    array, rank, *scoring = _simulated(SMALL, np.random.default_rng(0))
    peers.time_to_reach(library, array, rank, 0, *scoring, 1)  # imports and compiled code are not timed
    results = []
    for run, rng in enumerate(np.random.default_rng(seed).spawn(runs)):
        array, rank, *scoring = make(*arguments, rng)
        results.append(
            peers.time_to_reach(library, array, rank, run * (library != "tcbook"), *scoring, limit)
        )
    return results, _peak_gigabytes()


def _race_rows(name, make, arguments, runs, limit, seed):
    times, figures = {}, {"time": {}, "successes": {}, "memory": {}}
    for library in peers.RUNNERS:
        results, memory = _in_a_new_process(_race, library, make, arguments, runs, limit, seed)
        wins = [seconds for seconds, reached in results if reached]
        times[library] = np.median(wins) if wins else math.inf
        figures["time"][library] = f"{times[library]:.3g} s" * bool(wins)
        figures["successes"][library] = f"{len(wins)} of {runs}"
        figures["memory"][library] = f"{memory:.2f} GB"
    ours, best = times.pop("tcbook"), min(times.values())
    unopposed = f"over {limit / ours:.0f}×" if limit else "alone"
    lead = f"{best / ours:.3g}×" if best < math.inf else unopposed
    for figure, row in figures.items():
        yield {
            "problem": name * (figure == "time"),
            "figure": figure,
            **row,
            "lead": lead * (figure == "time"),
        }


def race(options):
    yield from _race_rows("A", _simulated, [A], 9, 5, options.seed)
    yield from _race_rows("B", _simulated, [B], 3, 30, options.seed)


def race_to_the_end(options):
    return race_on_real_data(options, None)


def race_on_real_data(options, limit=3):
    sets = real_data(options.data)
    for name, rank, share in [
        ("kinetic", 4, 0.95),
        ("kinetic", 4, 0.5),
        ("amino", 3, 0.5),
        ("serology", 6, 0.3),
    ]:
        if name in sets:
            title = f"{name}, rank {rank}, {1 - share:.0%} observed"
            yield from _race_rows(title, _real, [sets[name], rank, share], 5, limit, options.seed)


def calls(options):
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, design in {"40 × 30 × 20": GENERAL, "A": A, "B": B, "matrix": MATRIX}.items():
            columns[name] = _time_calls(design, Path(folder, "fit.npz"), options.seed)
    for call in columns["A"]:
        yield {"call": call} | {
            name: f"{float(f'{1000 * times[call]:.3g}'):g} ms" for name, times in columns.items()
        }


def _time_calls(design, path, seed):
    import pandas as pd
    import polars as pl
    import xarray as xr

    observations, rank = design.draw(seed).observations, design.rank
    array, index = dense(observations), None
    if array.size > 10**6:
        index = np.random.default_rng(seed).integers(design.shape, size=(10**6, 3))
    modes = list("ijk")[: array.ndim]
    frame = pd.DataFrame(observations.index, columns=modes).astype(str).assign(y=observations.values)
    table, labelled = pl.from_pandas(frame), tcbook.complete(frame.set_index(modes)["y"], rank)
    fit, ones = tcbook.complete(array, rank), np.ones(design.shape if index is None else len(index))
    entries = fit.entries(index)
    return {
        name: _seconds(function)
        for name, function in {
            "`complete`, array": lambda: tcbook.complete(array, rank),
            "`complete`, DataArray": lambda: tcbook.complete(xr.DataArray(array), rank),
            "`complete`, `Observations`": lambda: tcbook.complete(observations, rank),
            "`complete`, array, `rank=None`": lambda: tcbook.complete(array),
            "`complete`, then `entries`": lambda: tcbook.complete(array, rank).entries(index),
            "`complete`, then `impute`": lambda: tcbook.complete(array, rank).impute(index),
            "`from_frame`, pandas": lambda: tcbook.Observations.from_frame(frame, modes, "y"),
            "`from_frame`, Polars": lambda: tcbook.Observations.from_frame(table, modes, "y"),
            "`entries` of that table": lambda: labelled.entries(table),
            "`entries`": lambda: fit.entries(index),
            "`confidence_interval`": entries.confidence_interval,
            "`to_frame`": entries.to_frame,
            "`factor`": lambda: fit.factor(0),
            "`weights`": fit.weights,
            "`linear`": lambda: fit.linear(ones, index),
            "`prediction_interval`": lambda: fit.prediction_interval(index),
            "`impute`": fit.impute,
            "`draws`, 10": lambda: fit.draws(10, index),
            "`project`, 10 slices": lambda: fit.project(array[:10]),
            "`regress`": lambda: fit.regress(np.vander(np.linspace(0, 1, len(array)), 2)),
            "`slices`": lambda: fit.slices(0),
            "`outliers`": fit.outliers,
            "`complete`, then `summary`": lambda: tcbook.complete(array, rank).summary(),
            "`save`": lambda: fit.save(path),
            "`load`": lambda: tcbook.load(path),
        }.items()
    }


def _at_scale(design, seed, rank):
    truth = design.draw(seed)
    index = np.random.default_rng(seed).integers(design.shape, size=(10**6, len(design.shape)))
    tcbook.complete(A.draw().observations).factor(0)
    start = time.perf_counter()
    fit = tcbook.complete(truth.observations, rank)
    fitted = time.perf_counter()
    factors, entries = [fit.factor(mode) for mode in range(len(design.shape))], fit.entries(index)
    finished, values = time.perf_counter(), truth.entries(index)
    hits = [covers(*pair).ravel() for pair in zip(factors, truth.unit_factors(fit), strict=True)]
    return {
        "tensor": " × ".join(f"{size:,}" for size in design.shape)
        + f", rank {fit.rank}"
        + " chosen" * (not rank),
        "observed": f"{len(truth.observations) / 1e6:.1f} million",
        "fit": f"{fitted - start:.1f} s",
        "with errors": f"{finished - start:.1f} s",
        "memory": f"{_peak_gigabytes():.2f} GB",
        "error over floor": f"{rms(entries.value - values) / error_floor(design):.2f}",
        "cells": f"{covers(entries, values).mean():.3f}",
        "factors": f"{np.concatenate(hits).mean():.3f}",
    }


def scale(options):
    for design, rank in [
        (Design((3000,) * 3, 5, 5e6 / 3000**3), None),
        (Design((3000,) * 3, 5, 5e7 / 3000**3), None),
        (Design((200_000, 50, 20), 3, 0.05), 3),
        (Design((60,) * 5, 4, 0.003), 4),
        (Design((20_000, 5000), 5, 0.02), None),
    ]:
        yield _in_a_new_process(_at_scale, design, options.seed, rank)


def error_cost(options):
    tcbook.complete(A.draw().observations, 4).factor(0)
    sizes = [Design((size,) * 3, 10, 0.2) for size in (30, 40, 50, 70)]
    ranks = [Design((200, 60, 140), rank, 0.2) for rank in (2, 5, 10, 25, 40)]
    for design in [*sizes, *ranks, Design((200, 60, 140), 25, 0.2, 0.02, factors="uniform")]:
        truth = design.draw(options.seed)
        index = np.random.default_rng(0).integers(design.shape, size=(min(10**6, math.prod(design.shape)), 3))
        times = [time.perf_counter()]
        fit = tcbook.complete(truth.observations, design.rank)
        times += [time.perf_counter()]
        cells = fit.entries(index)
        times += [time.perf_counter()]
        fit.factor(0)
        fitting, of_cells, of_factors = np.diff([*times, time.perf_counter()])
        yield {
            "tensor": " × ".join(map(str, design.shape)) + ", positive" * (design.factors == "uniform"),
            "rank": design.rank,
            "fit": f"{fitting:.2f} s",
            "cells": f"{of_cells:.2f} s",
            "over the fit": f"{of_cells / fitting:.1f}",
            "then factors": f"{of_factors:.2f} s",
            "coverage": f"{covers(cells, truth.entries(index)).mean():.3f}",
            "width": f"{np.ptp(cells.confidence_interval(), axis=0).mean():.3f}",
        }


def _bytes_a_cell(fit):
    tracemalloc.start()
    count, peak = np.size(fit.entries().value), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / count


def memory(options):
    for name, design in {"A": A, "B": B}.items():
        fit = tcbook.complete(design.draw(options.seed).observations)
        yield {
            "problem": name,
            "first call": f"{_bytes_a_cell(fit):.0f}",
            "later": f"{_bytes_a_cell(fit):.0f}",
        }


def default_call(options):
    rng, sets = (
        np.random.default_rng(options.seed),
        {"40 × 30 × 20": GENERAL, "A": A, "B": B, "matrix": MATRIX},
    )
    sets = {name: design.draw(rng).observations for name, design in sets.items()}
    sets |= {f"{name}, 70% kept": hide(data, 0.3, rng)[0] for name, data in real_data(options.data).items()}
    tcbook.complete(A.draw().observations).summary()
    for name, data in sets.items():
        start = time.perf_counter()
        fit = tcbook.complete(data)
        row = {"data": name, "rank": fit.rank, "`complete`": f"{time.perf_counter() - start:.2f} s"}
        shape = fit.observations.shape
        index = rng.integers(shape, size=(min(10**6, math.prod(shape)), len(shape)))
        for call, arguments in {
            "entries": [index],
            "prediction_interval": [index],
            "factor": [0],
            "summary": [],
        }.items():
            row[f"`{call}`"] = f"{_seconds(partial(getattr(fit, call), *arguments), 1):.2f} s"
        yield row


def start_up(options):
    fit = (
        "import numpy, tcbook; rng = numpy.random.default_rng(0); "
        "tcbook.complete(rng.normal(1, 0.1, {}), {}).entries().confidence_interval()"
    )
    steps = {
        "first fit with intervals, compilation included": fit.format((12, 10, 8), 1),
        "the same in a later process": fit.format((12, 10, 8), 1),
        "a new rank and order": fit.format((8, 7, 6, 5, 4), 5),
        "`import tcbook` alone": "import tcbook",
    }
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name, code in steps.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            yield {"step": name, "seconds": f"{time.perf_counter() - start:.2f}"}


TABLES = [race, race_to_the_end, race_on_real_data, calls, default_call, error_cost, memory, scale, start_up]

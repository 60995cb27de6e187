"""A fit as one versioned ``.npz`` file, with no pickle in it. The book's reference gives the format."""

import json
import os
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tcbook.data.labels import Labels
from tcbook.data.measurements import Given, Measurements
from tcbook.data.modes import Position
from tcbook.data.observations import Observations
from tcbook.model.censoring import Censoring
from tcbook.model.correlation import Correlation
from tcbook.model.cp import Model
from tcbook.model.growth import Growth
from tcbook.model.noise import Noise, learn_levels
from tcbook.model.problem import Problem
from tcbook.predict import saving
from tcbook.predict.predictor import Plan
from tcbook.select.search import RankCurve
from tcbook.solve.fitted import Fitted
from tcbook.solve.solution import Solution

FORMAT_VERSION = 5
_GIVEN = ("low", "high", "deviations")


class Contents(NamedTuple):
    measurements: Measurements
    fitted: Fitted
    rank_curve: RankCurve | None
    plan: Plan


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Write the file whole or not at all."""
    measurements, fitted, curve, plan = contents
    observations, solution, problem = measurements.observations, fitted.solution, fitted.solution.problem
    settings = {
        "symmetric": observations.symmetric,
        "rank": fitted.rank,
        "converged": bool(solution.converged),
        "ridge": problem.ridge,
        "learned": problem.learned,
        "parameters": solution.parameters,
        "nonnegative": problem.nonnegative,
        "growth": problem.noise.growth,
        "correlation": problem.noise.correlation,
        "fades": problem.noise.fades,
        "screened": measurements.screened,
    }
    stacks = {"factor": solution.model.rows, "spreads": solution.spreads, "levels": problem.noise.levels}
    arrays: dict[str, Any] = {
        "tcbook_format": FORMAT_VERSION,
        "settings": json.dumps(settings),
        "index": observations.index,
        "values": observations.values,
        "signs": solution.model.signs,
        "cell_weights": problem.noise.weights,
        "wild": measurements.wild,
        **{
            f"{name}_{part}": array
            for name in _GIVEN
            for part, array in zip(("own", "grid"), getattr(measurements, name) or (), strict=False)
            if array is not None
        },
        **{
            f"{name}_{group.modes[0]}": stack[group.rows]
            for name, stack in stacks.items()
            for group in problem.layout.groups
        },
        **({} if curve is None else {"rank_curve": np.array(curve)}),
        **observations.labels.to_arrays(),
        **saving.to_arrays(plan),
    }
    if censoring := problem.censoring:
        arrays["stand_ins"] = [
            problem.values[censoring.cells],
            censoring.shares,
            censoring.counts,
            censoring.offsets,
        ]
    _replace_file(Path(path).resolve(), arrays)


def _replace_file(target: Path, arrays: dict[str, Any]) -> None:
    """The file holds the data, so whoever could not read the old one must not read the new."""
    old = target.stat() if target.exists() else None
    if old and not (target.is_file() and old.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(
            f"{target} is read-only, or not a file. Save under another name, or make it writable."
        )
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if old:
            if (new := draft.stat()).st_gid != old.st_gid or new.st_uid == 0 != old.st_uid:
                os.chown(
                    draft, old.st_uid if new.st_uid == 0 else -1, old.st_gid
                )  # only root can give it away
            draft.chmod(old.st_mode)
        draft.replace(target)


def read(path: str | os.PathLike[str]) -> Contents:
    """Read a file of this or any earlier format."""
    damaged = f"{path} is not a whole tcbook fit. It may be cut short or damaged; copy or save it again."
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            version = int(arrays["tcbook_format"])
            if version <= FORMAT_VERSION:
                return _restore(arrays)
        except (zipfile.BadZipFile, EOFError, OSError, LookupError, ValueError) as error:
            raise ValueError(damaged) from error
    raise ValueError(
        f"{path} has format {version}, from a newer tcbook; this one reads up to format {FORMAT_VERSION}. "
        "Upgrade tcbook to open it."
    )


def _restore(arrays: dict[str, np.ndarray]) -> Contents:
    settings = json.loads(str(arrays["settings"]))
    symmetric = settings["symmetric"] and [list(map(Position, group)) for group in settings["symmetric"]]
    labels = Labels.from_arrays(arrays)
    observations = Observations.from_labels(arrays["index"], arrays["values"], labels, symmetric=symmetric)
    low, high, deviations = (
        Given(_of_shape(arrays[f"{name}_own"], len(observations)), arrays.get(f"{name}_grid"))
        if f"{name}_own" in arrays
        else None
        for name in _GIVEN
    )
    wild = arrays.get("wild", np.zeros(0, dtype=int))
    measurements = Measurements(observations, low, high, deviations, settings.get("screened", False), wild)
    bounded = settings["nonnegative"]
    if arrays["tcbook_format"] < 5:  # it was all modes or none
        bounded = range(observations.order if bounded else 0)
    problem = replace(Problem.of(measurements), ridge=settings["ridge"], nonnegative=tuple(bounded))

    def stacked(name: str, *trailing: int) -> np.ndarray:
        stack = np.concatenate([arrays[f"{name}_{group.modes[0]}"] for group in problem.layout.groups])
        return _of_shape(stack, problem.layout.size, *trailing)

    rank = len(arrays["signs"])
    model = Model(stacked("factor", rank), arrays["signs"])
    if arrays["tcbook_format"] == 1:
        solution = _from_format_1(problem, model, arrays.get("cell_weights"))
    else:
        growth, correlation = settings.get("growth"), settings.get("correlation")
        noise = Noise(
            stacked("levels"),
            _of_shape(arrays["cell_weights"], len(problem.values)),
            growth and Growth(*map(tuple, growth)),
            correlation and Correlation(*correlation),
            problem.noise.known,
            settings.get("fades", False),
        )
        problem = replace(problem, noise=noise, learned=settings["learned"])
        if censoring := problem.censoring:
            problem.values[censoring.cells], *rest = _of_shape(arrays["stand_ins"], 4, len(censoring.cells))
            problem = replace(problem, censoring=Censoring(*censoring[:3], *rest))
        solution = Solution(problem, model, stacked("spreads", rank, rank), settings["parameters"])
    curve = None
    if "rank_curve" in arrays:
        curve = RankCurve(arrays["rank_curve"][0].astype(int), *arrays["rank_curve"][1:])
    solution = solution.amended(converged=settings["converged"])
    plan = saving.from_arrays(arrays, solution) if "predictor" in arrays else Plan()
    return Contents(measurements, Fitted(solution, settings["rank"]), curve, plan)


def _from_format_1(problem: Problem, model: Model, weights: np.ndarray | None) -> Solution:
    """Those fits had a plain ridge, and a weight for each measurement but no levels."""
    problem = replace(problem, learned=False)
    if weights is None:
        return Solution.at(problem, model)
    counts = (
        np.ones(len(problem.values), dtype=int) if problem.replicates is None else problem.replicates.counts
    )
    weights = np.add.reduceat(_of_shape(weights, counts.sum()), np.cumsum(counts) - counts)
    levels = learn_levels(problem.layout, problem.cells, counts / weights, np.ones(len(weights))).levels
    return Solution.at(replace(problem, noise=Noise(levels, weights)), model)


def _of_shape(array: np.ndarray, *shape: int) -> np.ndarray:
    # The compiled loops trust these shapes.
    if array.shape != shape:
        raise ValueError("The factors or the cells' weights do not match the observations.")
    return array

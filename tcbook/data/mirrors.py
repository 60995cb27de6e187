"""Recognise mirror images that are copies of each other. Fitted twice, their noise would pass for signal."""

import bisect
import itertools
from functools import cache

import numpy as np

from tcbook.data.observations import Observations

_PROBES = 200
_LEAST_PAIRS = 10


def with_mirrors_merged(observations: Observations) -> Observations:
    """Return the data as symmetric in the modes whose mirror images all agree, if there are any."""
    groups, probes = {mode: {mode} for (mode,) in observations.groups}, cache(lambda: _probes(observations))
    for first, second in itertools.combinations(groups, 2):
        if _could_mirror(observations, first, second) and _agree(observations, probes(), first, second):
            joined = groups[first] | groups[second]
            groups |= dict.fromkeys(joined, joined)
    if not (shared := tuple({tuple(sorted(each)) for each in groups.values() if len(each) > 1})):
        return observations
    # In single precision, copies that were computed twice may differ in the last digits.
    dtype = (
        np.float32 if np.array_equal(observations.values.astype(np.float32), observations.values) else float
    )
    try:
        return Observations._of(observations._rows._replace(dtype=np.dtype(dtype)), shared)
    except ValueError:  # a pair that was not probed differs
        return observations


def _could_mirror(observations: Observations, first: int, second: int) -> bool:
    """Slices that bear the same labels in another order do not mirror by position."""
    if observations.shape[first] != observations.shape[second]:
        return False
    indexes = (observations.labels.indexes[mode] for mode in (first, second))
    labels = [index.tolist() for index in indexes if index is not None]
    return len(labels) < 2 or labels[0] == labels[1] or set(labels[0]).isdisjoint(labels[1])


def _probes(observations: Observations) -> np.ndarray:
    """Pick some cells' first measurements. The commonest value, as zero among counts, agrees by chance."""
    index, values = observations.index, observations.values
    probes = np.random.default_rng(0).integers(len(values), size=20 * _PROBES)
    probes = probes[values[probes] != np.median(values[probes])][: 5 * _PROBES]
    return np.unique(probes[(index[probes] != index[probes - 1]).any(axis=1)][:_PROBES])


def _agree(observations: Observations, probes: np.ndarray, first: int, second: int) -> bool:
    """Look up their mirror images, until one differs."""
    index, values, pairs = observations.index, observations.values, 0
    for probe in probes[index[probes, first] != index[probes, second]]:
        mirrored = index[probe].tolist()
        mirrored[first], mirrored[second] = mirrored[second], mirrored[first]
        other = min(bisect.bisect_left(index, mirrored, key=np.ndarray.tolist), len(index) - 1)
        if index[other].tolist() == mirrored:
            if abs(values[other] - values[probe]) > 1e-4 * (
                abs(values[probe]) + np.abs(values[probes]).mean()
            ):
                return False
            pairs += 1
    return pairs >= _LEAST_PAIRS

"""Recognise mirror images that are copies of each other. Fitted twice, their noise would pass for signal."""

import itertools

import numpy as np

from tcbook.data.observations import Observations

_PROBES = 200
_LEAST_PAIRS = 10


def with_mirrors_merged(observations: Observations) -> Observations:
    """Return the data as symmetric in the modes whose mirror images all agree, if there are any."""
    groups = {mode: {mode} for (mode,) in observations.groups}
    for first, second in itertools.combinations(groups, 2):
        if _could_mirror(observations, first, second) and _probes_agree(observations, first, second):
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


def _probes_agree(observations: Observations, first: int, second: int) -> bool:
    """Look up some mirror images. The commonest value, as zero is among counts, agrees by chance."""
    index, values = np.ascontiguousarray(observations.index), observations.values
    probes = np.random.default_rng(0).integers(len(values), size=20 * _PROBES)
    probes = probes[
        (index[probes, first] != index[probes, second]) & (values[probes] != np.median(values[probes]))
    ]
    probes = np.unique(probes[:_PROBES])
    mirrored = index[probes]
    mirrored[:, [first, second]] = mirrored[:, [second, first]]
    rows = np.dtype([("", index.dtype)] * observations.order)
    own, other = (
        np.searchsorted(index.view(rows).ravel(), each.view(rows).ravel()).clip(max=len(values) - 1)
        for each in (index[probes], mirrored)
    )
    paired = (index[other] == mirrored).all(axis=1)
    ours, theirs = values[own[paired]], values[other[paired]]
    return len(ours) >= _LEAST_PAIRS and np.allclose(ours, theirs, rtol=1e-4, atol=1e-4 * np.abs(ours).mean())

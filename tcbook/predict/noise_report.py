"""The noise in plain words, and the values that look like codes or limits."""

from collections.abc import Iterator

import numpy as np

from tcbook.data.measurements import Measurements
from tcbook.model.noise import Noise

Array = np.ndarray
_NEIGHBOURS = 10  # distinct values, which show how common a value is near an end, and how far apart they lie


def weights(noise: Noise) -> str:
    if noise.known:
        return "by the given standard deviations"
    parts = ["the noise level of each slice"] * bool((noise.levels != noise.levels[0]).any())
    parts += ["the growth of the noise with the value"] * bool(noise.growth)
    return f"by {' and '.join(parts)}" if parts else "equal"


def facts(measurements: Measurements, noise: Noise) -> dict[str, str]:
    found = {}
    if noise.correlation:
        mode, likeness, share = noise.correlation
        kind = "shared by whole fibres" if likeness == 1 else f"correlated by {likeness:.2f} over a step"
        found["correlated noise"] = (
            f"{share:.0%} of it is {kind} along {measurements.observations.labels.name(mode)}"
        )
    if measurements.low or measurements.high:
        under, over = (np.count_nonzero(measurements.sides == side) for side in (-1, 1))
        found["censored"] = f"{under:,} values at the low limit, {over:,} at the high one"
    return found


def cautions(measurements: Measurements) -> Iterator[str]:
    observations, wild = measurements.observations, measurements.wild
    if len(wild):
        values, counts = np.unique_counts(observations.values[wild])
        cell = observations.labels.cell(observations.index[wild[0]])
        first = f"{observations.values[wild[0]]:g} in cell {cell}"
        yield (
            f"One wild value was set aside as an outlier: {first}."
            if len(wild) == 1
            else f"{len(wild):,} wild values were set aside as outliers, such as {first}."
        ) + ' outliers() has the list, and noise="constant" keeps every value.'
        if counts.max() >= max(3, len(wild) / 4):
            yield _code(values[counts.argmax()], int(counts.max()))
    kept = measurements.kept
    values, counts = np.unique_counts(observations.values[kept][measurements.sides[kept] == 0])
    if len(values) > 2 * _NEIGHBOURS:
        yield from _pile(values, counts, "smallest", "a detection limit", "({!r}, None)")
        yield from _pile(values[::-1], counts[::-1], "largest", "saturation", "(None, {!r})")


def _code(value: float, count: int) -> str:
    return (
        f"The value {value:g} occurs {count:,} times, far from the others. It is likely a code for "
        '"missing": if so, replace it by NaN, and it will be filled in.'
    )


def _pile(values: Array, counts: Array, end: str, cause: str, option: str) -> Iterator[str]:
    """Point out the first of the distinct values, if it is far more common than the next ones."""
    if counts[0] < 5 * counts[1 : _NEIGHBOURS + 1].max():
        return
    if abs(values[1] - values[0]) > 3 * abs(values[_NEIGHBOURS + 1] - values[1]) and values[0] <= 0:
        yield _code(values[0], counts[0])
    else:
        yield (
            f"{counts[0]:,} values pile up at the {end} one, {values[0]:g}. If that is {cause}, pass "
            f'censored={option.format(float(values[0]))}. If it is a code for "missing", replace it by NaN.'
        )

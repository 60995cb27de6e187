"""The problems that the benchmarks and the tests share."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from tcbook.simulate import Design

GENERAL = Design((40, 30, 20), 3, 0.25)
COVERAGE_DESIGNS = {
    "symmetric 100³, 20%, β = 5": Design((100,) * 3, 4, 0.2, symmetric=True, beta=5),
    "symmetric 100³, 2%, β = 5": Design((100,) * 3, 4, 0.02, symmetric=True, beta=5),
    "40 × 30 × 20, 25%": GENERAL,
    "40 × 30 × 20, 6%": replace(GENERAL, sampling_rate=0.06),
    "20 × 15 × 12 × 10, 10%": Design((20, 15, 12, 10), 3, 0.1),
    "30 × 30 × 20, 20%, two modes shared": Design((30, 30, 20), 3, 0.2, symmetric=(0, 1)),
    "40 × 30 × 20, 25%, uniform factors": replace(GENERAL, factors="uniform"),
    "40 × 30 × 20, 25%, Student noise": replace(GENERAL, tail_degrees=5),
    "40 × 30 × 20, 25%, uneven rates": replace(GENERAL, rate_spread=0.6),
}
A = Design((100,) * 3, 4, 0.2)
B = Design((300,) * 3, 5, 0.01)


def error_floor(design):
    """σ·√(parameters / observed cells), for a general tensor."""
    parameters = design.rank * (sum(design.shape) - len(design.shape) + 1)
    return design.noise * math.sqrt(parameters / (design.sampling_rate * math.prod(design.shape)))


def rms(errors):
    return math.sqrt(np.nanmean(np.square(errors)))


def model_cells(fit):
    """The cells of the factors and weights, with no average."""
    return fit.to_tensorly().to_tensor()


def dense(observations):
    array = np.full(observations.shape, np.nan)
    array[tuple(observations.index.T)] = observations.values
    return array


@cache
def real_data(folder=None):
    """TensorLy's three data sets, and the amino acid and Birmingham arrays if ``folder`` holds them."""
    from tensorly import datasets

    kinetic = datasets.load_kinetic()
    data = {
        "kinetic": np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        "IL-2": np.asarray(datasets.load_IL2data().tensor, dtype=float),
        "serology": np.asarray(datasets.load_covid19_serology().tensor, dtype=float),
    }
    if folder:
        data |= {name: np.load(Path(folder, f"{name.lower()}.npy")) for name in ("amino", "Birmingham")}
    return data


def hide(data, share, rng, *, fibres=False):
    """Return the data with a share of its cells, or of its last mode's fibres, hidden; and those cells."""
    return hide_where(data, rng.random((*data.shape[:-1], 1) if fibres else data.shape) < share)


def hide_where(data, mask):
    return np.where(mask, np.nan, data), np.nonzero(mask & np.isfinite(data))

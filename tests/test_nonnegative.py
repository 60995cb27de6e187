"""Bounds on the factors of some modes."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.simulate import covers
from tests.benchmarks.problems import hide


def signed_scores(rng, shape=(30, 20, 15)):
    """Scores of both signs, on spectra with true zeros."""
    spectra = [np.maximum(rng.normal(0.5, 1, (size, 3)), 0) for size in shape[1:]]
    truth = np.einsum("ir,jr,kr->ijk", rng.normal(size=(shape[0], 3)), *spectra)
    return truth, hide(rng.normal(truth, 0.1), 0.6, rng)[0]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_only_the_named_modes_are_bounded(order, tmp_path):
    truth, data = signed_scores(np.random.default_rng(0))
    data = xr.DataArray(data, dims=["sample", "x", "y"]).transpose(
        *np.array(["sample", "x", "y"])[list(order)]
    )
    tcbook.complete(data, 3, nonnegative=("x", order.index(2))).save(tmp_path / "fit")
    fit = tcbook.load(tmp_path / "fit")
    for mode in "xy":
        assert fit.factor(mode).value.min() == fit.factor(mode).confidence_interval().low.min() == 0
    assert fit.factor("sample").confidence_interval().high.min() < -0.1
    assert (fit.weights().value > 0).all()
    assert covers(fit.entries(), truth.transpose(order)).mean() > 0.92
    assert_allclose(fit.project(data, "sample").value, fit.factor("sample").value, atol=0.01)
    assert fit.project(data, "x").value.min() == 0
    assert fit.summary().facts["ridge"].endswith("factors in x, y")


def test_true_names_every_mode():
    data = np.abs(signed_scores(np.random.default_rng(1), (8, 7, 6))[1])
    first, second = (tcbook.complete(data, 2, nonnegative=modes) for modes in (True, [2, 0, 1]))
    assert_array_equal(first.entries().confidence_interval(), second.entries().confidence_interval())


@pytest.mark.parametrize("modes", [0, 1, None, (False, True, True), (3,), "yes"])
def test_what_could_be_a_flag_or_a_mode_is_refused(modes):
    with pytest.raises(ValueError, match=r"nonnegative must be|no mode"):
        tcbook.complete(np.ones((3, 3, 3)), 1, nonnegative=modes)

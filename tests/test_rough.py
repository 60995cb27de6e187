"""Intervals when the model is only roughly right, against Monte Carlo."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tcbook
from tcbook.simulate import Design, covers
from tests.benchmarks import rough
from tests.benchmarks.noise import SHAPE, means_of
from tests.benchmarks.problems import real_data, rms


@pytest.mark.parametrize("spectrum", rough.SPECTRA)
def test_components_too_weak_to_find_are_allowed_for(spectrum):
    found = means_of(partial(rough.fading, spectrum, SHAPE), 10, 0)
    assert 0.91 < found["cells"] < 0.985 and 0.9 < found["slice means"] < 0.985


@pytest.mark.parametrize("missing", [1, 2])
def test_a_rank_too_low_still_covers(missing):
    found = means_of(partial(rough.too_low, missing, SHAPE), 10, 0)
    assert 0.93 < found["cells"] < 0.97 and found["width"] < 2 * found["error"]


def test_a_small_missing_component_is_covered_at_every_level():
    levels, shares = (0.5, 0.8, 0.95), []
    for rng in np.random.default_rng(0).spawn(10):
        truth, data = rough.measured([rng.normal(size=(size, 3)) for size in SHAPE], 0.05, rng, [1, 1, 0.05])
        intervals = map(tcbook.complete(data, 2).entries().confidence_interval, levels)
        shares.append([np.mean((low < truth) & (truth < high)) for low, high in intervals])
    assert_allclose(np.mean(shares, axis=0), levels, atol=0.04)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.floats(0, 50), st.floats(0.3, 0.999))
def test_an_interval_reaches_just_past_a_known_bias(bias, level):
    high = tcbook.Estimate(0, np.hypot(2, bias), bias=bias).confidence_interval(level).high
    assert stats.norm.cdf(high, bias, 2) - stats.norm.cdf(-high, bias, 2) == pytest.approx(level, abs=1e-3)


def test_alike_components_are_not_claimed_to_be_known():
    found = means_of(partial(rough.alike, 3, 3, SHAPE), 12, 0)
    assert found["missed"] < 0.08 * found["finite"] and found["finite"] > 0.7 * found["entries"]


def test_a_wrong_bound_at_zero_is_covered_and_named():
    wrong, right = (means_of(partial(rough.constrained, kind, None, SHAPE), 6, 0) for kind in (0.3, "zeros"))
    assert wrong["cells"] > 0.92 and wrong["named"] == 1 and right["named"] == 0


def test_totals_cover_under_true_zeros():
    assert means_of(partial(rough.constrained, "zeros", 3, SHAPE), 40, 0)["total"] > 0.85


def test_halves_of_real_data_agree_within_their_errors():
    found = means_of(partial(rough.halves, "IL-2", 3, None), 4, 0)
    assert found["factors"] > 0.9 and found["cells"] > 0.9 and found["factor error"] < 0.1


def test_the_summary_counts_the_components_that_replicate():
    many, few = (
        " ".join(tcbook.complete(real_data()["serology"], rank).summary().cautions) for rank in (12, 2)
    )
    assert "of the 12 components replicate" in many and "compare_ranks" in many and "replicate" not in few


def test_exact_data_keeps_the_plain_errors():
    observations = Design(SHAPE, 3, 0.4).draw(0).observations
    default, plain = (
        tcbook.complete(observations),
        tcbook.complete(observations, 3, ridge=0, noise="constant"),
    )
    for ask in (lambda fit: fit.entries(), lambda fit: fit.factor(0), lambda fit: fit.weights()):
        assert rms(ask(default).standard_error) == pytest.approx(rms(ask(plain).standard_error), rel=0.01)


def copies(modes):
    truth = Design((14, 14, 14), 2, 0.5, noise=0.3, symmetric=modes).draw(0)
    known = truth.observations
    return truth.entries(), known.means().reshape(known.shape)


@pytest.mark.parametrize("modes", [(0, 1), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize(
    "hold", [np.array, np.float32, xr.DataArray, lambda data: xr.DataArray(data).to_series()]
)
def test_mirror_copies_are_recognised(modes, hold):
    truth, data = copies(modes)
    fit = tcbook.complete(hold(data))
    assert (
        fit.observations.symmetric == (modes,) and fit.rank == 2 and covers(fit.entries(), truth).mean() > 0.9
    )


def test_recognised_copies_give_the_fit_that_naming_them_does():
    data, deviations = copies((0, 1))[1], np.random.default_rng(0).uniform(1, 2, (1, 1, 14))
    found, named = (tcbook.complete(data, noise=deviations, symmetric=each) for each in (None, (0, 1)))
    assert_array_equal(found.entries().confidence_interval(), named.entries().confidence_interval())
    assert not tcbook.complete(data, 2, symmetric=False).observations.symmetric


def test_what_only_resembles_copies_is_left_alone():
    truth, data = copies((0, 1))
    rng, names = np.random.default_rng(0), pd.Index(list("abcdefghijklmn"))
    for other in (
        rng.normal(truth, 0.01),
        rng.random(truth.shape) < 0.02,
        xr.DataArray(data, {"from": names, "to": names[::-1], "day": range(14)}),
    ):
        assert not tcbook.complete(other, 1).observations.symmetric


def test_an_undirected_network_is_recognised():
    links = np.triu(np.random.default_rng(0).random((5, 20, 20)) < 0.1, 1)
    fit = tcbook.complete(links | links.mT, 1)
    assert fit.observations.symmetric == ((1, 2),)
    assert_allclose(fit.impute(), links | links.mT)


def test_uneven_noise_is_no_misfit_even_to_an_unweighted_fit():
    observations = Design((40, 30, 20), 3, 0.25, noise_spread=0.4).draw(0).observations
    errors = [
        tcbook.complete(observations, 3, noise="constant", ridge=each).entries().standard_error
        for each in ("auto", 0)
    ]
    assert rms(errors[0]) == pytest.approx(rms(errors[1]), rel=0.05)

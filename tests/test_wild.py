"""Wild cells are set aside, and peaks and long tails are not. Odd slices show."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.model.gaps import beyond_a_gap
from tests.benchmarks import noise
from tests.benchmarks.noise import SHAPE, draw, means_of
from tests.benchmarks.problems import rms


def clean(seed=0, factors="normal"):
    _, truth, holes = draw(SHAPE, rng := np.random.default_rng(seed), factors)
    return truth, truth + 0.1 * rng.normal(size=SHAPE) + holes, rng


def some_cells(data, count, rng):
    return np.unravel_index(np.sort(rng.choice(np.flatnonzero(np.isfinite(data)), count, False)), SHAPE)


def cautions(fit):
    return " ".join(fit.summary().cautions)


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize(("value", "count"), [(100, 1), (-999, 5), (9.96921e36, 3), (-999, 400)])
def test_wild_cells_leave_the_fit_that_holes_do(value, count, rank):
    _, data, rng = clean()
    data[cells := some_cells(data, count, rng)] = np.nan
    holed = tcbook.complete(data, rank)
    data[cells] = value
    fit = tcbook.complete(data, rank)
    assert sorted(fit.outliers().index.tolist()) == np.transpose(cells).tolist()
    assert_array_equal(fit.entries().confidence_interval(), holed.entries().confidence_interval())
    assert (fit.impute(cells) == value).all() and (fit.draws(2, cells) == value).all()
    assert "set aside" in cautions(fit) and ("likely a code" in cautions(fit)) == (count > 1)
    assert np.sum(np.abs(fit.residuals().standardized) > 100) == count


def test_a_typo_is_found_whatever_it_does_to_the_first_fit():
    assert means_of(partial(noise.wild, "a typo", 0.3, (18, 35, 13)), 60, 7)["found"] == 1


def test_long_tails_buy_no_spikes():
    for rng in np.random.default_rng(3).spawn(6):
        _, truth, holes = draw(SHAPE, rng, "exponential")
        fit = tcbook.complete(truth + 0.3 * rng.standard_t(3, SHAPE) + holes)
        assert rms(fit.entries().value - truth) < 0.2  # the floor is about 0.11


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_many_wild_cells_are_found_and_the_intervals_cover(share):
    found = means_of(partial(noise.wild, share, 0.3, SHAPE), 8, 0)
    assert found["true rank"] == 1 and found["error"] < 1.15 * found["clean"]
    assert found["found"] == found["wild"] == found["listed"] and 0.93 < found["cells"] < 0.97


@pytest.mark.parametrize("kind", [("Poisson", 0.3), ("Poisson", 0.05), ("Bernoulli", 0), ("log-normal", 1)])
@pytest.mark.parametrize("factors", ["uniform", "exponential"])
def test_a_skewed_tail_is_not_wild(kind, factors):
    for seed in range(2):
        data = noise.growing_data(*kind, factors, SHAPE, np.random.default_rng(seed))[2]
        assert len(tcbook.complete(data).outliers()) == 0


@pytest.mark.parametrize("widths", [(1, 1, 1), (0.01, 0.01, 2)])
def test_a_real_peak_is_fitted(widths):
    truth, data, rng = clean()
    bells = (
        np.exp(-((np.arange(size) - 8) ** 2) / 2 / width**2)
        for size, width in zip(SHAPE, widths, strict=True)
    )
    peak = 100 * np.einsum("i,j,k->ijk", *bells)
    data = np.where(peak > 1, rng.normal(truth, 0.1), data) + peak
    fit = tcbook.complete(data)
    assert len(fit.outliers()) == 0
    assert fit.entries([8, 8, 8]).value == pytest.approx(100 + truth[8, 8, 8], abs=1)


def test_zeros_among_speeds_are_named_as_a_code():
    truth, data, rng = clean(factors="uniform")
    data = 45 + 10 * data
    data[cells := some_cells(data, 400, rng)] = 0
    fit = tcbook.complete(data)
    assert len(fit.outliers()) == len(cells[0]) and rms(fit.entries().value - 45 - 10 * truth) < 0.4
    assert 'value 0 occurs 400 times, far from the others. It is likely a code for "missing"' in cautions(fit)


def test_a_wild_cell_is_found_in_small_units_and_in_exact_data():
    truth, data, _ = clean()
    data[1, 2, -1] = truth[1, 2, -1] + 30
    assert tcbook.complete(data * np.geomspace(1e3, 1e-3, 16)).outliers().index.tolist() == [[1, 2, 15]]
    truth[1, 2, 3] += 5
    fit = tcbook.complete(truth)
    assert fit.rank == 3 and fit.outliers().index.tolist() == [[1, 2, 3]]
    assert_allclose(fit.outliers().value - fit.outliers().fitted, 5)


def test_only_the_wild_replicate_is_set_aside_and_it_has_its_labels():
    truth, _, rng = clean()
    table = xr.DataArray(
        truth, {"site": [f"s{n}" for n in range(24)]}, ("site", "day", "gas"), "ppb"
    ).to_dataframe()
    table = pd.concat([table.sample(frac=0.5, random_state=0)] * 2).reset_index()
    table["ppb"] += 0.1 * rng.normal(size=len(table))
    table.loc[7, "ppb"] = 50
    found = tcbook.complete(tcbook.Observations.from_frame(table, ["site", "day", "gas"], "ppb")).outliers()
    assert found.to_frame().iloc[:, :4].to_numpy().tolist() == [table.loc[7].tolist()]


def test_constant_noise_sets_nothing_aside():
    data = clean()[1]
    data[1, 2, 3] = -999
    assert len(tcbook.complete(data, 3, noise="constant").outliers()) == 0


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from([-1, 1]))
def test_a_gap_parts_exactly_the_far_errors(seed, count, sign):
    errors = np.random.default_rng(seed).standard_t(8, 2000)
    assert not beyond_a_gap(errors).any()
    errors[:count] = sign * (1e4 + errors[:count])
    assert_array_equal(np.flatnonzero(beyond_a_gap(errors)), np.arange(count))


def test_slices_show_a_bad_sample_that_its_noise_level_excuses():
    truth, data, rng = clean()
    data[4] += 0.3 * rng.normal(size=SHAPE[1:])
    data[7] += 5 * truth[7]
    data[9] = np.nan
    fit = tcbook.complete(data * np.geomspace(1e3, 1e-3, 16), 3)
    found, factor = fit.slices(0), np.nan_to_num(fit.factor(0).value)
    assert_array_equal(found.count, np.isfinite(data).sum(axis=(1, 2)))
    assert found.misfit[4] == pytest.approx(np.hypot(0.1, 0.3) / 0.1, rel=0.15)
    assert np.nanmax(np.delete(found.misfit, 4)) < 1.3 and np.isnan(found.misfit[9])
    assert_allclose(
        np.nan_to_num(found.leverage), np.diag(factor @ np.linalg.solve(factor.T @ factor, factor.T))
    )
    assert list(found.to_frame()) == ["mode_0", "count", "misfit", "leverage"]
    assert {"4", "7"} <= {text.get_text() for text in tcbook.plot.slices(fit).texts}


def test_new_slices_report_their_misfit_and_survive_wild_cells():
    truth, data, rng = clean()
    fit, new = tcbook.complete(data[4:]), data[:4].copy()
    plain = fit.project(new)
    new[0, 0, :2], new[1] = -999, new[1] + rng.normal(size=SHAPE[1:])
    rows = fit.project(new)
    assert np.abs(rows.value[0] - plain.value[0]).max() < plain.standard_error[0].max()
    assert_allclose(rows.misfit, [1, 10, 1, 1], rtol=0.2)
    assert_allclose(fit.project(truth[4:]).slices.leverage, fit.slices(0).leverage, atol=0.02)


@pytest.mark.parametrize("degrees", [1, 2])
def test_two_tails_with_no_variance_are_cut(degrees):
    for rng in np.random.default_rng(0).spawn(3):
        _, truth, holes = draw(SHAPE, rng)
        found = noise.scores(tcbook.complete(truth + 0.3 * rng.standard_t(degrees, SHAPE) + holes), truth)
        assert found["error"] < 0.25 and found["cells"] > 0.9  # Gaussian noise of 0.3 leaves 0.07


@pytest.mark.parametrize(
    "where", [np.s_[3, 4], np.s_[3], np.s_[:8, :10], np.random.default_rng(0).random(SHAPE) < 0.5]
)
def test_a_code_is_a_hole_however_much_it_fills(where):
    data = clean()[1]
    coded, data[where] = data.copy(), np.nan
    coded[where] = -999
    assert_array_equal(tcbook.complete(coded).entries().value, tcbook.complete(data).entries().value)


def test_zeros_among_speeds_are_a_code_unless_they_fill_a_block():
    _, data, rng = clean()
    scattered = np.where(failed := rng.random(SHAPE) < 0.5, 0, 50 + data)
    assert len(tcbook.complete(scattered).outliers()) == failed.sum()
    closed = 50 + data
    closed[:8, :10] = 0
    assert len(tcbook.complete(closed).outliers()) == 0


def test_a_constant_slice_does_not_take_all_the_weight():
    truth, data, _ = clean()
    truth[3] = data[3] = 60
    found = noise.scores(tcbook.complete(data), truth)
    assert found["error"] < 0.03 and found["cells"] > 0.9


def test_cells_of_very_uneven_noise_are_not_wild():
    design = tcbook.simulate.Design((30, 30, 30), 2, 0.5, beta=5)
    assert not any(len(tcbook.complete(design.draw(seed).observations).outliers()) for seed in range(3))


def test_the_largest_cells_of_a_long_tail_do_not_capture_the_fit():
    for found in tcbook.simulate.repeat(partial(noise.skewed, 3, "uniform", SHAPE), 12):
        assert found["cells"] > 0.8 and found["error"] < 3  # captured, a fit covers under a half

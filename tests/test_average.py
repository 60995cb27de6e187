"""Fills, intervals and draws where the data is only roughly low-rank, against hidden measurements."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.data.measurements import Measurements
from tcbook.model.holes import Holes
from tcbook.model.order import Order
from tcbook.model.problem import Problem
from tcbook.select.holdout import folds_like
from tcbook.simulate import Design, repeat
from tests.benchmarks import filling
from tests.benchmarks.problems import GENERAL, dense, hide, hide_where, model_cells, real_data, rms


def visits(rng, shape=(16, 30, 24)):
    """Counts by site, day and hour, in which each site's day has a lasting disturbance of its own."""
    sites, days, hours = shape
    peaks = np.exp(-((np.arange(hours)[:, None] - [8, 16]) ** 2) / 18) + 0.02
    level = np.einsum("ir,jr,kr->ijk", rng.gamma(3, 100, (sites, 2)), rng.gamma(9, 1 / 9, (days, 2)), peaks)
    lasting = np.linalg.cholesky(0.9 ** np.abs(np.subtract.outer(*[np.arange(hours)] * 2)))
    return 1.0 * rng.poisson(level * np.exp(0.25 * rng.normal(size=shape) @ lasting.T))


@pytest.fixture(scope="module")
def outages():
    rng = np.random.default_rng(0)
    data = visits(rng)
    shown, hidden = hide_where(data, (rng.random((16, 30, 3)) < 0.25).repeat(8, axis=2))
    return tcbook.complete(shown), data[hidden], hidden


def test_the_average_beats_the_single_fit_and_the_baselines(outages):
    fit, values, hidden = outages
    error, facts = rms(fit.impute(hidden) - values), fit.summary().facts
    assert error < 0.9 * rms(model_cells(fit)[hidden] - values)
    assert float(facts["error on left-out cells"]) == pytest.approx(error, rel=0.25)
    plain = [float(each.split()[0]) for each in facts["baselines on those cells"].split(", ")]
    assert len(plain) == 2 and error < min(plain)


def test_intervals_widen_deep_in_a_gap_and_for_large_values_and_stay_above_zero(outages):
    fit, values, hidden = outages
    low, high = prediction = fit.prediction_interval(hidden)
    inside, large = (low <= values) & (values <= high), prediction.value > np.quantile(prediction.value, 0.9)
    assert 0.93 < inside.mean() < 0.99 and inside[large].mean() > 0.88
    assert np.mean((high - low)[large]) > 2 * np.mean((high - low)[~large])
    relative = (high - prediction.value) / (prediction.value + 1)
    assert np.median(relative[np.isin(hidden[2], [11, 12])]) > 1.1 * np.median(
        relative[np.isin(hidden[2], [8, 15])]
    )
    assert min(low.min(), prediction.value.min(), fit.draws(20).min()) == 0


def test_cells_leave_out_the_correlated_noise_that_fills_carry_over(outages):
    fit = outages[0]
    assert fit.rank == 2
    assert_allclose(fit.entries().value, model_cells(fit))


def test_with_the_rank_chosen_cells_and_sums_are_the_best_estimate():
    shown, hidden = hide(real_data()["IL-2"], 0.3, np.random.default_rng(0))
    fit = tcbook.complete(shown)
    entries, gaps = fit.entries(hidden), fit.impute(hidden) - model_cells(fit)[hidden]
    assert_allclose(entries.value, fit.impute()[hidden])
    assert gaps.any() and (entries.standard_error > np.abs(gaps)).all()
    total = fit.linear(np.ones(len(gaps)), hidden)
    assert total.value == pytest.approx(entries.value.sum()) and total.standard_error > abs(gaps.sum())


def test_a_given_rank_binds_the_average_and_keeps_the_entries_of_the_factors():
    shown, hidden = hide(data := visits(rng := np.random.default_rng(0)), 0.3, rng)
    fit = tcbook.complete(shown, 2)
    assert_allclose(fit.entries().value, model_cells(fit))
    assert fit.summary().facts["predictions"].endswith("of rank up to 2")
    assert rms(fit.impute(hidden) - data[hidden]) < 0.7 * rms(fit.entries(hidden).value - data[hidden])
    plain = tcbook.complete(shown, 2, ridge=0, noise="constant")
    assert_allclose(plain.impute(hidden), np.maximum(plain.entries(hidden).value, 0))


@pytest.mark.parametrize("rank", [None, 3])
def test_exactly_low_rank_data_is_not_averaged(rank, monkeypatch):
    monkeypatch.delattr("tcbook.predict.predictor.build_average")
    smooth = np.einsum(
        "ir,jr,kr->ijk", *(np.sin(np.outer(range(d), [0.1, 0.3, 0.5]) + d) for d in (24, 20, 16))
    )
    for data in (dense(Design((40, 30, 20), 3, 1, noise=1).draw(0).observations), smooth):
        shown, hidden = hide(data, 0.7, np.random.default_rng(0))
        fit = tcbook.complete(shown, rank)
        assert_array_equal(fit.impute(hidden), fit.entries(hidden).value)


def test_random_walks_are_filled_as_well_as_by_interpolation():
    rng = np.random.default_rng(0)
    shown, hidden = hide(data := rng.normal(size=(12, 10, 60)).cumsum(axis=2), 0.3, rng)
    lines = pd.DataFrame(shown.reshape(-1, 60).T).interpolate(limit_direction="both").to_numpy().T
    assert rms(tcbook.complete(shown).impute(hidden) - data[hidden]) < 1.03 * rms(
        (lines.reshape(data.shape) - data)[hidden]
    )


def test_slices_of_zeros_do_not_take_all_the_weight():
    data = visits(rng := np.random.default_rng(0))
    data[:, :, :3] = 0
    shown, hidden = hide(data, 0.3, rng)
    fit = tcbook.complete(shown, 3)
    assert np.ptp(np.log10(fit._predictor.plan.average.problem.weights)) < 8
    assert fit.impute(hidden).sum() == pytest.approx(data[hidden].sum(), rel=0.02)


def test_a_picture_with_no_noise_gets_no_wild_fill():
    assert filling.picture_error(np.random.default_rng(0)) < 25


def test_variables_in_any_units_gain_from_the_average():
    data, sizes = real_data()["serology"][::3], np.geomspace(1e6, 1e-2, 11)
    shown, hidden = hide(data, 0.3, np.random.default_rng(0))
    common, mixed = tcbook.complete(shown).impute(), tcbook.complete(shown * sizes).impute() / sizes
    assert rms((mixed - data)[hidden]) < 1.2 * rms((common - data)[hidden])


def test_symmetric_data_is_averaged_and_stays_symmetric():
    rng = np.random.default_rng(0)
    factor, lots = rng.normal(size=(24, 30)), rng.random((24, 24, 8))
    data = np.einsum("ir,jr,kr->ijk", factor, factor, rng.normal(size=(8, 30)) / np.arange(1, 31))
    shown, hidden = hide_where(data, lots + lots.swapaxes(0, 1) < 1)
    fit = tcbook.complete(shown, symmetric=(0, 1))
    filled, drawn = fit.impute(), fit.draws(2)
    assert rms((filled - data)[hidden]) < rms((model_cells(fit) - data)[hidden])
    assert_array_equal(filled, filled.swapaxes(0, 1))
    assert_array_equal(drawn, drawn.swapaxes(1, 2))


def test_draws_give_honest_intervals_for_the_totals_of_hidden_days():
    def trial(rng):
        return filling.interval_scores(visits(rng), "fibres", 0.3, rng, rank=4)["totals"]

    # The mean of five has a standard error of 0.015. Independent holes would cover about a half.
    assert 0.89 < np.mean(repeat(trial, 5, rng=0, n_jobs=1)) < 0.98


def test_draws_carry_the_error_of_the_factors_into_sums():
    """A contrast along a true component would look twice as sure as it is, were the holes independent."""
    ratios = []
    for rng in np.random.default_rng(0).spawn(10):
        truth = Design((40, 30, 20), 1, 1).draw(rng)
        data, pattern = dense(truth.observations), truth.entries()[0]
        sums = np.sum((tcbook.complete(hide(data, 0.8, rng)[0], 1).draws(50) - data) * pattern, axis=(2, 3))
        ratios.append(sums.mean(axis=0) / sums.std(axis=0))
    assert rms(ratios) == pytest.approx(1, abs=0.15)


def test_results_keep_measurements_and_labels():
    names = {"site": [f"s{each}" for each in range(40)], "value": range(30), "draw": range(20)}
    data = xr.DataArray(dense(GENERAL.draw(0).observations), names)
    fit, seen = tcbook.complete(data, 3), np.isfinite(data.to_numpy())
    drawn = fit.draws(3)
    assert drawn.dims == ("draw_", "site", "value", "draw")
    assert_array_equal(drawn.to_numpy()[:, seen], np.tile(data.to_numpy()[seen], (3, 1)))
    assert drawn.equals(fit.draws(3)) and (drawn != fit.draws(3, rng=1)).to_numpy()[:, ~seen].all()
    index = np.vstack([np.argwhere(seen)[:2], np.argwhere(~seen)[:2]])
    assert_array_equal(fit.impute(index), fit.impute().to_numpy()[*index.T])
    assert fit.draws(3, index).dims == ("draw_", "cell")
    prediction = pickle.loads(pickle.dumps(fit.prediction_interval(index)))
    table = prediction.to_frame()
    assert list(table) == ["site", "value_", "draw", "value", "low", "high"]
    assert_array_equal(table[["low", "high"]].T, tuple(prediction))
    assert_allclose(table["value"], fit.entries(index).value)


@pytest.mark.parametrize(
    ("count", "message"), [(0, "positive integer"), (2.0, "positive integer"), (10**6, "limit")]
)
def test_an_impossible_number_of_draws_is_refused(count, message):
    with pytest.raises(ValueError, match=message):
        tcbook.complete(GENERAL.draw(0).observations, 3).draws(count)


def test_the_hold_out_hides_whole_blackouts_and_slices_among_scattered_holes():
    rng, shape = np.random.default_rng(0), (20, 40, 36)
    holes = (
        filling.holes(shape, "blackouts", 0.1, rng)
        | (rng.random(shape) < 0.1)
        | (np.arange(40) == 7)[:, None]
    )
    orders = tuple(Order(mode, np.arange(shape[mode]), 1.0 * np.arange(shape[mode])) for mode in (1, 2))
    problem = Problem.of(
        Measurements(tcbook.Observations.from_array(np.where(holes, np.nan, 1)))
    ).with_orders(orders)
    for fold in folds_like(Holes(problem), 3):
        after = holes.copy()
        after[*np.argwhere(~holes)[fold.cells].T] = True
        _, day, time = np.argwhere(~holes)[fold.cells].T
        assert set(fold.shapes) == {0, 1, 2} and 0.08 < len(fold.cells) / len(problem.values) < 0.15
        assert after.all(axis=(0, 2))[day[fold.shapes == 2]].all()
        dark = after.all(axis=0)
        assert dark[day, time][fold.shapes == 1].all()
        assert (np.roll(dark, 1, axis=1) | np.roll(dark, -1, axis=1))[day, time][
            fold.shapes == 1
        ].mean() > 0.95

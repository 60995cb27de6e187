"""Ordered modes: the prior and the smoother against dense formulas, and the search for an order."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.data.labels import Labels
from tcbook.data.measurements import Measurements
from tcbook.data.spacing import spacing
from tcbook.model.correlation import Correlation, Smoother
from tcbook.model.cp import Model
from tcbook.model.fibres import Fibres
from tcbook.model.order import Order
from tcbook.model.prior import Prior
from tcbook.model.problem import Problem
from tcbook.predict.baselines import Baselines
from tcbook.predict.ordering import Slices
from tcbook.predict.periods import find_period
from tcbook.solve.solution import Solution
from tcbook.solve.solver import hurried
from tests.benchmarks.problems import rms

PLACES = np.array([0, 1, 2, 4, 5, 6, 9, 10, 11, 12.0])


def problem_along(mode, rng, rate=0.5, likeness=0.8):
    data = rng.normal(size=np.roll((10, 4, 5), mode))
    data[rng.random(data.shape) > rate] = np.nan
    np.moveaxis(data, mode, 0)[3] = np.nan
    order = Order(mode, np.arange(10), PLACES, likeness)
    problem = Problem.of(Measurements(tcbook.Observations.from_array(data))).with_orders((order,))
    return data / problem.scale, problem


def test_the_coupling_is_the_inverse_of_a_decaying_correlation():
    order, correlation = Order(0, np.arange(10), PLACES, 0.7), 0.7 ** np.abs(PLACES[:, None] - PLACES)
    assert_allclose(order.coupling.toarray(), np.linalg.inv(correlation), atol=1e-12)
    assert order.log_determinant == pytest.approx(np.linalg.slogdet(correlation)[1])


def test_a_period_links_only_slices_in_the_same_phase():
    lags = np.abs(PLACES[:, None] - PLACES)
    coupling = Order(0, np.arange(10), PLACES, 0, 3, 0.6).coupling.toarray()
    assert_allclose(np.linalg.inv(coupling), 0.6 ** (lags / 3) * (lags % 3 == 0), atol=1e-12)


def test_the_prior_takes_the_generalized_least_squares_mean():
    rng = np.random.default_rng(0)
    _, problem = problem_along(0, rng)
    rows, own = rng.normal(size=(problem.layout.size, 2)), problem.layout.group(0).rows
    prior = Prior.learned(problem.layout, rows, np.zeros((len(rows), 2, 2)), problem.orders)
    weights = np.linalg.inv(0.8 ** np.abs(PLACES[:, None] - PLACES)).sum(axis=0)
    assert_allclose(prior.mean[0], weights @ rows[own] / (weights.sum() + 1))


def test_sweeps_fill_an_empty_row_as_kriging_would():
    rng, wave = np.random.default_rng(0), np.sin(PLACES / 3)
    data, problem = problem_along(0, rng)
    truth = wave[:, None, None] * rng.normal(size=(4, 5)) + 0.05 * data
    problem = replace(problem, values=truth[np.isfinite(data)])
    fit = hurried(
        Solution.at(problem, Model(rng.normal(size=(problem.layout.size, 1)), np.ones(1))), 100, 1e-3
    )
    rows, others = fit.model.rows[problem.layout.group(0).rows, 0] - fit.prior.mean[0], np.arange(10) != 3
    correlation = 0.8 ** np.abs(PLACES[:, None] - PLACES)
    kriged = correlation[3, others] @ np.linalg.solve(correlation[others][:, others], rows[others])
    assert rows[3] == pytest.approx(kriged, rel=1e-2)


@given(st.integers(0, 2), st.floats(0.1, 0.95), st.floats(0.1, 0.9), st.integers(0, 99))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_the_smoother_and_interpolation_match_dense_formulas(mode, likeness, share, seed):
    data, problem = problem_along(mode, np.random.default_rng(seed))
    cells, known = problem.layout.known_cells(np.argwhere(np.ones(data.shape)))
    assert known is None
    lines = Fibres(problem.layout, problem.cells, mode, PLACES)
    smoothed = Smoother(lines, problem.values, Correlation(lines.mode, likeness, share)).at(
        lines.around(cells)
    )
    covariance = share * likeness ** np.abs(PLACES[:, None] - PLACES)

    def kriged(fibre):
        seen = np.isfinite(fibre)
        noisy = covariance[seen][:, seen] + (1 - share) * np.eye(seen.sum())
        return covariance[:, seen] @ np.linalg.solve(noisy, fibre[seen])

    def joined(fibre):
        seen = np.isfinite(fibre)
        return np.interp(PLACES, PLACES[seen], fibre[seen]) if seen.any() else fibre

    assert_allclose(smoothed, np.apply_along_axis(kriged, mode, data).ravel(), atol=1e-10)
    assert_allclose(Baselines(problem).at(cells)[:, 1], np.apply_along_axis(joined, mode, data).ravel())


DAYS = pd.to_datetime(["2021-03-29", "2021-03-26", "2021-03-27", "2021-03-30"])


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Europe/Oslo"),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        pd.Index([day.date() for day in DAYS]),
        pd.CategoricalIndex(DAYS),
        pd.Index([datetime.date(2021, month, 1) for month in (4, 1, 2, 5)]),
        pd.to_datetime(["2090", "1700", "1830", "2220"]).as_unit("ns"),
        pd.Index([0.4, 0.1, 0.2, 0.5]),
        pd.Index([40, 10, 20, 50], dtype="UInt8"),
    ],
)
def test_labels_give_the_order_and_the_spacing(index):
    slices, places, regular, _ = spacing(Labels((4,), ("day",), (index,)), 0)
    assert (slices.tolist(), places.tolist(), regular) == ([1, 2, 0, 3], [0, 1, 3, 4], True)


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.Index(list("bac")),
        pd.Index([3, 1, np.inf]),
        pd.CategoricalIndex([9, 1, 2], [9, 1, 2], ordered=True),
    ],
)
def test_other_labels_leave_the_slices_as_they_come(index):
    assert_array_equal(spacing(Labels((3,), ("x",), (index,)), 0)[:2], [[0, 1, 2]] * 2)


def weekly(rng, days=35):
    """Random sites, a weekly pattern with a drift, and smooth hours."""
    pattern = rng.normal(size=(7, 2))[np.arange(days) % 7] + 0.1 * rng.normal(size=(days, 2)).cumsum(axis=0)
    hours = np.sin(np.arange(16)[:, None] / [3, 5] + 1)
    truth = np.einsum("ir,jr,kr->ijk", rng.normal(size=(12, 2)), pattern, hours)
    labels = {
        "site": list("abcdefghijkl"),
        "day": pd.date_range("2024-01-01", periods=days),
        "hour": range(16),
    }
    return truth, xr.DataArray(truth + 0.1 * rng.normal(size=truth.shape), labels)


def test_an_empty_slice_is_filled_only_along_an_ordered_mode():
    truth, data = weekly(np.random.default_rng(0))
    data[:, 17], data[4] = np.nan, np.nan
    fit = tcbook.complete(data)
    filled, summary, others = fit.impute().to_numpy(), fit.summary(), np.arange(12) != 4
    assert summary.facts["ordered modes"] == "day (period 7), hour"
    assert np.isnan(filled[4]).all() and np.isinf(fit.prediction_interval().high[4]).all()
    assert rms((filled - truth)[others, 17]) < 0.3 * rms(truth[others, 17])
    assert (
        np.isfinite(fit.entries().standard_error[others, 17]).all()
        and np.isnan(fit.factor("day").value[17]).all()
    )
    day = fit.linear(xr.ones_like(data[others, [17]]))
    assert day.value == pytest.approx(filled[others, 17].sum()) and np.isfinite(day.standard_error)
    assert "day 2024-01-18. Those cells are predicted" in " ".join(summary.cautions)
    assert np.isnan(tcbook.complete(data, ordered=()).impute()[:, 17]).all()
    assert np.isfinite(tcbook.complete(data, ordered=["site", 1]).impute()).all()


def test_dates_count_wherever_they_stand_and_skipped_ones_are_named():
    rng = np.random.default_rng(1)
    data = weekly(rng)[1].drop_isel(day=[5, 20, 21])
    summary = tcbook.complete(data.isel(day=rng.permutation(32))).summary()
    assert "day (period 7)" in summary.facts["ordered modes"]
    assert "between 2024-01-05 and 2024-01-07, between 2024-01-20 and 2024-01-23" in " ".join(
        summary.cautions
    )


@pytest.mark.parametrize(
    ("rows", "period"),
    [
        (lambda t, rng: np.c_[t / 15 + (t % 7 > 4), np.sin(t / 40) + (t % 7 == 2) / 2], 7),
        (lambda t, rng: np.c_[np.sin(t * np.pi / 12), np.cos(t * np.pi / 12) + t / 100], 24),
        (lambda t, rng: rng.normal(size=(len(t), 2)).cumsum(axis=0), 0),
        (lambda t, rng: np.c_[np.sin(t / 300), t / 1000], 0),
    ],
)
def test_sharp_and_smooth_periods_are_found_and_no_others(rows, period):
    for rng in np.random.default_rng(0).spawn(5):
        points = rng.normal(rows(np.arange(100), rng), 0.02)
        distances = np.log(np.sum((points[:, None] - points) ** 2, axis=2) + 1e-4)
        found, depth = find_period(distances, np.arange(100.0))
        assert found * (depth > 4) == period


def test_shuffled_slices_show_no_order():
    rng, found = np.random.default_rng(0), 0
    for _ in range(100):
        data = weekly(rng)[1].to_numpy()
        fit = tcbook.complete(data[np.ix_(*map(rng.permutation, data.shape))], 2)
        modes = [Slices(fit._fitted.solution, fit.observations.labels, mode) for mode in range(3)]
        found += any(each.fit_is_smooth or each.residuals_are_smooth for each in modes)
    assert found <= 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordered": True}, "ordered must be"),
        ({"ordered": "week"}, "no mode 'week'"),
        ({"ordered": 0, "symmetric": (0, 1)}, "cannot be ordered"),
        ({"ordered": 2, "ridge": 0}, "numeric ridge"),
    ],
)
def test_an_impossible_order_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tcbook.complete(np.ones((4, 4, 4)), **options)

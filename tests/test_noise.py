"""Noise that grows, is correlated or is known, against dense formulas and Monte Carlo."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import tcbook
from tcbook.data.measurements import Measurements
from tcbook.model.correlation import Correlation, learn_correlation
from tcbook.model.problem import Problem
from tcbook.simulate import Design, covers, repeat
from tests.benchmarks import noise
from tests.benchmarks.noise import SHAPE, correlated_noise, draw, means_of
from tests.benchmarks.problems import hide, real_data, rms


@pytest.mark.parametrize("kind", [("Poisson", 0.3), ("Poisson", 3), ("Bernoulli", 0), ("log-normal", 0.5)])
def test_intervals_cover_under_growing_noise(kind):
    found = means_of(partial(noise.growing, *kind, "uniform", SHAPE), 20, 0)
    assert 0.92 < found["cells"] < 0.98 and 0.92 < found["slice means"] < 0.98
    assert found["missed"] < 0.08 * found["finite"] and found["finite"] > 0.9 * found["entries"]


@pytest.mark.parametrize(
    ("kind", "deviation"),
    [(("Poisson", 30), np.sqrt), (("log-normal", 0.1), lambda mean: 0.1 * mean)],
)
def test_the_noise_level_follows_the_value(kind, deviation):
    _, truth, data = noise.growing_data(*kind, "exponential", SHAPE, np.random.default_rng(0))
    fit, large = tcbook.complete(data), truth > 0.1 * truth.mean()
    assert "growth" in fit.summary().facts["weights"]
    assert rms(np.log(fit.noise_level() / deviation(truth))[large]) < 0.1


def test_yes_or_no_data_is_least_noisy_at_both_ends_however_it_is_coded():
    rng = np.random.default_rng(0)
    chances = 0.5 + 0.49 * np.einsum(
        "i,j,k", *(np.cbrt(np.cos(np.arange(size) * 2.0)) for size in (30, 30, 30))
    )
    levels = tcbook.complete(1 + 2 * (rng.random(chances.shape) < chances), 2).noise_level()
    for part in (chances < 0.1, chances > 0.9, np.abs(chances - 0.5) < 0.1):
        assert rms(levels[part]) == pytest.approx(
            2 * np.sqrt(np.mean((chances * (1 - chances))[part])), rel=0.2
        )


def test_rare_events_get_no_components_of_their_own():
    for seed in range(3):
        _, truth, data = noise.growing_data(
            "Poisson", 0.01, "exponential", SHAPE, np.random.default_rng(seed)
        )
        fit = tcbook.complete(data)
        assert fit.rank <= 1 and rms(fit.entries().value - truth) < 0.5 * rms(data - truth)


def test_blends_add_less_than_the_residuals_hold():
    for rank in (2, 12):
        fit = tcbook.complete(real_data()["serology"], rank)
        solution = fit._fitted.solution
        assert fit._inference.blends.cells.at(solution.problem.cells).mean() < 0.5 * np.mean(
            solution.residuals**2
        )


def test_clean_noise_stays_simple():
    for seed, factors in enumerate(["normal", "uniform", "exponential"] * 3):
        _, truth, holes = draw(SHAPE, rng := np.random.default_rng(seed), factors)
        summary = tcbook.complete(rng.normal(truth, 0.05) + holes).summary()
        assert summary.facts["weights"] == "equal" and "correlated noise" not in summary.facts
        assert not summary.cautions


def _chains(likeness, share):
    """Fibres with holes and unevenly spaced labels out of order, and their dense correlation matrix."""
    rng, places = np.random.default_rng(0), np.array([3, 0, 1, 2, 7, 5, 4, 6, 12])
    data = xr.DataArray(hide(rng.normal(size=(4, 9, 3)), 0.3, rng)[0], {"dim_1": places})
    observations = tcbook.Observations.from_array(data)
    problem, (i, j, k) = Problem.of(Measurements(observations)), observations.index.T
    alike = (i[:, None] == i) * (k[:, None] == k) * likeness ** np.abs(places[j][:, None] - places[j])
    return problem, alike, share * alike + (1 - share) * np.eye(len(i))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0.05, 1), st.floats(0.01, 0.99))
def test_the_gain_of_a_correlation_is_the_dense_likelihood_ratio(likeness, share):
    problem, _, matrix = _chains(likeness, share)
    lines, errors = problem.lines(1), problem.values

    def likelihood(matrix):
        variance = errors @ np.linalg.solve(matrix, errors) / len(errors)
        return stats.multivariate_normal(cov=variance * matrix).logpdf(errors)

    gain = Correlation(1, likeness, share).gain(lines.steps(), errors[lines.sorting])
    assert gain == pytest.approx(2 * (likelihood(matrix) - likelihood(np.eye(len(errors)))), abs=1e-6)


@pytest.mark.parametrize("likeness", [0.6, 1])
def test_draws_have_the_correlation(likeness):
    problem, alike, _ = _chains(likeness, 1)
    drawn = Correlation(1, likeness, 0.5).draw(problem.lines(1), 20_000, np.random.default_rng(0))
    assert_allclose(np.cov(drawn), alike, atol=0.05)


@pytest.mark.parametrize(("likeness", "share"), [(0.5, 1), (0.9, 0.4), (1, 0.5)])
def test_a_correlation_is_learned(likeness, share):
    rng, shape = np.random.default_rng(0), (40, 40, 20)
    errors = correlated_noise(likeness, shape, rng)
    if likeness < 1:
        errors = np.sqrt(share) * errors + np.sqrt(1 - share) * rng.normal(size=shape)
    problem = Problem.of(Measurements(tcbook.Observations.from_array(hide(errors, 0.4, rng)[0])))
    assert learn_correlation(problem.lines(2), problem.values)[0] == pytest.approx(
        (2, likeness, share), abs=0.08
    )
    assert learn_correlation(problem.lines(1), problem.values)[1] < 0


@pytest.mark.parametrize("likeness", [0.5, 0.8, 1])
def test_correlated_noise_is_no_component_and_the_intervals_cover(likeness):
    found = means_of(partial(noise.correlated, likeness, "exponential", SHAPE), 12, 0)
    assert found["true rank"] > 0.9 and 0.92 < found["cells"] < 0.98 and 0.92 < found["slice means"] < 0.98


def _projected(kind, rng):
    columns, truth, holes = draw((60, 20, 16), rng, "exponential")
    limit, data = None, rng.poisson(5 * truth) / 5
    if kind != "counts":
        data = truth + 0.3 * correlated_noise(0.8 if kind == "correlated" else 0, truth.shape, rng)
    if kind == "censored":
        data = np.maximum(data, limit := np.median(truth))
    fit = tcbook.complete((data + holes)[:30], 3, censored=(limit, None))
    true = columns[0] / np.linalg.norm(columns[0][:30], axis=0)
    order = np.abs(fit.factor(0).value.T @ true[:30]).argmax(axis=1)
    rows = fit.project((data + holes)[30:])
    return covers(rows, true[30:, order]).mean(), np.median(rows.misfit)


@pytest.mark.parametrize("kind", ["counts", "correlated", "censored"])
def test_new_slices_share_the_noise_of_the_fit(kind):
    covered, misfit = np.mean(repeat(partial(_projected, kind), 12), axis=0)
    assert 0.92 < covered < 0.98 and 0.8 < misfit < 1.3


def known(seed=0):
    _, truth, holes = draw(SHAPE, rng := np.random.default_rng(seed))
    deviations = rng.lognormal(-1.5, 1, SHAPE)
    return truth, rng.normal(truth, deviations) + holes, deviations, rng


def test_known_deviations_give_weighted_least_squares():
    _, data, deviations, _ = known()
    fit = tcbook.complete(data, 3, ridge=0, noise=deviations)
    weights, (first, second, third) = fit.to_tensorly()
    for row, cells, spread in zip(first * weights, data, deviations, strict=True):
        seen = np.isfinite(cells)
        design = (second[:, None] * third / spread[..., None])[seen]
        assert_allclose(row, np.linalg.lstsq(design, (cells / spread)[seen])[0], atol=0.01)


def test_known_deviations_matter_up_to_a_factor_and_serve_the_holes():
    truth, data, deviations, rng = known()
    fit, holes = tcbook.complete(data, noise=7 * deviations), np.nonzero(np.isnan(data))
    assert_allclose(fit.entries().value, tcbook.complete(data, noise=deviations).entries().value, atol=1e-6)
    assert rms(fit.entries().value - truth) < 0.5 * rms(tcbook.complete(data).entries().value - truth)
    assert_allclose(fit.noise_level(), deviations, rtol=0.05)
    assert 0.92 < covers(fit.entries(), truth).mean() < 0.98
    (low, high), fresh = fit.prediction_interval(holes), rng.normal(truth, deviations)[holes]
    for part in (deviations[holes] < 0.1, deviations[holes] > 0.5):
        assert 0.92 < np.mean(((low < fresh) & (fresh < high))[part]) < 0.98


def test_known_deviations_follow_their_values_in_every_container():
    _, data, deviations, _ = known()
    expected = tcbook.complete(data, 3, noise=deviations).entries().value
    labels = {"site": np.arange(24) * 2, "day": np.arange(20), "gas": np.arange(16)}
    both = xr.Dataset({"y": xr.DataArray(data, labels), "sd": xr.DataArray(deviations, labels)})
    series = both.to_dataframe().sample(frac=1, random_state=0)
    table = pd.concat([pd.DataFrame({"sd": [1.0]}, [-1]), series.reset_index()])  # a blank line
    observations = tcbook.Observations.from_frame(table, list(labels), "y")
    for given_data, given_noise in [
        (both.y, both.sd.transpose().isel(site=slice(None, None, -1))),
        (both.y, series.sd),
        (series.y, both.sd.transpose()),
        (series.y, series.sd.sort_index()),
        (observations, table.sd.to_numpy()),
        (observations, table.sd.sort_values()),
    ]:
        assert_allclose(
            tcbook.complete(given_data, 3, noise=given_noise).entries().value, expected, atol=1e-6
        )


def test_replicates_count_by_their_known_variances():
    drawn = replace(Design((9, 8, 7), 2, 0.8), noise=0).draw(0)
    index, values, rng = drawn.observations.index, drawn.observations.values, np.random.default_rng(0)
    deviations = rng.permuted(np.tile([[0.01], [1]], len(values)), axis=0).ravel()
    twice = tcbook.Observations(np.tile(index, (2, 1)), rng.normal(np.tile(values, 2), deviations), (9, 8, 7))
    assert rms(tcbook.complete(twice, 2, noise=deviations).entries().value - drawn.entries()) < 0.01


@pytest.mark.parametrize(
    ("given_noise", "message"),
    [
        (0.1, "overall level is learned"),
        (None, "overall level is learned"),
        (np.ones(24), "does not broadcast"),
        (np.zeros(16), "positive, finite"),
        (np.full((20, 1), np.nan), r"but is not in cell \(0, "),
    ],
)
def test_deviations_that_cannot_be_used_are_refused(given_noise, message):
    with pytest.raises(ValueError, match=message):
        tcbook.complete(known()[1], noise=given_noise)

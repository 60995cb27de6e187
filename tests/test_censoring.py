"""Detection limits and saturation, against numerical integrals, the Tobit likelihood and Monte Carlo."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import tcbook
from tcbook.model.censoring import Censoring, drawn_past
from tests.benchmarks import noise
from tests.benchmarks.noise import SHAPE, draw, means_of
from tests.benchmarks.problems import rms


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(0.05, 1), st.floats(1, 4), st.sampled_from([-1, 1]))
def test_a_stand_in_moves_a_belief_as_the_limit_does(mean, doubt, variance, side):
    grid = np.linspace(-25, 25, 20_001)
    density = stats.norm.pdf(grid, mean, doubt**0.5) * stats.norm.cdf(side * (grid - 0.5) / variance**0.5)
    centre = np.average(grid, weights=density)
    censoring = Censoring.of(np.array([0.5]), np.array([side]))
    matched, values = censoring.matched(np.array([mean]), np.array([doubt]), variance, np.ones(1))
    precision = 1 / doubt + matched.shares[0] / variance
    assert (mean / doubt + values[0] * matched.shares[0] / variance) / precision == pytest.approx(
        centre, abs=1e-6
    )
    assert 1 / precision == pytest.approx(np.average((grid - centre) ** 2, weights=density), rel=1e-5)


def test_values_drawn_past_a_limit_are_truncated_normal():
    chances = np.array([0.01, 0.5, 0.99])
    for mean in (-40, 0, 40):
        assert_allclose(
            drawn_past(1, -1, mean, 2, chances),
            stats.truncnorm.ppf(chances, -np.inf, (1 - mean) / 2, mean, 2),
        )


def test_plain_least_squares_becomes_tobit_regression():
    rng, shape = np.random.default_rng(0), (14, 13, 12)
    start = rng.uniform(0.5, 1.5, sum(shape))

    def cells(entries):
        return np.einsum("i,j,k", *np.split(entries, np.cumsum(shape)[:2]))

    data = np.clip(rng.normal(cells(start), 0.3), 0.8, 1.8)

    def cost(entries):
        law = stats.norm(cells(entries[1:]), np.exp(entries[0]))
        return -np.select(
            [data == 0.8, data == 1.8], [law.logcdf(data), law.logsf(data)], law.logpdf(data)
        ).sum()

    best = optimize.minimize(cost, np.r_[-1, start], method="L-BFGS-B").x
    fit = tcbook.complete(data, 1, censored=(0.8, 1.8), ridge=0, noise="constant")
    assert rms((fit.entries().value - cells(best[1:])) / fit.entries().standard_error) < 0.15
    assert fit.noise_level([0, 0, 0]) == pytest.approx(np.exp(best[0]), rel=0.05)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_cells_are_covered_and_closer_than_by_the_usual_tricks(share):
    found = means_of(partial(noise.censored, share, "exponential", SHAPE), 6, 0)
    assert 0.92 < found["cells"] < 0.98 and found["true rank"] == 1
    assert found["error"] < min(found["dropped"], found["half the limit"])


@pytest.fixture(scope="module")
def limited():
    _, truth, holes = draw(SHAPE, rng := np.random.default_rng(0))
    data = rng.normal(truth, 0.3)
    return data, np.maximum(data, 0) + holes, tcbook.complete(np.maximum(data, 0) + holes, censored=(0, None))


def test_fills_and_draws_lie_past_the_limit_and_cover(limited):
    data, shown, fit = limited
    filled, drawn, below, holes = fit.impute(), fit.draws(400), shown == 0, np.isnan(shown)
    assert_array_equal(filled[shown > 0], shown[shown > 0])
    assert drawn[:, below].max() <= 0 and rms((filled - data)[below]) < 0.3
    assert_allclose(drawn.mean(axis=0)[below], filled[below], atol=0.1)
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    assert 0.93 < np.mean(((low < data) & (data < high))[below]) < 0.97
    low, high = fit.prediction_interval()
    assert 0.93 < np.mean(((low < data) & (data < high))[holes]) < 0.97
    assert fit.summary().facts["censored"].startswith(f"{below.sum():,} values at the low")


def test_only_the_side_of_a_censored_value_matters(limited):
    _, shown, fit = limited
    coded = tcbook.complete(np.where(shown == 0, -999, shown), censored=(np.zeros((20, 1)), np.nan))
    assert_array_equal(coded.entries().value, fit.entries().value)
    assert_allclose(coded.impute(), fit.impute(), atol=1e-9)
    assert_allclose(
        tcbook.complete(-shown, censored=(None, 0)).entries().value, -fit.entries().value, atol=0.02
    )


def test_a_slice_wholly_under_a_positive_limit_is_not_filled_below_zero():
    _, truth, holes = draw(SHAPE, rng := np.random.default_rng(0), "exponential")
    truth[3] *= 1e-3
    fit = tcbook.complete(np.maximum(rng.normal(truth, 0.1), 1) + holes, censored=(1, None))
    assert fit.impute().min() >= 0 and rms((fit.entries().value - truth)[3]) < 1
    assert (
        np.isinf(fit.entries().standard_error[3]).all()
        and "mode_0 3 is censored" in fit.summary().cautions[-1]
    )


def test_a_limit_is_met_in_single_precision(limited):
    shown = np.maximum(limited[1], 0.1)
    for data, limit in [(np.float32(shown), 0.1), (-shown, np.float32(-0.1))]:
        fit = tcbook.complete(data, 3, censored=(limit, None) if limit > 0 else (None, limit))
        assert f"{np.sum(shown == 0.1):,} " in fit.summary().facts["censored"]


def test_a_pile_at_either_end_is_pointed_out(limited):
    data, _, fit = limited
    cautions = " ".join(tcbook.complete(np.clip(data, -1.5, 2), 3).summary().cautions)
    assert "pass censored=(-1.5, None)" in cautions and "pass censored=(None, 2.0)" in cautions
    assert "pile" not in " ".join(fit.summary().cautions)
    counts = np.random.default_rng(0).poisson(3 * np.abs(data))
    assert "pile" not in " ".join(tcbook.complete(counts, 1).summary().cautions)


def test_new_slices_need_their_own_limits_if_the_fitted_ones_differ(limited):
    limits = np.linspace(-1, 0, 24)[:, None, None]
    data = np.maximum(limited[0], limits)
    fit = tcbook.complete(data, 3, censored=(limits, None))
    with pytest.raises(ValueError, match="different limits"):
        fit.project(data[:2])
    assert_allclose(
        fit.project(data[:2], censored=(limits[:2], None)).value, fit.factor(0).value[:2], atol=0.003
    )


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (0.5, "must be a pair"),
        ((1, 0), "must be below"),
        ((1e9, None), "nothing to set"),
        (([0, 1], None), "broadcast"),
    ],
)
def test_limits_that_cannot_be_used_are_refused(limited, limits, message):
    with pytest.raises(ValueError, match=message):
        tcbook.complete(limited[1], censored=limits)


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_relative_errors_do_not_drag_censored_cells_below_zero(share):
    found = means_of(partial(noise.censored_and_growing, "log-normal", share, "exponential", SHAPE), 6, 0)
    assert found["cells"] > 0.93 and found["error"] < 1.2 and found["width"] < 4


def test_a_limit_just_above_zero_acts_as_zero_does():
    _, truth, holes = draw(SHAPE, rng := np.random.default_rng(0), "exponential")
    data = rng.normal(truth, np.hypot(0.5, 0.2 * truth)) + holes
    at_zero, above = (
        tcbook.complete(np.maximum(data, at), censored=(at, None)).entries() for at in (0, 1e-9)
    )
    assert rms((above.value - at_zero.value) / at_zero.standard_error) < 0.1


def test_noise_that_fades_under_the_limit_is_saved(tmp_path):
    _, _, data = noise.growing_data("log-normal", 0.5, "uniform", SHAPE, np.random.default_rng(0))
    fit = tcbook.complete(np.maximum(data, 0.3), 3, censored=(0.3, None))
    fit.save(tmp_path / "fit.npz")
    assert_allclose(tcbook.load(tmp_path / "fit.npz").impute(), fit.impute())

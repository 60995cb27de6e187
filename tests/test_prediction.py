"""Prediction intervals and held-out errors, against measurements that the fit never saw."""

import numpy as np
import pytest

import tcbook
from tcbook.simulate import Design
from tests.benchmarks.problems import GENERAL, hide, real_data


def inside(fit, values, index=None, level=0.95):
    low, high = fit.prediction_interval(index, confidence_level=level)
    return (low <= values) & (values <= high) & np.isfinite(high)


@pytest.mark.parametrize(("name", "fibres"), [("IL-2", False), ("serology", False), ("serology", True)])
def test_prediction_intervals_cover_hidden_real_data(name, fibres):
    data = real_data()[name]
    shown, hidden = hide(data, 0.3, np.random.default_rng(0), fibres=fibres)
    fit = tcbook.complete(shown, 6)
    for level, slack in [(0.95, 0.02), (0.8, 0.03)]:
        assert inside(fit, data[hidden], hidden, level).mean() == pytest.approx(level, abs=slack)


def test_quiet_and_noisy_slices_are_each_covered():
    rng, levels = np.random.default_rng(0), np.geomspace(0.02, 0.5, 30)[:, None]
    truth = GENERAL.draw(rng).entries()
    data, fresh = truth + levels * rng.normal(size=(2, *truth.shape))
    fit = tcbook.complete(hide(data, 0.5, rng)[0], 3)
    by_thirds = inside(fit, fresh).mean(axis=(0, 2)).reshape(3, 10).mean(axis=1)
    assert by_thirds == pytest.approx([0.95] * 3, abs=0.02)


def test_thin_slices_get_wider_intervals():
    rates = []
    for rng in np.random.default_rng(0).spawn(10):
        truth = GENERAL.draw(rng).entries()
        data, fresh = truth + 0.1 * rng.normal(size=(2, *truth.shape))
        data[:10][rng.random(data[:10].shape) > 0.012] = np.nan
        fit = tcbook.complete(data, 3)
        known = np.isfinite(fit.prediction_interval().high[:10])
        rates.append(inside(fit, fresh)[:10][known].mean())
    assert 0.93 < np.mean(rates) < 0.97


def test_left_out_errors_are_not_flattered_by_few_cells():
    """With three or four cells a parameter, a first-order formula understates the error."""
    ratios = []
    for rng in np.random.default_rng(0).spawn(8):
        truth = Design((20, 15, 10), 4, 0.2, noise=0.3, factors="uniform").draw(rng)
        fit = tcbook.complete(truth.observations, 4, ridge=0, noise="constant")
        fresh = np.mean((fit.entries().value - truth.entries()) ** 2) + 0.3**2
        ratios.append(np.sqrt(np.mean(fit.residuals().left_out ** 2) / fresh))
    assert 1 < np.median(ratios) < 1.2

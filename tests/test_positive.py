"""Fits with positive factors, for data that is never negative and has few events."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import tcbook
from tcbook.data.measurements import Measurements
from tcbook.model.problem import Problem
from tcbook.simulate import covers
from tcbook.solve.positive import _gamma_shape, fit_positive
from tests.benchmarks import noise
from tests.benchmarks.noise import SHAPE, means_of
from tests.benchmarks.problems import hide, model_cells, rms


def counts(mean, seed):
    return noise.growing_data("Poisson", mean, "exponential", SHAPE, np.random.default_rng(seed))[1:]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0.05, 1e4))
def test_the_gamma_shape_inverts_its_formula(shape):
    assert _gamma_shape(np.log(shape) - special.digamma(shape)) == pytest.approx(shape, rel=0.02)


def test_with_many_events_one_component_is_the_product_of_the_margins():
    data = np.random.default_rng(0).poisson(1e4 * np.einsum("i,j,k", [1, 2, 3], [1, 5], [2, 1, 4, 1]))
    problem = Problem.of(Measurements(tcbook.Observations.from_array(data)))
    model = fit_positive(problem, np.full(data.size, problem.scale), 1, np.random.default_rng(0))
    margins = np.einsum("i,j,k", data.sum((1, 2)), data.sum((0, 2)), 1.0 * data.sum((0, 1))) / data.sum() ** 2
    assert_allclose(problem.scale * model.at(problem.cells), margins.ravel(), rtol=1e-4)


def test_rare_counts_are_filled_better_than_the_factors_do():
    for seed in range(3):
        truth, data = counts(0.3, seed)
        fit = tcbook.complete(data)
        assert "positive" in fit.summary().facts["predictions"]
        assert rms(fit.entries().value - truth) < rms(model_cells(fit) - truth)
        assert_allclose(fit.impute()[np.isnan(data)], fit.entries().value[np.isnan(data)])


def test_a_given_rank_keeps_its_own_cells():
    fit = tcbook.complete(counts(0.3, 0)[1], 2)
    assert_allclose(fit.entries().value, model_cells(fit), atol=1e-12)


def test_large_relative_errors_hide_no_component():
    found = means_of(partial(noise.growing, "log-normal", 1, "exponential", SHAPE), 10, 0)
    assert found["rank"] > 2.3 and 0.92 < found["cells"] < 0.985 and found["missed"] < 0.08 * found["finite"]


def test_very_rare_events_are_covered_and_beat_the_mean_of_all():
    fits = [(truth, tcbook.complete(data).entries()) for truth, data in map(partial(counts, 0.03), range(5))]
    assert np.mean([covers(cells, truth).mean() for truth, cells in fits]) > 0.9
    assert np.mean([rms(cells.value - truth) / truth.std() for truth, cells in fits]) < 1


@pytest.mark.parametrize("symmetric", [(0, 1), True])
def test_symmetric_counts(symmetric):
    rng = np.random.default_rng(0)
    shared, other = rng.exponential(size=(2, 25, 3))
    truth = np.einsum("ir,jr,kr->ijk", shared, shared, shared if symmetric is True else other) / 5
    index = tcbook.Observations.from_array(truth, symmetric=symmetric).index
    fit = tcbook.complete(
        tcbook.Observations(index, rng.poisson(truth[*index.T]), truth.shape, symmetric=symmetric)
    )
    assert "positive" in fit.summary().facts["predictions"]
    assert covers(fit.entries(), truth).mean() > 0.9 and rms(fit.entries().value - truth) < 0.3 * truth.std()


def test_the_unit_of_counts_does_not_matter():
    data = counts(1, 0)[1]
    assert_allclose(tcbook.complete(1e-6 * data).impute(), 1e-6 * tcbook.complete(data).impute(), rtol=1e-3)


def test_signed_components_are_not_forced_to_be_positive():
    rng = np.random.default_rng(0)
    truth = 5 + 5 * np.einsum("ir,jr,kr->ijk", *(rng.choice([-1, 1], (size, 5)) for size in SHAPE)) / 5
    fit = tcbook.complete(hide(1.0 * rng.poisson(truth), 0.3, rng)[0])
    assert fit.rank == 6 and "positive" not in fit.summary().facts["predictions"]

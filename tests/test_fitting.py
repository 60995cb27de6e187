"""What the defaults find: the error floor, the rank, the weights and the coverage."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

import tcbook
from tcbook import kernels
from tcbook.data.measurements import Measurements
from tcbook.model.cp import Model
from tcbook.model.problem import Problem
from tcbook.simulate import Design, coverage
from tcbook.solve import normal_equations as normal
from tcbook.solve.solution import Solution
from tests.benchmarks.problems import COVERAGE_DESIGNS, GENERAL, error_floor, hide, real_data, rms


def study(design, trials, **options):
    return coverage(design, trials, rng=2024, n_jobs=1, **options)


@pytest.mark.parametrize("name", COVERAGE_DESIGNS)
def test_intervals_cover(name):
    result = study(COVERAGE_DESIGNS[name], 40)
    assert 0.935 < result.entry_coverage.mean() < 0.965
    assert 0.935 < result.factor_coverage.mean() < 0.965
    assert result.entry_infinite.max() == result.factor_infinite.max() == 0


@pytest.mark.parametrize(
    "design", [Design((100,) * 3, 4, 0.2), Design((300,) * 3, 5, 0.01), Design((12,) * 5, 3, 0.05)]
)
def test_the_error_is_at_the_floor(design):
    truth, index = (
        design.draw(5),
        np.random.default_rng(0).integers(design.shape, size=(20_000, len(design.shape))),
    )
    entries = tcbook.complete(truth.observations, design.rank).entries(index)
    assert math.sqrt(np.mean((entries.value - truth.entries(index)) ** 2)) < 1.15 * error_floor(design)


def test_without_a_ridge_the_fit_is_the_least_squares_minimum():
    truth = Design((7, 6, 5), 2, 0.7, factors="uniform", noise=0.05).draw(0)
    index, values = truth.observations.index, truth.observations.values

    def residuals(flat):
        return flat.reshape(-1, 2)[index + np.array([0, 7, 13])].prod(axis=1).sum(axis=1) - values

    expected = least_squares(residuals, np.vstack(truth.factors).ravel(), xtol=1e-14).fun
    fit = tcbook.complete(truth.observations, 2, ridge=0, noise="constant")
    assert_allclose(np.sum(fit.residuals().raw ** 2), np.sum(expected**2), rtol=1e-3)


@pytest.mark.parametrize("symmetric", [False, True, (0, 1)])
def test_both_solvers_of_the_normal_equations_agree(symmetric):
    rng, problem = (
        np.random.default_rng(0),
        Problem.of(Measurements(Design((9, 9, 9), 3, 0.6, symmetric=symmetric).draw().observations)),
    )
    solution = Solution.at(
        replace(problem, learned=False), Model(rng.normal(size=(problem.layout.size, 3)), np.ones(3))
    )
    shift, right = rng.uniform(size=(2, *solution.model.rows.shape))
    penalties = solution.blocks[::-1] / 10
    columns = normal.dense_columns(problem, solution.model, problem.weights, solution.blocks)

    def product(direction):
        return (
            solution.normal_product(direction)
            + shift * direction
            + kernels.times_blocks(penalties, direction)
        )

    assert_allclose(
        product(normal.Elimination(columns, solution.blocks, shift, penalties).solve(right)), right, atol=1e-9
    )
    iterated = normal.conjugate_gradients(
        product, partial(kernels.times_blocks, solution.inverse_blocks), right, 1e-24, 500
    )
    assert_allclose(product(iterated.solution), right, atol=1e-9)


@pytest.mark.parametrize("rank", [0, 1, 3, 6])
@pytest.mark.parametrize("design", [GENERAL, Design((30, 30, 30), 1, 0.3, symmetric=True)])
def test_the_true_rank_is_chosen(design, rank):
    for seed in range(4):
        fit = tcbook.complete(replace(design, rank=rank, noise=0.4).draw(seed).observations)
        assert fit.rank == rank
        assert fit.rank_curve.evidence[fit.rank_curve.rank > rank].max(initial=0) < 1


def test_a_start_with_tangled_components_is_escaped():
    design = replace(COVERAGE_DESIGNS["symmetric 100³, 20%, β = 5"], noise=1)
    truth = design.draw(np.random.default_rng(2028).spawn(56)[55])
    assert rms(tcbook.complete(truth.observations, 4).residuals().raw) < 1.05


def test_uneven_noise_is_not_mistaken_for_components():
    result = study(replace(GENERAL, noise_spread=0.6), 20, rank=None)
    assert np.mean(result.rank == 3) >= 0.9
    assert result.entry_coverage.mean() > 0.935


def test_very_uneven_noise_does_not_take_the_place_of_a_component():
    assert coverage(replace(GENERAL, noise_spread=0.8), 20, n_jobs=1).entry_coverage.min() > 0.85


def test_weights_are_kept_when_the_plain_fit_has_chased_wild_cells():
    assert coverage(replace(GENERAL, noise_spread=1), 20, rng=78, n_jobs=1).entry_coverage.min() > 0.85


@pytest.mark.parametrize("ridge", ["auto", 0])
def test_a_rank_too_high_still_covers(ridge):
    assert study(GENERAL, 15, rank=6, ridge=ridge).entry_coverage.mean() > 0.94


@pytest.mark.parametrize("rate", [0.25, 0.06])
def test_intervals_cover_under_strong_noise(rate):
    assert 0.935 < study(replace(GENERAL, noise=1, sampling_rate=rate), 40).entry_coverage.mean() < 0.965


def test_intervals_allow_for_the_bias_of_a_strong_ridge():
    assert study(replace(GENERAL, noise=1), 20, ridge=8).entry_coverage.mean() > 0.94


def test_the_default_shrinks_more_than_a_plain_ridge_where_that_predicts_better():
    data = real_data()["serology"]
    shown, hidden = hide(data, 0.7, np.random.default_rng(0))
    default, plain = (tcbook.complete(shown, 12, ridge=ridge).impute()[hidden] for ridge in ("auto", 1))
    assert rms(default - data[hidden]) < 0.97 * rms(plain - data[hidden])


def test_weights_shorten_intervals_and_cost_nothing_under_even_noise():
    uneven = replace(GENERAL, noise_spread=0.6)
    weighted, plain = study(uneven, 30), study(uneven, 30, ridge=0, noise="constant")
    assert weighted.error.mean() < 0.4 * plain.error.mean()
    assert weighted.entry_width.mean() < 0.4 * plain.entry_width.mean()
    assert 0.935 < weighted.entry_coverage.mean() < 0.965
    assert study(GENERAL, 15).error.mean() < 1.02 * study(GENERAL, 15, ridge=0, noise="constant").error.mean()


def test_the_noise_level_of_each_slice_is_learned():
    truth, levels = replace(GENERAL, noise=0).draw(0), np.geomspace(0.02, 0.5, 30)
    index = truth.observations.index
    values = truth.observations.values + np.random.default_rng(0).normal(0, levels[index[:, 1]])
    found = tcbook.complete(tcbook.Observations(index, values, GENERAL.shape), 3).noise_level()
    assert_allclose(found.mean(axis=(0, 2)), levels, rtol=0.25)


def test_the_kinetic_data_from_a_twentieth_of_its_cells():
    data = real_data()["kinetic"]
    shown, hidden = hide(data, 0.95, np.random.default_rng(0))
    errors = tcbook.complete(shown, 4).entries(hidden).value - data[hidden]
    assert math.sqrt(np.mean(errors**2)) < 0.053 * np.nanstd(data)


def test_fits_repeat_exactly_from_several_threads():
    observations = GENERAL.draw(0).observations
    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(lambda _: tcbook.complete(observations).entries().standard_error, range(4)))
    for other in errors[1:]:
        assert_array_equal(other, errors[0])

"""The search and the hold-out, on data that misleads them."""

from functools import partial

import numpy as np
import pytest

import tcbook
from tcbook.data.measurements import Measurements
from tcbook.model.holes import Holes
from tcbook.model.layout import Group
from tcbook.model.noise import is_uneven
from tcbook.model.problem import Problem
from tcbook.simulate import Design, covers, repeat
from tests.benchmarks import hard_cases
from tests.benchmarks.problems import GENERAL, dense, hide, real_data, rms


def trials(trial, count, *arguments):
    return repeat(partial(trial, *arguments), count, rng=404, n_jobs=1)


def mean(results, key):
    return np.mean([each[key] for each in results])


@pytest.mark.parametrize("constant", [10, 1e4, 1e7])
def test_a_large_constant_is_one_more_component(constant):
    assert 0.935 < mean(trials(hard_cases.offset, 15, constant), "covered") < 0.965


@pytest.mark.parametrize("rank", [3, None])
def test_holes_far_from_a_band_are_covered(rank):
    results = trials(hard_cases.band, 12, rank)
    assert mean(results, "missed") < 0.07
    assert mean(results, "infinite") < 0.1
    assert mean(results, "width") < 3  # the cells themselves span 6.8


@pytest.mark.parametrize("rank", [3, None])
def test_no_fit_chases_wild_slices(rank):
    assert min(each["covered"] for each in trials(hard_cases.wild_noise, 40, rank)) > 0.8


def test_each_variable_may_have_its_own_units():
    for rank, mixed, common in trials(hard_cases.units, 10, 0.5):
        assert rank == 3
        assert (mixed < 1.2 * common).all()


def test_a_variable_in_small_units_is_not_given_up_under_misfit():
    data, sizes = real_data()["serology"], np.geomspace(1e6, 1e-2, 11)
    shown, hidden = hide(data, 0.3, np.random.default_rng(0))
    mixed, common = tcbook.complete(shown * sizes, 4).impute() / sizes, tcbook.complete(shown, 4).impute()
    assert rms((mixed - data)[hidden]) < 1.15 * rms((common - data)[hidden])


def test_replicates_do_not_flatter_prediction_intervals():
    assert 0.93 < hard_cases.replicates(None, np.random.default_rng(0))[0] < 0.97


def test_replicates_count_by_their_number_where_they_share_no_misfit():
    rng, truth = np.random.default_rng(0), GENERAL.draw(0)
    index = truth.observations.index.repeat(rng.choice([1, 16], len(truth.observations)), axis=0)
    measured = tcbook.Observations(index, rng.normal(truth.entries(index), 0.1), GENERAL.shape)
    fit = tcbook.complete(measured)
    assert rms(fit.entries().value - truth.entries()) < 1.15 * 0.1 * np.sqrt(3 * 88 / len(index))
    assert covers(fit.entries(), truth.entries()).mean() == pytest.approx(0.95, abs=0.03)
    assert fit.noise_level().mean() == pytest.approx(0.1, rel=0.03)
    assert fit.residuals().standardized.std() == pytest.approx(1, rel=0.03)


def test_rows_pasted_twice_do_not_shrink_the_errors():
    once = GENERAL.draw(0).observations
    twice = tcbook.Observations(once.index.repeat(2, axis=0), once.values.repeat(2), once.shape)
    errors = (tcbook.complete(each, 3).entries().standard_error for each in (twice, once))
    assert np.divide(*errors) == pytest.approx(1, abs=0.01)


def test_replicates_are_neither_further_cells_nor_fibres():
    data = dense(Design((24, 20, 16), 3, 0.1).draw(0).observations)
    data[4] = np.nan
    data[4, 0, 0] = 1
    index = np.argwhere(np.isfinite(data)).repeat(8, axis=0)
    values = np.random.default_rng(0).normal(data[*index.T], 0.01)
    fit = tcbook.complete(tcbook.Observations(index, values, data.shape), 3)
    assert (np.isinf(fit.factor(0).standard_error) == (np.arange(24) == 4)[:, None]).all()
    assert "error on left-out fibres" not in fit.summary().facts


@pytest.mark.parametrize("modes", [(), (2,), (0, 2)])
def test_the_hold_out_finds_the_shapes_of_the_holes(modes):
    rng, shape = np.random.default_rng(0), (40, 30, 20)
    lost = [np.expand_dims(rng.random(np.delete(shape, mode)) < 0.2, mode) for mode in modes]
    shapes = sum(mask * 2**bit for bit, mask in enumerate(lost)) + np.zeros(shape, dtype=int)
    holes = (shapes > 0) | (rng.random(shape) < 0.3)
    problem = Problem.of(Measurements(tcbook.Observations.from_array(np.where(holes, np.nan, 1))))
    found = Holes(problem)
    assert tuple(found.fibres) == modes
    assert (found.shapes(problem.layout.cells(np.argwhere(holes))) == shapes[holes]).all()
    assert found.shares() == pytest.approx(np.bincount(shapes[holes]) / holes.sum(), abs=0.01)


@pytest.mark.parametrize("modes", [(), (2,), (1, 2)])
def test_the_summary_foresees_the_error_on_hidden_data(modes):
    stated, true = hard_cases.held_out_error(real_data()["serology"], modes, None, np.random.default_rng(0))
    assert stated == pytest.approx(true, rel=0.15)  # some 200 held-out fibres fix it to about 6%


def test_a_higher_rank_is_advised_only_where_it_predicts_better():
    rng, exact = np.random.default_rng(0), dense(Design((24, 20, 16), 3, 1.0).draw(0).observations)
    assert hard_cases.advice(exact, 2, rng) < 0.5
    assert np.isnan(hard_cases.advice(exact, 3, rng))
    assert np.isnan(hard_cases.advice(real_data()["serology"], None, rng))


def test_the_prior_counts_for_more_where_missing_fibres_share_their_misfit():
    def trial(rng):
        """Each fibre has a part of its own, which a high rank can only chase."""
        data = Design((30, 30, 20), 2, 1.0, factors="uniform").draw(rng).entries()
        data += rng.normal(0, 0.05, data.shape) + rng.normal(0, 0.5, (30, 30, 1))
        shown, hidden = hide(data, 0.4, rng, fibres=True)
        fits = tcbook.complete(shown, 10), tcbook.complete(shown, 10, ridge=1)
        multiple = float(fits[0].summary().facts["ridge"].split()[0])
        return multiple, *(rms(fit.impute()[hidden] - data[hidden]) for fit in fits)

    multiple, default, plain = np.median(trials(trial, 3), axis=0)
    assert multiple > 1
    assert default < 0.9 * plain


@pytest.mark.parametrize(("spread", "uneven"), [(0.025, False), (0.1, True)])
def test_among_very_many_slices_only_differences_that_matter_count(spread, uneven):
    rng, count = np.random.default_rng(0), 100_000
    sizes = np.abs(rng.normal(size=(count, 50))) * rng.lognormal(0, spread, (count, 1))
    group = Group((0,), slice(0, count), np.arange(count))
    assert is_uneven(group, np.full(count, 50), sizes.sum(axis=1), sizes.ravel()) == uneven

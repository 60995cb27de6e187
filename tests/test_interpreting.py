"""`regress` and `compare_ranks`, against textbook formulas and Monte Carlo."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tcbook
from tcbook.infer.core import core_consistency
from tcbook.simulate import Design, covers
from tests.benchmarks import rough
from tests.benchmarks.noise import SHAPE, means_of
from tests.benchmarks.problems import dense, real_data

PEOPLE = pd.Index([f"person {number}" for number in range(20)], name="person")
TABLE = pd.DataFrame({"one": 1, "ill": np.arange(20) < 7}, PEOPLE)


@pytest.fixture(scope="module")
def fit():
    data = dense(Design((20, 10, 8), 2, 0.7, noise=0.01).draw(0).observations)
    return tcbook.complete(xr.DataArray(data, {"person": PEOPLE}, ["person", "y", "z"]), 2)


def test_two_groups_get_welchs_standard_error(fit):
    rows, found = fit.factor(0).value.to_numpy(), fit.regress(TABLE)
    test = stats.ttest_ind(rows[:7], rows[7:], equal_var=False)
    assert_allclose(found.value.sel(covariate="ill"), rows[:7].mean(axis=0) - rows[7:].mean(axis=0))
    assert_allclose((found.value / found.standard_error)[1], test.statistic, rtol=1e-3)
    first, second = 1 / 7, 1 / 13  # Welch's degrees of freedom, for equal variances
    assert_allclose(found.degrees_of_freedom[1], (first + second) ** 2 / (first**2 / 6 + second**2 / 12))
    assert list(found.to_frame())[:2] == ["covariate", "component"]


def test_covariates_line_up_by_label_in_any_container_and_unit(fit):
    expected = fit.regress(TABLE.to_numpy(float)).standard_error.to_numpy()
    for given in (TABLE[::-1], TABLE.convert_dtypes(), xr.DataArray(TABLE.astype(float)[::-1]).T):
        assert_allclose(fit.regress(given, "person").standard_error, expected)
    assert_allclose(1e9 * fit.regress(TABLE * [1, 1e9]).standard_error[1], expected[1])


def test_a_slice_with_an_unknown_covariate_is_left_out(fit):
    found = fit.regress(np.r_[np.nan, np.ones(19)])
    assert_allclose(found.value[0], fit.factor(0).value[1:].mean("person"))


def test_a_group_of_one_is_unknown(fit):
    errors = fit.regress(np.column_stack([np.ones(20), np.arange(20) == 3])).standard_error
    assert np.isfinite(errors[0]).all() and np.isinf(errors[1]).all()


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (np.ones(19), "a row for each of the 20"),
        (TABLE.reset_index(drop=True), "set_index"),
        (TABLE.assign(sex="f"), "get_dummies"),
        (TABLE.assign(well=~TABLE["ill"]), "add up to"),
        (np.full(20, np.inf), "finite"),
    ],
)
def test_bad_covariates_are_refused(fit, covariates, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit.regress(covariates)


@pytest.mark.parametrize("effect", [0, 1])
def test_an_effect_is_covered(effect):
    assert 0.91 < means_of(partial(rough.grouped, effect, 0.4, SHAPE), 200, 0)["covered"] < 0.985


def _calibrated(rng):
    """Scores that follow the doses exactly, so that all error comes from the fit."""
    doses, columns = rng.uniform(size=(60, 2)), [1 + rng.normal(size=(size, 2)) for size in (8, 6)]
    found = tcbook.complete(rough.measured([doses, *columns], 0.3, rng)[1], 2).regress(doses)
    true = np.diag(1 / np.linalg.norm(doses, axis=0))[:, found.value.argmax(axis=0)]
    return {"covered": covers(found, true).mean()}


def test_a_calibration_counts_the_error_that_all_slices_share():
    assert 0.91 < means_of(_calibrated, 100, 0)["covered"] < 0.99


@pytest.mark.parametrize(("shape", "rank"), [((9, 8, 7), 3), ((2, 9, 8), 3), ((6, 5, 5, 4), 2)])
def test_core_consistency_is_that_of_dense_least_squares(shape, rank):
    observations = Design(shape, rank + 2, 0.9).draw(0).observations
    solution = tcbook.complete(observations, rank, ridge=0, noise="constant")._fitted.solution.balanced()
    design, diagonal = np.ones((len(observations), 1)), np.zeros([rank] * len(shape))
    for rows in solution.problem.cells.T:
        design = np.einsum("na,nb->nab", design, solution.model.rows[rows]).reshape(len(design), -1)
    core = np.linalg.lstsq(design, solution.problem.values, rcond=1e-10)[0]
    np.fill_diagonal(diagonal, 1)
    assert core_consistency(solution) == pytest.approx(
        1 - np.sum((core - diagonal.ravel()) ** 2) / rank, rel=1e-3
    )


@pytest.mark.parametrize("options", [{}, {"split": None}, {"split": 2, "nonnegative": True}])
def test_the_true_rank_is_suggested(options):
    observations = Design(SHAPE, 3, 0.4, factors="uniform").draw(0).observations
    found = tcbook.compare_ranks(observations, [4, 2, 3, 3], **options)
    assert_array_equal(found.to_frame()["rank"], [2, 3, 4])
    assert found.suggested == 3 and found.held_out_error[1] == pytest.approx(0.1, rel=0.15)


def test_more_components_predict_than_can_be_read():
    found = tcbook.compare_ranks(real_data()["serology"], [2, 5])
    assert (
        found.suggested == 2 and found.held_out_error[1] < found.held_out_error[0] and found.split == "mode_0"
    )


def test_noise_has_no_rank_to_suggest():
    assert tcbook.compare_ranks(Design(SHAPE, 0, 0.5).draw(0).observations, [1, 2]).suggested is None


@pytest.mark.parametrize("ranks", [3, [], [None], [0]])
def test_bad_ranks_are_refused(fit, ranks):
    with pytest.raises(ValueError, match="rank"):
        tcbook.compare_ranks(fit.observations, ranks)

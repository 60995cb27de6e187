"""Matrices: the SVD's orientation, and errors against finite differences through NumPy's SVD."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tcbook
from tcbook.infer.inverses import ExactInverse
from tcbook.infer.singular import SingularCovariance
from tcbook.infer.structured import StructuredInverse
from tcbook.simulate import Design, covers, repeat
from tests.benchmarks.matrices import matrix_trial
from tests.benchmarks.problems import dense
from tests.test_covariance import derivative


@pytest.mark.parametrize("design", [Design((12, 15), 3, 0.8, 0.001), Design((14, 14), 2, 0.9, 0.001, True)])
def test_errors_are_the_sandwich_passed_through_the_svd(design):
    observations = design.draw(0).observations
    fit = tcbook.complete(observations, rank := design.rank, ridge=0, noise="constant")
    units = [fit.factor(mode).value for mode in (0, 1)]
    point = np.vstack(units[: len(observations.groups)]) * np.sqrt(fit.weights().value)

    def matrix(rows):
        return rows[: design.shape[0]] @ rows[-design.shape[1] :].T

    def vectors(rows, mode):
        found = np.linalg.svd(matrix(rows).T if mode else matrix(rows))[0][:, :rank]
        return found * np.sign(np.sum(found * units[mode], axis=0))

    jacobian = derivative(lambda rows: matrix(rows)[*observations.index.T], point)
    residuals = observations.values - matrix(point)[*observations.index.T]
    influence = np.linalg.pinv(jacobian, rcond=1e-7)
    roots = influence * residuals / np.sqrt(1 - np.diag(jacobian @ influence))
    for mode, size in enumerate(design.shape):
        assert_allclose(units[mode], vectors(point, mode), atol=1e-10)
        slopes = (derivative(lambda rows, mode=mode: vectors(rows, mode), point) @ roots).reshape(
            size, rank, -1
        )
        assert_allclose(fit.row_covariance(mode), slopes @ slopes.mT, atol=2e-3 * (slopes @ slopes.mT).max())
    slopes = derivative(lambda rows: np.linalg.svd(matrix(rows))[1][:rank], point) @ roots
    assert_allclose(fit.weights().standard_error, np.linalg.norm(slopes, axis=1), rtol=2e-3)
    slopes = derivative(matrix, point) @ roots
    assert_allclose(fit.entries().standard_error.ravel(), np.linalg.norm(slopes, axis=1), rtol=2e-3)


def test_the_structured_covariance_agrees_with_the_exact_one():
    solution = tcbook.complete(Design((260, 200), 3, 0.4).draw(0).observations, 3)._fitted.solution
    ours, exact = (SingularCovariance(solution, method=each) for each in (StructuredInverse, ExactInverse))
    for ask in (
        lambda each: np.einsum("iaa->ia", each.of_unit_rows(0).variance),
        lambda each: each.of_log_strengths().variance,
    ):
        assert np.quantile(np.abs(np.sqrt(ask(ours) / ask(exact)) - 1), 0.9) < 0.05
    # What both rows of a cell could take up counts twice, which errs on the safe side.
    cells = solution.problem.layout.cells(np.argwhere(np.ones((260, 200))))
    ratios = np.sqrt(ours.of_cells(cells).variance / exact.of_cells(cells).variance)
    assert np.quantile(ratios, 0.01) > 0.95 and np.median(ratios) < 1.03


def test_equal_singular_values_widen_the_vectors_and_not_the_cells():
    apart, equal = (
        pd.DataFrame(
            repeat(lambda rng, values=values: matrix_trial(rng, (40, 30), values), 30, n_jobs=1)
        ).mean()
        for values in [(2, 1), (1, 1)]
    )
    assert min(apart["vectors"], equal["vectors"], apart["cells"], equal["cells"]) > 0.93
    assert equal["vector width"] > 5 * apart["vector width"]
    assert equal["cell width"] == pytest.approx(apart["cell width"], rel=0.05)


def test_new_rows_are_covered_on_the_scale_of_the_singular_vectors():
    def trial(rng):
        truth = Design((70, 40), 2, 0.7).draw(rng)
        data, cells = dense(truth.observations), truth.entries()
        fit = tcbook.complete(data[:40], 2)
        _, values, right = np.linalg.svd(cells[:40])
        right = right[:2].T * np.sign(np.sum(right[:2].T * fit.factor(1).value, axis=0))
        return covers(fit.project(data[40:]), cells[40:] @ right / values[:2]).mean()

    assert 0.92 < np.mean(repeat(trial, 40, n_jobs=1)) < 0.98


def test_a_thin_row_leaves_the_others_known():
    data = dense(Design((40, 30), 3, 1).draw(0).observations)
    data[3, 2:], data[1:, 7] = np.nan, np.nan
    fit = tcbook.complete(data, 3)
    assert_array_equal(np.isinf(fit.entries().standard_error), np.isnan(data))
    assert np.flatnonzero(np.isinf(fit.factor(1).standard_error).any(axis=1)).tolist() == [7]
    assert np.isfinite(fit.weights().standard_error).all()


def test_a_wide_table_goes_in_stacked_and_comes_back(tmp_path):
    wide = pd.DataFrame(dense(Design((20, 10), 2, 0.8).draw(0).observations), columns=list("abcdefghij"))
    tcbook.complete(wide.stack(), 2).save(tmp_path / "fit")
    filled = tcbook.load(tmp_path / "fit").impute().unstack()
    assert_allclose(filled, tcbook.complete(wide.to_numpy(), 2).impute())
    with pytest.raises(TypeError, match="stack"):
        tcbook.complete(wide)
    with pytest.raises(ValueError, match="Only 10 rows or columns"):
        tcbook.complete(wide.to_numpy(), 11)

"""Sums, projections, bands and labels."""

import numpy as np
import pytest
import tensorly
import tlviz
import xarray as xr
from numpy.testing import assert_allclose

import tcbook
from tcbook.simulate import Design, covers, repeat

SHAPE = (40, 30, 20)


def questions(rng, design=None, **options):
    """Return the coverage of each kind of answer, with the last ten slices held back for `project`."""
    design = design or Design((50, 30, 20), 3, 0.25)
    truth = design.draw(rng)
    data = np.full(design.shape, np.nan)
    data[tuple(truth.observations.index.T)] = truth.observations.values
    fit = tcbook.complete(data[:-10], design.rank, **options)
    known = type(truth)(fit.observations, [truth.factors[0][:-10], *truth.factors[1:]])
    cells, factors = known.entries(), known.unit_factors(fit)
    means = np.eye(len(cells))[:, :, None, None] * np.ones(cells.shape[1:]) / cells[0].size
    contrasts = means[1:] - means[:-1]
    scores = truth.factors[0][-10:] @ np.linalg.lstsq(known.factors[0], factors[0])[0]
    weights = np.sort(np.prod([np.linalg.norm(factor, axis=0) for factor in known.factors], axis=0))[::-1]
    return {
        "means": covers(fit.linear(means), cells.mean(axis=(1, 2))).mean(),
        "contrasts": covers(fit.linear(contrasts), np.diff(cells.mean(axis=(1, 2)))).mean(),
        "total": covers(fit.linear(np.ones(cells.shape)), cells.sum()).mean(),
        "scores": covers(fit.project(data[-10:]), scores).mean(),
        "weights": covers(fit.weights(), weights).mean(),
        "factor band": covers(fit.factor(1), factors[1], simultaneous=True).all(),
        "cell band": covers(fit.entries(), cells, simultaneous=True).all(),
    }


def test_answers_cover_the_truth():
    trials = repeat(questions, 100, rng=11, n_jobs=1)
    rates = {name: np.mean([trial[name] for trial in trials]) for name in trials[0]}
    for name in ("means", "contrasts", "scores"):
        assert 0.935 < rates[name] < 0.965, rates
    # A trial gives just one to three of these, so 100 trials leave a standard error of 0.02.
    assert min(rates.values()) >= 0.9, rates


def test_weights_are_covered_under_strong_noise():
    def trial(rng):
        truth = Design(SHAPE, 3, 0.25, noise=1.5).draw(rng)
        weights = np.prod([np.linalg.norm(factor, axis=0) for factor in truth.factors], axis=0)
        return covers(tcbook.complete(truth.observations, 3).weights(), np.sort(weights)[::-1])

    assert 0.92 < np.mean(repeat(trial, 100, n_jobs=1)) < 0.99


def test_projection_inherits_the_error_of_the_factors():
    """With noiseless new slices, the fitted factors are the only source of error."""

    def trial(rng):
        truth = Design((15, 12, 10), 2, 0.5, noise=0.3).draw(rng)
        fit, rows = tcbook.complete(truth.observations, 2), rng.normal(size=(5, 2))
        new = np.einsum("ir,jr,kr->ijk", rows, *truth.factors[1:])
        return covers(
            fit.project(new), rows @ np.linalg.lstsq(truth.factors[0], truth.unit_factors(fit)[0])[0]
        )

    assert np.mean(repeat(trial, 60, n_jobs=1)) > 0.93


def test_projection_says_unknown_for_too_few_cells():
    fit = tcbook.complete(Design((12, 10, 8), 2, 0.6).draw(0).observations, 2)
    new = fit.impute()[:, :3]
    new[:, 0] = np.nan
    new[:, 1][np.arange(96).reshape(12, 8) > 0] = np.nan
    found = fit.project(new, mode=1)
    assert np.isnan(found.value[0]).all()
    assert np.isinf(found.standard_error).all(axis=1).tolist() == [True, True, False]
    assert_allclose(found.value[2], fit.factor(1).value[2], atol=0.01)


def test_nonnegative_factors_and_scores():
    truth = Design(SHAPE, 3, 0.25, factors="sparse").draw(0)
    fit = tcbook.complete(truth.observations, 3, nonnegative=True)
    for estimate in (*map(fit.factor, range(3)), fit.project(fit.impute()[:10] - 0.05)):
        assert estimate.value.min() == 0 == estimate.confidence_interval().low.min()
    assert_allclose(fit.factor(0).value, truth.unit_factors(fit)[0], atol=0.02)


@pytest.fixture(scope="module")
def labelled():
    values = Design((6, 5, 4), 2, 1.0).draw(0).observations.values.reshape(6, 5, 4).copy()
    labels = {"site": ["<b>", *"bcdef"], "day": np.arange(5) * 10, "gas": list("wxyz")}
    data = xr.DataArray(values, labels, name="ppb")
    data[0] += np.random.default_rng(0).normal(size=(5, 4))
    return data, tcbook.complete(data, 2, noise="constant")


def test_labels_come_back_out(labelled):
    data, fit = labelled
    for cells in (fit.entries().value, fit.impute(), fit.prediction_interval().low, fit.noise_level()):
        assert cells.coords.identical(data.coords)
    assert fit.factor("gas").value.dims == ("gas", "component")
    assert fit.project(data.sel(site=["c"]), "site").value.site.item() == "c"
    assert "&lt;b&gt;" in fit._repr_html_() and "<b>" not in fit._repr_html_()


def test_labelled_coefficients_are_lined_up(labelled):
    data, fit = labelled
    cells = fit.entries().value
    contrast = xr.DataArray([1, -1], {"gas": ["z", "w"]})
    assert_allclose(fit.linear(contrast).value, (cells.sel(gas="z") - cells.sel(gas="w")).sum())
    each = xr.DataArray(np.eye(6), {"which": data.site.values, "site": data.site.values}).T
    assert_allclose(fit.linear(each).value.sel(which="c"), cells.sel(site="c").sum())
    with pytest.raises(ValueError, match="Unknown label 'q' in gas"):
        fit.linear(xr.DataArray([1], {"gas": ["q"]}))


def test_tensorly_and_tlviz_accept_the_fit(labelled):
    data, fit = labelled
    assert_allclose(tensorly.cp_to_tensor(fit.to_tensorly()), fit.entries().value)
    assert tlviz.model_evaluation.fit(fit.to_tensorly(), data.to_numpy()) > 0.5


def test_the_sign_rule(labelled):
    _, fit = labelled
    for mode in (1, 2):
        factor = fit.factor(mode).value.to_numpy()
        assert ((factor * np.abs(factor)).sum(axis=0) > 0).all()

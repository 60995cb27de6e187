"""What the paper's method does: recovery, coverage, leave-one-out and refusals."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm

from tcbook import paper
from tcbook.data.observations import Observations

MODEL = paper.Model.random(50, 2, beta=5)
DATA = MODEL.sample()


def like(data, index, values):
    return Observations(index, values, data.shape, symmetric=True)


@pytest.mark.parametrize("rank", [2, 4])
def test_defaults_recover_the_factors_at_any_scale(rank):
    for seed in range(10):
        model = paper.Model.random(100, rank, beta=5, rng=seed)
        data = model.sample(seed)
        for scale in (1e-6, 1, 1e6):
            found = paper.fit(like(data, data.index, scale * data.values), rank).descent.factors
            error = paper.align(found / np.cbrt(scale), model.factors).error
            assert np.sum(error**2) < 2 * paper.factor_risk(model).sum()


def test_exact_data_gives_exact_factors():
    model = paper.Model.random(140, 3, sampling_rate=0.05, sigma=0)
    descent = paper.fit(model.sample(), 3).descent
    assert descent.converged
    assert abs(paper.align(descent.factors, model.factors).error).max() < 1e-10


def test_published_settings_reach_the_default_estimate_and_the_printed_step_diverges():
    data = paper.Model.random(100, 4, beta=5).sample()
    published = paper.fit(data, 4, sampling_rate=0.2, restarts=16, step_size=3e-5 / (6 * 0.2), steps=100)
    assert len(published.descent.path) == 101
    assert abs(paper.align(published.descent.factors, paper.fit(data, 4).descent.factors).error).max() < 1e-5
    with pytest.raises(FloatingPointError, match=r"step_size=0\.00015"):
        paper.fit(data, 4, step_size=3e-5 / 0.2, steps=100)


def test_an_oscillation_counts_as_divergence():
    loss = paper.Loss(Observations([[0, 0, 0]], [1.0], (1, 1, 1), symmetric=True))
    with pytest.raises(FloatingPointError, match="step_size"):
        paper.descend(loss, [[1.001]], step_size=0.115, steps=500)


def test_a_tiny_step_does_not_pass_for_convergence():
    with pytest.warns(UserWarning, match="not converged"):
        paper.fit(DATA, 2, step_size=1e-20)


def test_more_candidates_are_drawn_until_they_suffice_or_clearly_never_will():
    assert len(paper.initialize(DATA, 2, restarts=1).chosen) == 2
    with pytest.raises(RuntimeError, match="distinct directions"):
        paper.initialize(paper.Model.random(10, 1, sampling_rate=1, sigma=0).sample(), 2)


def test_an_array_with_holes_gives_the_same_fit():
    array = np.full(DATA.shape, np.nan)
    for turn in permutations(range(3)):
        array[tuple(DATA.index[:, turn].T)] = DATA.values
    np.testing.assert_array_equal(paper.fit(array, 2).descent.factors, paper.fit(DATA, 2).descent.factors)


def test_leave_one_out_ignores_its_slice_and_only_its_slice():
    other, m = MODEL.sample(1), 7
    ours, theirs = (DATA.index != m).all(axis=1), (other.index == m).any(axis=1)
    changed = like(
        DATA,
        np.vstack([DATA.index[ours], other.index[theirs]]),
        np.concatenate([DATA.values[ours], 100 * other.values[theirs]]),
    )
    before, after = (paper.leave_slice_out(MODEL, data, m)[1] for data in (DATA, changed))
    np.testing.assert_array_equal(before.path, after.path)
    before, after = (paper.leave_slice_out(MODEL, data, m + 1, steps=5)[1] for data in (DATA, changed))
    assert not np.allclose(before.factors, after.factors)


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "skewed"])
def test_samples_follow_section_3_4(noise):
    model = paper.Model.random(100, 1, sigma=2, beta=5, noise=noise)
    data = model.sample()
    seen = np.isin(model.cells @ [10_000, 100, 1], data.index @ [10_000, 100, 1])
    scores = (data.values - model.entries(data.index)) / np.sqrt(model.variances[seen])
    assert model.variances.sum() == pytest.approx(4 * 100**3 / 6)
    assert np.median(model.variances) / model.variances.max() == pytest.approx(0.5**5, rel=0.05)
    assert seen.mean() == pytest.approx(0.2, abs=0.004)
    assert (scores.mean(), scores.var()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_cover_and_errors_match_theorem_6(level):
    model = paper.Model.random(100, 2, beta=5, rng=11)
    result = paper.study(model, 30, confidence_level=level, n_jobs=1)
    assert result.factor_coverage.mean() == pytest.approx(level, abs=0.02)
    assert result.entry_coverage.mean() == pytest.approx(level, abs=0.02)
    assert result.tensor_errors.mean() == pytest.approx(paper.tensor_risk(model), rel=0.1)


def test_a_study_does_not_depend_on_the_workers():
    one, two = (paper.study(MODEL, 4, n_jobs=workers) for workers in (1, 2))
    np.testing.assert_allclose(one.factor_scores, two.factor_scores, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 4))
def test_alignment_beats_every_permutation(seed, rank):
    factors, reference = np.random.default_rng(seed).standard_normal((2, 5, rank))
    best = min(norm(factors[:, order] - reference) for order in permutations(range(rank)))
    assert norm(paper.align(factors, reference).error) == pytest.approx(best)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paper.fit(DATA, 0), "rank"),
        (lambda: paper.fit(DATA, 2.5), "rank"),
        (lambda: paper.fit(DATA, 2, sampling_rate=20), "probability"),
        (lambda: paper.fit(DATA, 2, restarts=0), "restarts"),
        (lambda: paper.fit(DATA, 2, prune_threshold=1), "threshold"),
        (lambda: paper.fit(DATA, 2, step_size=-1), "step_size"),
        (lambda: paper.fit(DATA, 2, steps=-1), "steps"),
        (lambda: paper.fit(Observations(DATA.index, DATA.values, DATA.shape), 2), "symmetric"),
        (lambda: paper.fit(like(DATA, DATA.index, 0 * DATA.values), 2), "is 0"),
        (lambda: paper.fit(like(DATA, [[0, 1, 2]] * 2, [1, 2]), 2), "replicates"),
        (lambda: paper.fit(Observations(DATA.index, DATA.values, (51,) * 3, symmetric=True), 2), "Slice 50"),
        (lambda: paper.Loss(DATA)(np.ones((3, 2))), "3 rows"),
        (lambda: paper.Model.random(1000, 2), "cells"),
        (lambda: paper.Model.random(5, 2, noise="pink"), "noise"),
        (lambda: paper.fisher_information(MODEL), "beta=0"),
        (lambda: paper.cramer_rao_bound(paper.Model.random(5, 2), [[0, 1, 2]]), "singular"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()

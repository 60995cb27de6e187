"""The score and its prior, against Student's densities and Monte Carlo."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from tcbook.data.measurements import Measurements
from tcbook.model.cp import Model
from tcbook.model.noise import Noise
from tcbook.model.prior import Prior
from tcbook.model.problem import Problem
from tcbook.simulate import Design
from tcbook.solve.solution import Solution
from tcbook.solve.solver import solve
from tcbook.solve.sweep import sweep


def true_start(design, seed):
    truth = design.draw(seed)
    problem, rng = Problem.of(Measurements(truth.observations)), np.random.default_rng(seed)
    rows = np.vstack([truth.factors[group.modes[0]][group.slices] for group in problem.layout.groups])
    problem = replace(problem, noise=Noise(problem.noise.levels, rng.uniform(0.5, 2, len(problem.values))))
    return Solution.at(problem, Model(rows / problem.scale ** (1 / 3), np.ones(design.rank)))


@pytest.mark.parametrize("rank", [1, 3, 8])
def test_the_priors_cost_is_that_of_predicting_each_row_from_those_before(rank):
    layout, rng = true_start(Design((9, 7, 5), 1, 1.0), 0).problem.layout, np.random.default_rng(0)
    rows = rng.normal(1, 1, (layout.size, rank)) @ rng.normal(size=(rank, rank))
    prior, density = Prior.learned(layout, rows, np.zeros((layout.size, rank, rank))), 0
    for group, covariance, learned_mean in zip(layout.groups, prior.covariance, prior.mean, strict=True):
        own = rows[group.rows]
        scatter = own.T @ own - np.outer(own.sum(axis=0), own.sum(axis=0)) / (len(own) + 1)
        scale, mean = np.diag(np.diag((len(own) + rank) * covariance - scatter)), np.zeros(rank)
        for seen, row in enumerate(own, 1):
            density += stats.multivariate_t(mean, scale * (seen + 1) / seen**2, df=seen).logpdf(row)
            scale = scale + np.outer(row - mean, row - mean) * seen / (seen + 1)
            mean = mean + (row - mean) / (seen + 1)
        assert_allclose(learned_mean, mean)
        assert_allclose(covariance, scale / (len(own) + rank), atol=1e-9)
    assert prior.cost == pytest.approx(-2 * density, rel=1e-6)


def test_the_score_is_the_variational_bound():
    fit = solve(true_start(Design((9, 7, 5), 2, 0.7, noise=0.7), 0))
    problem, rng = fit.problem, np.random.default_rng(0)
    laws = [stats.multivariate_normal(*row) for row in zip(fit.model.rows, fit.spreads, strict=True)]
    draws = np.stack([law.rvs(20_000, rng) for law in laws], axis=1)
    loss = np.mean((problem.values - draws[:, problem.cells].prod(axis=2).sum(axis=2)) ** 2 @ problem.weights)
    assert loss > 1.1 * fit.loss, "the spreads must matter here"
    count, entropy = len(problem.values), sum(law.entropy() for law in laws)
    bound = count * math.log(loss / count) - np.log(problem.weights).sum() + fit.prior.cost - 2 * entropy
    assert fit.score == pytest.approx(bound, abs=0.3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(rank=st.integers(1, 4), noise=st.sampled_from([0.01, 0.5]), seed=st.integers(0, 999))
def test_sweeps_lower_the_score_whatever_the_columns_units(rank, noise, seed):
    fit = true_start(Design((10, 9, 8), rank, 0.7, noise=noise), seed)
    factors = np.exp(np.random.default_rng(seed).normal(0, 1, (3, rank)))
    factors[2] = 1 / (factors[0] * factors[1])
    other, scores = fit.rescaled(fit.problem.layout.by_row(factors)), []
    for _ in range(6):
        fit, other = sweep(fit, fit.variance), sweep(other, other.variance)
        scores.append(fit.score)
    assert np.diff(scores).max() < 0.05
    assert other.score == pytest.approx(fit.score, abs=0.5)

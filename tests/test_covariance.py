"""The covariance against a dense transcription of its formula, with finite differences for every gradient."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import tcbook
from tcbook import kernels
from tcbook.infer.covariance import Covariance
from tcbook.infer.inverses import ExactInverse
from tcbook.infer.mixing import Mixing, spans
from tcbook.infer.structured import StructuredInverse
from tcbook.simulate import Design

DESIGNS = [
    Design((9, 8, 7), 2, 0.6, beta=5),
    Design((6, 9, 5, 4), 2, 0.4, factors="uniform", noise=0.01),
    Design((12, 12, 12), 2, 0.7, symmetric=True),
    Design((9, 6, 9), 2, 0.7, symmetric=(0, 2)),
]


def derivative(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([(function(point + step) - function(point - step)).ravel() / 2e-6 for step in steps]).T


@pytest.mark.parametrize("design", DESIGNS)
def test_plain_least_squares_gives_the_textbook_hc2(design):
    observations = design.draw(0).observations
    fit = tcbook.complete(observations, 2, ridge=0, noise="constant")
    groups, order = observations.groups, observations.order
    point = np.vstack([fit.factor(group[0]).value for group in groups]) * fit.weights().value ** (1 / order)
    ends = np.cumsum([design.shape[group[0]] for group in groups])

    def factor(rows, mode):
        return next(part for part, group in zip(np.split(rows, ends), groups, strict=False) if mode in group)

    def cells(rows, index):
        return np.prod([factor(rows, mode)[index[:, mode]] for mode in range(order)], axis=0).sum(axis=1)

    jacobian = derivative(lambda rows: cells(rows, observations.index), point)
    residuals = observations.values - cells(point, observations.index)
    influence = np.linalg.pinv(jacobian, rcond=1e-7)
    leverages = np.diag(jacobian @ influence)
    assert np.sum((jacobian @ influence @ residuals) ** 2) < 0.05 * residuals.var()
    covariance = influence @ np.diag(residuals**2 / (1 - leverages)) @ influence.T

    def through(function):
        slopes = derivative(function, point)
        return slopes @ covariance @ slopes.T

    def assert_errors(estimate, function):
        assert_allclose(estimate.standard_error.ravel(), np.sqrt(np.diag(through(function))), rtol=1e-4)

    def unit(rows, mode):
        return factor(rows, mode) / np.linalg.norm(factor(rows, mode), axis=0)

    every = np.argwhere(np.ones(design.shape))
    coefficients = np.random.default_rng(0).normal(size=(3, len(every)))
    # Cells add the products of two rows' errors, each row taken with the others held fixed.
    normal = (jacobian.T @ jacobian).reshape(len(point), 2, len(point), 2)
    variance = residuals @ residuals / (len(residuals) - leverages.sum())
    own = variance * np.einsum("iaa->ia", np.linalg.inv(np.einsum("iaib->iab", normal)))
    products = sum(
        np.prod([factor(own if m in pair else point**2, m)[every[:, m]] for m in range(order)], axis=0).sum(
            axis=1
        )
        for pair in itertools.combinations(range(order), 2)
    )
    expected = np.sqrt(np.diag(through(lambda rows: cells(rows, every))) + products)
    assert_allclose(fit.entries().standard_error.ravel(), expected, rtol=2e-3)
    assert_allclose(fit.entries(every[:1]).standard_error, expected[:1], rtol=2e-3)
    assert_errors(fit.linear(coefficients, every), lambda rows: coefficients @ cells(rows, every))
    assert_errors(
        fit.weights(),
        lambda rows: np.prod([np.linalg.norm(factor(rows, m), axis=0) for m in range(order)], 0),
    )
    for mode, size in enumerate(design.shape):
        whole = through(lambda rows, mode=mode: unit(rows, mode)).reshape(size, 2, size, 2)
        assert_allclose(fit.row_covariance(mode), np.einsum("iaib->iab", whole), atol=1e-4 * whole.max())


@pytest.mark.parametrize(("multiple", "least_bias"), [(4, 0.04), ("auto", 0.015)])
def test_a_prior_and_weights_give_the_sandwich_of_the_book(tmp_path, multiple, least_bias):
    observations = Design((9, 8, 7), 2, 0.8, noise=0.3, noise_spread=0.7).draw(1).observations
    fit = tcbook.complete(observations, 2, ridge=multiple)
    fit.save(tmp_path / "fit.npz")
    saved, scale = np.load(tmp_path / "fit.npz"), np.sqrt(np.mean(observations.values**2))
    factors, weights = [saved[f"factor_{mode}"] for mode in range(3)], saved["cell_weights"]
    point, offsets = np.vstack(factors), np.array([0, 9, 17])

    def cells(rows, index):
        return rows[index + offsets].prod(axis=1).sum(axis=1)

    jacobian = derivative(lambda rows: cells(rows, observations.index), point)
    residuals = observations.values / scale - cells(point, observations.index)
    if multiple == "auto":
        solution = fit._fitted.solution
        rows = np.repeat(solution.prior.covariance, [9, 8, 7], axis=0)
        covariance = block_diag(*rows)
        penalty = solution.variance * np.linalg.inv(covariance)
    else:
        covariance = np.diag(np.concatenate([np.tile(np.mean(f**2, axis=0), len(f)) for f in factors]))
        variance = weights @ residuals**2 / (len(residuals) - 2 * (24 - 2))
        penalty = multiple * variance * 2 ** (1 / 3) * 8 / (9 * 8 * 7) ** (1 / 3) * np.eye(point.size)
    # The free scales are held by fixing the lengths of the second and third factors' columns.
    lengths = derivative(lambda rows: np.add.reduceat(rows**2, offsets)[1:], point)
    normal = jacobian.T @ (weights[:, None] * jacobian) + penalty
    inverse = np.linalg.inv(normal + 1e6 * lengths.T @ lengths)
    leverages = weights * np.diag(jacobian @ inverse @ jacobian.T)
    noise = jacobian.T @ ((weights * residuals)[:, None] ** 2 / (1 - leverages[:, None]) * jacobian)

    every = np.argwhere(np.ones(observations.shape))
    coefficients = np.random.default_rng(0).normal(size=(20, len(every)))
    slopes = derivative(lambda rows: coefficients @ cells(rows, every), point) @ inverse
    expected = np.diag(slopes @ (noise + penalty @ covariance @ penalty) @ slopes.T)
    fit._rivals.tail = 0.0  # these components are weak enough to suggest more, which the formula leaves out
    assert_allclose(fit.linear(coefficients, every).standard_error, scale * np.sqrt(expected), rtol=0.003)
    assert np.min(expected / np.diag(slopes @ noise @ slopes.T)) > 1 + least_bias, (
        "the bias term must matter here"
    )


def test_asking_for_every_cell_takes_little_more_memory_than_the_answer():
    fit = tcbook.complete(Design((120, 110, 100), 2, 0.02).draw(0).observations, 2)
    fit.entries([[0, 0, 0]])
    tracemalloc.start()
    cells, peak = fit.entries(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * cells.value.size
    index = np.random.default_rng(0).integers((120, 110, 100), size=(50_000, 3))
    assert_allclose(fit.entries(index).standard_error, cells.standard_error[*index.T])


def test_a_slice_that_the_fit_passes_through_has_the_noise_of_the_others():
    """Two cells fix a row of rank 2 and leave no residual, so neither is surer than a measurement."""
    data = Design((24, 20, 16), 2, 1.0).draw(0).observations.values.reshape(24, 20, 16).copy()
    data[4].flat[np.r_[1:200, 201:320]] = np.nan
    fit = tcbook.complete(data, 2, ridge=0, noise="constant")
    assert fit.entries().standard_error[4].flat[[0, 200]].min() == pytest.approx(0.1, rel=0.05)


def thinned(observations, keep):
    return tcbook.Observations(observations.index[keep], observations.values[keep], observations.shape)


def structured_cases(seed):
    """Problems just large enough for the structured covariance, where it is least accurate."""
    rng, even = np.random.default_rng(seed), Design((150, 130, 110), 3, 0.04)
    yield "even", even.draw(rng).observations
    yield "correlated", replace(even, factors="uniform").draw(rng).observations
    yield "uneven noise", replace(even, noise_spread=0.3).draw(rng).observations
    yield "symmetric", Design((250, 250, 250), 3, 0.025, symmetric=True).draw(rng).observations
    yield "long mode", Design((1500, 25, 20), 3, 0.1).draw(rng).observations
    full = Design((180, 170, 6), 3, 1.0).draw(rng).observations
    yield "missing fibres", thinned(full, (rng.random((180, 170)) < 0.5)[full.index[:, 0], full.index[:, 1]])
    half = replace(even, sampling_rate=0.16).draw(rng).observations
    sides = (2 * half.index >= half.shape).sum(axis=1)
    yield "weak links", thinned(half, (sides % 3 == 0) | (rng.random(len(half)) < 0.002))


@pytest.mark.parametrize("design", DESIGNS)
def test_the_matrix_among_the_moves_is_that_of_the_jacobian(design):
    solution = tcbook.complete(design.draw(0).observations, 2)._fitted.solution
    mixing, (rows, signs) = Mixing(solution, spans(solution)[0]), solution.model
    cells, weights = solution.problem.cells, np.random.default_rng(0).random(len(solution.residuals))
    jacobian = derivative(lambda rows: rows[cells].prod(axis=1) @ signs, rows)
    changes = jacobian @ mixing.directions(np.eye(mixing.size)).reshape(rows.size, -1)
    within = block_diag(*mixing.within_rows(kernels.row_blocks(rows, cells, weights, signs)))
    assert_allclose(within + mixing.between_rows(weights), changes.T * weights @ changes, atol=1e-6)


def structured_over_exact(observations, rank=3):
    """Return the ratios of the standard errors of random cells, and of all factor entries."""
    solution = tcbook.complete(observations, rank)._fitted.solution
    cells = solution.problem.layout.cells(
        np.random.default_rng(0).integers(observations.shape, size=(5000, 3))
    )

    def variances(exact):
        covariance = Covariance(solution, method=ExactInverse if exact else StructuredInverse)
        rows = [np.einsum("iaa->ia", covariance.of_unit_rows(mode).variance).ravel() for mode in range(3)]
        return covariance.of_cells(cells).variance, np.concatenate(rows)

    return [np.sqrt(ours / exact) for ours, exact in zip(variances(False), variances(True), strict=True)]


@pytest.mark.parametrize("observations", [pytest.param(data, id=name) for name, data in structured_cases(0)])
def test_structured_standard_errors_are_within_five_percent_of_exact(observations):
    for ratios in structured_over_exact(observations):
        assert np.quantile(np.abs(ratios - 1), 0.99) < 0.05


@pytest.mark.parametrize("shape", [(8000, 50, 20), (8000, 60), (30, 4000, 6, 5)])
def test_a_long_mode_is_no_weak_link(shape):
    design = Design(shape, 3, 50 * max(shape) / np.prod(shape))
    inverse = StructuredInverse(tcbook.complete(design.draw(0).observations, 3)._fitted.solution)
    assert inverse.is_reliable
    assert inverse.form().left.shape[1] == 0

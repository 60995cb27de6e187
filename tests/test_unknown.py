"""What the data do not determine never gets a narrow, wrong interval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tcbook
from tcbook.infer.covariance import Covariance
from tcbook.infer.structured import StructuredInverse
from tcbook.simulate import Design, covers

SHAPE = (24, 20, 16)


def noisy(seed, rank=3):
    truth = Design(SHAPE, rank, 1.0).draw(seed)
    return truth, truth.observations.values.reshape(SHAPE).copy()


def misses(estimate, truth):
    low, high = estimate.confidence_interval()
    return (truth < low) | (truth > high)


def two_blocks(data, links, rng):
    sides = (2 * np.indices(SHAPE) >= np.reshape(SHAPE, (3, 1, 1, 1))).sum(axis=0)
    within = sides % 3 == 0
    seen = within.copy()
    seen.flat[rng.choice(np.flatnonzero(~within), links, replace=False)] = True
    return np.where(seen, data, np.nan), within


def test_an_empty_slice_is_unknown_and_leaves_the_rest_alone():
    _, data = noisy(0)
    without = tcbook.complete(np.delete(data, 5, axis=1), 3)
    data[:, 5] = np.nan
    fit = tcbook.complete(data, 3)
    assert np.isnan(fit.entries().value[:, 5]).all() and np.isnan(fit.factor(1).value[5]).all()
    for low, high in (fit.entries().confidence_interval(), fit.prediction_interval()):
        assert (low[:, 5] == -np.inf).all() and (high[:, 5] == np.inf).all()
    assert_allclose(np.delete(fit.entries().standard_error, 5, axis=1), without.entries().standard_error)
    assert np.isnan(fit.linear(np.ones(SHAPE)).value)
    assert np.isfinite(fit.linear(np.isfinite(data)).standard_error)
    assert "Nothing is observed in mode_1 5" in str(fit.summary())


def test_a_slice_with_fewer_cells_than_the_rank_is_unknown_alone():
    _, data = noisy(1)
    data[4].flat[2:] = np.nan
    fit = tcbook.complete(data, 3)
    assert (np.isinf(fit.entries().standard_error) == np.isnan(data)).all()
    assert (np.isinf(fit.prediction_interval().high) == np.isnan(data)).all()
    assert (np.isinf(fit.factor(0).standard_error) == (np.arange(24) == 4)[:, None]).all()


@pytest.mark.parametrize("cells", [3, 4, 6])
def test_a_slice_with_barely_enough_cells_is_covered(cells):
    rates = []
    for seed in range(30):
        truth, data = noisy(seed)
        data[4].flat[np.random.default_rng(seed).permutation(320)[cells:]] = np.nan
        rates.append(covers(tcbook.complete(data, 3).entries(), truth.entries())[4].mean())
    assert np.mean(rates) > 0.9


def test_blocks_that_nothing_links_are_unknown_between_and_known_within():
    truth, data = noisy(2)
    data, within = two_blocks(data, 0, np.random.default_rng(0))
    fit = tcbook.complete(data, 3)
    assert (np.isfinite(fit.entries().standard_error) == within).all()
    assert covers(fit.entries(), truth.entries())[within].mean() > 0.9
    assert np.isinf(fit.factor(0).standard_error).all()
    assert "link some parts" in " ".join(fit.summary().cautions)
    cells = fit._fitted.solution.problem.layout.cells(np.argwhere(np.ones(SHAPE)))
    structured = Covariance(fit._fitted.solution, method=StructuredInverse)
    assert (structured.undetermined(cells) == ~within.ravel()).all()


@pytest.mark.parametrize("links", [3, 8, 20, 60])
def test_blocks_with_few_links_are_not_confidently_wrong(links):
    rates = []
    for seed in range(15):
        truth, data = noisy(seed)
        data, within = two_blocks(data, links, np.random.default_rng(seed))
        rates.append(misses(tcbook.complete(data, 3).entries(), truth.entries())[~within].mean())
    assert np.mean(rates) < 0.1


def test_surplus_components_are_unknown_and_the_others_are_not():
    fit = tcbook.complete(Design(SHAPE, 2, 0.4).draw(3).observations, 4)
    assert np.isinf(fit.weights().standard_error).tolist() == [False, False, True, True]
    assert (np.isinf(fit.factor(2).standard_error) == [False, False, True, True]).all()
    assert "support 2 of the 4" in " ".join(fit.summary().cautions)


def test_a_fit_that_has_found_nothing_says_so():
    truth = Design((300, 300, 300), 2, 8e-5).draw(0)
    fit = tcbook.complete(truth.observations)
    index = np.random.default_rng(0).integers(300, size=(2000, 3))
    assert fit.rank == 0
    assert "No component stands out" in str(fit.summary())
    assert misses(fit.entries(index), truth.entries(index)).mean() < 0.1

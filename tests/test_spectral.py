import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tcbook.kernels import spectral


@pytest.mark.parametrize("groups", [((0,), (1,), (2,)), ((0, 1, 2),), ((0, 2), (1,)), ((0, 3), (1, 2))])
def test_unfolding_has_the_gram_matrix_of_the_full_tensor(groups):
    shape = (4,) * sum(map(len, groups))
    every = np.array(list(itertools.product(*map(range, shape))))
    for group in groups:
        every[:, group] = np.sort(every[:, group], axis=1)
    index, inverse, counts = np.unique(every, axis=0, return_inverse=True, return_counts=True)
    values = np.random.default_rng(0).normal(size=len(index))
    assert_allclose(spectral.mirror_counts(index, groups), counts)
    for group in groups:
        full = np.moveaxis(values[inverse].reshape(shape), group[0], 0).reshape(4, -1)
        matrix = spectral.unfolding(index, values, shape, groups, group)
        assert_allclose((matrix @ matrix.T).toarray(), full @ full.T, atol=1e-12)


@pytest.mark.parametrize("size", [50, 600])
def test_leading_subspace_matches_a_dense_eigendecomposition(size):
    rng = np.random.default_rng(1)
    dense = rng.normal(size=(size, 2)) @ rng.normal(size=(2, 4000)) * (rng.random((size, 4000)) < 0.03)
    gram = dense @ dense.T
    np.fill_diagonal(gram, 0)
    found = spectral.leading_subspace(sparse.coo_array(dense), 2, 0, rng)
    assert_allclose(np.linalg.svd(found.T @ np.linalg.eigh(gram)[1][:, -2:])[1], 1, atol=1e-3)

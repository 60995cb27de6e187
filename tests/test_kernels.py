"""The kernels against finite differences of a plain NumPy product."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from tcbook import kernels


@settings(max_examples=40, deadline=None, derandomize=True)
@given(order=st.integers(3, 5), rank=st.integers(1, 9), size=st.integers(1, 7), seed=st.integers(0, 999))
def test_kernels_match_a_dense_jacobian(order, rank, size, seed):
    rng = np.random.default_rng(seed)
    rows, signs = rng.normal(size=(size, rank)), rng.choice([-1.0, 1.0], rank)
    cells = rng.integers(size, size=(30, order))  # few rows, so many cells repeat one
    weights, data = rng.uniform(size=30), rng.normal(size=30)
    directions = rng.normal(size=(size, rank, 5))
    flat = directions.reshape(-1, 5)

    def values(rows):
        return rows[cells].prod(axis=1) @ signs

    steps = np.eye(rows.size).reshape(-1, size, rank)
    jacobian = np.array([values(rows + 1e-30j * step).imag * 1e30 for step in steps]).T
    normal = jacobian.T @ (weights[:, None] * jacobian)
    blocks = np.einsum("iaib->iab", normal.reshape(size, rank, size, rank))

    def same(actual, expected):
        assert_allclose(np.ravel(actual), np.ravel(expected), rtol=1e-9, atol=1e-9 * np.abs(normal).max())

    same(kernels.evaluate(rows, cells, signs), values(rows))
    same(kernels.push_forward(rows, cells, directions, signs), jacobian @ flat)
    same(kernels.push_forward(rows, cells, directions[..., 0], signs), jacobian @ flat[:, 0])
    same(kernels.pull_back(rows, cells, data, signs), jacobian.T @ data)
    same(kernels.normal_product(rows, cells, weights, directions, signs), normal @ flat)
    same(kernels.normal_product(rows, cells, weights, directions[..., 0], signs), normal @ flat[:, 0])
    same(kernels.normal_columns(rows, cells, weights, signs), normal)
    linearization = kernels.linearize(rows, cells, data, weights, signs)
    same(linearization.residuals, data - values(rows))
    same(linearization.descent, jacobian.T @ (weights * (data - values(rows))))
    same(linearization.blocks, blocks)
    within = kernels.block_forms(rows, cells, blocks, signs).sum(axis=1)
    same(within, np.diag(jacobian @ block_diag(*blocks) @ jacobian.T))
    between = kernels.coupling_forms(rows, cells, kernels.as_block_grid(normal, rank), signs)
    same(within + between, np.diag(jacobian @ normal @ jacobian.T))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(order=st.integers(2, 5), rank=st.integers(1, 9), digits=st.integers(0, 20), seed=st.integers(0, 999))
def test_products_of_errors_keep_their_digits_beside_large_values(order, rank, digits, seed):
    rng = np.random.default_rng(seed)
    squares, variances = rng.uniform(size=(6, rank)), rng.uniform(size=(6, rank)) / 10.0**digits
    cells = rng.integers(6, size=(10, order))
    expected = sum(
        np.where(np.array(errs)[:, None], variances[cells], squares[cells]).prod(axis=1).sum(axis=1)
        for errs in itertools.product([False, True], repeat=order)
        if sum(errs) > 1
    )
    assert_allclose(kernels.product_variances(squares, variances, cells), expected, rtol=1e-12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(order=st.integers(3, 5), rank=st.integers(1, 9), seed=st.integers(0, 999))
def test_contraction_gives_the_expected_row_blocks(order, rank, seed):
    rng = np.random.default_rng(seed)
    rows, roots = rng.normal(size=(3, rank)), rng.normal(size=(3, rank, rank))
    cells, weights = np.unique(rng.integers(3, size=(30, order)), axis=0), rng.uniform(size=30)
    spreads, mode = roots @ roots.mT, seed % order
    values, blocks, pulls = rng.normal(size=30), np.zeros((3, rank, rank)), np.zeros((3, rank))
    for cell, weight, value in zip(cells, weights, values, strict=False):
        others = np.delete(cell, mode)
        blocks[cell[mode]] += weight * np.prod(
            [np.outer(rows[i], rows[i]) + spreads[i] for i in others], axis=0
        )
        pulls[cell[mode]] += weight * value * rows[others].prod(axis=0)
    table, fibres = kernels.moments(rows, spreads), kernels.run_bounds(cells, cells.shape[1] - 1)
    found = kernels.contract(table, cells, fibres, weights, mode, values, rank)
    assert_allclose(found[:, :rank], pulls, atol=1e-12 * np.abs(pulls).max())
    assert_allclose(kernels.unpacked(found[:, rank:], rank), blocks, atol=1e-12 * np.abs(blocks).max())

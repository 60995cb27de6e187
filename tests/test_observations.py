"""Order, symmetry and checks of observed cells."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tcbook.data.observations import Observations

pytestmark = pytest.mark.filterwarnings("error")


def rows(observations):
    return list(zip(map(tuple, observations.index.tolist()), observations.values.tolist(), strict=True))


def sorted_within(cell, groups):
    cell = list(cell)
    for group in groups:
        for mode, position in zip(group, sorted(cell[mode] for mode in group), strict=True):
            cell[mode] = position
    return tuple(cell)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([2, 5, 50_000, 2**31 - 1]),
    groups=st.sampled_from([(), ((0, 1),), ((1, 3),), ((0, 2), (1, 3)), ((0, 1, 2, 3),)]),
)
def test_any_listing_gives_the_sorted_measurements(seed, size, groups):
    rng = np.random.default_rng(seed)
    cells = {sorted_within(cell, groups) for cell in rng.choice([0, 1, size - 1], (12, 4)).tolist()}
    expected, listed = [], []
    for cell in cells:
        replicates = rng.integers(-2, 3, rng.integers(1, 4)).tolist()
        expected += [(cell, value) for value in replicates]
        images = [
            image for image in set(itertools.permutations(cell)) if sorted_within(image, groups) == cell
        ]
        full = rng.integers(len(images))
        for number, image in enumerate(images):
            listed += [(image, value) for value in replicates if number == full or rng.random() < 0.6]
    index, values = zip(*(listed[row] for row in rng.permutation(len(listed))), strict=True)
    observations = Observations(list(index), values, (size,) * 4, symmetric=groups)
    assert rows(observations) == sorted(expected)
    assert observations.index.dtype == np.int32
    assert observations.index.flags.c_contiguous


def test_signed_zeros_sort_one_way():
    first, second = (Observations([[0, 0, 0]] * 2, pair, (1, 1, 1)) for pair in ([0.0, -0.0], [-0.0, 0.0]))
    assert first.values.tobytes() == second.values.tobytes()


def test_arrays_are_our_own_and_read_only():
    index, values = np.array([[0, 0, 0], [1, 1, 1]], dtype=np.int32), np.array([1.0, 2.0])
    observations = Observations(index, values, (2, 2, 2))
    index[:], values[:] = 0, 9
    assert rows(observations) == [((0, 0, 0), 1.0), ((1, 1, 1), 2.0)]
    assert not observations.index.flags.writeable
    assert not observations.values.flags.writeable
    with pytest.raises(AttributeError):
        observations.shape = (3, 3, 3)
    assert rows(pickle.loads(pickle.dumps(observations))) == rows(observations)


@pytest.mark.parametrize(
    "values", [[1, np.nan, 0], [1, None, 0], np.ma.array([1, np.inf, 0], mask=[False, True, False])]
)
def test_missing_rows_are_holes_and_zeros_are_data(values):
    observations = Observations([[0, 0, 0], [0, 0, 1], [0, 0, 2]], values, (1, 1, 3))
    assert rows(observations) == [((0, 0, 0), 1.0), ((0, 0, 2), 0.0)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_full_symmetric_array_equals_its_triangle(dtype, scale):
    factor = np.random.default_rng(0).standard_normal((12, 3)).astype(dtype)
    full = np.einsum("ir,jr,kr->ijk", factor, factor, factor) * dtype(scale)
    assert not np.array_equal(full, full.transpose(2, 1, 0))
    triangle = np.array(list(itertools.combinations_with_replacement(range(12), 3)))
    expected = Observations(triangle, full[tuple(triangle.T)], full.shape, symmetric=True)
    assert rows(Observations.from_array(full, symmetric=True)) == rows(expected)
    full[3, 1, 2] += 0.001 * scale
    with pytest.raises(ValueError, match=r"must agree.*\(1, 2, 3\).*\(3, 1, 2\)"):
        Observations.from_array(full, symmetric=True)


@pytest.mark.parametrize("values", [[1, 2, 1, 3], [1, 2, 1, 1], [1, 2, 3, np.nan]])
def test_replicates_at_mirror_images_must_agree(values):
    with pytest.raises(ValueError, match="must agree"):
        Observations([[0, 1, 0]] * 2 + [[1, 0, 0]] * 2, values, (2, 2, 1), symmetric=(0, 1))


@pytest.mark.parametrize(
    ("symmetric", "groups"),
    [
        (False, ((0,), (1,), (2,), (3,))),
        (np.True_, ((0, 1, 2, 3),)),
        ((3, 1), ((0,), (1, 3), (2,))),
        (["a", -1], ((0, 3), (1,), (2,))),
        ([[3, 1], ("c", "a")], ((0, 2), (1, 3))),
    ],
)
def test_groups(symmetric, groups):
    observations = Observations.from_array(np.ones((2,) * 4), symmetric=symmetric, mode_names="abcd")
    assert observations.groups == groups
    assert Observations.from_array(np.ones((2,) * 4), symmetric=observations.symmetric).groups == groups


@pytest.mark.parametrize(
    "symmetric", [1, "yes", (0,), (0, 0), ((0, 1), (1, 2)), (0, (1, 2)), (True, True), (0, 3)]
)
def test_bad_symmetry(symmetric):
    with pytest.raises((TypeError, ValueError), match=r"symmetric must be|no mode"):
        Observations.from_array(np.ones((2, 2, 2)), symmetric=symmetric)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, np.inf]}, r"finite.*\(1, 2, 3\).*NaN"),
        ({"values": [1, 2j]}, "complex"),
        ({"values": [1, "1,5"]}, "row 1 holds the text '1,5'"),
        ({"values": [np.nan, None]}, "Nothing is observed"),
        ({"values": [], "index": []}, "Nothing is observed"),
        ({"values": [1, 2, 3]}, r"shape \(2,\)"),
        ({"values": np.array([1, 2], dtype="M8[D]")}, "real numbers"),
        ({"shape": (2,)}, "two modes"),
        ({"shape": (2, 3, 4.5)}, "integer"),
        ({"shape": (2, 0, 4)}, "length from 1"),
        ({"shape": (2, 3, 2**31)}, "length from 1"),
        ({"index": [[1, 1, 1], [2, 3, 4]]}, "row 1 is out of range.*subtract 1"),
        ({"index": [[0, 0, 0], [0, -1, 0]]}, "out of range for mode_1"),
        ({"index": [[0, 0, 0], [0, 2**32, 0]]}, "out of range"),
        ({"index": [[0, 0, 0], [0, 2**70, 0]]}, "integers|out of range"),
        ({"index": [[0, 0, 0], [0, 0.5, 0]]}, "integers.*row 1"),
        ({"index": [[0, 0, 0], [0, np.nan, 0]]}, "integers.*row 1"),
        ({"index": [["a", "b", "c"]] * 2}, "DataFrame"),
        ({"index": np.ones((2, 3), dtype=bool)}, "np.nonzero"),
        ({"index": np.zeros((3, 2), dtype=int)}, r"shape \(m, 3\)"),
        ({"index": ([0, 1], [0, 1], [0, 1, 2])}, "lengths differ"),
        ({"symmetric": True}, "equal lengths"),
        ({"mode_names": ["a", "a", "b"]}, "one name each"),
    ],
)
def test_errors_name_the_cause(change, message):
    arguments = {"index": [[0, 0, 0], [1, 2, 3]], "values": [1, 2], "shape": (2, 3, 4)} | change
    with pytest.raises((TypeError, ValueError), match=message):
        Observations(**arguments)


def test_sparse_keeps_zeros_and_replicates():
    array = sparse.coo_array(([2.0, 0.0, 1.0], ([1, 0, 1], [1, 0, 1], [1, 0, 1])), shape=(2, 2, 2))
    assert rows(Observations.from_sparse(array)) == [((0, 0, 0), 0.0), ((1, 1, 1), 1.0), ((1, 1, 1), 2.0)]
    assert array.data.tolist() == [2.0, 0.0, 1.0]
    with pytest.raises(TypeError, match="sparse array"):
        Observations.from_sparse(np.ones((2, 2, 2)))


def test_forms_of_index():
    observations = Observations.from_array(np.ones((3, 3, 2)), symmetric=(0, 1))
    cells = [[2, 0, 1], [2, 1, 1]]
    for index in (cells, np.array(cells, np.uint8), np.array(cells, float), (2, np.arange(2), [1, 1])):
        assert observations.positions(index).tolist() == cells
    assert (
        observations.positions((2, 0, 1)).tolist() == observations.positions([2, 0, 1]).tolist() == cells[:1]
    )
    assert observations.positions([]).shape == (0, 3)
    assert observations.positions(None).tolist() == [list(cell) for cell in np.ndindex(3, 3, 2)]
    positions = observations.positions(cells)
    assert observations.canonical(positions).tolist() == [[0, 2, 1], [1, 2, 1]]
    assert positions.tolist() == cells


def test_every_cell_of_a_huge_tensor_is_refused():
    with pytest.raises(ValueError, match=r"too many.*entries\(index\)"):
        Observations([[0, 0, 0]], [1], (10**7,) * 3).positions(None)


def test_modes_by_name_or_position():
    observations = Observations([[0, 0, 0]], [1], (1, 1, 1), mode_names=["x", "y", "z"])
    assert [observations.mode_number(mode) for mode in ("y", 0, np.int64(2), -1)] == [1, 0, 2, 2]
    for mode in ("w", 3, 1.0, True, None):
        with pytest.raises(ValueError, match=r"no mode.*'x', 'y', 'z'"):
            observations.mode_number(mode)

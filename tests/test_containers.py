"""Data as users hold it: arrays, DataArrays, tables and new slices."""

import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

from tcbook.data.new_slices import new_slices
from tcbook.data.observations import Observations, as_observations

pytestmark = pytest.mark.filterwarnings("error")

MODES = ["site", "day", "gas"]


@pytest.fixture
def array():
    rng = np.random.default_rng(0)
    array = np.einsum("ir,jr,kr->ijk", *(rng.integers(0, 4, (size, 2)) for size in (12, 10, 8)))
    return np.where(rng.random(array.shape) < 0.5, array, np.nan)


@pytest.fixture
def labelled(array):
    coordinates = [list("abcdefghijkl"), pd.date_range("2024-03-01", periods=10), np.arange(8) * 10]
    return xr.DataArray(array, coordinates, MODES, name="ppb")


@pytest.fixture
def frame(labelled):
    return labelled.to_series().dropna().reset_index()


def assert_holds(observations, array):
    assert observations.shape == array.shape
    np.testing.assert_array_equal(observations.index, np.argwhere(~np.isnan(array)))
    np.testing.assert_array_equal(observations.values, array[~np.isnan(array)])
    assert observations.values.dtype == np.float64


def masked(array, hidden, dtype=float):
    return np.ma.array(np.nan_to_num(array, nan=hidden).astype(dtype), mask=np.isnan(array))


@pytest.mark.parametrize(
    "hold",
    [
        np.asfortranarray,
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(np.float16),
        lambda array: array.astype(">f4"),
        lambda array: array.astype(np.longdouble),
        lambda array: masked(array, -999),
        lambda array: masked(array, np.inf),
        lambda array: masked(array, -999, np.int16),
        lambda array: masked(array, -999, object),
        lambda array: list(masked(array, -999)),
        lambda array: [list(matrix) for matrix in masked(array, -999)],
        lambda array: masked(array, 0).tolist(),
        lambda array: np.where(np.isnan(array), pd.NA, array),
        xr.DataArray,
        lambda array: xr.DataArray(array).to_series().iloc[::-1].rename_axis([None] * 3),
    ],
)
def test_containers_agree(array, hold):
    assert_holds(as_observations(hold(array)), array)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_integers_and_booleans(array, dtype):
    whole = np.nan_to_num(array).astype(dtype)
    assert_holds(as_observations(whole), whole.astype(float))


def test_the_callers_array_stays_apart(array):
    data = masked(array, -999)
    observations = as_observations(data)
    assert (data.data[data.mask] == -999).all()
    data[:] = 0
    assert_holds(observations, array)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sparse.coo_array(np.ones((2, 2, 2))), r"zeros, or unknown.*from_sparse.*toarray"),
        (pd.DataFrame({"a": [1]}), "from_frame"),
        (xr.Dataset({"a": 1}), "to_dataarray"),
        ("data.csv", "load it first"),
        (np.ones(4), "two modes"),
        (pd.Series([1.0, 2.0]), "two modes"),
        ([[[1, 2], [3]]], "unequal lengths"),
        ([[[1, "1,5"]]], r"cell \(0, 0, 1\) holds the text '1,5'"),
        ([[[None, 1j]]], "complex"),
        (np.full((2, 2, 2), np.nan), "Nothing is observed"),
        (np.ma.masked_all((2, 2, 2)), "Nothing is observed"),
        (xr.DataArray([[[1, -np.inf]]], {"z": ["p", "q"]}, list("xyz")), "z=q"),
    ],
)
def test_errors_guide(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_observations(data)


def test_symmetry_of_observations_may_be_repeated_but_not_changed():
    general, partly = (as_observations(np.ones((2, 2, 2)), symmetric) for symmetric in (None, (0, 1)))
    assert as_observations(partly) is as_observations(partly, [[1, 0]]) is partly
    for observations, symmetric in [(general, True), (partly, False), (partly, True)]:
        with pytest.raises(ValueError, match="conflicts"):
            as_observations(observations, symmetric)


def test_arrays_need_no_optional_library():
    code = (
        "import sys; from tcbook import estimate; from tcbook.data import labels, observations;"
        "data = observations.as_observations([[[1.0]]]);"
        "labels.Labels.from_arrays(data.labels.to_arrays());"
        "estimate.Estimate([1], [1], axes=data.labels.for_components(1)).confidence_interval();"
        "print({'pandas', 'xarray', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame.reindex(range(-3, len(frame) + 3)),
        lambda frame: pd.concat([frame, frame.assign(ppb=np.nan)]),
        lambda frame: pd.concat([frame, pd.DataFrame({"site": [" ", "Source: the council"]})]),
        lambda frame: frame.convert_dtypes().reindex(range(len(frame) + 1)),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype({"site": pd.CategoricalDtype(list("zlkjihgfedcba"))}),
        lambda frame: frame.assign(ppb=frame["ppb"].map(Decimal)),
        lambda frame: frame.set_index(["gas", "site"]),
    ],
)
def test_untidy_tables_give_the_same_result(labelled, frame, change):
    observations = Observations.from_frame(change(frame), MODES, "ppb")
    assert_holds(observations, labelled.to_numpy())
    for mode, name in enumerate(MODES):
        assert list(map(repr, observations.labels.indexes[mode].tolist())) == list(
            map(repr, labelled.indexes[name].tolist())
        )


def test_a_label_with_no_value_is_an_empty_slice(frame):
    frame.loc[frame["site"] == "c", "ppb"] = np.nan
    observations = Observations.from_frame(frame, MODES, "ppb")
    assert observations.shape == (12, 10, 8)
    assert 2 not in observations.index[:, 0]


def test_ordered_categories_keep_their_order(array, frame):
    order = pd.CategoricalDtype(list("zlkjihgfedcba"), ordered=True)
    assert_holds(Observations.from_frame(frame.astype({"site": order}), MODES, "ppb"), array[::-1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('b,2,x,"1,5"', "row 1 holds the text '1,5'.*decimal="),
        ("b,2,x,<0.1", "row 1 holds the text '<0.1'"),
        ("site,day,gas,ppb", "row 1 holds the text 'ppb'"),
        ("b,2,x,inf", r"\(site=b, day=2, gas=x\) holds inf"),
        ("Total,,,1.5", "no 'day' label in row 1"),
        ("NA,2,x,1", "no 'site' label in row 1.*keep_default_na"),
        ("a ,2,x,1", "'a' and 'a '.*strip"),
    ],
)
def test_faults_in_a_file_are_named(line, message):
    frame = pd.read_csv(io.StringIO(f"site,day,gas,ppb\na,1,x,1.5\n{line}\n"))
    with pytest.raises((TypeError, ValueError), match=message):
        Observations.from_frame(frame, MODES, "ppb")


@pytest.mark.parametrize("spelling", ["A", "a.", "\uff41", "a\u200b"])
def test_labels_that_look_alike_draw_a_warning(frame, spelling):
    frame.loc[0, "site"] = spelling
    with pytest.warns(UserWarning, match="'a'.*look alike") as caught:
        assert Observations.from_frame(frame, MODES, "ppb").shape[0] == 13
    assert caught[0].filename == __file__


def test_wrong_columns(frame):
    for table, modes, message in [
        (frame, ["site", "day", "Gas"], "no column 'Gas'.*'gas'"),
        (frame, ["site", "day", "ppb"], "both a mode and the value"),
        (frame, ["site", "day", "day"], "one name each"),
        (frame, "site", "two modes"),
        (frame.iloc[:0], MODES, "Nothing is observed"),
        (frame[[*MODES, "ppb", "ppb"]], MODES, "2 columns named"),
    ]:
        with pytest.raises(ValueError, match=message):
            Observations.from_frame(table, modes, "ppb")


def test_symmetric_modes_share_the_union_of_labels():
    triangle = pd.DataFrame({"i": list("aab"), "j": list("bcc"), "t": 0, "y": [1.0, 2.0, 3.0]})
    both = pd.concat([triangle, triangle.rename(columns={"i": "j", "j": "i"})])
    series = triangle.set_index(["i", "j", "t"])["y"]
    shuffled = both.set_index(["i", "j", "t"])["y"].to_xarray().isel(j=[2, 0, 1])
    tables = [
        Observations.from_frame(table, list("ijt"), "y", symmetric=("i", "j")) for table in (triangle, both)
    ]
    for data in [*tables, series, series.to_xarray(), shuffled]:
        observations = as_observations(data, ("i", "j"))
        assert observations.index.tolist() == [[0, 1, 0], [0, 2, 0], [1, 2, 0]]
        assert observations.values.tolist() == [1, 2, 3]
        assert observations.labels.indexes[1].tolist() == list("abc")
    with pytest.raises(ValueError, match="same coordinates"):
        as_observations(shuffled.assign_coords(j=list("xyz")), ("i", "j"))


def test_cells_by_label(labelled):
    observations = as_observations(labelled)
    wanted = pd.DataFrame(
        {"gas": [70, 0], "site": ["b", "l"], "day": ["2024-03-03", "2024-03-01"], "note": 1}
    )
    for index in (wanted, wanted.set_index("gas"), pd.MultiIndex.from_frame(wanted)):
        assert observations.positions(index).tolist() == [[1, 2, 7], [11, 0, 0]]
    assert observations.positions(wanted.iloc[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="Unknown label 7 in gas, whose labels are 0, 10"):
        observations.positions(wanted.assign(gas=7))
    with pytest.raises(ValueError, match="'a' occurs twice"):
        as_observations(labelled.assign_coords(site=list("aacdefghijkl"))).positions(wanted)
    narrow = as_observations(labelled.assign_coords(gas=np.float32(np.arange(8) / 10)))
    assert narrow.positions(wanted.assign(gas=0.3))[0, 2] == 3
    assert as_observations(labelled.drop_vars("gas")).positions(wanted.assign(gas=7))[0, 2] == 7


@pytest.mark.parametrize(
    "hold",
    [
        lambda new: new.to_numpy(),
        lambda new: new.transpose("gas", "site", "day").isel(gas=slice(None, None, -1)),
        lambda new: new.rename(day="new_day"),
        lambda new: new.to_series().reorder_levels([2, 0, 1]),
        lambda new: new.to_series().reset_index(),
        lambda new: as_observations(new.transpose("day", "gas", "site")),
    ],
)
def test_new_slices_line_up(labelled, hold):
    new = labelled.isel(day=[2, 5, 6])
    assert_holds(new_slices(hold(new), as_observations(labelled.to_series()), "day"), new.to_numpy())


@pytest.mark.parametrize(
    "hold",
    [np.asarray, lambda new: new.T, lambda new: new.T.to_series()],
)
def test_one_new_slice_may_lack_its_mode(array, labelled, hold):
    assert_holds(new_slices(hold(labelled[:, 4]), as_observations(labelled.to_series()), 1), array[:, [4]])


def test_one_new_slice_as_observations():
    data = np.arange(24.0).reshape(2, 3, 2, 2)
    assert_holds(new_slices(as_observations(data[:, 1]), as_observations(data), 1), data[:, [1]])


def test_new_slices_keep_their_labels_and_may_cover_part_of_a_mode(array, labelled):
    new = new_slices(labelled.sel(site="c", gas=[30, 10]), as_observations(labelled), "site")
    expected = np.full((1, 10, 8), np.nan)
    expected[0, :, [1, 3]] = array[2, :, [1, 3]]
    assert_holds(new, expected)
    assert new.labels.for_factor(0, 2).wrap(np.ones((1, 2)))["site"].values.tolist() == ["c"]
    assert new.labels.like_input(expected).indexes["gas"].equals(labelled.indexes["gas"])


def test_new_slices_that_do_not_fit(array, labelled):
    for new, fitted, message in [
        (array[:, :9], labelled, "length 9 in day.*10"),
        (array[0, 0], labelled, "has 1 modes"),
        (labelled.assign_coords(gas=np.arange(8)), labelled, "Unknown label 1 in gas"),
        (labelled.rename(gas="kind"), labelled, "Rename"),
        (labelled.to_series(), array, "has no labels"),
        (as_observations(np.ones((2, 2, 2)), (1, 2)), np.ones((2, 2, 2)), "same symmetry"),
    ]:
        with pytest.raises(ValueError, match=message):
            new_slices(new, as_observations(fitted), 0)


def test_new_slices_of_a_partly_symmetric_tensor():
    fitted = as_observations(np.ones((2, 2, 5)), (0, 1))
    new = new_slices(np.array([[1, 2], [2.0000002, 3]], dtype=np.float32), fitted, 2)
    assert (new.groups, new.values.tolist()) == (fitted.groups, [1, 2, 3])
    with pytest.raises(ValueError, match="shares its factor"):
        new_slices(np.ones((2, 5)), fitted, 0)

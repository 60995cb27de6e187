"""Labels on the way out: in results, in tables and through a file."""

import datetime
import io
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st

from tcbook.data.alignment import locate
from tcbook.data.labels import Labels
from tcbook.data.observations import Observations, as_observations
from tcbook.estimate import Estimate

pytestmark = pytest.mark.filterwarnings("error")

RESULTS = ["value", "standard_error", "degrees_of_freedom", "low", "high"]
VALUES = np.arange(12.0).reshape(3, 2, 2)
PARIS = ZoneInfo("Europe/Paris")


def objects(*labels):
    return pd.Index(labels, dtype=object, tupleize_cols=False)


# Each is in the order that a table's labels are sorted into.
KINDS = {
    "strings": pd.Index(["<b>", "a\0", "é"]),
    "floats": pd.Index([-1.5, 0.1, np.inf]),
    "nullable": pd.Index([1, 2, 2**60 + 1], dtype="Int64"),
    "dates": pd.date_range("2024-01-01", periods=3, unit="s"),
    "clock change": pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Paris"),
    "fixed offset": pd.date_range("2024-01-01T00:00+05:30", periods=3),
    "durations": pd.to_timedelta([1, 2, 3], unit="ns"),
    "periods": pd.period_range("2024Q1", periods=3, freq="Q-MAR"),
    "months": pd.period_range("2024-01", periods=3, freq="M"),
    "intervals": pd.IntervalIndex.from_tuples([(0, 2), (1, 3), (2, 4)], closed="left"),
    "bins": pd.CategoricalIndex(pd.cut([1, 2, 3], 3)),
    "ordered": pd.CategoricalIndex(["low", "mid", "high"], ["low", "mid", "high"], ordered=True),
    "mixed": objects(2, 10.5, "a"),
    "tuples": objects(("a", 1), ("a", 2), ("b", 0)),
    "mixed tuples": objects(("a", "x"), ("a", 2), ("b", None, 1)),
    "days": objects(*(datetime.date(2024, 1, day) for day in (1, 2, 3))),
    "scalars": objects(Decimal("1.10"), UUID(int=5), b"\xff"),
    "mixed times": objects(pd.Period("2024"), pd.Timestamp("2024-01-01", tz=PARIS), datetime.time(9, 30)),
}


@pytest.fixture
def labelled():
    coordinates = {
        "site": ("site", ["c", "a", "b"], {"long_name": "Site"}),
        "day": pd.date_range("2024-03-01", periods=2),
        "height": ("site", [5.0, 6.0, 7.0]),
        "wind": (("site", "day"), np.ones((3, 2))),
        "run": 7,
    }
    attributes = {"units": "ppb", "range": np.array([0, 9]), "scale": np.float32(2), "notes": {"by": [None]}}
    return xr.DataArray(VALUES, coordinates, ["site", "day", "gas"], name="ozone", attrs=attributes)


def through_a_file(labels):
    file = io.BytesIO()
    np.savez(file, **labels.to_arrays())
    file.seek(0)
    return Labels.from_arrays(np.load(file, allow_pickle=False))


def table(axes):
    return Estimate(np.zeros(axes.shape), np.ones(axes.shape), axes=axes).to_frame()


def assert_same_labels(found, expected):
    assert found.dtype == expected.dtype
    assert list(map(repr, found)) == list(map(repr, expected))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("symmetric", [False, (0, 1)])
def test_labels_of_a_table_come_back_whole(kind, symmetric):
    index = KINDS[kind]
    frame = pd.DataFrame(
        {"i": index.take([2, 0, 1]), "j": index.take([2, 1, 1]), "k": 0, "y": [3.0, 1.0, 2.0]}
    )
    observations = Observations.from_frame(frame, list("ijk"), "y", symmetric=symmetric)
    assert observations.values.tolist() == [1, 2, 3]
    labels = through_a_file(observations.labels)
    assert_same_labels(labels.indexes[0], index)
    restored = Observations.from_labels(observations.index, observations.values, labels, symmetric=symmetric)
    positions = restored.positions(frame)
    assert positions[:, 0].tolist() == [2, 0, 1]
    assert_same_labels(table(labels.for_cells(positions))["i"], frame["i"])
    series = labels.like_input(np.zeros(labels.shape))
    assert (series.name, series.index.names) == ("y", list("ijk"))
    assert_same_labels(as_observations(series).labels.indexes[0], index)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_a_data_array_come_back_whole(kind):
    data = xr.DataArray(VALUES, {"i": ("i", KINDS[kind][::-1])}, list("ijk"))
    labels = through_a_file(as_observations(data).labels)
    xr.testing.assert_identical(labels.like_input(VALUES), data)
    assert_same_labels(labels.for_factor(0, 1).wrap(np.ones((3, 1))).indexes["i"], data.indexes["i"])
    cells = labels.for_cells(np.array([[2, 0, 0], [0, 1, 1]])).wrap(np.ones(2))
    assert list(cells.set_xindex("i").indexes["i"]) == list(KINDS[kind][[0, 2]])


def test_data_array_comes_back_with_coordinates_and_attributes(labelled):
    original = labelled.copy(deep=True)
    labels = as_observations(labelled).labels
    for changed in (labelled, labels.like_input(VALUES)):
        changed["height"].values[:] = 0
        changed.attrs["notes"]["by"].append(1)
    xr.testing.assert_identical(labels.like_input(VALUES), original)
    xr.testing.assert_identical(through_a_file(labels).like_input(VALUES), original)


def test_stacked_dimension(labelled):
    data = labelled.expand_dims(batch=[1, 2]).stack(sample=["batch", "site"])
    labels = through_a_file(as_observations(data).labels)
    xr.testing.assert_identical(labels.like_input(data.to_numpy()), data)
    assert labels.for_factor(2, 1).wrap(np.ones((6, 1))).unstack().shape == (1, 2, 3)
    assert table(labels.for_factor(2, 1))["sample"][0] == (1, "c")


def test_results_of_a_data_array(labelled):
    labels = as_observations(labelled).labels
    factor = Estimate(VALUES[:, 0], np.ones((3, 2)), axes=labels.for_factor(0, 2))
    for result in (
        factor.value,
        factor.standard_error,
        factor.degrees_of_freedom,
        *factor.confidence_interval(),
    ):
        assert result.dims == ("site", "component")
        assert set(result.coords) == {"site", "component", "height", "run"}
    assert factor.value.sel(site="a", component=1) == 5
    assert factor.to_frame().set_index(["site", "component"]).loc[("a", 1), "value"] == 5
    assert labels.for_row_covariance(2, 3).wrap(np.ones((2, 3, 3))).dims == (
        "gas",
        "component",
        "other_component",
    )
    assert labels.for_components(0).wrap(np.ones(0)).dims == ("component",)
    cells = labels.for_cells(np.array([[1, 0, 1]])).wrap(np.ones(1))
    assert (cells.dims, cells["site"].item(), cells["gas"].item()) == (("cell",), "a", 1)


def test_plain_arrays_stay_plain():
    labels = through_a_file(as_observations(VALUES).labels)
    assert labels.like_input(VALUES).base is VALUES.base
    assert list(table(labels.for_cells(None))) == ["mode_0", "mode_1", "mode_2", *RESULTS]


def test_series_comes_back_with_every_cell(labelled):
    series = labelled.to_series().sort_index()
    labels = as_observations(series.iloc[1:]).labels
    pd.testing.assert_series_equal(labels.like_input(VALUES[[1, 2, 0]]), series)


def test_modes_named_like_results():
    labels = as_observations(xr.DataArray(VALUES, dims=["component", "value", "value_"])).labels
    assert labels.for_factor(0, 2).wrap(np.ones((3, 2))).dims == ("component", "component_")
    assert list(table(labels.for_factor(0, 2))) == ["component", "component_", *RESULTS]
    assert list(table(labels.for_cells(None))) == ["component", "value__", "value_", *RESULTS]
    labels = as_observations(xr.DataArray(VALUES, dims=["cell", "gene", "time"])).labels
    assert labels.for_cells(np.zeros((1, 3), dtype=int)).wrap(np.ones(1)).dims == ("cell_",)


def test_text_for_summaries(labelled):
    labels = as_observations(labelled).labels
    assert [labels.label(mode, 1) for mode in range(3)] == ["a", "2024-03-02", "1"]
    assert labels.name(2) == "gas"


def arrow(kind, *labels):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array(labels).cast(kind)))


ZONES = [tz.gettz("Asia/Tokyo"), tz.tzutc(), tz.tzoffset("x", 5400), tz.tzlocal()]
FOREIGN = [
    arrow(pa.dictionary(pa.int8(), pa.string()), "a", "b", "c"),
    arrow(pa.decimal128(5, 2), *map(Decimal, ["1.10", "2.25", "3.00"])),
    arrow(pa.date32(), *KINDS["days"]),
    arrow(pa.timestamp("ms", "Europe/Paris"), 1, 2, 3),
    arrow(pa.binary(1), b"a", b"b", b"c"),
    *(
        xr.date_range("2001-02-28", periods=3, calendar=name, use_cftime=True)
        for name in ("noleap", "360_day")
    ),
    *(pd.date_range("2024-03-09", periods=3, tz=zone) for zone in ZONES),
]


@pytest.mark.parametrize("index", FOREIGN, ids=lambda index: str(index.dtype))
def test_labels_of_other_libraries_save_and_load(index):
    frame = pd.DataFrame({"i": index, "j": 0, "y": 1.0})
    for data in (
        Observations.from_frame(frame, ["i", "j"], "y"),
        xr.DataArray(VALUES, {"i": ("i", index)}, list("ijk")),
    ):
        labels = through_a_file(as_observations(data).labels)
        assert labels.indexes[0].tolist() == index.tolist()
        assert locate(index[::-1], labels, 0).tolist() == [2, 1, 0]


SIMPLE = (
    st.none()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
    | st.decimals(allow_nan=False)
    | st.fractions()
    | st.dates()
    | st.timedeltas()
    | st.datetimes(
        timezones=st.sampled_from([None, PARIS, *ZONES[:3]]),
        min_value=datetime.datetime(1960, 1, 1),
        max_value=datetime.datetime(2030, 1, 1),
    )
    | st.uuids()
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(SIMPLE | st.tuples(SIMPLE, SIMPLE), min_size=1, max_size=3), st.dictionaries(st.text(), SIMPLE)
)
def test_whatever_saves_loads(labels, attributes):
    original = Labels((len(labels),), ("x",), (objects(*labels),), attributes=attributes)
    try:
        arrays = original.to_arrays()
    except TypeError as refusal:
        assert "Fraction" in str(refusal)
        return
    assert not any(array.dtype.hasobject for array in arrays.values())
    loaded = through_a_file(original)
    assert (loaded.indexes[0].tolist(), loaded.attributes) == (labels, attributes)


def test_a_time_zone_that_would_not_load_is_refused_on_saving():
    zone = tz.tzfile(io.BytesIO(Path(ZONES[0]._filename).read_bytes()), "a private file")
    with pytest.raises(TypeError, match="would not load"):
        Labels((1,), ("x",), (None,), attributes={"zone": zone}).to_arrays()


def test_a_label_that_cannot_be_kept_is_refused_on_saving(labelled):
    labels = as_observations(labelled.assign_coords(gas=[object(), object()])).labels
    with pytest.raises(TypeError, match=r"Cannot save.*type object.*Convert"):
        labels.to_arrays()

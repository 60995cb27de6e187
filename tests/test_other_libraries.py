"""Tables and arrays of other libraries give what pandas and NumPy give."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import pyttb
import sparse
import tensorly
import xarray as xr

import tcbook
from tcbook import Observations
from tcbook.data.observations import as_observations
from tcbook.simulate import Design
from tests.benchmarks.problems import dense
from tests.test_containers import assert_holds

MODES = ["site", "day", "dose"]
ARRAY = dense(Design((8, 8, 8), 2, 0.7).draw(0).observations).round(3)
TABLES = [
    pl.from_pandas,
    pa.Table.from_pandas,
    pa.RecordBatch.from_pandas,
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
]


@pytest.fixture(scope="module")
def frame():
    coordinates = [list("abcdefgh"), pd.date_range("2024-03-01", periods=8), np.arange(1, 9)]
    return xr.DataArray(ARRAY, coordinates, MODES, name="y").to_series().dropna().reset_index()


@pytest.fixture(scope="module")
def fit(frame):
    return tcbook.complete(Observations.from_frame(frame, MODES, "y"), 2)


@pytest.mark.parametrize("hold", TABLES)
def test_a_table_goes_wherever_one_of_pandas_does(frame, fit, hold):
    assert_holds(Observations.from_frame(hold(frame), MODES, "y"), ARRAY)
    wanted = frame[::-7].reset_index(drop=True)
    pd.testing.assert_frame_equal(fit.entries(hold(wanted)).to_frame(), fit.entries(wanted).to_frame())
    new = frame[frame["site"] < "c"].reset_index(drop=True)
    np.testing.assert_array_equal(fit.project(hold(new)).value, fit.project(new).value)
    with pytest.raises(TypeError, match=r"from_frame.*'site', 'day'"):
        tcbook.complete(hold(frame))


@pytest.mark.parametrize("hold", TABLES[:3])
def test_a_column_stands_for_the_index_of_covariates(fit, hold):
    table = pd.DataFrame({"site": list("abcdefgh"), "one": 1.0, "age": np.arange(8) ** 2})
    expected = fit.regress(table.set_index("site")).value
    for given in (table[::-1], table.drop(columns="site")):
        np.testing.assert_array_equal(fit.regress(hold(given.reset_index(drop=True))).value, expected)


def test_the_types_of_polars(frame, fit):
    table = pl.from_pandas(frame).cast({"day": pl.Date, "site": pl.Enum(list("hgfedcba"))})
    assert_holds(Observations.from_frame(table, MODES, "y"), ARRAY[::-1])
    by_date = Observations.from_frame(frame.assign(day=frame["day"].dt.date), MODES, "y")
    for observations in (fit.observations, by_date):
        np.testing.assert_array_equal(observations.positions(table), fit.observations.index)
    with pytest.raises(TypeError, match="collect"):
        fit.entries(table.lazy())


def test_long_serial_numbers_stay_apart_beside_an_empty_row():
    table = pl.DataFrame({"id": [2**60, 2**60 + 1, None], "x": [1, 1, None], "y": [1.0, 2.0, None]})
    assert Observations.from_frame(table, ["id", "x"], "y").shape == (2, 1)


def test_arrow_dates_are_plotted_as_dates(frame):
    table = frame.astype({"day": pd.ArrowDtype(pa.date32())})
    ax = tcbook.plot.factor(tcbook.complete(Observations.from_frame(table, MODES, "y"), 2), "day")
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), np.sort(frame["day"].unique()))


def coded(code, dtype=float, **attributes):
    return xr.DataArray(np.nan_to_num(ARRAY, nan=code).astype(dtype), attrs=attributes)


def lazily_masked():
    return da.ma.masked_equal(da.from_array(coded(-9).values, chunks=4), -9)


@pytest.mark.parametrize(
    "hold",
    [
        lazily_masked,
        lambda: list(lazily_masked()),
        lambda: xr.DataArray(lazily_masked()),
        lambda: coded(-9, _FillValue=-9),
        lambda: coded(-9, _FillValue=-9).chunk(4),
        lambda: coded(-9, _FillValue=-9).variable,
        lambda: list(coded(-9, missing_value="-9")),
        lambda: coded(-9, _FillValue=1e20, missing_value=[-8, -9]),
        lambda: pyttb.tensor(ARRAY),
        lambda: sparse.COO.from_numpy(ARRAY, fill_value=np.nan),
        lambda: sparse.GCXS.from_numpy(ARRAY, fill_value=np.nan),
        lambda: xr.DataArray(sparse.COO.from_numpy(ARRAY, fill_value=np.nan)),
    ],
)
def test_holes_stay_holes(hold):
    assert_holds(as_observations(hold()), ARRAY)


def test_a_code_in_another_precision_is_a_hole():
    assert_holds(as_observations(coded(-999.9, np.float32, missing_value=-999.9)), np.float32(ARRAY))


def test_packed_values_are_decoded_once():
    attributes = {"_FillValue": -32767, "scale_factor": 0.001, "add_offset": 2.0, "units": "K"}
    packed = xr.DataArray(
        np.nan_to_num((ARRAY - 2) * 1000, nan=-32767).round().astype("i2"), attrs=attributes
    )
    filled = tcbook.complete(packed, 2).impute()
    np.testing.assert_allclose(filled.where(~np.isnan(ARRAY)), ARRAY, atol=1e-9)
    assert filled.attrs == {"units": "K"}


def test_sparse_arrays_must_say_what_an_absent_cell_is():
    index = np.argwhere(~np.isnan(ARRAY))
    values = ARRAY[*index.T]
    for array in (
        sparse.COO(index.T, values, ARRAY.shape),
        pyttb.sptensor(index, values[:, None], ARRAY.shape),
    ):
        assert_holds(Observations.from_sparse(array), ARRAY)
        with pytest.raises(TypeError, match="zeros, or unknown"):
            tcbook.complete(array)
    with pytest.raises(TypeError, match="zeros, or unknown"):
        tcbook.complete(xr.DataArray(sparse.COO(index.T, values, ARRAY.shape)))


def test_a_model_is_not_data(fit):
    weights, factors = model = fit.to_tensorly()
    for other in (model, pyttb.ktensor(factors, weights)):
        with pytest.raises(TypeError, match=r"is a model.*to_tensor"):
            tcbook.complete(other)


def test_factors_go_to_the_backend_of_tensorly(fit, monkeypatch):
    class Native(np.ndarray):
        pass

    monkeypatch.setattr(tensorly, "tensor", lambda array: array.view(Native))
    weights, factors = fit.to_tensorly()
    assert {type(each) for each in (weights, *factors)} == {Native}

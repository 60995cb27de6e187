"""A label is never read as a position, an answer keeps its row, and no option is coerced."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import tcbook
from tcbook import Observations
from tcbook.simulate import Design

TRUTH = Design((8, 7, 6), 2, 0.8).draw(0)
MODES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(TRUTH.observations.index + 1, columns=MODES).assign(y=TRUTH.observations.values)


@pytest.fixture(scope="module")
def fit(frame):
    return tcbook.complete(Observations.from_frame(frame, MODES, "y"), 2)


def test_tables_hold_labels_and_plain_arrays_positions(fit):
    expected = fit.entries([[0, 1, 2]]).value
    for table in (pd.DataFrame, pl.DataFrame):
        assert fit.entries(table({"a": [1], "b": [2], "c": [3]})).value == expected


@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame[MODES].iloc[0],
        lambda frame: [frame[MODES].iloc[0]],
        lambda frame: tuple(frame[name][:3] for name in MODES),
        lambda frame: tuple(pl.from_pandas(frame[MODES][:3])),
        lambda frame: tuple(xr.DataArray(frame[name][:3]) for name in MODES),
    ],
)
def test_what_could_be_either_is_refused(frame, fit, query):
    with pytest.raises(TypeError, match="labels or positions"):
        fit.entries(query(frame))
    assert len(TRUTH.observations.positions(query(frame)))


def test_a_dict_is_refused_with_the_remedy(fit):
    with pytest.raises(TypeError, match=r"DataFrame.*'a', 'b', 'c'"):
        fit.entries({"a": 1, "b": 2, "c": 3})


def test_a_plotted_slice_is_not_guessed(fit):
    with pytest.raises(ValueError, match="label of one slice of a and the position of the one labelled 4"):
        tcbook.plot.tensor_slice(fit, {"a": 3})
    for place, title in [(3.0, "a = 3"), (8, "a = 8"), (0, "a = 1")]:
        assert tcbook.plot.tensor_slice(fit, {"a": place})[0].get_title() == title


def test_modes_named_by_numbers(frame, fit, tmp_path):
    renamed = frame.set_axis([2, 0, 1, "y"], axis=1)
    for data in (Observations.from_frame(renamed, [2, 0, 1], "y"), renamed.set_index([2, 0, 1])["y"]):
        tcbook.complete(data, 2).save(tmp_path / "fit.npz")
        other = tcbook.load(tmp_path / "fit.npz")
        for ask in (other.factor, other.slices, lambda mode, data=data: tcbook.complete(data, ordered=mode)):
            with pytest.raises(ValueError, match=r"name of one mode and the position of another.* is -3"):
                ask(2)
        np.testing.assert_array_equal(other.factor(-3).value, fit.factor("a").value)
    assert [ax.get_xlabel() for ax in tcbook.plot.factors(other)] == ["2", "0", "1"]
    assert other.regress(np.ones(8)).value.shape == (1, 2)
    assert Observations([[0, 0]], [1], (1, 1), mode_names=[0, 7]).mode_number(7) == 1


@pytest.mark.parametrize(
    "arrange",
    [lambda mine: mine, lambda mine: mine.set_index(MODES), lambda mine: mine.set_axis([0] * len(mine))],
)
@pytest.mark.parametrize("ask", ["entries", "prediction_interval"])
def test_answers_keep_their_rows(frame, fit, arrange, ask):
    chosen = frame[frame["y"] > 0][::-1]
    mine, expected = arrange(chosen), getattr(fit, ask)(chosen[MODES].to_numpy() - 1).to_frame()
    answer = getattr(fit, ask)(mine).to_frame()
    np.testing.assert_array_equal(mine.assign(low=answer["low"])["low"], expected["low"])
    assert answer.groupby("a").ngroups == 8


def test_a_column_of_coefficients_follows_its_index(frame, fit):
    mine = frame[5:20]
    assert fit.linear(mine["y"][::-1], mine).value == fit.linear(mine["y"].to_numpy(), mine).value


@pytest.mark.parametrize("flag", ["False", 2.0])
def test_flags_are_not_coerced(fit, flag):
    for call in (
        lambda: tcbook.complete(TRUTH.observations, progress=flag),
        lambda: tcbook.complete(TRUTH.observations, nonnegative=flag),
        lambda: tcbook.complete(TRUTH.observations, symmetric=flag),
        lambda: fit.weights().to_frame(simultaneous=flag),
        lambda: tcbook.plot.factor(fit, connect=flag),
        lambda: tcbook.plot.factor(fit, heat_map=flag),
    ):
        with pytest.raises((TypeError, ValueError), match=repr(flag)):
            call()


def test_the_summary_prints_numbers_as_people_write_them():
    values = 8.1e6 * np.random.default_rng(0).normal(1, 0.01, (3, 3, 6))
    values[0] += np.random.default_rng(1).normal(0, 4e5, (3, 6))
    facts = tcbook.complete(xr.DataArray(values, {"x": [1 / 3, 2 / 3, 1]}, list("xyz")), 1).summary().facts
    assert facts["size of the data"].startswith("8,100,000 ")
    assert facts["worst-fitting slices"].count("x 0.333 (") == 1

import io
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import same_color
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from scipy import stats

import tcbook
from tcbook import plot
from tcbook.estimate import Estimate

SHAPE = (14, 12, 10)
PRICES = [rf"$\bad{{{number}$ or \$" for number in range(SHAPE[0])]  # invalid as mathematics
DAYS = pd.date_range("2020-01-01", periods=SHAPE[1], tz="Asia/Tokyo")
WAVELENGTHS = np.array([400.0, 410, 430, 420, 450, 500, 520, 540, 560, 600])


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    with plt.rc_context():
        yield
    plt.close("all")


@pytest.fixture(scope="module")
def problem():
    """Noisy data of rank 2, and the cells to hide: a half at random, and all of slice 3."""
    rng = np.random.default_rng(0)
    truth = np.einsum("ir,jr,kr->ijk", *(rng.normal(size=(size, 2)) for size in SHAPE))
    hidden = rng.random(SHAPE) < 0.5
    hidden[3] = True
    return truth + rng.normal(0, 0.1, SHAPE), hidden


@pytest.fixture(scope="module")
def fit(problem):
    data, hidden = problem
    coordinates = {"$_$": PRICES, "day": DAYS, "nm": WAVELENGTHS}
    return tcbook.complete(xr.DataArray(np.where(hidden, np.nan, data), coordinates, list(coordinates)))


def texts(ax):
    return [text.get_text() for text in ax.findobj(Text)]


def dotted(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == ":" and len(line.get_xdata())]


def test_band_is_the_confidence_interval_along_sorted_labels(fit):
    ax = plot.factor(fit, "nm", components=[1], confidence_level=0.8, simultaneous=True)
    estimate = fit.factor("nm")
    low, high = (np.asarray(end)[:, 1] for end in estimate.confidence_interval(0.8, simultaneous=True))
    corners = {tuple(corner) for corner in ax.collections[0].get_paths()[0].vertices}
    assert corners == {*zip(WAVELENGTHS, low, strict=True), *zip(WAVELENGTHS, high, strict=True)}
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), np.sort(WAVELENGTHS))
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), estimate.value.sortby("nm")[:, 1])
    assert "unbounded interval" not in texts(ax)


def test_text_labels_get_bars_and_an_unobserved_slice_is_marked(fit):
    ax = plot.factor(fit.factor(0))
    low, high = map(np.asarray, fit.factor(0).confidence_interval())
    for column, bars in enumerate(ax.collections):
        ends = np.delete(np.column_stack([low[:, column], high[:, column]]), 3, axis=0)
        np.testing.assert_array_equal(np.array(bars.get_segments())[:, :, 1], ends)
    assert dotted(ax) == pytest.approx([2.85, 3.15])
    assert "unbounded interval" in texts(ax)


def test_many_components_get_no_legend_and_a_chosen_few_get_distinct_colours():
    plot.use_style()
    estimate = Estimate(np.random.default_rng(0).normal(size=(5, 23)), 0.1)
    crowded = plot.factor(estimate)
    assert crowded.get_legend() is None
    assert "23 components, too many to name; choose with components=" in texts(crowded)
    few = plot.factor(estimate, components=[0, 8])
    assert {"component 0", "component 8"} <= set(texts(few))
    assert not same_color(*(line.get_color() for line in few.lines))


@pytest.mark.parametrize(
    "labels",
    [range(438), pd.date_range("2024-03-01", periods=30), ["S", "RBD", "N", "S1", "S2", "S1 Trimer"]],
)
def test_ticks_do_not_overlap_on_narrow_axes(labels):
    data = xr.DataArray(np.ones((len(labels), 2, 2)), {"row": labels}, ["row", "y", "z"])
    figure, ax = plt.subplots(figsize=(3, 2))
    plot.factor(tcbook.complete(data, 1), ax=ax)
    figure.canvas.draw()
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticklabels() if low <= tick.get_position()[0] <= high]
    assert len(ticks) > 1
    # Slanted labels are parallel strips: turn the page so that they lie level, and compare their boxes.
    turn = Affine2D().rotate_deg(-ticks[0].get_rotation())
    boxes = []
    for tick in ticks:
        anchor = tick.get_transform().transform(tick.get_position())
        tick.set_rotation(0)
        boxes.append(tick.get_window_extent().translated(*turn.transform(anchor) - anchor))
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=1, max_size=7), st.booleans())
def test_every_interval_is_drawn_or_marked_unbounded(known, connect):
    known = np.array(known)
    estimate = Estimate(np.full((len(known), 1), 50.0), np.where(known, 1, np.inf)[:, None])
    ax = plot.factor(estimate, connect=connect)
    paths = [path.vertices[:, 0] for collection in ax.collections for path in collection.get_paths()]
    # A band over a single point has no width, and would be invisible.
    drawn = {x for path in paths if len(path) == 2 or np.ptp(path) > 0 for x in path}
    assert drawn == set(np.flatnonzero(known))
    assert dotted(ax) == list(np.flatnonzero(~known))
    assert ax.get_ylim()[0] > 40
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "draw",
    [
        lambda fit: plot.factor(fit, 0),
        lambda fit: plot.residuals(fit, 0),
        lambda fit: plot.tensor_slice(fit, {"day": 1})[0],
        lambda fit: plot.tensor_slice(fit, {0: PRICES[0]})[0],
        lambda fit: plot.qq([0.1, 0.2], label=PRICES[0]),
    ],
)
def test_labels_are_shown_as_they_were_written(fit, draw):
    plt.rcParams["svg.fonttype"] = "none"
    draw(fit).figure.savefig(picture := io.StringIO(), format="svg")
    assert f"{PRICES[0]}</text>" in picture.getvalue()


@pytest.mark.parametrize("connect", [True, False])
def test_dates_lie_on_a_date_axis_in_their_own_time_zone(fit, connect):
    ax = plot.factor(fit, "day", components=[0], connect=connect)
    ax.figure.canvas.draw()
    assert ax.lines[0].get_xdata()[0] == np.datetime64("2020-01-01")


def test_slice_shows_the_entries_and_the_half_widths(fit):
    _, given_axes = plt.subplots(1, 2)
    left, right = plot.tensor_slice(fit, {"nm": 430.0}, confidence_level=0.9, axes=given_axes)
    assert [left, right] == list(given_axes)
    entries = fit.entries()
    low, high = entries.confidence_interval(0.9)
    np.testing.assert_allclose(left.images[0].get_array().filled(np.nan), entries.value[:, :, 2])
    np.testing.assert_allclose(right.images[0].get_array().filled(np.inf), (high - low)[:, :, 2] / 2)
    assert right.get_title() == "half-width of the 90% interval\n(grey: unbounded)"


def test_rank_curve_shows_the_curve_and_the_choice(fit):
    errors, evidence = plot.rank_curve(fit)
    np.testing.assert_array_equal(errors.lines[0].get_ydata(), fit.rank_curve.training_error)
    assert "chosen rank, 2" in texts(errors)
    np.testing.assert_array_equal(evidence.lines[0].get_ydata(), fit.rank_curve.evidence)


def test_residuals_against_fitted_values_or_a_mode(fit):
    found = fit.residuals()
    points = plot.residuals(fit).lines[0].get_xydata()
    np.testing.assert_array_equal(points, np.column_stack([found.fitted, found.standardized]))
    by_mode = plot.residuals(fit, "nm").lines[0].get_xdata()
    np.testing.assert_array_equal(by_mode, WAVELENGTHS[fit.observations.index[:, 2]])


def test_calibration_counts_unbounded_intervals_as_misses(fit, problem):
    data, hidden = problem
    ax = plot.calibration(fit, np.nonzero(hidden), data[hidden])
    nominal, observed = ax.lines[0].get_data()
    unknown = data[3].size
    np.testing.assert_allclose(observed, nominal * (1 - unknown / hidden.sum()), atol=0.06)
    assert f"up to {unknown} of {hidden.sum()} unbounded, counted as misses" in texts(ax)

    whole = plot.calibration(fit, None, np.where(hidden, data, np.nan))
    np.testing.assert_array_equal(whole.lines[0].get_ydata(), observed)
    labelled = fit.impute().copy(data=np.where(hidden, data, np.nan))
    turned = plot.calibration(fit, None, labelled.T.sortby("nm"))
    np.testing.assert_array_equal(turned.lines[0].get_ydata(), observed)
    shifted = plot.calibration(fit, np.nonzero(hidden), data[hidden] + 100)
    assert not shifted.lines[0].get_ydata().any()


def test_qq_keeps_the_scale_and_the_extremes_and_counts_what_it_cannot_show():
    errors = 2 * stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    ax = plot.qq(np.append(np.random.default_rng(0).permutation(errors), [np.inf, np.nan]))
    normal, observed = ax.lines[0].get_data()
    np.testing.assert_allclose(observed, 2 * normal)
    assert (observed[0], observed[-1]) == (errors[0], errors[-1])
    assert len(normal) < 10_000
    assert "2 of 100,002 not finite, and not shown" in texts(ax)


def test_every_plot_draws_a_fit_that_found_nothing_on_the_axes_given():
    noise = np.random.default_rng(0).normal(size=SHAPE)
    empty = tcbook.complete(noise)
    assert empty.rank == 0
    figure, axes = plt.subplots(8)
    assert plot.factor(empty, ax=axes[0]) is axes[0]
    assert plot.residuals(empty, ax=axes[1]) is axes[1]
    assert plot.calibration(empty, None, -noise, ax=axes[2]) is axes[2]
    assert plot.qq(noise, ax=axes[3]) is axes[3]
    assert plot.rank_curve(empty, axes=axes[4:6]) == tuple(axes[4:6])
    assert plot.tensor_slice(empty, {0: 0}, axes=axes[6:]) == tuple(axes[6:])
    figure.canvas.draw()
    assert "no components" in texts(axes[0])
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize(
    ("draw", "complaint"),
    [
        (lambda fit: plot.factor(fit, "depth"), "no mode 'depth'"),
        (lambda fit: plot.factor(fit, components=[2]), "counted from 0"),
        (lambda fit: plot.factor(fit.weights()), r"shape \(size, rank\)"),
        (lambda fit: plot.factor(fit.factor(0), 1), "leave out mode"),
        (lambda fit: plot.factor(fit, confidence_level=95), "pass 0.95"),
        (lambda fit: plot.tensor_slice(fit, {}), "fix 1, not 0"),
        (lambda fit: plot.tensor_slice(fit, {"nm": 1.5}), "names no single slice of nm"),
        (lambda fit: plot.rank_curve(tcbook.complete(np.ones((3, 3, 3)), 1)), "was given its rank"),
        (lambda fit: plot.calibration(fit, [[0, 0, 0]], [1.0, 2.0]), "1 cells, but there are 2 values"),
        (lambda fit: plot.calibration(fit, [[0, 0, 0]], [np.nan]), "no held-out values"),
        (lambda fit: plot.calibration(fit, None, np.ones(SHAPE).T), r"need the shape \(14, 12, 10\)"),
        (lambda fit: plot.qq([np.nan]), "no finite errors"),
    ],
)
def test_a_bad_request_is_explained_and_opens_no_figure(fit, draw, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        draw(fit)
    assert not plt.get_fignums()


def test_the_style_is_opt_in_and_gives_opaque_figures():
    plt.rcdefaults()
    assert same_color(plot.qq([0.0]).lines[0].get_color(), "tab:blue")
    plt.rcParams["figure.facecolor"] = "none"
    plot.use_style()
    ax = plot.qq([0.0])
    assert same_color(ax.lines[0].get_color(), "#0072B2")
    assert ax.figure.get_facecolor() == (1, 1, 1, 1)


def test_every_category_that_fits_is_named_and_the_legend_is_off_the_data():
    names = [f"gene {number}" for number in range(30)]
    data = xr.DataArray(np.random.default_rng(0).normal(5, 1, (30, 4, 4)), {"dim_0": names})
    ax = plot.factor(tcbook.complete(data, 1), ax=plt.subplots(figsize=(7, 3))[1])
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == names
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)


def test_points_are_joined_only_along_an_ordered_mode():
    rng = np.random.default_rng(0)
    truth = np.einsum("i,j,k", rng.normal(size=12), np.sin(np.arange(30) / 4), rng.normal(size=10))
    data = rng.normal(truth, 0.1)
    for ordered, joined in (("auto", [False, True, False]), ((0,), [True, False, False])):
        axes = plot.factors(tcbook.complete(data, 1, ordered=ordered))
        assert [ax.lines[0].get_linestyle() == "-" for ax in axes] == joined
        assert [ax.get_legend() is not None for ax in axes] == [True, False, False]


def test_groups_get_colours_by_label(fit):
    groups = pd.Series(["_$a$"] * 5 + ["b"] * 9, PRICES)[::-1]
    ax = plot.factor(fit, components=[1], groups=groups)
    first = next(line for line in ax.lines if same_color(line.get_color(), "C0"))
    np.testing.assert_array_equal(first.get_ydata(), fit.factor(0).value[:5, 1])
    assert {r"_\$a\$", "b"} <= set(texts(ax))
    with pytest.raises(ValueError, match="up to 8 groups"):
        plot.factor(fit, groups=range(14))


def test_a_heat_map_shows_the_entries_and_marks_those_that_could_be_zero():
    ax = plot.factor(Estimate([[1.0, -2], [0.1, 3], [2, 2]], 0.2), heat_map=True)
    np.testing.assert_array_equal(ax.images[0].get_array(), [[1, 0.1, 2], [-2, 3, 2]])
    assert ax.images[0].get_clim() == (-3, 3) and ax.lines[0].get_xydata().tolist() == [[1, 0]]


def test_compared_ranks_show_a_negative_core_at_the_edge():
    found = tcbook.RankComparison(None, *np.array([[1, 2, 3], [3, 2, 1], [1, 0.9, -40], [1, 0.95, 0.3]]))
    _, core, _ = plot.compare_ranks(found)
    assert core.lines[1].get_xydata().tolist() == [[3, 0]] and dotted(core) == [2]

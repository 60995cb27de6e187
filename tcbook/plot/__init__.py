"""Plots of a fit and of its uncertainty. Each takes and returns Matplotlib axes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import special

from tcbook.data.alignment import in_cell_order, in_row_order, row_labels
from tcbook.data.modes import FIRST
from tcbook.data.optional import is_instance
from tcbook.data.values import check_values
from tcbook.plot import drawing
from tcbook.plot.components import compare_ranks, factor, factors

if TYPE_CHECKING:
    from tcbook.completion import Completion

__all__ = [
    "calibration",
    "compare_ranks",
    "factor",
    "factors",
    "qq",
    "rank_curve",
    "residuals",
    "slices",
    "tensor_slice",
    "use_style",
]

_MAX_SLICE_CELLS = 1_000_000
_MOST_NAMES = 10
_LEVELS = np.append(np.arange(1, 20) / 20, 0.99)


def use_style() -> None:
    """Set Matplotlib to the book's style, whose colours suit colour-blind readers.

    ``"C0"`` to ``"C7"`` become blue, vermilion, green, purple, orange, sky blue, black and yellow.
    A figure 7 inches wide fills the book's column.

    Examples
    --------
    >>> import matplotlib as mpl
    >>> with mpl.rc_context():
    ...     tcbook.plot.use_style()
    ...     print(mpl.colors.to_hex("C0"))
    #0072b2
    """
    mpl.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=drawing.COLORS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.dpi": 144,
            "figure.facecolor": "white",  # opaque, so that black text stays legible on a dark page
            "figure.figsize": (7.0, 3.5),
            "font.size": 10,
            "image.cmap": "viridis",
            "legend.fontsize": 9,
            "legend.frameon": False,
            "lines.linewidth": 1.6,
            "lines.markersize": 4.5,
        }
    )


def tensor_slice(
    fit: Completion,
    at: Mapping[Hashable, Any],
    *,
    confidence_level: float = 0.95,
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Plot a slice of the completed tensor beside the half-widths of its confidence intervals.

    Grey cells are those that the data do not determine.

    Parameters
    ----------
    fit : Completion
        The fit.
    at : mapping
        Fixes all modes but two, as in ``{0: 3}`` or ``{"gas": "ozone"}``. An integer is a position or a
        label, and is refused if it could be either.
    confidence_level : float, optional
        The level of the intervals.
    axes : pair of matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        Those of the values and of the half-widths.

    Examples
    --------
    .. plot::
       :alt: Two heat maps of ten by eight cells.

       >>> values, half_widths = tcbook.plot.tensor_slice(fit, {0: 3})
    """
    labels = fit.observations.labels
    fixed = {fit.observations.mode_number(mode): place for mode, place in at.items()}
    free = [mode for mode in range(len(labels.shape)) if mode not in fixed]
    if len(free) != 2:
        raise ValueError(f"A slice has two free modes, so fix {len(labels.shape) - 2}, not {len(fixed)}.")
    shape = tuple(labels.shape[mode] for mode in free)
    if math.prod(shape) > _MAX_SLICE_CELLS:
        raise ValueError(
            f"A slice of shape {shape} has more than {_MAX_SLICE_CELLS:,} cells, too many to draw. "
            "Ask for a part of it with fit.entries(index)."
        )
    index = np.empty((math.prod(shape), len(labels.shape)), dtype=np.int64)
    index[:, free] = np.indices(shape).reshape(2, -1).T
    for mode, place in fixed.items():
        index[:, mode] = drawing.position(labels, mode, place)
    estimate = fit.entries(index)
    low, high = map(np.asarray, estimate.confidence_interval(confidence_level))

    left, right = plt.subplots(1, 2)[1] if axes is None else axes
    title = ", ".join(f"{labels.name(mode)} = {labels.label(mode, index[0, mode])}" for mode in fixed)
    drawing.heat_map(left, np.reshape(np.asarray(estimate.value), shape), labels, free, "viridis")
    drawing.heat_map(right, (high - low).reshape(shape) / 2, labels, free, "magma")
    left.set_title(drawing.plain(title))
    key = "" if np.isfinite(high - low).all() else "\n(grey: unbounded)"
    right.set_title(f"half-width of the {100 * confidence_level:g}% interval{key}")
    right.set_ylabel("")
    right.tick_params(labelleft=False)
    return left, right


def rank_curve(fit: Completion, *, axes: Sequence[Axes] | None = None) -> tuple[Axes, Axes]:
    """Plot the errors at each rank tried, beside the evidence for each further component.

    Evidence is a component's gain over what noise alone gives; above 1 it counts. A triangle at the
    top edge marks an infinite value.

    Parameters
    ----------
    fit : Completion
        A fit that chose its own rank.
    axes : pair of matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        Those of the errors and of the evidence.

    Examples
    --------
    .. plot::
       :alt: The errors fall until rank 2, and the evidence drops below 1 at rank 3.

       >>> errors, evidence = tcbook.plot.rank_curve(fit)
    """
    curve = fit.rank_curve
    if curve is None:
        raise ValueError("This fit was given its rank, so it has no rank curve. Call complete(data).")
    left, right = plt.subplots(1, 2, sharex=True)[1] if axes is None else axes
    drawing.curve(left, curve.rank, curve.training_error, color="C0", marker="o", label="training")
    drawing.curve(left, curve.rank, curve.validation_error, color="C1", marker="s", label="validation")
    left.set_yscale("log" if np.min(curve.training_error) > 0 else "linear")
    left.set_ylabel("root mean squared error")
    right.set_yscale("symlog", linthresh=1)
    drawing.curve(right, curve.rank, curve.evidence, color="C2", marker="o")
    right.axhline(1, label="noise alone", **drawing.REFERENCE)
    right.set_ylim(bottom=np.min(curve.evidence, where=np.isfinite(curve.evidence), initial=0))
    right.set_ylabel("evidence for the component")
    for ax in (left, right):
        ax.axvline(fit.rank, color="grey", linestyle=":", label=f"chosen rank, {fit.rank}")
        ax.locator_params("x", integer=True)
        ax.set_xlabel("rank")
        ax.legend()
    return left, right


def residuals(fit: Completion, mode: Hashable = None, *, ax: Axes | None = None) -> Axes:
    """Plot the standardized leave-one-out residuals.

    Where the model fits, they form a level band, with 95% of them between the dashed lines.

    Parameters
    ----------
    fit : Completion
        The fit.
    mode : int or name, optional
        Plot them against the slices of this mode; by default against the fitted values.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    .. plot::
       :alt: A level band of points, mostly between two dashed lines.

       >>> ax = tcbook.plot.residuals(fit)
    """
    observations, found = fit.observations, fit.residuals()
    number = None if mode is None else observations.mode_number(mode)
    ax = ax or plt.subplots()[1]
    if number is None:
        x = found.fitted
        ax.set_xlabel("fitted value")
    else:
        rows, _ = drawing.place_rows(ax, observations.labels.for_factor(number, fit.rank))
        x = rows[observations.index[:, number]]
    finite = drawing.note_unplottable(ax, found.standardized)
    opacity = float(np.clip(20 / np.sqrt(len(x)), 0.15, 0.8))
    ax.plot(x[finite], found.standardized[finite], ".", markeredgewidth=0, alpha=opacity, rasterized=True)
    for edge in special.ndtri([0.025, 0.975]):
        ax.axhline(edge, **drawing.REFERENCE)
    ax.set_ylabel("standardized residual")
    return ax


def slices(fit: Completion, mode: Hashable = FIRST, *, ax: Axes | None = None) -> Axes:
    """Plot each slice's misfit against its leverage, and name those that stand out in either.

    High up are slices that the model does not describe. Far right are those that bend it their way, and so
    may fit well. The dashed lines mark 1.5 times the median misfit and twice the mean leverage.

    Parameters
    ----------
    fit : Completion
        The fit.
    mode : int or name, optional
        By default the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    .. plot::
       :alt: Ten points with a misfit near 1, of which those far right are named.

       >>> ax = tcbook.plot.slices(fit, 1)
    """
    number, labels = fit.observations.mode_number(mode), fit.observations.labels
    found = fit.slices(number)
    leverage, misfit = np.asarray(found.leverage), np.asarray(found.misfit)
    ax, finite = ax or plt.subplots(figsize=(5, 3.8))[1], np.isfinite(misfit)
    limits = 2 * leverage[finite].mean(), 1.5
    excess = np.where(finite, np.maximum(leverage / (limits[0] or 1), misfit / limits[1]), 0)
    ax.plot(leverage[excess <= 1], misfit[excess <= 1], "o", alpha=0.7, markeredgewidth=0)
    ax.plot(leverage[excess > 1], misfit[excess > 1], "D", color="C1")
    for place in np.argsort(-excess)[: min(int(np.sum(excess > 1)), _MOST_NAMES)]:
        name, point = drawing.plain(labels.label(number, place)), (leverage[place], misfit[place])
        ax.annotate(name, point, xytext=(4, 4), textcoords="offset points")
    ax.axvline(limits[0], **drawing.REFERENCE)
    ax.axhline(limits[1], **drawing.REFERENCE)
    ax.margins(0.1)
    ax.set(xlabel="leverage", ylabel="misfit, over the median", title=drawing.plain(labels.name(number)))
    return ax


def calibration(
    fit: Completion, index: Any, values: Any, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the share of held-out values inside their prediction intervals, against the share claimed.

    An unbounded interval does not count as covering, and the plot says how many there are.

    Parameters
    ----------
    fit : Completion
        A fit that has not seen the values.
    index : array_like or DataFrame
        The held-out cells, as for ``fit.entries``.
    values : array_like
        Their measurements. Missing ones are left out. With ``index=None``, a whole tensor.
    label : str, optional
        The curve's name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    .. plot::
       :alt: Points along the diagonal, from low to high levels.

       >>> data = truth.entries() + np.random.default_rng(0).normal(0, 0.1, (12, 10, 8))
       >>> hidden = np.random.default_rng(1).random(data.shape) < 0.3
       >>> trained = tcbook.complete(np.where(hidden, np.nan, data))
       >>> ax = tcbook.plot.calibration(trained, np.nonzero(hidden), data[hidden])
    """
    cells = fit.observations.positions(index)
    labels = fit.observations.labels
    if index is None and is_instance(values, "xarray", "DataArray") and labels.container != "array":
        values = in_cell_order(values, labels, "values", fill=np.nan)
    elif is_instance(values, "pandas", "Series"):
        values = in_row_order(values, row_labels(index), "values")
    measured = check_values(values, "held-out value {}".format).astype(float)
    if index is None and measured.ndim > 1 and measured.shape != labels.shape:
        raise ValueError(f"With no index, the values need the shape {labels.shape}, not {measured.shape}.")
    measured = measured.ravel()
    if len(measured) != len(cells):
        raise ValueError(f"The index lists {len(cells)} cells, but there are {len(measured)} values.")
    present = ~np.isnan(measured)
    if not present.any():
        raise ValueError("There are no held-out values to check the intervals against.")
    cells, measured = cells[present], measured[present]

    coverage, unbounded = [], 0
    for level in _LEVELS:
        low, high = map(np.asarray, fit.prediction_interval(cells, confidence_level=level))
        bounded = np.isfinite(high - low)
        coverage.append(np.mean(bounded & (low <= measured) & (measured <= high)))
        unbounded = max(unbounded, int(np.sum(~bounded)))

    ax = ax or plt.subplots(figsize=(4.5, 4))[1]
    drawing.against_diagonal(ax, _LEVELS, np.array(coverage), "o-", label)
    if unbounded:
        drawing.note(ax, f"up to {unbounded:,} of {len(cells):,} unbounded, counted as misses")
    ax.set(xlabel="nominal coverage", ylabel="observed coverage", xlim=(0, 1.02), ylim=(0, 1.02))
    return ax


def qq(errors: ArrayLike, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the quantiles of normalized errors against those of the standard normal.

    Nothing is rescaled: a slope above 1 says that the standard errors are too small.

    Parameters
    ----------
    errors : array_like
        Of any shape, each divided by its standard error. The plot counts those that are not finite.
    label : str, optional
        The points' name in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    .. plot::
       :alt: Points that follow the diagonal.

       >>> ax = tcbook.plot.qq(np.random.default_rng(0).normal(size=200))
    """
    numbers = check_values(errors, "error {}".format).ravel().astype(float)
    if not np.isfinite(numbers).any():
        raise ValueError("There are no finite errors to plot.")
    ax = ax or plt.subplots(figsize=(4.5, 4))[1]
    ordered = np.sort(numbers[drawing.note_unplottable(ax, numbers)])
    normal = special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    # One point in each thousandth of a standard deviation looks the same, and keeps the tails whole.
    shown = np.unique(np.round(normal, 3), return_index=True)[1]
    drawing.against_diagonal(ax, normal[shown], ordered[shown], ".", label)
    ax.set(xlabel="standard normal quantile", ylabel="quantile of the normalized errors")
    return ax

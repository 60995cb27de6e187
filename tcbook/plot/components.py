"""Plots of factors, and of how many components can be read."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from tcbook.comparison import CONSISTENT, RankComparison
from tcbook.completion import Completion
from tcbook.data.covariates import in_slice_order
from tcbook.data.modes import FIRST
from tcbook.data.values import check_flag
from tcbook.estimate import Estimate
from tcbook.infer.components import REPLICATED
from tcbook.plot import drawing

Array = np.ndarray
_MARKERS = "osD^vP<X"
_MOST_DOTS = 100  # more would merge into a line
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def factor(
    source: Completion | Estimate,
    mode: Hashable = None,
    *,
    components: Sequence[int] | None = None,
    connect: bool | None = None,
    groups: Any = None,
    heat_map: bool = False,
    confidence_level: float = 0.95,
    simultaneous: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the columns of a factor with their confidence intervals.

    A dotted vertical line marks an entry whose interval is unbounded. The legend stands beside the axes.

    Parameters
    ----------
    source : Completion or Estimate
        A fit, or an estimate of shape (size, rank) such as ``fit.project(new_data)``.
    mode : int or name, optional
        Which factor of a fit to plot; by default the first.
    components : sequence of int, optional
        The columns to plot, counted from 0; by default all. Up to eight are named in a legend.
    connect : bool, optional
        Draw curves with bands, or else points with bars. By default curves only along an ordered mode: one
        whose labels are dates or floats, or whose neighbours the fit finds alike.
    groups : array_like or Series, optional
        A group for each slice, up to eight. Colours then tell the groups, and markers the components.
    heat_map : bool, optional
        Draw the entries as colours. For up to 100 slices, a dot marks those whose interval holds zero.
    confidence_level, simultaneous : optional
        As for ``Estimate.confidence_interval``.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    .. plot::
       :alt: Twelve points with short bars, in two alternating colours.

       >>> ax = tcbook.plot.factor(fit, 0, components=[0], groups=["ill", "well"] * 6)
    """
    if isinstance(source, Estimate) and mode is not None:
        raise TypeError("An Estimate has no modes to choose from. Pass the fit, or leave out mode.")
    check_flag(heat_map, "heat_map")
    connect = None if connect is None else check_flag(connect, "connect")
    if groups is not None and (heat_map or connect):
        raise ValueError("Groups are shown as coloured points. Leave out groups, or heat_map and connect.")
    estimate = source if isinstance(source, Estimate) else source.factor(FIRST if mode is None else mode)
    value = np.asarray(estimate.value)
    if value.ndim != 2:
        raise ValueError(f"A factor has shape (size, rank), not {value.shape}. Try fit.factor(mode).")
    rank = value.shape[1]
    columns = list(range(rank) if components is None else components)
    if not set(columns) <= set(range(rank)):
        raise ValueError(f"The {rank} components are counted from 0, so there are not {columns}.")
    low, high = estimate.confidence_interval(confidence_level, simultaneous=simultaneous)
    series = np.array([value, low, high])[:, :, columns].transpose(2, 0, 1)
    members = None if groups is None else _members(groups, estimate)

    ax = ax or plt.subplots(layout="constrained")[1]
    if heat_map and columns:
        _heat_map(ax, estimate, series, columns)
        return ax
    x, on_a_scale = drawing.place_rows(ax, estimate._axes)
    if connect is None and members is None:
        connect = on_a_scale or (
            isinstance(source, Completion) and estimate._axes.dimensions[0] in source._ordered_modes
        )
    # Colours repeat, so a longer legend would tell nothing apart, and it would not fit.
    named = len(columns) <= len(drawing.COLORS)
    for turn, (column, (centre, bottom, top)) in enumerate(zip(columns, series, strict=True)):
        label, places = f"component {column}" if named else "_nolegend_", drawing.dodge(x, turn, len(columns))
        color, marker = f"C{column if rank <= len(drawing.COLORS) else turn}", _MARKERS[turn % len(_MARKERS)]
        if members is not None:
            for number, own in enumerate(members.values()):
                drawing.bars(
                    ax, places[own], centre[own], bottom[own], top[own], f"C{number}", "_nolegend_", marker
                )
            ax.plot([], [], marker, color="grey", markersize=3, label=label)
        elif connect:
            drawing.band(ax, x, centre, bottom, top, color, label)
        else:
            drawing.bars(ax, places, centre, bottom, top, color, label)
    if not np.isfinite(series).all():
        ax.plot([], [], ":", color="grey", label="unbounded interval")
    handles, names = ax.get_legend_handles_labels()
    for number, name in enumerate(members or ()):
        handles, names = [*handles, mpl.patches.Patch(color=f"C{number}")], [*names, drawing.plain(name)]
    if handles:
        ax.legend(handles, names, **_BESIDE)
    if not columns:
        drawing.note(ax, "no components")
    if not named:
        drawing.note(ax, f"{len(columns)} components, too many to name; choose with components=")
    ax.set_ylabel("factor entry")
    return ax


def _members(groups: Any, estimate: Estimate) -> dict[str, Array]:
    """Mark each group's slices, in the order in which the groups first appear."""
    lined_up = in_slice_order(groups, estimate._axes.labels, int(estimate._axes.dimensions[0]), "groups")
    names = np.array([str(each) for each in np.ravel(np.asarray(lined_up, dtype=object))])
    if len(distinct := dict.fromkeys(names.tolist())) > len(drawing.COLORS) or len(names) != len(lined_up):
        raise ValueError(
            f"groups must name one of up to {len(drawing.COLORS)} groups for each slice. Merge some."
        )
    return {name: names == name for name in distinct}


def _heat_map(ax: Axes, estimate: Estimate, series: Array, columns: list[int]) -> None:
    (value, low, high), axes = series.transpose(1, 0, 2), estimate._axes
    most = np.max(np.abs(value), where=np.isfinite(value), initial=1e-300)
    palette = mpl.colormaps["RdBu_r"].with_extremes(bad="0.75")
    image = ax.imshow(value, cmap=palette, vmin=-most, vmax=most, aspect="auto", interpolation="nearest")
    rows, places = np.nonzero((low <= 0) & (high >= 0) & (value.shape[1] <= _MOST_DOTS))
    ax.plot(places, rows, ".", color="0.3", markersize=2)
    ax.figure.colorbar(image, ax=ax, label="factor entry" + "\n(dot: could be 0)" * bool(len(rows)))
    ax.set_yticks(range(len(columns)), map(str, columns))
    ax.set_ylabel("component")
    labels, mode = axes.labels, int(axes.dimensions[0])
    is_text = (index := labels.indexes[mode]) is not None and index.dtype.kind not in "iufM"
    drawing.label_ticks(ax.xaxis, labels, mode, None if is_text else 8)


def factors(fit: Completion, *, axes: Sequence[Axes] | None = None, **options: Any) -> list[Axes]:
    """Plot the factor of every mode, one under another, with one legend. Symmetric modes share a plot.

    Parameters
    ----------
    fit : Completion
        The fit.
    axes : sequence of matplotlib.axes.Axes, optional
        Where to draw, one for each factor; by default a new figure.
    **options
        Passed to `factor`. ``groups`` is that of the first mode.

    Returns
    -------
    list of matplotlib.axes.Axes
        One for each factor.

    Examples
    --------
    .. plot::
       :alt: Three plots, one under another, of two components each.

       >>> axes = tcbook.plot.factors(fit)
    """
    modes, groups = [group[0] for group in fit.observations.groups], options.pop("groups", None)
    if axes is None:
        axes = list(
            plt.subplots(len(modes), figsize=(7, 1.9 * len(modes)), layout="constrained", squeeze=False)[
                1
            ].flat
        )
    if len(axes) != len(modes):
        raise ValueError(f"The fit has {len(modes)} factors, so give {len(modes)} axes, not {len(axes)}.")
    shown = []
    for ax, mode in zip(axes, modes, strict=True):
        factor(fit, mode, groups=groups if mode == 0 else None, ax=ax, **options)
        if legend := ax.get_legend():
            if (names := [text.get_text() for text in legend.get_texts()]) in shown:
                legend.remove()
            shown.append(names)
    return list(axes)


def compare_ranks(
    comparison: RankComparison, *, axes: Sequence[Axes] | None = None
) -> tuple[Axes, Axes, Axes]:
    """Plot the held-out error, the core consistency and the split-half congruence of each rank.

    The dashed lines mark what a rank must reach, and the dotted one the highest that does. A triangle at the
    lower edge marks a core consistency below 0.

    Parameters
    ----------
    comparison : RankComparison
        What `tcbook.compare_ranks` returned.
    axes : three matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        Those of the error, the core consistency and the congruence.

    Examples
    --------
    .. plot::
       :alt: Three plots over ranks 1 to 3, with a dotted line at rank 2.

       >>> axes = tcbook.plot.compare_ranks(tcbook.compare_ranks(fit.observations, [1, 2, 3]))
    """
    if not isinstance(comparison, RankComparison):
        raise TypeError("Pass the result of tcbook.compare_ranks(data, ranks).")
    error, core, halves = (
        plt.subplots(1, 3, figsize=(7, 2.6), sharex=True, layout="constrained")[1] if axes is None else axes
    )
    ranks, below = comparison.rank, comparison.core_consistency < 0
    error.plot(ranks, comparison.held_out_error, "o-")
    core.plot(ranks, np.maximum(comparison.core_consistency, 0), "o-", markevery=(~below).tolist())
    core.plot(ranks[below], np.zeros(below.sum()), "v", color="C0")
    halves.plot(ranks, comparison.congruence, "o-")
    for ax, least in ((core, CONSISTENT), (halves, REPLICATED)):
        ax.axhline(least, **drawing.REFERENCE)
        ax.set_ylim(-0.05, 1.05)
    for ax, title in (
        (error, "held-out error"),
        (core, "core consistency"),
        (halves, "split-half congruence"),
    ):
        ax.set(xlabel="rank", title=title)
        ax.locator_params("x", integer=True)
        if comparison.suggested:
            ax.axvline(comparison.suggested, color="grey", linestyle=":")
    return error, core, halves

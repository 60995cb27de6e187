"""Plots of factors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from tcbook.estimate import Estimate
from tcbook.plot import drawing

if TYPE_CHECKING:
    from tcbook.completion import Completion


def factor(
    source: Completion | Estimate,
    mode: Hashable = None,
    *,
    components: Sequence[int] | None = None,
    connect: bool | None = None,
    confidence_level: float = 0.95,
    simultaneous: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot the columns of a factor with their confidence intervals.

    A dotted vertical line marks an entry whose interval is unbounded.

    Parameters
    ----------
    source : Completion or Estimate
        A fit, or an estimate of shape (size, rank) such as ``fit.project(new_data)``.
    mode : int or name, optional
        Which factor of a fit to plot; by default the first.
    components : sequence of int, optional
        The columns to plot, counted from 0; by default all. Up to eight are named in a legend.
    connect : bool, optional
        Draw curves with bands, or else points with bars. By default points where the labels are
        neither numbers nor dates.
    confidence_level, simultaneous : optional
        As for ``Estimate.confidence_interval``.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Examples
    --------
    >>> import numpy as np, tcbook
    >>> data = np.random.default_rng(0).normal(5, 0.1, (8, 7, 6))
    >>> tcbook.plot.factor(tcbook.complete(data, 1), 2).get_xlabel()
    'mode_2'
    """
    if isinstance(source, Estimate) and mode is not None:
        raise TypeError("An Estimate has no modes to choose from. Pass the fit, or leave out mode.")
    estimate = source if isinstance(source, Estimate) else source.factor(0 if mode is None else mode)
    value = np.asarray(estimate.value)
    if value.ndim != 2:
        raise ValueError(f"A factor has shape (size, rank), not {value.shape}. Try fit.factor(mode).")
    rank = value.shape[1]
    columns = list(range(rank) if components is None else components)
    if not set(columns) <= set(range(rank)):
        raise ValueError(f"The {rank} components are counted from 0, so there are not {columns}.")
    low, high = map(np.asarray, estimate.confidence_interval(confidence_level, simultaneous=simultaneous))

    # In a figure of its own there is room for the legend beside the data.
    legend: dict[str, Any] = {"frameon": True} if ax else {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax = ax or plt.subplots()[1]
    x, ordered = drawing.place_rows(ax, estimate._axes)
    # Colours repeat, so a longer legend would tell nothing apart, and it would not fit.
    named = len(columns) <= len(drawing.COLORS)
    for turn, column in enumerate(columns):
        label = f"component {column}" if named else "_nolegend_"
        color = f"C{column if rank <= len(drawing.COLORS) else turn}"
        series = value[:, column], low[:, column], high[:, column], color, label
        if ordered if connect is None else connect:
            drawing.band(ax, x, *series)
        else:
            drawing.bars(ax, drawing.dodge(x, turn, len(columns)), *series)
    if not np.isfinite(high - low)[:, columns].all():
        ax.plot([], [], ":", color="grey", label="unbounded interval")
    if not columns:
        drawing.note(ax, "no components")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(**legend)
    if not named:
        drawing.note(ax, f"{len(columns)} components, too many to name; choose with components=")
    ax.set_ylabel("factor entry")
    return ax

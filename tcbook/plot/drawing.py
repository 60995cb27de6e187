"""The marks that `tcbook.plot` is drawn with: labels stay text, and what is unbounded stays visible."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tcbook.data import labels as labelling
from tcbook.data.labels import Labels

# Okabe and Ito's palette, with its pale yellow last.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442"]
REFERENCE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}


def plain(text: str) -> str:
    """Keep Matplotlib from reading what stands between two dollar signs as mathematics."""
    return text.replace("$", r"\$")


def note(ax: Axes, text: str) -> None:
    """Write a remark in the lower right corner, above any earlier ones."""
    ax.annotate(
        text,
        (1, 0),
        xycoords="axes fraction",
        xytext=(-4, 5 + 13 * len(ax.texts)),
        textcoords="offset points",
        horizontalalignment="right",
        fontsize="small",
        bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.8, "pad": 1},
    )


def note_unplottable(ax: Axes, values: NDArray) -> NDArray[np.bool_]:
    """Return where `values` are finite, and say on the plot how many are not."""
    finite = np.isfinite(values)
    if not finite.all():
        note(ax, f"{np.sum(~finite):,} of {len(values):,} not finite, and not shown")
    return finite


def position(labels: Labels, mode: int, place: Any) -> int:
    """Return the position of a slice given by position or by label."""
    index, name, size = labels.indexes[mode], labels.name(mode), labels.shape[mode]
    found = index.get_loc(place) if index is not None and place in index else None
    if isinstance(place, Integral) and 0 <= int(place) < size:
        if found is not None and not np.array_equal(found, int(place)):
            raise ValueError(
                f"{place} is the label of one slice of {name} and the position of the one labelled "
                f"{labels.label(mode, int(place))}. Write the label as a float, such as {place}.0."
            )
        return int(place)
    if not isinstance(found, Integral):
        raise ValueError(
            f"{place!r} names no single slice of {name}. Give a label, or a position from 0 to {size - 1}."
        )
    return int(found)


def label_ticks(axis: Axis, labels: Labels, mode: int, most: int | None = None) -> None:
    """Name an axis that counts a mode's slices, and label up to ``most`` of them, or else all that fit."""
    size, box, level = labels.shape[mode], axis.axes.bbox, axis is axis.axes.xaxis
    # In heights of the font. A layout engine may yet take some of the room.
    room = 0.85 * 72 * (box.width if level else box.height) / axis.axes.figure.dpi / mpl.rcParams["font.size"]
    positions = list(range(0, size, math.ceil(size / max(room, 1))))
    if most is not None:
        ticks = MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]).tick_values(0, size - 1)
        positions = [int(tick) for tick in ticks if 0 <= tick < size]
    texts, slant = [plain(labels.label(mode, tick)) for tick in positions], dict[str, Any]()
    if level and 0.6 * max(map(len, texts)) * len(texts) > room:  # a character's width
        slant = {"rotation": 45, "horizontalalignment": "right", "rotation_mode": "anchor"}
        slant = slant if 1.5 * len(texts) < room else {"rotation": 90}
    axis.set_ticks(positions, texts, **slant)
    axis.set_label_text(plain(labels.name(mode)))


def place_rows(ax: Axes, dimensions: labelling.Axes) -> tuple[NDArray, bool]:
    """Lay a result's rows along the x axis. Return their places, and whether those are times or measures."""
    labels, mode = dimensions.labels, dimensions.dimensions[0]
    positions = np.arange(dimensions.shape[0])
    ax.set_xlabel(plain(mode if isinstance(mode, str) else labels.name(mode)))
    if isinstance(mode, str) or (index := labels.indexes[mode]) is None:
        ax.locator_params("x", integer=True)
        return positions, False
    if index.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        import pandas as pd

        return pd.DatetimeIndex(index).tz_localize(None).to_numpy(), True
    if index.dtype.kind in "iuf":
        return index.to_numpy(float), index.dtype.kind == "f"
    label_ticks(ax.xaxis, labels, mode)
    return positions, False


def dodge(x: NDArray, turn: int, count: int) -> NDArray:
    """Shift one of `count` series sideways, so that their bars do not hide each other."""
    gaps = np.diff(np.unique(x))
    return x + gaps.min() * (0.6 * (turn - (count - 1) / 2) / count) if len(gaps) else x


def bars(
    ax: Axes,
    x: NDArray,
    value: NDArray,
    low: NDArray,
    high: NDArray,
    color: str,
    label: str,
    marker: str = "o",
) -> None:
    """Draw points with their intervals. An unbounded one is dotted, and spans the plot."""
    bounded = np.isfinite(high - low)
    ax.plot(x, value, marker, color=color, markersize=3, label=label)
    ax.vlines(x[bounded], low[bounded], high[bounded], color=color)
    spanning: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "linestyle": ":", "linewidth": 1}
    for place in x[~bounded]:
        ax.plot([place, place], [0, 1], color=color, scaley=False, **spanning)


def band(ax: Axes, x: NDArray, value: NDArray, low: NDArray, high: NDArray, color: str, label: str) -> None:
    """Draw a curve in its band, with bars where a band cannot show the interval."""
    order = np.argsort(x)
    x, value, low, high = x[order], value[order], low[order], high[order]
    bounded = np.isfinite(high - low)
    ax.plot(x, value, color=color, linewidth=1.2, label=label)
    ax.fill_between(x, low, high, where=bounded.tolist(), color=color, alpha=0.3, linewidth=0)
    padded = np.pad(bounded, 1)
    apart = ~(bounded & (padded[:-2] | padded[2:]))
    if apart.any():
        bars(ax, x[apart], value[apart], low[apart], high[apart], color, "_nolegend_")


def curve(ax: Axes, x: NDArray, y: NDArray, **style: Any) -> None:
    """Draw a curve, with a triangle at the top edge where it is infinite."""
    ax.plot(x, y, **style)
    if len(beyond := x[np.isposinf(y)]):
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False, "scaley": False}
        ax.plot(beyond, np.ones(len(beyond)), "^", color=style["color"], **edge)


def against_diagonal(ax: Axes, x: NDArray, y: NDArray, marks: str, label: str | None) -> None:
    """Draw what was observed against what was expected, with the line where they agree."""
    ax.plot(x, y, marks, label=label and plain(label))
    ax.axline((0, 0), slope=1, **REFERENCE)
    if label:
        ax.legend(loc="upper left")


def heat_map(ax: Axes, cells: NDArray, labels: Labels, modes: Sequence[int], colors: str) -> None:
    """Draw a matrix whose rows and columns are two modes, in grey where it is not finite."""
    palette = mpl.colormaps[colors].with_extremes(bad="0.75")
    image = ax.imshow(cells, cmap=palette, aspect="auto", interpolation="nearest")
    if np.isfinite(cells).any():
        ax.figure.colorbar(image, ax=ax)
    label_ticks(ax.yaxis, labels, modes[0], most=12)
    label_ticks(ax.xaxis, labels, modes[1], most=5)

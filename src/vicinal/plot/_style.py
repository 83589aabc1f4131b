"""The colours, markers and labels that the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.legend import Legend
from numpy.typing import NDArray

from vicinal._io.names import printable

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, RED = "#0072B2", "#E69F00", "#D55E00"
_COLORS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", RED, "#F0E442")
GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 1, "linestyle": "--", "zorder": 0}
# Eight markers against seven colours give 56 different pairs.
_MARKERS = "os^DvP<X"
_MAX_CLASSES = len(_COLORS) * len(_MARKERS)
_LEGEND_ROWS = 20
_MAX_SHAPES = 5000  # An SVG or PDF file with more is slow to write and to open.
_LARGEST_POINT = 40
_SMALLEST_EDGED = 10  # A white edge would hide a smaller point.
_LONGEST_NAME = 48


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the caller's axes, or those of a new figure with room for a legend."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def color(index: int) -> str:
    """Return the colour of the class or line at this index."""
    return _COLORS[index % len(_COLORS)]


def marker(index: int) -> str:
    """Return the marker of the class or line at this index."""
    return _MARKERS[index % len(_MARKERS)]


def literal(name: object, longest: int = _LONGEST_NAME) -> str:
    """Return a name, cut short if need be, that Matplotlib will not parse or hide."""
    text = printable(name)
    text = (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")
    # Legends leave out the labels that start with an underscore.
    return f" {text}" if text.startswith("_") else text


def class_codes(y: Any, n_rows: int, known: Any = ()) -> tuple[NDArray[np.intp], pd.Index]:
    """Return each row's place among the classes, and those: the labels in `y` or `known`."""
    if np.shape(y) != (n_rows,):
        raise ValueError(f"y must hold one label for each of {n_rows} rows; got {np.shape(y)}.")
    codes, labels = pd.factorize(pd.Series(y).to_numpy())
    if (codes < 0).any():
        raise ValueError(f"y has a gap in row {codes.argmin()}: draw only rows with a label.")
    classes = pd.Index([*labels, *known]).unique()
    if len(classes) > _MAX_CLASSES:
        raise ValueError(f"A picture can show {_MAX_CLASSES} classes, not {len(classes)}.")
    classes = classes.sort_values()
    return classes.get_indexer(pd.Index(labels))[codes], classes


def draw_classes(
    ax: Axes, points: NDArray[Any], codes: NDArray[np.intp], classes: pd.Index
) -> None:
    """Scatter the points, in a style for each of the classes."""
    for index, label in enumerate(classes):
        style = {"color": color(index), "marker": marker(index), "label": literal(label)}
        scatter(ax, points[codes == index], len(points), edgecolors="white", **style)


def scatter(ax: Axes, points: NDArray[Any], n_drawn: int, **style: Any) -> None:
    """Draw some of a picture's `n_drawn` points: smaller, and as pixels, if those are many."""
    size, rasterized = np.clip(6000 / n_drawn, 3, _LARGEST_POINT), n_drawn > _MAX_SHAPES
    x, y = points.T
    edge = size / 100 if size >= _SMALLEST_EDGED else 0
    ax.scatter(x, y, size, linewidths=edge, rasterized=rasterized, **style)


def bar_axes(ax: Axes, names: list[str]) -> Axes:
    """Lay out a row for each name, from the top down. The names have been through `literal`."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(ax: Axes, x_name: object, y_name: object) -> Axes:
    """Name the axes, and put a legend beside them where it hides no data."""
    ax.set_xlabel(literal(x_name))
    ax.set_ylabel(literal(y_name))
    n_entries = len(ax.get_legend_handles_labels()[1])
    n_columns = -(-n_entries // _LEGEND_ROWS)
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=n_columns)
    enlarge_samples(legend)
    return ax


def enlarge_samples(legend: Legend) -> None:
    """Show a legend's points at full size, however small they are in the picture."""
    for sample in legend.legend_handles:
        if isinstance(sample, PathCollection):
            sample.set_sizes(np.maximum(sample.get_sizes(), _LARGEST_POINT))

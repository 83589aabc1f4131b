"""The colours, markers and labels that the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, RED = "#0072B2", "#E69F00", "#D55E00"
_COLORS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", RED, "#F0E442")
# Eight markers against seven colours give 56 different pairs.
_MARKERS = "os^DvP<X"
MAX_CLASSES = len(_COLORS) * len(_MARKERS)
_LEGEND_ROWS = 20


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the caller's axes, or those of a new figure with room for a legend."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def color(index: int) -> str:
    """Return the colour of the class or line at this index."""
    return _COLORS[index % len(_COLORS)]


def marker(index: int) -> str:
    """Return the marker of the class or line at this index."""
    return _MARKERS[index % len(_MARKERS)]


def literal(name: object) -> str:
    """Return a name that Matplotlib will show as it is, and not parse or hide."""
    text = str(name).replace("$", r"\$")
    # Legends leave out the labels that start with an underscore.
    return f" {text}" if text.startswith("_") else text


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """Return one class label for each row, of few enough classes to tell apart."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise ValueError(f"y must hold one label for each of {n_rows} rows; got {labels.shape}.")
    n_classes = len(np.unique(labels))
    if n_classes > MAX_CLASSES:
        raise ValueError(f"A picture can show {MAX_CLASSES} classes, but y has {n_classes}.")
    return labels


def draw_classes(
    ax: Axes, points: NDArray[Any], labels: NDArray[Any], classes: NDArray[Any]
) -> None:
    """Scatter the points, in a style for each of the classes."""
    size = np.clip(6000 / len(points), 6, 40)
    for index, label in enumerate(classes):
        x, y = points[labels == label].T
        style: dict[str, Any] = {"color": color(index), "marker": marker(index)}
        ax.scatter(x, y, size, edgecolors="white", linewidths=0.4, label=literal(label), **style)


def label(ax: Axes, x_name: object, y_name: object) -> Axes:
    """Name the axes, and put a legend beside them where it hides no data."""
    ax.set_xlabel(literal(x_name))
    ax.set_ylabel(literal(y_name))
    n_entries = len(ax.get_legend_handles_labels()[1])
    n_columns = -(-n_entries // _LEGEND_ROWS)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=n_columns)
    return ax

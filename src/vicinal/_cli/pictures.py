"""The pictures behind ``--plot``. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vicinal._cli.terminal import spell
from vicinal._tables.writing import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")
_MOST_BARS = 30
_MOST_COLOURS = 6
_LONGEST_NAME = 48


@contextlib.contextmanager
def figure_for(path: str) -> Iterator[Figure]:
    """Yield an empty figure, and save it if all goes well."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise ValueError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    from matplotlib.figure import Figure

    with replacing(path) as stream:
        figure = Figure(layout="constrained")
        yield figure
        figure.savefig(stream, format=kind, dpi=150)


def draw_weights(figure: Figure, weights: dict[str, float], target: str) -> None:
    """Draw a bar for each of the heaviest columns."""
    from vicinal.plot._style import BLUE

    heaviest = pd.Series(weights).sort_values(ascending=False, kind="stable")[:_MOST_BARS]
    axes = _bar_axes(figure, list(heaviest.index), f"What predicts {target}")
    axes.bar_label(axes.barh(range(len(heaviest)), heaviest, color=BLUE), fmt="%.2f", padding=3)
    axes.set(xlim=(0, 1.1), xlabel="weight in the distance" + _of(len(weights), "heaviest"))


def draw_neighbours(
    figure: Figure, neighbours: pd.DataFrame, shares: pd.DataFrame, title: str
) -> None:
    """Draw each neighbour's distance as a bar, divided among the columns that make it up."""
    from vicinal.plot._style import color

    nearest = neighbours[:_MOST_BARS]
    pairs = zip(nearest["row"], nearest["label"], strict=True)
    axes = _bar_axes(figure, [f"row {row}: {spell(label)}" for row, label in pairs], title)
    lengths = shares[:_MOST_BARS].mul(nearest["distance"], axis=0)
    totals = lengths.sum().sort_values(ascending=False, kind="stable")
    order = totals.index[totals > 0]
    parts = [(name, lengths[name], color(i)) for i, name in enumerate(order[:_MOST_COLOURS])]
    if len(order) > _MOST_COLOURS:
        parts.append(("other columns", lengths[order[_MOST_COLOURS:]].sum(axis=1), "0.7"))
    left = np.zeros(len(nearest))
    for name, length, fill in parts:
        axes.barh(range(len(left)), length, left=left, color=fill, ec="white", label=_text(name))
        left = left + length
    if parts:
        figure.legend(loc="outside right center", frameon=False)
    axes.set_xlim(0, 1.03 * left.max() or 1)
    axes.set_xlabel("distance, by column" + _of(len(neighbours), "nearest"))


def _bar_axes(figure: Figure, names: list[str], title: str) -> Axes:
    figure.set_size_inches(9, 1.6 + 0.28 * len(names))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), list(map(_text, names)))
    axes.set(ylim=(len(names) - 0.4, -0.6), title=_text(title, 2 * _LONGEST_NAME))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _of(count: int, which: str) -> str:
    return f" (the {_MOST_BARS} {which} of {count})" if count > _MOST_BARS else ""


def _text(name: str, longest: int = _LONGEST_NAME) -> str:
    from vicinal.plot._style import literal

    text = spell(name)
    return literal(text if len(text) <= longest else text[: longest - 1] + "…")

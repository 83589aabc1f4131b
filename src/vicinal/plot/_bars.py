"""The bar charts of a table model, which the command line draws for ``--plot``."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vicinal._tables.report import by_importance, spell_number
from vicinal._tables.summary import Summary
from vicinal.plot._style import BLUE, color, literal

_MOST_BARS = 30
_MOST_COLOURS = 6
_LONGEST_TITLE = 96


def draw_importance(figure: Figure, summary: Summary) -> None:
    """Draw a bar for each of the most important columns; without a score, for the heaviest."""
    columns = by_importance(summary.columns.query("read_as != 'left out'"))
    loss = summary.metric if summary.classes is None else "Brier score"
    measure, meaning = "importance", f"rise in the held-out {loss} when the column is shuffled"
    if columns["importance"].isna().all():
        measure, meaning = "weight", "weight in the distance"
        columns = columns.sort_values("weight", ascending=False, kind="stable")
    bars = columns[measure][:_MOST_BARS].fillna(0)
    axes = _bar_axes(figure, list(bars.index), f"What predicts {summary.target}")
    labels = [spell_number(length, 3) for length in bars]
    axes.bar_label(axes.barh(range(len(bars)), bars, color=BLUE), labels, padding=3)
    axes.set(xlim=(0, 1.12 * bars.max() or 1), xlabel=meaning + _of(len(columns), "first"))


def draw_neighbours(
    figure: Figure, neighbours: pd.DataFrame, shares: pd.DataFrame, title: str
) -> None:
    """Draw each neighbour's distance as a bar, divided among the columns that make it up."""
    nearest = neighbours[:_MOST_BARS]
    pairs = zip(nearest["row"], nearest["label"], strict=True)
    axes = _bar_axes(figure, [f"row {row}: {label}" for row, label in pairs], title)
    lengths = shares[:_MOST_BARS].mul(nearest["distance"], axis=0)
    totals = lengths.sum().sort_values(ascending=False, kind="stable")
    order = totals.index[totals > 0]
    parts = [(name, lengths[name], color(i)) for i, name in enumerate(order[:_MOST_COLOURS])]
    if len(order) > _MOST_COLOURS:
        parts.append(("other columns", lengths[order[_MOST_COLOURS:]].sum(axis=1), "0.7"))
    left = np.zeros(len(nearest))
    for name, length, fill in parts:
        axes.barh(range(len(left)), length, left=left, color=fill, ec="white", label=literal(name))
        left = left + length
    if parts:
        figure.legend(loc="outside right center", frameon=False)
    axes.set_xlim(0, 1.03 * left.max() or 1)
    axes.set_xlabel("distance, by column" + _of(len(neighbours), "nearest"))


def _bar_axes(figure: Figure, names: list[str], title: str) -> Axes:
    figure.set_size_inches(9, 1.6 + 0.28 * len(names))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), list(map(literal, names)))
    axes.set(ylim=(len(names) - 0.4, -0.6), title=literal(title, _LONGEST_TITLE))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _of(count: int, which: str) -> str:
    return f" (the {_MOST_BARS} {which} of {count})" if count > _MOST_BARS else ""

"""The neighbours behind one prediction of a table model, which ``vicinal explain --plot`` draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vicinal._io.names import key
from vicinal._tables.explanation import Explanation
from vicinal._tables.report import spell_number
from vicinal.plot import _style

_MAX_NEIGHBORS = 20
_MAX_COLORS = 6
_LONGEST_TITLE = 96
_LONGEST_CELL = 28
_GREY = "0.7"
_OWN: dict[str, Any] = {"marker": "o", "color": "black", "mfc": "white", "ls": "", "zorder": 3}
_ADJUSTED: dict[str, Any] = {"marker": "D", "color": "black", "ms": 5, "ls": "", "zorder": 3}


def draw_explanation(figure: Figure, explanation: Explanation, title: str) -> None:
    """Draw how the neighbours were adjusted and added up; for a plain vote, how they differ."""
    figure.suptitle(_style.literal(title, _LONGEST_TITLE))
    if explanation.adjustments is None:
        _draw_distances(figure, explanation)
    else:
        _draw_adjustments(figure, explanation, explanation.adjustments)


def _draw_distances(figure: Figure, explanation: Explanation) -> None:
    """Draw each neighbour's distance as a bar, divided among the columns that make it up."""
    names = _names(explanation)
    figure.set_size_inches(9, 1.6 + 0.28 * len(names))
    axes = _style.bar_axes(figure.subplots(), names)
    lengths = explanation.shares.mul(explanation.neighbors["distance"], axis=0)[: len(names)]
    left = np.zeros(len(names))
    for name, length, fill in _largest(lengths, lengths.sum()):
        axes.barh(range(len(names)), length, left=left, color=fill, ec="white", label=name)
        left = left + length.to_numpy()
    if left.any():
        figure.legend(loc="outside right center", frameon=False)
    axes.set_xlim(0, 1.03 * left.max() or 1)
    axes.set_xlabel("distance, by column" + _which(explanation))


def _draw_adjustments(figure: Figure, explanation: Explanation, adjustments: pd.DataFrame) -> None:
    names, votes = _names(explanation), explanation.neighbors["vote"]
    parts = list(_largest(adjustments, adjustments.abs().mul(votes, axis=0).sum()))
    heights = [len(parts) + 3, len(names)]
    figure.set_size_inches(10, 2.6 + 0.28 * sum(heights))
    total, each = figure.subplots(2, 1, height_ratios=heights)
    _draw_sum(total, explanation, parts)
    _draw_each(_style.bar_axes(each, names), explanation, parts)
    figure.legend(*each.get_legend_handles_labels(), loc="outside right center", frameon=False)


def _draw_sum(axes: Axes, explanation: Explanation, parts: list[Any]) -> None:
    """Draw the steps from the neighbours' own mean to the prediction."""
    values, votes = explanation.values, explanation.neighbors["vote"]
    start, end = (values["target"] * votes).sum() / votes.sum(), values["prediction"].iloc[0]
    steps = [(name, (change * votes).sum(), fill) for name, change, fill in parts]
    share = values["trend_share"].iloc[0]
    if share:
        steps.append(
            (
                f"the trend, with {share:.0%} of the vote",
                share * (values["trend"].iloc[0] - start),
                "0.4",
            )
        )
    names = ["the neighbours as they are", *(name for name, _, _ in steps), "prediction"]
    _style.bar_axes(axes, names)
    left = start
    for place, (_, change, fill) in enumerate(steps, 1):
        axes.barh(place, change, 0.7, left, color=fill)
        _write(axes, max(left, left + change), place, _spelled(change, "+"))
        left += change
    for place, value, style in [(0, start, _OWN), (len(names) - 1, end, _ADJUSTED)]:
        axes.plot(value, place, **style)
        _write(axes, value, place, _spelled(value))
    axes.axvline(end, **_style.GUIDE)
    axes.use_sticky_edges = False
    axes.margins(x=0.15)
    axes.set_xlabel(_style.literal(explanation.quantity, _LONGEST_TITLE))


def _draw_each(axes: Axes, explanation: Explanation, parts: list[Any]) -> None:
    """Draw each neighbour's own target, with what raises it to the right and lowers it left."""
    values = explanation.values[:_MAX_NEIGHBORS]
    places, own = np.arange(len(values)), values["target"].to_numpy(float)
    low, high = own.copy(), own.copy()
    axes.plot(own, places, label="own target", **_OWN)
    axes.plot(values["adjusted"], places, label="adjusted", **_ADJUSTED)
    for name, change, fill in parts:
        change = change[:_MAX_NEIGHBORS].to_numpy()
        axes.barh(places, change, 0.6, np.where(change < 0, low, high), color=fill, label=name)
        low, high = low + change.clip(max=0), high + change.clip(min=0)
    axes.axvline(values["prediction"].iloc[0], label="prediction", **_style.GUIDE)
    axes.use_sticky_edges = False
    axes.margins(x=0.03)
    axes.set_xlabel("each neighbour, adjusted by column" + _which(explanation))


def _largest(table: pd.DataFrame, sizes: pd.Series) -> Iterator[tuple[str, pd.Series, str]]:
    """Yield the name, values and colour of the largest few columns, and then of the rest."""
    order = sizes[sizes > 1e-12 * sizes.max()].sort_values(ascending=False, kind="stable").index
    for index, name in enumerate(order[:_MAX_COLORS]):
        yield _style.literal(name), table[name], _style.color(index)
    if len(order) > _MAX_COLORS:
        yield "all else", table[order[_MAX_COLORS:]].sum(axis=1), _GREY


def _names(explanation: Explanation) -> list[str]:
    """Name each neighbour that is drawn by its identifier or row, its target and its vote."""
    identifiers, names = explanation.identifiers, []
    shown = explanation.neighbors[["row", "label", "vote"]][:_MAX_NEIGHBORS]
    for place, row, label, vote in shown.itertuples():
        who = f"row {row}"
        if identifiers is not None and pd.notna(identifier := identifiers[place]):
            is_text = isinstance(identifier, str)
            who = identifier if is_text else f"{identifiers.name} {key(identifier)}"
        what = _spelled(label) if isinstance(label, float) else label
        cells = (_style.literal(cell, _LONGEST_CELL) for cell in (who, what))
        names.append(f"{': '.join(cells)}, vote {vote:.1%}")
    return names


def _spelled(value: float, plus: str = "") -> str:
    return ("-" if value < 0 else plus) + spell_number(abs(value), 3 if plus else 4)


def _write(axes: Axes, x: float, y: int, text: str) -> None:
    axes.annotate(text, (x, y), xytext=(7, 0), textcoords="offset points", va="center")


def _which(explanation: Explanation) -> str:
    count = len(explanation.neighbors)
    return f" (the {_MAX_NEIGHBORS} nearest of {count:,})" if count > _MAX_NEIGHBORS else ""

"""The bar charts of a table model, which the command line draws for ``--plot``."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vicinal._tables.report import by_importance, spell_number
from vicinal._tables.summary import Summary
from vicinal.plot._style import BLUE, literal

_MOST_BARS = 30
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


def _bar_axes(figure: Figure, names: list[str], title: str) -> Axes:
    figure.set_size_inches(9, 1.6 + 0.28 * len(names))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), list(map(literal, names)))
    axes.set(ylim=(len(names) - 0.4, -0.6), title=literal(title, _LONGEST_TITLE))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _of(count: int, which: str) -> str:
    return f" (the {_MOST_BARS} {which} of {count})" if count > _MOST_BARS else ""

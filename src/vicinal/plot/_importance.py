"""What a table model relies on, which ``vicinal fit --plot`` draws."""

from matplotlib.figure import Figure

from vicinal._tables.report import by_importance, spell_number
from vicinal._tables.summary import Summary
from vicinal.plot import _style

_MAX_BARS = 30


def draw_importance(figure: Figure, summary: Summary) -> None:
    """Draw a bar for each of the most important columns; without a score, for the heaviest."""
    columns = summary.columns[summary.columns["read_as"] != "left out"]
    if columns["importance"].notna().any():
        loss = summary.metric if summary.classes is None else "Brier score"
        bars = by_importance(columns)["importance"].dropna()
        meaning = f"rise in the held-out {loss} when the column is shuffled"
    else:
        bars, meaning = columns["weight"].sort_values(ascending=False, kind="stable"), "weight"
    if len(columns) > _MAX_BARS:
        bars, meaning = bars[:_MAX_BARS], f"{meaning} (the first {_MAX_BARS} of {len(columns):,})"

    figure.set_size_inches(9, 1.6 + 0.28 * len(bars))
    axes = _style.bar_axes(figure.subplots(), list(map(_style.literal, bars.index)))
    labels = [spell_number(length, 3) for length in bars]
    axes.bar_label(axes.barh(range(len(bars)), bars, color=_style.BLUE), labels, padding=3)
    title = f"What predicts {_style.literal(summary.target)}"
    axes.set(xlim=(0, 1.12 * bars.max() or 1), xlabel=meaning, title=title)

"""A model's summary as text: the score, what to beware of, the classes, then the columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vicinal._io.names import printable
from vicinal._tables.flags import listed

if TYPE_CHECKING:
    from vicinal._tables.summary import Summary

_MAX_COLUMN_LINES = 50  # A wider table's report only counts its columns of weight 0.
_MAX_CLASS_LINES = 12  # With more classes, those of the lowest recall are listed.


def report_lines(summary: Summary) -> list[str]:
    """Return the lines of the report, with nothing in them that a terminal would act on."""
    dropped = f" ({summary.n_dropped:,} more had no target)" if summary.n_dropped else ""
    head = [
        f"Predicts {summary.target} from {summary.n_rows:,} rows{dropped}",
        f"k = {summary.n_neighbors}, {summary.weights} votes{_adjustment_text(summary)}",
        *_score_lines(summary),
    ]
    sections = [head, *_cautions(summary), _class_lines(summary), _column_lines(summary)]
    lines = [line for section in sections if section for line in (*section, "")]
    return [printable(line).rstrip() for line in lines[:-1]]


def by_importance(columns: pd.DataFrame) -> pd.DataFrame:
    """Sort a summary's columns: the most important first, equals in their own order, and
    those left out last.
    """
    keys = [columns["read_as"] == "left out", -columns["importance"].fillna(0)]
    return columns.iloc[np.lexsort(keys[::-1])]


def _adjustment_text(summary: Summary) -> str:
    adjusted = f", adjusted by {summary.adjustment:.0%} of the trend" if summary.adjustment else ""
    share = f"; the trend has {summary.trend_share:.0%} of the vote" if summary.trend_share else ""
    return adjusted + share


def _score_lines(summary: Summary) -> Iterator[str]:
    if summary.score is None:
        yield "Too few rows for an honest score"
    else:
        rows = "later rows" if summary.time else "held-out rows"
        yield _score_text(summary, summary, rows)
        if summary.auc is not None:
            yield f"AUC {summary.auc:.3f}, where 0.5 is a guess"
        if summary.n_folds > 1:
            yield f"Scored by {summary.n_folds}-fold cross-validation"
    if summary.time:
        yield f"In tuning and scoring, rows were predicted only from an earlier {summary.time}"
    if summary.group:
        yield f"In tuning and scoring, rows were predicted only from another {summary.group}"
    if summary.n_copies:
        copies = "row is a copy" if summary.n_copies == 1 else "rows are copies"
        yield f"{summary.n_copies:,} {copies} of another; no row was predicted from its own copy"


def _score_text(summary: Summary, figures: Any, rows: str) -> str:
    """Describe the `score`, `margin`, `baseline` and `n_scored` of `figures`."""
    is_accuracy = summary.metric.endswith("accuracy")

    def spelled(value: float, digits: int = 4) -> str:
        return f"{value:.3f}" if is_accuracy else spell_number(value, digits)

    margin = "" if pd.isna(figures.margin) else f" ± {spelled(figures.margin, 2)}"
    constant = "majority class" if is_accuracy else "mean"
    return (
        f"{summary.metric.capitalize()} {spelled(figures.score)}{margin} on {figures.n_scored:,} "
        f"{rows} (always the {constant}: {spelled(figures.baseline)})"
    )


def spell_number(value: float, digits: int) -> str:
    """Write a positive number to so many significant digits, but 12,345 in full."""
    large = float(f"{value:.{digits}g}") >= min(1000, 10**digits) and value < 1e15
    return f"{value:,.0f}" if large else f"{value:.{digits}g}"


def _cautions(summary: Summary) -> Iterator[list[str]]:
    """Yield a paragraph for each way in which the score could mislead."""
    for name, shift in () if summary.shifts is None else summary.shifts.iterrows():
        if shift["kind"] == "time":
            rows, first, second = (
                f"latest rows by {name}",
                "dated like the training rows",
                "later ones",
            )
            remedy = f'To tune for later rows, use `time="{name}"`.'
        else:
            rows, first, second = f"rows of an unseen {name}", f"of a known {name}", "a new one"
            remedy = f'To tune for new ones, use `group="{name}"`.'
        yield [
            _score_text(summary, shift, rows),
            f"Expect the first score for rows {first}, and this one for {second}.",
            remedy,
        ]
    if names := summary.giveaways:
        gives, it = (
            ("alone all but gives", "it") if len(names) == 1 else ("each all but give", "one")
        )
        yield [
            f"{listed(names)} {gives} {summary.target} away.",
            f"If {it} is not known before {summary.target} is, leave it out: "
            f'`ignore="{names[0]}"`.',
        ]
    lines = []
    if summary.beats_baseline is False:
        constant = "majority class" if summary.classes is not None else "mean"
        lines.append(f"The model is no better than always answering with the {constant}.")
    classes = summary.classes
    never: Any = [] if classes is None else classes.query("scored > 0 and predicted == 0").index
    if len(never):
        lines.append(f"On the held-out rows, the model never predicts {listed(never)}.")
    if lines:
        yield [*lines, _advice(summary, bool(len(never)))]


def _advice(summary: Summary, misses_a_class: bool) -> str:
    classes = summary.classes
    if classes is not None and not summary.metric.startswith("balanced"):
        is_skewed = classes["scored"].max() > 2 * classes["scored"].min()
        if misses_a_class or is_skewed:
            threshold = ", or predict with a lower `threshold=`" if len(classes) == 2 else ""
            return f'To find a rare class, try `class_weight="balanced"`{threshold}.'
    return f"Try more rows, or columns that bear more on {summary.target}."


def _class_lines(summary: Summary) -> list[str]:
    if summary.classes is None:
        return []
    shown = classes = summary.classes
    if len(classes) > _MAX_CLASS_LINES:
        shown = classes.sort_values("recall", kind="stable")[:_MAX_CLASS_LINES]
    rows = [
        (str(label), f"{scored:,}", f"{recall:.3f}" if scored else "")
        for label, scored, recall, _ in shown.itertuples()
    ]
    lines = _aligned([("class", "scored", "recall"), *rows], "<>>")
    if rest := len(classes) - len(shown):
        lines.append(f"... and {rest:,} more with a recall no lower")
    return lines


def _column_lines(summary: Summary) -> list[str]:
    columns, ranked = summary.columns, summary.columns["importance"].notna().any()
    idle = (columns["weight"] == 0) & (columns["read_as"] != "left out")
    idle &= ~(columns["importance"] > 0) & (len(columns) > _MAX_COLUMN_LINES)
    shown = by_importance(columns[~idle]) if ranked else columns[~idle]
    rows = [("column", "read as", "importance", "weight", "note")]
    for name, read_as, importance, weight, note in shown.itertuples():
        rise = "" if np.isnan(importance) else spell_number(importance, 3)
        figures = ("", "") if read_as == "left out" else (rise, f"{weight:.2f}")
        rows.append((name, f"{read_as:<8}", *figures, note))
    lines = _aligned(rows, "<<>><") if ranked else _aligned([r[:2] + r[3:] for r in rows], "<<><")
    if idle.any():
        lines.append(f"... and {idle.sum():,} more with a weight of 0")
    return lines


def _aligned(rows: list[Any], sides: str) -> list[str]:
    """Lay out rows of text as a table, with each column to the left (<) or the right (>)."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, formats)) for row in rows]

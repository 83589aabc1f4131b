"""What a table model tells about itself."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from vicinal._tables.names import printable

_MOST_LINES = 50  # A wider table's report counts its columns of weight 0, and does not list them.


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """How a model read its table, what it chose, and how well it does. It prints as a report.

    Attributes
    ----------
    target : str
        The name of the target.
    n_rows, n_dropped : int
        The training rows that were used, and those dropped for having no target.
    n_neighbors : int
        The number of neighbours that vote.
    weights : str
        How their votes are weighted.
    columns : DataFrame
        For each column by name: how it was ``read_as``, its ``weight`` from 0 to 1, and a ``note``.
    metric : str
        What `score` and `baseline` measure.
    score, baseline : float or None
        The model's result on rows that took no part in any choice, and that of always answering
        with the majority class or the mean. None where the table is too small to spare any.
    n_scored : int
        The number of those rows.
    """

    target: str
    n_rows: int
    n_dropped: int
    n_neighbors: int
    weights: str
    columns: pd.DataFrame
    metric: str
    score: float | None
    baseline: float | None
    n_scored: int

    def __repr__(self) -> str:
        dropped = f" ({self.n_dropped:,} more had no target)" if self.n_dropped else ""
        lines = [
            f"Predicts {self.target} from {self.n_rows:,} rows{dropped}",
            f"k = {self.n_neighbors}, {self.weights} votes",
            self._score_line(),
            "",
            *self._column_lines(),
        ]
        return "\n".join(printable(line).rstrip() for line in lines)

    def _score_line(self) -> str:
        if self.score is None or self.baseline is None:
            return "Too few rows for an honest score"
        is_accuracy = self.metric.endswith("accuracy")
        score, baseline = (
            f"{value:.3f}" if is_accuracy else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
            for value in (self.score, self.baseline)
        )
        return (
            f"{self.metric.capitalize()} {score} on {self.n_scored:,} held-out rows "
            f"(always the {'majority class' if is_accuracy else 'mean'}: {baseline})"
        )

    def _column_lines(self) -> list[str]:
        idle = (self.columns["weight"] == 0) & (self.columns["read_as"] != "left out")
        idle &= len(idle) > _MOST_LINES
        rows = [("column", "read as", "weight", "note")] + [
            (printable(name), read_as, "" if read_as == "left out" else f"{weight:.2f}", note)
            for name, read_as, weight, note in self.columns[~idle].itertuples()
        ]
        width = max(len(name) for name, *_ in rows)
        lines = [f"{row[0]:<{width}}  {row[1]:<8}  {row[2]:>6}  {row[3]}" for row in rows]
        return lines + [f"... and {idle.sum():,} more with a weight of 0"] * bool(idle.any())

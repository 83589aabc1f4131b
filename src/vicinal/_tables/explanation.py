"""One row's explanation, taken apart for printing and drawing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from vicinal._tables.base import TableModel

_LEADING = ["query", "row", "label", "distance", "vote"]


@dataclass(frozen=True, eq=False)
class Explanation:
    """The parts of `explain` for one query. Each table has a row for each neighbour.

    The training table's columns go by their own names here, whatever those are.
    """

    neighbors: pd.DataFrame  # row, label, distance and vote
    cells: pd.DataFrame  # The neighbours as they were given.
    identifiers: pd.Series | None
    shares: pd.DataFrame  # Each column's share of the squared distance.
    adjustments: pd.DataFrame | None  # By column, and any correction. None for a plain vote.
    values: pd.DataFrame  # With those: target, adjusted, trend, trend_share and prediction.
    quantity: str  # What the adjustments and the values measure.

    @classmethod
    def of(cls, model: TableModel, query: Any) -> Explanation:
        """Explain a table of one row."""
        found, stored, used = model.explain(query), list(model._state.origin.table), model.columns_
        first, last = len(_LEADING), len(_LEADING) + len(stored)
        cells = found.iloc[:, first:last].set_axis(stored, axis=1)
        values, adjustments = found.iloc[:, last : -len(used)], None
        if "adjusted" in values:
            by_column = {f"adjustment_{name}": name for name in used}
            by_column["correction"] = "(correction)"
            adjustments = values.filter(list(by_column)).rename(columns=by_column)
        quantity, identifier = model.target_name_, model.summary().identifier
        if model._state.targets.classes is not None:
            quantity = f"probability that {quantity} is {model.predict(query)[0]}"
        return cls(
            neighbors=found[_LEADING[1:]],
            cells=cells,
            identifiers=None if identifier is None else cells[identifier],
            shares=found.iloc[:, -len(used) :].set_axis(used, axis=1),
            adjustments=adjustments,
            values=values,
            quantity=quantity,
        )

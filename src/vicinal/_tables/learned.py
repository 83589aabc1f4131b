"""Everything that a table model learns, as one immutable value, and that value as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vicinal._tables.cells import is_text
from vicinal._tables.columns import Category, Column, Scale
from vicinal._tables.encoder import Encoder
from vicinal._tables.tasks import Choice, Score


@dataclass(frozen=True)
class Learned:
    """The training rows as they were given, and what was chosen from them."""

    names: list[str]  # Of all the columns of X.
    named: bool  # False where X was a plain array.
    notes: dict[str, str]
    table: pd.DataFrame  # Tidy, without ignored columns; indexed by position in X.
    target: str
    y: np.ndarray
    n_dropped: int
    choice: Choice
    score: Score

    def to_state(self) -> dict[str, Any]:
        """Return nested dicts and lists of strings, numbers and arrays that hold no objects."""
        encoder = self.choice.encoder
        return {
            "names": self.names,
            "named": self.named,
            "notes": self.notes,
            "rows": self.table.index.to_numpy(),
            "table": {name: _pack(cells) for name, cells in self.table.items()},
            "target": self.target,
            "y": _pack(pd.Series(self.y, dtype="category" if self.y.dtype == object else None)),
            "n_dropped": self.n_dropped,
            "columns": [dict(vars(column)) for column in encoder.columns],
            "part_weights": encoder.weights,
            "n_neighbors": self.choice.n_neighbors,
            "weights": self.choice.weights,
            "tuning": self.choice.tuning,
            "score": self.score._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Learned:
        """Undo `to_state`."""
        columns: list[Column] = [
            (Category if fields["kind"] == "category" else Scale)(**fields)
            for fields in state["columns"]
        ]
        table = {name: _unpack(cells) for name, cells in state["table"].items()}
        encoder = Encoder(columns, state["part_weights"])
        return cls(
            names=state["names"],
            named=state["named"],
            notes=state["notes"],
            table=pd.DataFrame(table, index=state["rows"]),
            target=state["target"],
            y=np.asarray(_unpack(state["y"])),
            n_dropped=state["n_dropped"],
            choice=Choice(encoder, state["n_neighbors"], state["weights"], state["tuning"]),
            score=Score(**state["score"]),
        )


def _pack(cells: pd.Series) -> Any:
    if not is_text(cells):
        return cells.to_numpy()
    return {"texts": cells.cat.categories.tolist(), "codes": cells.cat.codes.to_numpy()}


def _unpack(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        return cells
    return pd.Categorical.from_codes(cells["codes"], cells["texts"])

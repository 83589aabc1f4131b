"""Everything that a table model learns, as one immutable value, and that value as plain data."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from vicinal._tables.cells import Text, Tidy
from vicinal._tables.columns import Category, Column, Scale
from vicinal._tables.encoder import Encoder
from vicinal._tables.tasks import Choice, Score


@dataclass(frozen=True)
class Learned:
    """The training rows as they were given, and what was chosen from them."""

    names: list[str]  # Of all the columns of X.
    named: bool  # False where X was a plain array.
    notes: dict[str, str]
    rows: np.ndarray  # The positions in X of those that had a target.
    table: dict[str, Tidy]  # Those rows, without the ignored columns.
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
            "rows": self.rows,
            "table": {name: _pack(cells) for name, cells in self.table.items()},
            "target": self.target,
            "y": _pack(_as_codes(self.y) if self.y.dtype == object else self.y),
            "n_dropped": self.n_dropped,
            "columns": [
                {field.name: getattr(column, field.name) for field in fields(column)}
                for column in encoder.columns
            ],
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
            (Category if column["kind"] == "category" else Scale)(**column)
            for column in state["columns"]
        ]
        n_rows = len(state["rows"])
        table = {name: _unpack(cells, n_rows) for name, cells in state["table"].items()}
        y = _unpack(state["y"], n_rows)
        encoder = Encoder(columns, state["part_weights"])
        return cls(
            names=state["names"],
            named=state["named"],
            notes=state["notes"],
            rows=state["rows"],
            table=table,
            target=state["target"],
            y=np.array(y.texts, dtype=object)[y.codes] if isinstance(y, Text) else y,
            n_dropped=state["n_dropped"],
            choice=Choice(encoder, state["n_neighbors"], state["weights"], state["tuning"]),
            score=Score(**state["score"]),
        )


def _as_codes(labels: np.ndarray) -> Text:
    coded = pd.Categorical(labels)
    return Text(coded.categories.tolist(), coded.codes)


def _pack(cells: Tidy) -> Any:
    return {"texts": cells.texts, "codes": cells.codes} if isinstance(cells, Text) else cells


def _unpack(packed: Any, n_rows: int) -> Tidy:
    values = packed["codes"] if isinstance(packed, dict) else packed
    if values.shape != (n_rows,):
        raise ValueError("its columns differ in length")
    if values is packed:
        return values
    if values.dtype.kind != "i" or values.min() < -1 or values.max() >= len(packed["texts"]):
        raise ValueError("a cell is not among its column's texts")
    return Text(packed["texts"], values)

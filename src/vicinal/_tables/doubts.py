"""What makes the answer for a row doubtful: cells unlike any that training had."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vicinal._tables.columns import Scale
from vicinal._tables.encoder import Encoder, Readings
from vicinal._tables.repeats import distinct

Marks = NDArray[np.bool_]

_MOST_NAMED = 10
_UNREAD = {
    "number": "not a usable number",
    "date": "not a date",
    "boolean": "not true or false",
    "ordered": "unseen category",
    "category": "unseen category",
}


class Doubts:
    """The doubts about each row of a table that `encoder` has read in full."""

    def __init__(self, encoder: Encoder, readings: Readings) -> None:
        self._encoder, self._readings = encoder, readings
        self._far = {c.name: c.far_out(readings[c.name]) for c in encoder.columns}
        self._n_rows = len(self._far[encoder.columns[0].name])

    def far_out(self) -> Marks:
        """Mark the rows with a value far out of range, even in a column that has no weight."""
        return np.any(list(self._far.values()), axis=0)

    def groundless(self) -> Marks:
        """Mark the rows for which the neighbours' agreement says nothing.

        Such a row has a number far out of range, or most of its weight in cells that the model
        cannot tell from the median. A date is let off, since most new rows come later.
        """
        far = [self._far[c.name] for c in self._encoder.columns if c.kind != "date"]
        filled_in = {
            column.name: np.isnan(self._readings[column.name].values)
            for column, factors in self._encoder.factors
            if isinstance(column, Scale) and not (column.has_gaps and factors[-1])
        }
        return np.any([*far, self._share_of_weight(filled_in) > 0.5], axis=0)

    def flags(self) -> NDArray[np.object_]:
        """Return for each row what is doubtful, and in which column."""
        flags = np.full(self._n_rows, "", dtype=object)

        def add(marks: Marks, text: str | NDArray[np.object_]) -> None:
            if marks.any():
                earlier = flags[marks]
                flags[marks] = np.where(earlier == "", earlier, earlier + "; ") + text

        for column in self._encoder.columns:
            add(self._readings[column.name].unread, f"{column.name}: {_UNREAD[column.kind]}")
            add(self._far[column.name], f"{column.name}: far out of range")

        gaps = {name: reading.gaps for name, reading in self._readings.items()}
        table = np.array(list(gaps.values()))
        mostly_gaps = (table.mean(axis=0) > 0.5) | (self._share_of_weight(gaps) > 0.5)
        if mostly_gaps.any():
            names, (patterns, places) = np.array(list(gaps)), distinct(table.T[mostly_gaps])
            texts = [f"mostly gaps: {_listed(names[pattern])}" for pattern in patterns]
            add(mostly_gaps, np.array(texts, dtype=object)[places])
        return flags

    def _share_of_weight(self, marks: dict[str, Marks]) -> np.ndarray:
        weights = self._encoder.column_weights
        marked = (marks[name] * weights[name] for name in marks if weights[name])
        return sum(marked, np.zeros(self._n_rows)) / sum(weights.values())


def _listed(names: np.ndarray) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more

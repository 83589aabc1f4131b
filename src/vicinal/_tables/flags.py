"""What makes the answer for a row doubtful: cells unlike any that training had."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping

import numpy as np
from numpy.typing import NDArray

from vicinal._tables.columns import NumericEncoder
from vicinal._tables.copies import distinct
from vicinal._tables.encoder import ParsedTable, TableEncoder

Marks = NDArray[np.bool_]

_MAX_NAMED = 10
# A pattern of missing values is common if so many training rows have it, and such a share.
_MIN_COMMON_ROWS, _MIN_COMMON_SHARE = 5, 0.01
_UNREAD = {
    "number": "not a usable number",
    "date": "not a date",
    "boolean": "not true or false",
    "ordered": "unseen category",
    "category": "unseen category",
}


def common_missing_patterns(encoder: TableEncoder, parsed_table: ParsedTable) -> list[list[str]]:
    """Return the sets of columns that are missing together in many of the training rows."""
    names = [c.name for c in encoder.columns if isinstance(c, NumericEncoder) and c.has_missing]
    if not names:
        return []
    table = np.column_stack([np.isnan(parsed_table[name].values) for name in names])
    _, places = distinct(np.packbits(table, axis=1))
    _, firsts, counts = np.unique(places, return_index=True, return_counts=True)
    common = table[firsts[counts >= max(_MIN_COMMON_ROWS, _MIN_COMMON_SHARE * len(table))]]
    return [np.array(names, dtype=object)[pattern].tolist() for pattern in common if pattern.any()]


class InputFlags:
    """What is odd about each row of a table that `encoder` has read in full."""

    def __init__(
        self,
        encoder: TableEncoder,
        parsed_table: ParsedTable,
        time_columns: Container[str] = (),
        weights: Mapping[str, float] | None = None,
    ) -> None:
        self._encoder, self._parsed_table = encoder, parsed_table
        self._weights = weights or encoder.column_weights
        self._far = {
            column.name: column.far_out(parsed_table[column.name])
            for column in encoder.columns
            if column.name not in time_columns  # New rows are expected to leave their range.
        }
        self._n_rows = len(parsed_table[encoder.columns[0].name].values)

    def far_out(self) -> Marks:
        """Mark the rows with a value far out of range, even in a column that has no weight."""
        return self._any(list(self._far.values()))

    def groundless(self, columns_used: Container[str], common_missing: list[list[str]]) -> Marks:
        """Mark the rows for which the neighbours' agreement says nothing.

        Such a row has a number far out of range in a column that is used, or most of its weight in
        missing values that the model cannot tell from the median. A date is let off, since most
        new rows come later. So are missing values in one of the patterns `common_missing`, since
        the calibration has met those.
        """
        dates = {column.name for column in self._encoder.columns if column.kind == "date"}
        far = [
            marks for name, marks in self._far.items() if name in columns_used and name not in dates
        ]
        marked = {
            column.name
            for column, factors in self._encoder.factors
            if isinstance(column, NumericEncoder) and column.has_missing and factors[-1]
        }
        filled_in = {
            column.name: np.isnan(self._parsed_table[column.name].values)
            for column in self._encoder.columns
            if isinstance(column, NumericEncoder)
            and self._weights[column.name]
            and column.name not in marked
        }
        unknown = self._share_of_weight(filled_in) > 0.5
        for pattern in map(set, common_missing) if unknown.any() else ():
            unknown &= self._any(
                [marks for name, marks in filled_in.items() if name not in pattern]
            )
        return self._any([*far, unknown])

    def texts(self, others: Mapping[str, Marks] | None = None) -> NDArray[np.object_]:
        """Return for each row what is odd, and in which column, followed by any `others`."""
        flags = np.full(self._n_rows, "", dtype=object)

        def add(marks: Marks, text: str | NDArray[np.object_]) -> None:
            if marks.any():
                earlier = flags[marks]
                flags[marks] = np.where(earlier == "", earlier, earlier + "; ") + text

        for column in self._encoder.columns:
            if (unread := self._parsed_table[column.name].unread).any():
                add(unread, f"{column.name}: {_UNREAD[column.kind]}")
            if column.name in self._far:
                add(self._far[column.name], f"{column.name}: far out of range")

        missing = {name: parsed.missing for name, parsed in self._parsed_table.items()}
        table = np.array(list(missing.values()))
        mostly_missing = (table.mean(axis=0) > 0.5) | (self._share_of_weight(missing) > 0.5)
        if mostly_missing.any():
            names, (patterns, places) = np.array(list(missing)), distinct(table.T[mostly_missing])
            texts = [f"mostly gaps: {listed(names[pattern])}" for pattern in patterns]
            add(mostly_missing, np.array(texts, dtype=object)[places])
        for text, marks in (others or {}).items():
            add(marks, text)
        return flags

    def _any(self, marks: list[Marks]) -> Marks:
        return np.any(marks, axis=0) if marks else np.zeros(self._n_rows, dtype=bool)

    def _share_of_weight(self, marks: dict[str, Marks]) -> np.ndarray:
        weights = self._weights
        marked = (marks[name] * weights[name] for name in marks if weights[name])
        return sum(marked, np.zeros(self._n_rows)) / (sum(weights.values()) or 1)


def listed(names: Collection[object]) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(str, list(names)[:_MAX_NAMED])) + more

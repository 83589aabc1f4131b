"""Choosing which columns of a training table to use, and finding its copied rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vicinal._tables import groups
from vicinal._tables.cells import RawColumn, raw_column
from vicinal._tables.columns import NumericEncoder
from vicinal._tables.copies import find_copies
from vicinal._tables.inference import Used, infer, is_identifier
from vicinal._tables.missing import blanked, likely_code
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows

_FOLLOWS_TIME = 0.99  # The correlation above which a column is the time in another form.
_USER_LEVEL = 5  # The stack level of the call of `fit`, for warnings.
# Rows that differ in a stamp are copies only if chance would match the rest as rarely as this.
_MAX_MATCHES_BESIDE_A_STAMP = 0.001


@dataclass(frozen=True, eq=False)
class Selection:
    """A training table's columns, sorted into those to use and those to leave out."""

    table: dict[str, RawColumn]  # All that the model keeps.
    used: list[Used]
    notes: dict[str, str]  # On every column.
    copies: Rows  # For each row, the first row that it repeats, or itself.

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        y: np.ndarray,
        excluded: dict[str, str],
        group: str | None,
        missing: list[str],
    ) -> Selection:
        """Read all the columns but the `excluded`, which come with their notes."""
        notes, kept = dict(excluded), [name for name in frame.columns if name not in excluded]
        table = {name: blanked(raw_column(frame[name]), missing) for name in kept}
        used = _infer_columns(table, frame, notes, group)
        copies = _copies(used, y)
        if len(originals := _originals(copies)) < len(y):
            used = _without_copied_identifiers(used, table, originals, notes)
        _note_likely_codes(used, notes, warn=not missing)
        return cls(table, used, notes, copies)

    @cached_property
    def originals(self) -> Rows:
        """The rows that are no copy of an earlier one."""
        return _originals(self.copies)

    def groups_by(self, cells: RawColumn) -> Rows:
        """Number the groups that a column names, with copies kept together."""
        return groups.joined(groups.group_numbers(cells), self.copies)

    def likely_groups(self, importance: dict[str, float]) -> list[str]:
        """Return the columns that look like repeating identifiers, the likeliest first."""
        kinds = {name: "identifier" for name in self.table if self.notes[name] == "identifier"}
        kinds |= {each.column.name: each.column.kind for each in self.used}
        names = [
            name
            for name, kind in kinds.items()
            if groups.may_name_groups(name, self.table[name], kind, self.originals)
        ]
        return sorted(names, key=lambda n: (not groups.names_an_entity(n), -importance.get(n, 0)))

    def time_columns(self, times: Floats) -> list[str]:
        """Return the columns that rise or fall with time, and so leave their range in new rows."""
        names = []
        for column, parsed, _, _ in self.used:
            known = np.isfinite(parsed.values) & np.isfinite(times)
            if isinstance(column, NumericEncoder) and known.any():
                pair = np.array([parsed.values[known], times[known]])
                if np.ptp(pair, axis=1).all() and abs(np.corrcoef(pair)[0, 1]) > _FOLLOWS_TIME:
                    names.append(column.name)
        return names


def _originals(copies: Rows) -> Rows:
    return np.flatnonzero(copies == np.arange(len(copies)))


def _copies(used: list[Used], y: np.ndarray) -> Rows:
    """Find the copies, even if each was given a time or a serial number of its own."""
    others = [each.parsed.values for each in used if not _is_stamp(each)]
    if len(others) == len(used) or len(others) < 2:
        return find_copies([each.parsed.values for each in used], y)
    return find_copies(others, y, _MAX_MATCHES_BESIDE_A_STAMP)


def _is_stamp(used: Used) -> bool:
    """Tell whether a column is of dates or whole numbers, and differs in every row."""
    values, kind = used.parsed.values, used.column.kind
    if kind != "date" and (kind != "number" or (values % 1).any()):
        return False
    return len(pd.unique(values)) == len(values)


def _infer_columns(
    table: dict[str, RawColumn], given: pd.DataFrame, notes: dict[str, str], group: str | None
) -> list[Used]:
    """Return the usable columns, and add a note on every column to `notes`."""
    used, dtypes = [], given.dtypes.to_dict()
    for name, cells in table.items():
        if name == group:
            notes[name] = "the group"  # A new group's name says nothing about it.
            continue
        verdict = infer(name, cells, isinstance(dtypes[name], pd.CategoricalDtype))
        notes[name] = verdict.note
        if verdict.warn:
            warnings.warn(f"Column {name!r}: {verdict.note}.", stacklevel=_USER_LEVEL)
        if isinstance(verdict, Used):
            used.append(verdict)
    return _at_least_one(used, notes)


def _without_copied_identifiers(
    used: list[Used], table: dict[str, RawColumn], originals: Rows, notes: dict[str, str]
) -> list[Used]:
    """Leave out the row numbers that only repeat because whole rows do."""
    kept = []
    for each in used:
        name, values = each.column.name, each.parsed.values[originals]
        if each.column.kind == "number" and is_identifier(name, table[name], values):
            notes[name] = "identifier"
        else:
            kept.append(each)
    return _at_least_one(kept, notes)


def _at_least_one(used: list[Used], notes: dict[str, str]) -> list[Used]:
    if not used:
        reasons = ", ".join(f"{name!r}: {note}" for name, note in notes.items())
        raise ValueError(f"No column is left to predict from ({reasons or 'the table has none'}).")
    return used


def _note_likely_codes(used: list[Used], notes: dict[str, str], warn: bool) -> None:
    """Note each column that seems to hold a code for missing values, and warn once of each code."""
    columns_by_code: dict[str, list[str]] = {}
    for column, parsed, _, _ in used:
        if column.kind == "number" and (code := likely_code(parsed.values)):
            columns_by_code.setdefault(code, []).append(column.name)
            notes[column.name] = "; ".join(
                filter(None, [notes[column.name], f"{code} may mean missing"])
            )
    for code, names in columns_by_code.items() if warn else ():
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        warnings.warn(
            f"{code} lies far from the other values of column {names[0]!r}{others}. If it stands "
            f"for a missing value, say so with `missing={code}`.",
            stacklevel=_USER_LEVEL,
        )

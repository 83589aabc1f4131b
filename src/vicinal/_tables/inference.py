"""Deciding what each column of a training table is, and which to leave out."""

from __future__ import annotations

import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._tables.cells import GAP_WORDS, GAPS, Text, Tidy
from vicinal._tables.columns import Category, Column, Scale, Source
from vicinal._tables.notation import StrayCellError, infer_numbers
from vicinal._tables.parsing import TRUTH_WORDS, Reading

_FEW = 20  # So few distinct values are never taken for identifiers.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|number|no|unnamed: \d+)\W*$)|[a-z]I[dD]$")


class Used(NamedTuple):
    """A column's encoding, and its training cells as read; what to tell the user, or warn of."""

    column: Column
    reading: Reading
    note: str
    warn: bool = False


class LeftOut(NamedTuple):
    """Why a column cannot help."""

    note: str
    warn: bool = False


def infer(name: str, cells: Tidy, declared_category: bool = False) -> Used | LeftOut:
    """Decide how to read a column. A declared category is one, whatever its labels."""
    if not isinstance(cells, Text):
        return _scale(Source(name, "date" if cells.dtype.kind == "M" else "number", []), cells)
    if cells.ordered:
        levels = [level for level in dict.fromkeys(cells.keys) if level not in GAPS]
        return _scale(Source(name, "ordered", levels), cells)

    counts = cells.key_counts()
    if declared_category and len(counts) > 1:
        return _category(name, cells, counts)
    if all(level in TRUTH_WORDS or level in GAP_WORDS for level in counts):
        return _scale(Source(name, "boolean", []), cells)
    dates = Source(name, "date", [])
    if _mostly_read(days := dates.read(cells)):
        return _scale(dates, cells, days)
    # The start of a label tells whether it is a number, and a huge one must not be repeated.
    text = pa.array([level[:100] for level in counts], pa.string())
    text = text.take(np.arange(len(counts)).repeat(list(counts.values())))
    holds = _holds(text, ".")
    if holds != "numbers" and _holds(text, ",") == "numbers":
        return LeftOut("has decimal commas: read the file with vicinal.read_table", True)
    if holds != "words":
        return _scale(Source(name, "number", []), cells)
    reason = _why_not_a_category(counts, has_gaps=counts.total() < len(cells))
    return LeftOut(reason) if reason else _category(name, cells, counts)


def _holds(text: pa.Array, decimal: str) -> Literal["numbers", "numbers and strays", "words"]:
    try:
        return "words" if infer_numbers(text, decimal) is None else "numbers"
    except StrayCellError:
        return "numbers and strays"


def _mostly_read(reading: Reading) -> bool:
    """Tell whether what could not be read is a few strays among what could."""
    n_read, n_unread = np.count_nonzero(~np.isnan(reading.values)), reading.unread.sum()
    return bool(n_read > n_unread and n_unread <= max(1, n_read // 4))


def _scale(source: Source, cells: Tidy, reading: Reading | None = None) -> Used | LeftOut:
    values, unread = reading = reading or source.read(cells)
    known = values[~np.isnan(values)]
    if len(known) == 0:
        return LeftOut("empty")
    if np.ptp(known) == 0 and len(known) == len(values):  # With gaps, it is a tick or a blank.
        return LeftOut("constant")
    may_count_rows = isinstance(cells, Text) or cells.dtype.kind != "f"
    if source.kind == "number" and _numbers_identify(source.name, known, may_count_rows):
        return LeftOut("identifier")

    notes = _gap_note(int(reading.gaps.sum()))
    if unread.any():
        example = str(cells[int(unread.argmax())])[:40]
        notes.append(f"{unread.sum():,} not a {source.kind} (such as {example!r}), read as gaps")
    return Used(Scale.of(source, values), reading, "; ".join(notes), bool(unread.any()))


def _numbers_identify(name: str, known: np.ndarray, may_count_rows: bool) -> bool:
    """Tell whether whole numbers are named as identifiers are, or just count the rows."""
    if (known % 1).any():
        return False
    n_distinct = len(pd.unique(known))
    is_varied = n_distinct == len(known) > 2 or n_distinct > max(_FEW, len(known) / 3)
    if is_varied and _ID_NAME.search(name):
        return True
    if not may_count_rows or n_distinct < max(_FEW, len(known)) or np.ptp(known) > 2 * len(known):
        return False
    # A short run that starts high, such as 1950 to 2020, is more likely a measurement.
    return bool(0 <= known.min() <= _FEW or len(known) > 10 * _FEW)


def _why_not_a_category(counts: Counter[str], has_gaps: bool) -> str | None:
    if len(counts) == 1:
        return None if has_gaps else "constant"
    n_single = list(counts.values()).count(1)
    n_words = np.mean([len(level.split()) for level, _ in counts.most_common(1000)])
    if n_words >= 5 and n_single >= len(counts) / 3:
        return "free text"
    if len(counts) > max(_FEW, counts.total() / 2) or n_single == len(counts) > 2:
        return "identifier"
    return None


def _category(name: str, cells: Text, counts: Counter[str]) -> Used:
    n_gaps = len(cells) - counts.total()
    column = Category.of(name, counts, n_gaps > 0)
    note = "; ".join([f"{len(counts):,} values", *_gap_note(n_gaps)])
    return Used(column, column.read(cells), note)


def _gap_note(count: int) -> list[str]:
    return [f"{count:,} gap{'s' * (count > 1)}"] if count else []

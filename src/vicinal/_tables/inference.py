"""Deciding what each column of a training table is, and which to leave out."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._tables.cells import GAP_WORDS, GAPS, count_keys, is_text, keys_of
from vicinal._tables.columns import Category, Column, Scale, read
from vicinal._tables.notation import StrayCellError, infer_numbers
from vicinal._tables.parsing import TRUTH_WORDS, Reading

_FEW = 20  # So few distinct values are never taken for identifiers.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|number|no|unnamed: \d+)\W*$)|[a-z]I[dD]$")


class Verdict(NamedTuple):
    """A column's encoding, or None where it is left out; what to tell the user, or warn of."""

    column: Column | None
    note: str
    warn: bool = False


def infer(cells: pd.Series, declared_category: bool = False) -> Verdict:
    """Decide how to read a tidy column. A declared category is one, whatever its labels."""
    name = str(cells.name)
    if not is_text(cells):
        return _scale(name, "date" if cells.dtype.kind == "M" else "number", cells, [])
    if cells.cat.ordered:
        levels = [level for level in keys_of(cells).unique() if level not in GAPS]
        return _scale(name, "ordered", cells, levels)

    counts = count_keys(cells)
    n_gaps = len(cells) - int(counts.sum())
    if declared_category and len(counts) > 1:
        return _category(name, counts, n_gaps)
    if counts.index.difference(list(GAP_WORDS)).isin(TRUTH_WORDS).all():
        return _scale(name, "boolean", cells, [])
    if _mostly_read(read("date", cells, [])):
        return _scale(name, "date", cells, [])
    text = pa.array(counts.index.tolist(), pa.string()).take(np.arange(len(counts)).repeat(counts))
    holds = _holds(text, ".")
    if holds != "numbers" and _holds(text, ",") == "numbers":
        return Verdict(None, "has decimal commas: read the file with vicinal.read_table", True)
    if holds != "words":
        return _scale(name, "number", cells, [])
    reason = _why_not_a_category(counts, n_gaps)
    return Verdict(None, reason) if reason else _category(name, counts, n_gaps)


def _holds(text: pa.Array, decimal: str) -> Literal["numbers", "numbers and strays", "words"]:
    try:
        return "words" if infer_numbers(text, decimal) is None else "numbers"
    except StrayCellError:
        return "numbers and strays"


def _mostly_read(reading: Reading) -> bool:
    """Tell whether what could not be read is a few strays among what could."""
    n_read, n_unread = np.count_nonzero(~np.isnan(reading.values)), reading.unread.sum()
    return bool(n_read > n_unread and n_unread <= max(1, n_read // 4))


def _scale(name: str, kind: str, cells: pd.Series, levels: list[str]) -> Verdict:
    values, unread = read(kind, cells, levels)
    known = values[~np.isnan(values)]
    if len(known) == 0:
        return Verdict(None, "empty")
    if np.ptp(known) == 0 and len(known) == len(values):  # With gaps, it is a tick or a blank.
        return Verdict(None, "constant")
    if kind == "number" and _numbers_identify(name, known, cells.dtype.kind != "f"):
        return Verdict(None, "identifier")

    notes = _gap_note(len(values) - len(known) - int(unread.sum()))
    if unread.any():
        example = str(cells.iloc[int(unread.argmax())])
        notes.append(f"{unread.sum():,} not a {kind} (such as {example[:40]!r}), read as gaps")
    return Verdict(Scale.of(name, kind, levels, values), "; ".join(notes), bool(unread.any()))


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


def _why_not_a_category(counts: pd.Series, n_gaps: int) -> str | None:
    if len(counts) == 1:
        return None if n_gaps else "constant"
    is_prose = np.mean([len(level.split()) for level in counts.index[:1000]]) >= 5
    if is_prose and (counts == 1).mean() >= 1 / 3:
        return "free text"
    if len(counts) > max(_FEW, counts.sum() / 2) or (len(counts) > 2 and counts.max() == 1):
        return "identifier"
    return None


def _category(name: str, counts: pd.Series, n_gaps: int) -> Verdict:
    column = Category.of(name, counts.index.tolist(), n_gaps > 0)
    return Verdict(column, "; ".join([f"{len(counts):,} values", *_gap_note(n_gaps)]))


def _gap_note(count: int) -> list[str]:
    return [f"{count:,} gap{'s' * (count > 1)}"] if count else []

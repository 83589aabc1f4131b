"""Deciding what each column of a training table is, and which to leave out."""

from __future__ import annotations

import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._io.missing import MISSING_MARKS, MISSING_WORDS
from vicinal._io.numbers import StrayCellError, infer_numbers
from vicinal._tables.cells import RawColumn, Text, as_text
from vicinal._tables.columns import CategoryEncoder, ColumnEncoder, ColumnParser, NumericEncoder
from vicinal._tables.free_text import TextEncoder, mean_words
from vicinal._tables.parsing import TRUTH_WORDS, Floats, ParsedColumn
from vicinal._tables.text import MAX_CHARACTERS

_FEW = 20  # So few distinct values are never taken for identifiers.
_WORDS_IN_A_SENTENCE = 5
_WORDS_IN_A_PHRASE = 2.5  # On average. Most names of people have fewer, and are identifiers.
_LETTERS_PER_DIGIT = 4
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index|idx|number|no|nr|row|row[\W_]?(names?|num|id)|"
    r"unnamed: \d+)\W*$)|[a-z]I[dD]$"
)
_ONLY_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid)\W*$)|[a-z]I[dD]$")
# What R, pandas, Polars and Spark call a column of row names that had no heading. The second kind
# may also be the first measurement of a file that has no headings at all.
_ROW_NAMES = re.compile(r"(?i)\s*|#|\.\.\.1|level_0|__index_level_0__|obs|case|record|serial")
_FIRST_COLUMN = re.compile(r"X|X\.1|V1|_c0|(?i:column[ _]?1)")
_STEPS_TO_THE_FIRST = 8  # The least of a sample of 1, 2, 3... is rarely more mean steps from 0.
# Measurements that are 1 apart this often would also be equal half as often. If none are, the odds
# are 1,000 to 1 that the numbers were drawn without replacement, as a sample of row numbers is.
_MANY_ADJACENT = 14


class Used(NamedTuple):
    """A column's encoding, and its training cells as read; what to tell the user, or warn of."""

    column: ColumnEncoder
    parsed: ParsedColumn
    note: str
    warn: bool = False


class LeftOut(NamedTuple):
    """Why a column cannot help."""

    note: str
    warn: bool = False


def infer(name: str, cells: RawColumn, declared_category: bool = False) -> Used | LeftOut:
    """Decide how to read a column. A declared category is never left out as an identifier."""
    if not isinstance(cells, Text):
        return _scale(
            ColumnParser(name, "date" if cells.dtype.kind == "M" else "number", []), cells
        )
    if cells.ordered:
        levels = [level for level in dict.fromkeys(cells.keys) if level not in MISSING_MARKS]
        return _scale(ColumnParser(name, "ordered", levels), cells)

    counts = cells.key_counts()
    if declared_category and len(counts) > 1:
        return (_text if _is_free_text(counts, min_words=0) else _category)(name, cells, counts)
    if all(level in TRUTH_WORDS or level in MISSING_WORDS for level in counts):
        return _scale(ColumnParser(name, "boolean", []), cells)
    dates = ColumnParser(name, "date", [])
    if _mostly_read(days := dates.read(cells)):
        return _scale(dates, cells, days)
    # The start of a label tells whether it is a number, and a huge one must not be repeated.
    text = pa.array([level[:100] for level in counts], pa.string())
    text = text.take(np.arange(len(counts)).repeat(list(counts.values())))
    holds = _holds(text, ".")
    if holds != "numbers" and _holds(text, ",") == "numbers":
        return LeftOut("has decimal commas: read the file with vicinal.read_table", True)
    if holds != "words":
        return _scale(ColumnParser(name, "number", []), cells)
    if _is_free_text(counts):
        return _text(name, cells, counts)
    reason = _why_not_a_category(counts, has_missing=counts.total() < len(cells))
    return LeftOut(reason) if reason else _category(name, cells, counts)


def _holds(text: pa.Array, decimal: str) -> Literal["numbers", "numbers and strays", "words"]:
    try:
        return "words" if infer_numbers(text, decimal) is None else "numbers"
    except StrayCellError:
        return "numbers and strays"


def _mostly_read(parsed: ParsedColumn) -> bool:
    """Tell whether what could not be read is a few strays among what could."""
    n_read, n_unread = np.count_nonzero(~np.isnan(parsed.values)), parsed.unread.sum()
    return bool(n_read > n_unread and n_unread <= max(1, n_read // 4))


def _scale(
    source: ColumnParser, cells: RawColumn, parsed: ParsedColumn | None = None
) -> Used | LeftOut:
    parsed = parsed or source.read(cells)
    values, unread = parsed.values, parsed.unread
    known = values[~np.isnan(values)]
    if len(known) == 0:
        return LeftOut("empty")
    if np.ptp(known) == 0 and len(known) == len(values):  # Else it is a tick or a blank.
        return LeftOut("constant")
    if source.kind == "number" and is_identifier(source.name, cells, values):
        return LeftOut("identifier")
    if source.kind == "number" and _is_repeating_identifier(source.name, known):
        text = cells if isinstance(cells, Text) else as_text(pd.Series(cells))
        return _category(source.name, text, text.key_counts())

    notes = _missing_note(int(parsed.missing.sum()))
    if unread.any():
        example = str(cells[int(unread.argmax())])[:40]
        notes.append(f"{unread.sum():,} not a {source.kind} (such as {example!r}), read as gaps")
    return Used(NumericEncoder.of(source, values), parsed, "; ".join(notes), bool(unread.any()))


def is_identifier(name: str, cells: RawColumn, values: Floats) -> bool:
    """Tell whether a column's numbers, `values`, name or count the rows and measure nothing."""
    known = values[~np.isnan(values)]
    if not len(known) or (known % 1).any():
        return False
    ascending = np.unique(known)
    all_differ = len(ascending) == len(known)
    is_varied = (all_differ and len(known) > 2) or len(ascending) > max(_FEW, len(known) / 3)
    if is_varied and _ID_NAME.search(name):
        return True
    if not all_differ or len(known) < _FEW:
        return False
    starts_low = 0 <= ascending[0] <= _STEPS_TO_THE_FIRST * ascending[-1] / len(known)
    if _ROW_NAMES.fullmatch(name) or (_FIRST_COLUMN.fullmatch(name) and starts_low):
        return True
    if not isinstance(cells, Text) and cells.dtype.kind == "f":
        return False
    if np.ptp(known) <= 2 * len(known):
        # A short run that starts high, such as 1950 to 2020, is more likely a measurement.
        return bool(0 <= ascending[0] <= _FEW or len(known) > 10 * _FEW)
    return bool(np.count_nonzero(np.diff(ascending) == 1) >= _MANY_ADJACENT)


def _is_repeating_identifier(name: str, known: Floats) -> bool:
    """Tell whether numbers name shops or people, so that their order must not be used."""
    return bool(_ONLY_AN_ID.search(name) and not (known % 1).any() and len(pd.unique(known)) > _FEW)


def _why_not_a_category(counts: Counter[str], has_missing: bool) -> str | None:
    if len(counts) == 1:
        return None if has_missing else "constant"
    return "identifier" if _rarely_repeat(counts) else None


def _rarely_repeat(counts: Counter[str]) -> bool:
    return len(counts) > max(_FEW, counts.total() / 2) or counts.total() == len(counts) > 2


def _is_free_text(counts: Counter[str], min_words: float = _WORDS_IN_A_PHRASE) -> bool:
    """Tell whether labels are sentences of which many occur once, or phrases that rarely repeat."""
    if len(counts) < 2:
        return False
    sample = [label[:MAX_CHARACTERS] for label, _ in counts.most_common(1000)]
    n_words, n_single = mean_words(sample), list(counts.values()).count(1)
    if n_words >= _WORDS_IN_A_SENTENCE and n_single >= len(counts) / 3:
        return True
    if n_words < min_words or not _rarely_repeat(counts):
        return False
    # Codes and times are no text: their digits would only reveal the order of the rows.
    characters = "".join(sample)
    return sum(map(str.isalpha, characters)) > _LETTERS_PER_DIGIT * sum(
        map(str.isdigit, characters)
    )


def _text(name: str, cells: Text, counts: Counter[str]) -> Used:
    column = TextEncoder.of(name, counts)
    return Used(column, column.read(cells), "; ".join(_missing_note(len(cells) - counts.total())))


def _category(name: str, cells: Text, counts: Counter[str]) -> Used:
    n_missing = len(cells) - counts.total()
    column = CategoryEncoder.of(name, counts, n_missing > 0)
    note = "; ".join([f"{len(counts):,} values", *_missing_note(n_missing)])
    return Used(column, column.read(cells), note)


def _missing_note(count: int) -> list[str]:
    return [f"{count:,} gap{'s' * (count > 1)}"] if count else []

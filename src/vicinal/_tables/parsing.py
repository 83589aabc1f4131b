"""Parsing a raw column into floats: numbers, days, truth values or positions among labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from vicinal._io.dates import parse_iso
from vicinal._io.missing import MISSING_MARKS, MISSING_WORDS
from vicinal._io.numbers import formatted_numbers
from vicinal._tables.cells import RawColumn, Text, as_text

Floats = NDArray[np.float64]

TRUTH_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}

LARGEST_NUMBER = 1e150  # Squares of differences stay finite.


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column as floats. A missing cell is NaN; so is one that is marked as `unread`."""

    values: Floats
    unread: NDArray[np.bool_]

    @property
    def missing(self) -> NDArray[np.bool_]:
        """The cells that hold nothing."""
        return np.isnan(self.values) & ~self.unread

    def take(self, rows: NDArray[np.intp]) -> ParsedColumn:
        """Return some of the rows."""
        return ParsedColumn(self.values[rows], self.unread[rows])


def as_numbers(cells: RawColumn) -> ParsedColumn:
    """Read a column as numbers."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "M":
        values, unread = cells.astype(np.float64, copy=False), np.zeros(len(cells), dtype=bool)
    else:
        parsed = _parse(cells, _numbers, MISSING_WORDS)
        values, unread = parsed.values, parsed.unread
    huge = np.abs(values) > LARGEST_NUMBER
    return ParsedColumn(np.where(huge, np.nan, values), unread | huge)


def as_days(cells: RawColumn) -> ParsedColumn:
    """Read a column of times, or of year-first dates as text, as days since 1970."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return ParsedColumn(_since_1970(cells), np.zeros(len(cells), dtype=bool))
    return _parse(cells, _days, MISSING_WORDS)


def as_truths(cells: RawColumn) -> ParsedColumn:
    """Read a column as 1 for true and 0 for false."""
    return _parse(cells, _look_up(TRUTH_WORDS | {"1": 1, "0": 0}), MISSING_WORDS)


def as_positions(cells: RawColumn, positions: Mapping[str, int]) -> ParsedColumn:
    """Read a column as the positions of its keys."""
    return _parse(cells, _look_up(positions), ())


def _parse(
    cells: RawColumn, parse: Callable[[list[str]], Floats], missing_words: tuple[str, ...]
) -> ParsedColumn:
    """Parse each distinct key once. `parse` gives NaN for one that it cannot read."""
    text = cells if isinstance(cells, Text) else as_text(pd.Series(cells))
    keys, missing = text.keys, {*MISSING_MARKS, *missing_words}
    values = parse(keys)
    unread = np.isnan(values)
    unread[unread] = [keys[place] not in missing for place in np.flatnonzero(unread).tolist()]
    return ParsedColumn(text.spread(values, np.nan), text.spread(unread, False))


def _look_up(values: Mapping[str, int]) -> Callable[[list[str]], Floats]:
    return lambda keys: np.array([values.get(key, np.nan) for key in keys], dtype=np.float64)


def _numbers(keys: list[str]) -> Floats:
    numbers = formatted_numbers(pa.array(keys, pa.string()), ".").to_numpy(zero_copy_only=False)
    return np.where(np.isinf(numbers), np.nan, numbers)


def _days(keys: list[str]) -> Floats:
    return _since_1970(parse_iso(pa.array(keys, pa.string())))


def _since_1970(times: np.ndarray) -> Floats:
    return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")

"""Reading a tidy column as floats: numbers, days, truth values or positions among labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from vicinal._tables.cells import GAP_WORDS, GAPS, as_text, is_text, keys_of
from vicinal._tables.notation import dressed_numbers

TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_LARGEST_NUMBER = 1e150  # Squares of differences stay finite.
_ISO_DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}"


class Reading(NamedTuple):
    """A column as floats. A gap is NaN; so is a cell that made no sense, marked in `unread`."""

    values: NDArray[np.float64]
    unread: NDArray[np.bool_]


def as_numbers(cells: pd.Series) -> Reading:
    """Read a tidy column as numbers."""
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(np.float64)
        reading = Reading(values, np.zeros(len(values), dtype=bool))
    else:
        reading = _parse(cells, _parse_numbers, GAP_WORDS)
    huge = np.abs(reading.values) > _LARGEST_NUMBER
    return Reading(np.where(huge, np.nan, reading.values), reading.unread | huge)


def _parse_numbers(keys: pd.Series) -> pd.Series:
    numbers = dressed_numbers(pa.array(keys, pa.string()), ".").to_numpy(zero_copy_only=False)
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers))


def as_days(cells: pd.Series) -> Reading:
    """Read a tidy column of times, or of year-first dates as text, as days since 1970."""
    if cells.dtype.kind == "M":
        return Reading(_days(cells).to_numpy(np.float64), np.zeros(len(cells), dtype=bool))

    def parse(keys: pd.Series) -> pd.Series:
        dates = keys.where(keys.str.match(_ISO_DATE), "").str.upper()
        times = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True)
        return _days(times.dt.tz_localize(None))

    return _parse(cells, parse, GAP_WORDS)


def _days(times: pd.Series) -> pd.Series:
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def as_truths(cells: pd.Series) -> Reading:
    """Read a tidy column as 1 for true and 0 for false."""
    return _parse(cells, lambda keys: keys.map({**TRUTH_WORDS, "1": 1.0, "0": 0.0}), GAP_WORDS)


def as_positions(cells: pd.Series, levels: Sequence[str]) -> Reading:
    """Read a tidy column as positions among the keys `levels`."""
    known = pd.Index(list(levels), dtype=object)
    return _parse(
        cells, lambda keys: pd.Series(known.get_indexer(pd.Index(keys))).replace(-1, np.nan), ()
    )


def _parse(
    cells: pd.Series, parse: Callable[[pd.Series], pd.Series], gap_words: tuple[str, ...]
) -> Reading:
    text = cells if is_text(cells) else as_text(cells)
    keys = keys_of(text)
    values = parse(keys).to_numpy(np.float64, na_value=np.nan)
    unread = np.isnan(values) & ~keys.isin(GAPS + gap_words).to_numpy()
    codes = text.cat.codes.to_numpy()  # -1, a gap, takes the appended item.
    return Reading(np.append(values, np.nan)[codes], np.append(unread, False)[codes])

"""Codes that stand for a missing value, such as -200: applying them, and spotting them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from vicinal._io.names import key
from vicinal._tables.cells import RawColumn, Text
from vicinal._tables.parsing import Floats, as_numbers

# -9, -99.9, -200, -32768, 999 and the like.
_LOOKS_LIKE_A_CODE = re.compile(r"-9+(\.9+)?|-([1-9])\2{2,}|-[1-9]00+|-3276[78]|9{3,}(\.9+)?")
_MIN_REPEATS = 3
_MIN_OTHER_VALUES = 10  # Fewer show too little of the column's range.


def as_codes(missing: Any) -> list[str]:
    """Return the parameter `missing`, which is None, one code or several, as a list of text."""
    return [] if missing is None else [str(code) for code in np.ravel(np.array(missing, object))]


def is_missing(cells: RawColumn, codes: Sequence[str]) -> np.ndarray:
    """Mark the cells that hold one of the codes, as the same text or as the same number."""
    numbers = _as_numbers(tuple(codes))
    if isinstance(cells, Text):
        keys = set(map(key, codes))
        coded = np.array([text in keys for text in cells.keys], dtype=bool)
        if len(numbers):
            coded |= np.isin(_numbers_in(cells.texts), numbers)
        return cells.spread(coded, False)
    if cells.dtype.kind == "M":
        return np.isin(cells, np.array([c for c in codes if _DATE.fullmatch(c)], cells.dtype))
    return np.isin(cells, numbers.astype(cells.dtype) if cells.dtype.kind == "f" else numbers)


def blanked(cells: RawColumn, codes: Sequence[str]) -> RawColumn:
    """Return a column with a missing value in place of each code."""
    if not codes or not (coded := is_missing(cells, codes)).any():
        return cells
    if isinstance(cells, Text):
        return replace(cells, codes=np.where(coded, -1, cells.codes).astype(cells.codes.dtype))
    return np.where(coded, np.datetime64("NaT") if cells.dtype.kind == "M" else np.nan, cells)


def likely_code(values: Floats) -> str | None:
    """Return a repeated value, such as -999, that lies farther from the rest than they spread."""
    for extreme in (np.nanmin(values), np.nanmax(values)):
        code = f"{extreme:.10g}" if extreme % 1 == 0 else f"{extreme:.7g}"
        if _LOOKS_LIKE_A_CODE.fullmatch(code) and (values == extreme).sum() >= _MIN_REPEATS:
            others = np.unique(values[(values != extreme) & ~np.isnan(values)])
            if len(others) < _MIN_OTHER_VALUES:
                continue
            low, high = np.quantile(others, [0.05, 0.95])
            if np.abs(others - extreme).min() > high - low:
                return code
    return None


_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])")


@lru_cache(maxsize=8)
def _as_numbers(codes: tuple[str, ...]) -> Floats:
    numbers = _numbers_in(list(codes))
    return numbers[~np.isnan(numbers)]


def _numbers_in(texts: list[str]) -> Floats:
    return as_numbers(Text(texts, np.arange(len(texts)))).values

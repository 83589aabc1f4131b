"""Dates as spreadsheets write them (31/12/2024, 31-Dec-24), respelled as ISO 8601."""

from __future__ import annotations

import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DAY_FIRST, MONTH_FIRST = ORDERS = ("day-first", "month-first")

_TIME = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# With points and a short year it could as well be a version number, so that is left alone.
_NUMERIC = r"^\d\d?(/\d\d?/(\d\d)?|-\d\d?-\d\d|\.\d\d?\.\d\d)\d\d" + _TIME
_NAMED = rf"^(\d\d?[- ]{_MONTH}[- ](\d\d)?|{_MONTH} \d\d?,? \d\d)\d\d" + _TIME


def are_local(cells: pa.Array) -> pa.Array:
    """Tell which cells are spelled as such dates."""
    return pc.match_substring_regex(cells, f"{_NUMERIC}|{_NAMED}", ignore_case=True)


def shown_order(cells: pa.Array) -> str | None:
    """Return the order of day and month, if a number above 12 gives it away."""
    first, second = _leading_numbers(cells)
    lead = pc.greater(first, 12).true_count - pc.greater(second, 12).true_count
    return None if lead == 0 else DAY_FIRST if lead > 0 else MONTH_FIRST


def misfits(cells: pa.Array, order: str | None) -> pa.Array:
    """Mark the dates that contradict ``order``, or without one, those that depend on it."""
    first, second = _leading_numbers(cells)
    if order is None:
        return pc.not_equal(first, second)
    return pc.greater(second if order == DAY_FIRST else first, 12)


def as_iso(cells: pa.Array, order: str | None) -> pa.Array:
    """Respell the dates, and leave any other cell as it is."""
    distinct = cells.dictionary_encode()
    texts = distinct.dictionary
    local = pc.if_else(are_local(texts), texts, "").to_pandas()
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on dayfirst for named months
        times = pd.to_datetime(local, format="mixed", dayfirst=order == DAY_FIRST, errors="coerce")
    iso = times.dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00")
    return pc.coalesce(pa.array(iso, pa.string()), texts).take(distinct.indices)


def _leading_numbers(cells: pa.Array) -> list[pa.Array]:
    numeric = pc.if_else(pc.match_substring_regex(cells, _NUMERIC, ignore_case=True), cells, "")
    parts = pc.extract_regex(numeric, r"^(?P<first>\d+)\D(?P<second>\d+)")
    return [part.cast(pa.int8()) for part in parts.flatten()]

"""Dates as text: ISO 8601, and the local forms that spreadsheets write (31/12/2024, 31-Dec-24)."""

from __future__ import annotations

import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vicinal._io.options import DAY_FIRST, MONTH_FIRST

Times = NDArray[np.datetime64]

_ISO = r"^\d{4}[-/]\d{1,2}[-/]\d{1,2}"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
# With points and a short year it could as well be a version number, so that is left alone.
_NUMERIC = r"\d\d?(?:/\d\d?/(?:\d\d)?|-\d\d?-\d\d|\.\d\d?\.\d\d)\d\d"
_NAMED = rf"(?:\d\d?[- ]{_MONTH}[- ](?:\d\d)?|{_MONTH} \d\d?,? \d\d)\d\d"
_TIME = r"(?:,? (?P<time>\d\d?:\d\d(?::\d\d)?)(?:\.\d+)? ?(?P<half>[ap]m)?)?"
_LOCAL = rf"(?i)^(?P<day>{_NUMERIC}|{_NAMED}){_TIME}$"


def parse_iso(cells: pa.Array) -> Times:
    """Read year-first dates and times as naive UTC, with NaT for any other cell."""
    times = np.full(len(cells), "NaT", "M8[us]")
    dated = pc.match_substring_regex(cells, _ISO).fill_null(False)
    if dated.true_count:
        texts = pc.ascii_upper(cells.filter(dated)).to_numpy(zero_copy_only=False)
        parsed = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True, cache=False)
        times[dated.to_numpy(zero_copy_only=False)] = parsed.tz_localize(None).to_numpy()
    return times


def as_iso(times: Times) -> pa.Array:
    """Write times as ISO 8601 text, without a time of day where it is midnight."""
    return pc.replace_substring(pa.array(times).cast(pa.string()), " 00:00:00", "")


def are_local(cells: pa.Array) -> pa.Array:
    """Tell which cells are written as local dates."""
    return pc.match_substring_regex(cells, _LOCAL)


class LocalDates:
    """A column that holds local dates.

    Even a long column has few distinct days and times of day, so each of those is parsed once.
    """

    def __init__(self, cells: pa.Array) -> None:
        distinct = cells.fill_null("").dictionary_encode()
        places = distinct.indices.to_numpy()
        day, time, half = pc.extract_regex(distinct.dictionary, _LOCAL).flatten()
        days = day.fill_null("").dictionary_encode()
        self._day_places = days.indices.to_numpy()[places]
        self._days = [_Day.of(text) for text in days.dictionary.to_pylist()]
        clocks = pc.binary_join_element_wise(time, half, "").fill_null("").dictionary_encode()
        self._times_of_day = _parse_clocks(clocks.dictionary)[clocks.indices.to_numpy()[places]]

    def shown_order(self) -> str | None:
        """Return the order of day and month, if a number above 12 gives it away."""
        lead = sum(self._misfits(MONTH_FIRST)) - sum(self._misfits(DAY_FIRST))
        return None if lead == 0 else DAY_FIRST if lead > 0 else MONTH_FIRST

    def misfits(self, order: str | None) -> NDArray[np.bool_]:
        """Mark the cells that contradict ``order``, or without one, those that depend on it."""
        return np.array(self._misfits(order))[self._day_places]

    def parse(self, order: str | None) -> Times:
        """Return the times, with NaT for a cell that is no date or whose date does not exist."""
        days = np.array([day.parse(order) for day in self._days], "M8[s]")
        return days[self._day_places] + self._times_of_day

    def _misfits(self, order: str | None) -> list[bool]:
        return [day.is_misfit(order) for day in self._days]


class _Day(NamedTuple):
    """The parts of a date, in the order in which they are written."""

    first: int
    second: int
    year: str
    order: str | None = None  # where the name of a month shows it

    @classmethod
    def of(cls, text: str) -> _Day:
        first, second, year = re.findall(r"\w+", text.casefold()) or ("0", "0", "")
        if first.isalpha():
            return cls(_MONTHS.index(first[:3]) + 1, int(second), year, MONTH_FIRST)
        if second.isalpha():
            return cls(int(first), _MONTHS.index(second[:3]) + 1, year, DAY_FIRST)
        return cls(int(first), int(second), year)

    def is_misfit(self, order: str | None) -> bool:
        if self.order:
            return False
        if order is None:
            return self.first != self.second
        return (self.second if order == DAY_FIRST else self.first) > 12

    def parse(self, order: str | None) -> datetime.datetime | None:
        layout = "%d %m" if (self.order or order) == DAY_FIRST else "%m %d"
        layout += " %y" if len(self.year) == 2 else " %Y"
        try:
            return datetime.datetime.strptime(f"{self.first} {self.second} {self.year}", layout)
        except ValueError:
            return None


def _parse_clocks(texts: pa.Array) -> NDArray[np.timedelta64]:
    """Return the time since midnight: 0 for no text, and NaT where no clock shows that time."""
    texts = pc.if_else(pc.equal(texts, ""), "0:00", pc.ascii_upper(texts))
    layouts = ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p", "%H:%M%p", "%H:%M:%S%p"]
    times = pc.coalesce(*(pc.strptime(texts, each, "s", error_is_null=True) for each in layouts))
    return times.to_numpy(zero_copy_only=False) - np.datetime64("1900-01-01")

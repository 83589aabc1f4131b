"""Dates as spreadsheets write them (31/12/2024, 31-Dec-24), respelled as ISO 8601."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._tables.reading.options import DAY_FIRST, MONTH_FIRST

_TIME = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?)?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
# With points and a short year it could as well be a version number, so that is left alone.
_NUMERIC = r"^\d\d?(/\d\d?/(\d\d)?|-\d\d?-\d\d|\.\d\d?\.\d\d)\d\d" + _TIME
_NAMED = rf"^(\d\d?[- ]{_MONTH}[- ](\d\d)?|{_MONTH} \d\d?,? \d\d)\d\d" + _TIME
_PARTS = (
    r"^(?P<first>\w{1,3})\w*\W+(?P<second>\w{1,3})\w*\W+(?P<year>\d+)"
    r"\W*(?P<hours>\d*):?(?P<minutes>\d*):?(?P<seconds>\d*)[.\d ]*(?P<half>[ap]?)"
)
_FIRST_SHORT_YEAR = 1969  # as for strptime


def are_local(cells: pa.Array) -> pa.Array:
    """Tell which cells are spelled as such dates."""
    return pc.match_substring_regex(cells, f"{_NUMERIC}|{_NAMED}", ignore_case=True)


class LocalDates:
    """A column that holds such dates, with each distinct one cut into its parts."""

    def __init__(self, cells: pa.Array) -> None:
        distinct = cells.fill_null("").dictionary_encode()
        self._cells, self._places = cells, distinct.indices.to_numpy()
        texts = pc.ascii_lower(distinct.dictionary)
        # Any other cell becomes a date that does not exist, and that fits either order.
        self._parts = pc.extract_regex(pc.if_else(are_local(texts), texts, "0/0/0"), _PARTS)
        self._first, self._second = self._number("first"), self._number("second")
        self._named_month = self._month("first") + self._month("second")

    def shown_order(self) -> str | None:
        """Return the order of day and month, if a number above 12 gives it away."""
        lead = self._misfits(MONTH_FIRST).sum() - self._misfits(DAY_FIRST).sum()
        return None if lead == 0 else DAY_FIRST if lead > 0 else MONTH_FIRST

    def misfits(self, order: str | None) -> np.ndarray:
        """Mark the cells that contradict ``order``, or without one, those that depend on it."""
        return self._misfits(order)[self._places]

    def as_iso(self, order: str | None) -> pa.Array:
        """Respell the dates, and leave any other cell as it is."""
        month = self._named_month
        month = np.where(month, month, self._second if order == DAY_FIRST else self._first)
        day = self._first + self._second - np.where(self._named_month, 0, month)
        year = self._number("year")
        year = np.where(year < 100, (year - _FIRST_SHORT_YEAR) % 100 + _FIRST_SHORT_YEAR, year)
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        seconds = self._time_of_day()
        exists = (days.astype("datetime64[M]") == months) & (month > 0) & (month <= 12)
        times = pa.array(days + seconds.astype("timedelta64[s]"), mask=~exists | (seconds < 0))
        iso = pc.replace_substring(times.cast(pa.string()), " 00:00:00", "")
        return pc.coalesce(iso.take(self._places), self._cells)

    def _misfits(self, order: str | None) -> np.ndarray:
        month = self._second if order == DAY_FIRST else self._first
        return (self._named_month == 0) & (month > 12 if order else self._first != self._second)

    def _time_of_day(self) -> np.ndarray:
        """Return the seconds since midnight, or -1 where no clock shows that time."""
        hours, minutes, seconds = map(self._number, ("hours", "minutes", "seconds"))
        half = pc.index_in(self._parts.field("half"), pa.array(["a", "p"])).fill_null(-1).to_numpy()
        hours = np.where((half >= 0) & (hours <= 12), hours % 12 + 12 * half, hours)
        exists = (hours < 24) & (minutes < 60) & (seconds < 60)
        return np.where(exists, 3600 * hours + 60 * minutes + seconds, -1)

    def _number(self, part: str) -> np.ndarray:
        """Read a part as a number, which is 0 where it is absent or a word."""
        text = self._parts.field(part)
        return pc.if_else(pc.ascii_is_decimal(text), text, "0").cast(pa.int64()).to_numpy()

    def _month(self, part: str) -> np.ndarray:
        """Read a part as a month's name, from 1, or as 0 where it is none."""
        return pc.index_in(self._parts.field(part), pa.array(_MONTHS)).fill_null(-1).to_numpy() + 1

"""What a join compares, and how many matches it keeps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

Columns = str | Iterable[str | tuple[str, str]] | Mapping[str, str] | None


class Pair(NamedTuple):
    """A column's name in the left table and in the right."""

    left: str
    right: str


def as_pairs(columns: Columns) -> list[Pair]:
    """Read a name, several names, or a mapping from left names to right names."""
    if columns is None:
        return []
    if isinstance(columns, Mapping):
        columns = columns.items()
    elif isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    pairs = (each if isinstance(each, tuple) else (each, each) for each in columns)
    return list(dict.fromkeys(Pair(str(left), str(right)) for left, right in pairs))


@dataclass(frozen=True)
class Criteria:
    """The keywords of `vicinal.join`, which describes them."""

    on: list[Pair]
    latlon: list[Pair]
    same: list[Pair]
    k: int | None
    max_distance: float | None
    raw: bool

    def __post_init__(self) -> None:
        if bool(self.on) == bool(self.latlon):
            raise ValueError("say what to compare, with either `on=` or `latlon=`")
        if self.latlon and len(self.latlon) != 2:
            raise ValueError("`latlon=` takes two columns: the latitude, then the longitude")
        if not (self.k is None or (isinstance(self.k, Integral) and self.k >= 1)):
            raise ValueError(f"`k=` must be a whole number from 1 up, or None, not {self.k!r}")
        limit = self.max_distance
        if not (limit is None or (isinstance(limit, Real) and limit >= 0)):
            raise ValueError(f"`max_distance=` must be a number from 0 up, not {limit!r}")
        if self.k is None and limit is None:
            raise ValueError("`k=None` gives every match within `max_distance=`, so give that too")

    @property
    def compared(self) -> list[Pair]:
        """The columns that the distance is taken on."""
        return self.on or self.latlon

    @property
    def distance_name(self) -> str:
        """The name of the output's column of distances."""
        return "distance_km" if self.latlon else "distance"

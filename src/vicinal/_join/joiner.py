"""The search behind a join: an index of the right table, and the left rows' matches in it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal._io.names import Names, set_apart
from vicinal._join.columns import EARTH_RADIUS_KM, Points, TableEncoder
from vicinal._join.criteria import Criteria
from vicinal._join.spelling import MAX_TEXT_DISTANCE, UNRELATED_DISTANCE
from vicinal._metrics import resolve_metric
from vicinal._search import Index, Selector, thread_count

Rows = NDArray[np.intp]

_MATCHES_AT_ONCE = 1 << 18
_FIRST_BATCH = 64  # left rows, where it is not known how many matches each will have
_ROUNDING = 1 + 1e-12  # A limit in km must not lose a row on the boundary as it becomes radians.


class Matches(NamedTuple):
    """Pairs of rows, by left row and then by distance. A row with no match has right row -1."""

    left: Rows
    right: Rows
    distance: NDArray[np.float64]

    def take(self, chosen: np.ndarray) -> Matches:
        """Return some of the pairs."""
        return Matches(self.left[chosen], self.right[chosen], self.distance[chosen])

    def ranks(self) -> Rows:
        """Number each left row's matches from 1."""
        return np.arange(1, len(self.left) + 1) - np.searchsorted(self.left, self.left)


class Joiner:
    """Finds the matches of left rows, which may come in several batches."""

    def __init__(
        self, right: pd.DataFrame, criteria: Criteria, is_self_join: bool, n_jobs: int | None = None
    ) -> None:
        self.criteria, self._is_self_join = criteria, is_self_join
        columns = self._columns(right, "right")
        self._encoder = TableEncoder(*columns, criteria)
        points = self._encoder.points(*columns)
        self._rows = np.flatnonzero(~points.is_missing)
        self._points = points.take(self._rows)
        self._n_right_missing = len(right) - len(self._rows)
        self._n_left_missing = self._n_unmatched_texts = 0

        n_candidates = max(0, len(self._rows) - is_self_join)
        is_restricted = criteria.same or criteria.max_distance is not None or points.texts
        if n_candidates < (1 if is_restricted else criteria.k or 1):
            asked = f"`k=` is {criteria.k}, but " if n_candidates else ""
            raise ValueError(f"{asked}only {n_candidates:,} rows can be matched")
        # With text, the first such column proposes the pairs, and any other columns are added in.
        self._is_combined = bool(points.texts) and len(criteria.compared) > 1
        rows, self._threads = _searched(self._points), thread_count(n_jobs)
        metric = resolve_metric("haversine" if criteria.latlon else "euclidean", None, None, rows)
        self._index = Index.of(rows, metric, threads=self._threads)

    def left_kinds(self) -> dict[str, str]:
        """Return the left columns that are needed, each with what it must be read as."""
        pairs = self.criteria.compared + self.criteria.same
        kinds = zip((pair.left for pair in pairs), self._encoder.kinds, strict=True)
        return dict(reversed(list(kinds)))  # A compared column may be a key too, and comes first.

    def matches(self, left: pd.DataFrame, start: int = 0) -> Iterator[Matches]:
        """Yield the matches in batches. ``start`` is the number of the first row of ``left``."""
        points = self._encoder.points(*self._columns(left, "left"))
        self._n_left_missing += int(points.is_missing.sum())
        k = None if self._is_combined else self.criteria.k
        first, size = 0, _FIRST_BATCH if k is None else max(1, _MATCHES_AT_ONCE // k)
        while first < len(left):
            rows = np.arange(first, min(first + size, len(left)))
            asked = rows[~(points.is_missing[rows] | points.is_unseen[rows])]
            found, n_candidates = self._search(points.take(asked), asked + start, k)
            unmatched = np.delete(rows, asked[found.left] - first)
            self._count_unmatched(points, unmatched)
            pairs = Matches(
                np.append(asked[found.left], unmatched),
                np.append(self._rows[found.right], np.full(len(unmatched), -1)),
                np.append(found.distance, np.full(len(unmatched), np.nan)),
            )
            yield pairs.take(np.argsort(pairs.left, kind="stable"))
            first += size
            if k is None:
                size = int(np.clip(_MATCHES_AT_ONCE * size // (n_candidates + 1), 1, 8 * size))

    def output_names(self, left: list[str], right: list[str]) -> list[str]:
        """Name the output's columns. A name that is taken gains ``_left`` or ``_right``."""
        names = ["left_row", "right_row", "rank", self.criteria.distance_name]
        names += set_apart(left, names, "_left")
        return names + set_apart(right, names, "_right")

    def warn(self, left: object, right: object) -> None:
        """Warn of the rows that could not be matched, given the names of the two tables."""
        counts = [
            (left, "a missing value", self._n_left_missing),
            (right, "a missing value", 0 if self._is_self_join else self._n_right_missing),
            (left, f"text unlike any in {right}", self._n_unmatched_texts),
        ]
        for table, cause, count in counts:
            if count:
                warnings.warn(
                    f"{table}: rows with {cause} were not matched: {count:,}", stacklevel=3
                )

    def _columns(self, table: pd.DataFrame, side: str) -> tuple[list[pd.Series], list[pd.Series]]:
        names = Names(table.columns)
        compared, keys = (
            [table[names.find(getattr(pair, side))] for pair in pairs]
            for pairs in (self.criteria.compared, self.criteria.same)
        )
        return compared, keys

    def _count_unmatched(self, points: Points, rows: Rows) -> None:
        """Count the rows that text left without a match, unless the user's own limits may have."""
        if not self.criteria.same and self.criteria.max_distance is None:
            self._n_unmatched_texts += int(np.count_nonzero(~points.is_missing[rows]))

    def _search(self, queries: Points, numbers: Rows, k: int | None) -> tuple[Matches, int]:
        """Return the matches by position in ``queries`` and the index, and the pairs looked at."""
        if not len(numbers):
            return Matches(numbers, numbers, np.empty(0)), 0
        limit, unit = self.criteria.max_distance, EARTH_RADIUS_KM if self.criteria.latlon else 1.0
        radius = None if limit is None else limit / unit * _ROUNDING
        if queries.texts:
            widest = MAX_TEXT_DISTANCE if limit is None or self._is_combined else UNRELATED_DISTANCE
            radius = widest if radius is None else min(radius, widest)
        keys = self._points.keys
        selector = Selector.of(
            same=None if keys is None or queries.keys is None else (keys, queries.keys),
            different=(self._rows, numbers) if self._is_self_join else None,
        )
        found = self._neighbors(_searched(queries), k, radius, selector)
        n_candidates = len(found.left)
        found = self._combined(found, queries) if self._is_combined else found
        found = found._replace(distance=found.distance * unit)
        return found if limit is None else found.take(found.distance <= limit), n_candidates

    def _neighbors(
        self, queries: Any, k: int | None, radius: float | None, selector: Selector | None
    ) -> Matches:
        if k is None:
            found = self._index.within(queries, radius, self._threads, selector)
            owners = np.repeat(np.arange(queries.shape[0]), np.diff(found.offsets))
            return Matches(owners, found.rows, found.distances)
        k = min(k, len(self._rows))
        distances, rows = self._index.nearest(queries, k, self._threads, selector, radius)
        filled = rows >= 0
        return Matches(np.nonzero(filled)[0], rows[filled], distances[filled])

    def _combined(self, found: Matches, queries: Points) -> Matches:
        """Add the other columns to the distances in the first text, and keep the k nearest."""
        left, right, distance = found
        squares = distance**2 + ((queries.numbers[left] - self._points.numbers[right]) ** 2).sum(1)
        is_alike = np.ones(len(left), dtype=bool)
        for ours, theirs in zip(queries.texts[1:], self._points.texts[1:], strict=True):
            part = np.asarray((ours[left] - theirs[right]).power(2).sum(axis=1)).ravel()
            squares, is_alike = squares + part, is_alike & (part <= MAX_TEXT_DISTANCE**2)
        found = Matches(left, right, np.sqrt(squares)).take(is_alike)
        found = found.take(np.lexsort((found.right, found.distance, found.left)))
        return found if self.criteria.k is None else found.take(found.ranks() <= self.criteria.k)


def _searched(points: Points) -> Any:
    return points.texts[0] if points.texts else points.numbers

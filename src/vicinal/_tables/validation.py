"""Which rows may predict which, when a model is judged on its own training table.

Tuning, scoring and calibration all go through `Validation`, so they all respect copies, groups
and time in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vicinal._metrics import resolve_metric
from vicinal._search import Index, Nearest, Selector
from vicinal._tables.parsing import Floats

Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]
"""The rows to train on, and the rows to test on."""

N_PERIODS = 5  # So a row is predicted from up to a fifth of the table's span before it.
# A row that may see less than this share of what others see would only be predicted badly.
_LEAST_SHARE_OF_CANDIDATES = 1 / 8


def index_of_points(points: Floats) -> Index:
    """Return a Euclidean index of encoded rows."""
    return Index.of(points, resolve_metric("euclidean", 2, None, points))


@dataclass(frozen=True, eq=False)
class Validation:
    """A row may be predicted only from other groups and, with `times`, from earlier periods.

    `groups` numbers each row's group from 0, in the order in which the groups are dealt to folds.
    """

    groups: Rows
    times: Floats | None = None

    @classmethod
    def leave_one_out(cls, n_rows: int) -> Validation:
        """Return the scheme in which each row is a group of its own."""
        return cls(np.arange(n_rows))

    def take(self, rows: Rows) -> Validation:
        """Return the scheme for some of the rows."""
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return Validation(groups, None if self.times is None else self.times[rows])

    def sample(self, size: int) -> Rows:
        """Return at most `size` of the rows that can be held out, in ascending order."""
        rows = self._testable
        if len(rows) <= size:
            return rows
        return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))

    @cached_property
    def max_neighbors(self) -> int:
        """The most neighbours that every row of `sample` has; 0 if none can be held out."""
        return int(self._n_candidates[self._testable].min()) if len(self._testable) else 0

    def folds(self, n_folds: int) -> list[Fold]:
        """Return up to `n_folds` splits. With `times` they look forward, the latest first."""
        if self.times is None:
            return self.group_folds(n_folds)
        periods, folds = periods_of(self.times, n_folds), []
        for period in range(periods.max(), 0, -1):
            train, test = np.flatnonzero(periods < period), np.flatnonzero(periods == period)
            before, after = (
                np.bincount(self.groups[side], minlength=len(periods)) for side in (train, test)
            )
            shared = np.flatnonzero(before * after)
            # Of the groups on both sides, half keep their earlier rows and half their later ones.
            train = train[~np.isin(self.groups[train], shared[::2])]
            test = test[~np.isin(self.groups[test], shared[1::2])]
            if len(train) and len(test):
                folds.append((train, test))
        return folds

    def group_folds(self, n_folds: int) -> list[Fold]:
        """Return up to `n_folds` splits that test every row once, by whole groups or periods."""
        parts = self.groups % n_folds if self.times is None else periods_of(self.times, n_folds)
        if not parts.any():
            return []
        tests = (parts == part for part in range(parts.max() + 1))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]

    def nearest(self, points: Floats, rows: Rows, k: int, threads: int) -> Nearest:
        """Return the nearest rows that may predict each of `rows`: k, or `max_neighbors`."""
        k = min(k, self.max_neighbors)
        found = Nearest(np.empty((len(rows), k)), np.empty((len(rows), k), np.intp))
        for candidates, places in self._searches(rows):
            asked = rows[places]
            selector = Selector.of(different=(self.groups[candidates], self.groups[asked]))
            index = index_of_points(points[candidates])
            distances, near = index.nearest(points[asked], k, threads, selector)
            found.distances[places], found.rows[places] = distances, candidates[near]
        return found

    def _searches(self, rows: Rows) -> Iterator[tuple[Rows, Rows]]:
        """Yield some rows to search among, and the places in `rows` that search them."""
        if self.times is None:
            yield np.arange(len(self.groups)), np.arange(len(rows))
            return
        for period in np.unique(self._periods[rows]):
            earlier = np.flatnonzero(self._periods < period)
            yield earlier, np.flatnonzero(self._periods[rows] == period)

    @cached_property
    def _periods(self) -> Rows:
        assert self.times is not None
        return periods_of(self.times, N_PERIODS)

    @cached_property
    def _n_candidates(self) -> Rows:
        """The number of rows that may predict each row."""
        everyone = np.arange(len(self.groups))
        counts = np.zeros_like(everyone)
        for candidates, rows in self._searches(everyone):
            sizes = np.bincount(self.groups[candidates], minlength=len(everyone))
            counts[rows] = len(candidates) - sizes[self.groups[rows]]
        return counts

    @cached_property
    def _testable(self) -> Rows:
        least = max(1, self._n_candidates.max() * _LEAST_SHARE_OF_CANDIDATES)
        return np.flatnonzero(self._n_candidates >= least)


def periods_of(times: Floats, count: int) -> Rows:
    """Number about `count` periods of equal size from 0. Equal times share a period."""
    distinct, places, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) <= count:
        return places
    middles = sizes.cumsum() - sizes / 2
    return np.unique((middles * count / len(times)).astype(np.intp), return_inverse=True)[1][places]

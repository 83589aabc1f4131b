"""Restricted searches that allow few rows.

Any engine can skip the rows that a selector does not allow, but it still has to pass them by. Where
that would take longer than indexing a copy of the allowed rows, the copy is searched instead. Where
many keys have a few rows each, every query is simply measured against the rows of its key.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from vicinal._metrics.norms import Minkowski
from vicinal._search.engines import Engine
from vicinal._search.pairs import measure_pairs
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.results import Output, in_blocks, offsets_of, owners

# Costs, in units of one unrestricted query in a tree: of indexing a row, of starting on a copy, and
# of passing by as many rows as the query would otherwise have looked at.
_TREE_ROW, _TREE_COPY, _TREE_PASSING = 0.12, 1000, 0.3
# The same for a scan, in units of scanning one value for one query.
_SCAN_VALUE, _SCAN_COPY = 300, 5e7
# Nanoseconds: of each of those two units, and of measuring a pair in NumPy, and each of its values.
_TREE_UNIT, _SCAN_UNIT, _PAIR, _PAIR_VALUE = 500, 0.006, 60, 4
# Where under this share of the rows may tighten a scan's limit, it takes this many times as long.
_FEW_ALLOWED, _WEAK_LIMIT = 0.02, 5
_PAIRS_PER_BLOCK = 2**15
_FEW_KEYS = 4  # a copy for each is as quick as one tree for all


class Subsets(Engine):
    """Answers the parts of one restricted search, and keeps the copies that it makes for them.

    `whole` searches all the rows, and `planner_of` makes its like for other rows.
    """

    def __init__(
        self, whole: Any, planner_of: Callable[[Any], Any], query: Query, by_tree: bool
    ) -> None:
        self._whole, self._planner_of, self._query, self._by_tree = (
            whole,
            planner_of,
            query,
            by_tree,
        )
        self._copies: dict[tuple, Any] = {}

    def search(self, query: Query) -> Output:
        selector = query.selector
        if len(selector.among) and self._copy_pays(np.count_nonzero(selector.among), query.size):
            rest = query._replace(selector=selector._replace(among=EVERY_ROW.among))
            return self._search_copy(("among",), lambda: np.flatnonzero(selector.among), rest)
        if len(selector.same_rows):
            return self._search_same(query)
        if len(selector.different_rows):
            return self._search_different(query)
        return self._whole.search(query)

    def _copy_pays(self, n_allowed: Any, n_queries: int) -> bool:
        passing, copying = self._costs(n_allowed, n_queries)
        return passing > copying

    def _costs(self, n_allowed: Any, n_queries: Any) -> tuple[Any, Any]:
        """The costs of passing by all but this many rows, and of copying them. Takes arrays too."""
        n, d = self._whole.rows.shape
        if self._by_tree:
            passing = n_queries * _TREE_PASSING * (n / np.maximum(n_allowed, 1) - 1)
            return passing, _TREE_COPY + _TREE_ROW * n_allowed
        slowdown = np.where(n_allowed < _FEW_ALLOWED * n, _WEAK_LIMIT, 1.0)
        passing = slowdown * n_queries * (n - n_allowed) * d
        return passing, _SCAN_COPY + _SCAN_VALUE * n_allowed * d

    def _cost_of_measuring(self, n_allowed: np.ndarray) -> np.ndarray:
        """The cost of measuring one query against each number of rows, if NumPy can."""
        metric, d = self._whole.metric, self._whole.rows.shape[1]
        if metric.formula is None or not self._is_dense():
            return np.full(len(n_allowed), np.finfo(np.float32).max, np.float64)
        pair = _PAIR + _PAIR_VALUE * d * metric.column_cost
        return n_allowed * (pair / (_TREE_UNIT if self._by_tree else _SCAN_UNIT))

    def _is_dense(self) -> bool:
        return all(isinstance(x.rows, np.ndarray) for x in (self._whole, self._query))

    def _search_same(self, query: Query) -> Output:
        selector = query.selector
        keys = self._keys
        of_queries, sizes = keys.numbers(selector.same_queries), keys.sizes
        asked = np.bincount(of_queries, minlength=len(sizes))
        measuring = self._cost_of_measuring(sizes) * asked
        if self._takes_key_column() and np.count_nonzero(asked) > _FEW_KEYS:
            # It is one copy, of all the rows, that spares every query its passing by.
            n, n_allowed = len(keys.of_rows), max(sizes[of_queries].mean(), 1)
            passing = query.size * _TREE_PASSING * (n / n_allowed - 1)
            instead = min(passing, measuring.sum()) * self._query.size / query.size
            if instead > _TREE_COPY + _TREE_ROW * n:
                return self._search_with_key_column(query, of_queries)
        passing, copying = self._costs(sizes, asked)
        is_measured = measuring < np.minimum(copying, passing)
        copied = np.flatnonzero((passing > copying) & ~is_measured)
        measured = np.flatnonzero(is_measured[of_queries])
        if not len(copied) and not len(measured):
            return self._whole.search(query)
        rest = selector._replace(same_rows=EVERY_ROW.same_rows, same_queries=EVERY_ROW.same_queries)
        queries, parts = _Groups(of_queries, asked), []
        if len(measured):
            size = _PAIRS_PER_BLOCK // max(1, int(sizes[of_queries[measured]].mean()))
            parts.append((measured, in_blocks(self._measure_same, query.take(measured), size)))
        for key in copied.tolist():
            some, rows = queries.of(key), partial(keys.groups.of, key)
            found = self._search_copy(("same", key), rows, query._replace(selector=rest).take(some))
            parts.append((some, found))
        return self._joined(query, parts)

    def _measure_same(self, query: Query) -> Output:
        """Measure each query against every row that has its key."""
        asking, rows = self._keys.groups.pairs(self._keys.numbers(query.selector.same_queries))
        allowed = query.selector.is_member(asking, rows)
        asking, rows = asking[allowed], rows[allowed]
        distances = measure_pairs(self._whole.metric, self._whole.rows, query, asking, rows)
        near = distances <= query.limits()[asking]
        return Output.of_pairs(asking[near], distances[near], rows[near], query.size, query.width)

    @cached_property
    def _keys(self) -> "_Keys":
        return _Keys(self._query.selector.same_rows)

    def _search_different(self, query: Query) -> Output:
        """Only a key that most rows have leaves its queries few rows, so only one key can."""
        selector = query.selector
        sample = np.sort(selector.different_rows[:: 1 + len(selector.different_rows) // 256])
        key = int(sample[len(sample) // 2])
        allowed = selector.different_rows != key
        some = np.flatnonzero(selector.different_queries == key)
        if not self._copy_pays(np.count_nonzero(allowed), len(some)):
            return self._whole.search(query)
        none = EVERY_ROW.different_rows
        part = query._replace(
            selector=selector._replace(different_rows=none, different_queries=none)
        )
        found = self._search_copy(
            ("different", key), lambda: np.flatnonzero(allowed), part.take(some)
        )
        return self._joined(query, [(some, found)])

    def _takes_key_column(self) -> bool:
        is_minkowski = isinstance(self._whole.metric.formula, Minkowski)
        return self._by_tree and self._is_dense() and is_minkowski

    @cached_property
    def _with_key_column(self) -> tuple[Any, float]:
        """A planner with each key at its own place on a further axis, and half their spacing.

        One tree then keeps the keys apart. Between equal keys, that axis adds exactly 0 to a
        Minkowski distance.
        """
        rows, queries = self._whole.rows, self._query.rows
        span = max(float(rows.max()), float(queries.max())) - min(
            float(rows.min()), float(queries.min())
        )
        farthest = 1.01 * span * rows.shape[1] or 1.0  # no query is farther from any row
        return self._planner_of(
            np.column_stack([rows, self._keys.of_rows * 2 * farthest])
        ), farthest

    def _search_with_key_column(self, query: Query, keys: np.ndarray) -> Output:
        planner, farthest = self._with_key_column
        queries = np.column_stack([query.rows, keys * 2 * farthest])
        # Within this radius, no row has another key.
        none, radii = EVERY_ROW.same_rows, np.minimum(query.limits(), farthest)
        selector = query.selector._replace(same_rows=none, same_queries=none)
        return planner.search(query._replace(rows=queries, radii=radii, selector=selector))

    def _search_copy(
        self, name: tuple, numbers_of: Callable[[], np.ndarray], query: Query
    ) -> Output:
        """Search a copy of the rows with the ascending numbers that `numbers_of` gives."""
        if name not in self._copies:
            numbers = numbers_of()
            self._copies[name] = (
                numbers,
                len(numbers) and self._planner_of(self._whole.rows[numbers]),
            )
        numbers, planner = self._copies[name]
        output = Output.unfilled(query.size, query.width)
        if len(numbers):
            k = query.k and min(query.k, len(numbers))
            part = query._replace(
                k=k, width=k or query.width, selector=query.selector.for_rows(numbers)
            )
            distances, rows, counts = planner.engine(part).search(part)
            output.distances[:, : part.width], output.counts[:] = distances, counts
            output.rows[:, : part.width] = np.append(numbers, -1)[rows]
        return output

    def _joined(self, query: Query, parts: list[tuple[np.ndarray, Output]]) -> Output:
        """Put together the answers to some of the queries, and search all rows for the others."""
        output, is_left = Output.empty(query.size, query.width), np.ones(query.size, bool)
        for some, part in parts:
            output.put(some, part)
            is_left[some] = False
        if is_left.any():
            output.put(is_left, self._whole.search(query.take(is_left)))
        return output


class _Groups:
    """The places of each key, in ascending order."""

    def __init__(self, keys: np.ndarray, sizes: np.ndarray) -> None:
        narrow = keys.astype(np.min_scalar_type(len(sizes)))  # which NumPy sorts by counting
        self._order, self._ends, self._sizes = narrow.argsort(kind="stable"), sizes.cumsum(), sizes

    def of(self, key: int) -> np.ndarray:
        return self._order[self._ends[key] - self._sizes[key] : self._ends[key]]

    def pairs(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair each of `keys`, by its position, with every place of that key."""
        offsets = offsets_of(self._sizes[keys])
        positions = owners(offsets)
        shifts = self._ends[keys] - offsets[1:]
        return positions, self._order[np.arange(offsets[-1]) + shifts[positions]]


class _Keys:
    """The rows' keys as small numbers from 0. The last number stands for a key that no row has."""

    def __init__(self, keys: np.ndarray) -> None:
        if 0 <= keys.min() <= keys.max() < len(keys):
            self._distinct, self.of_rows = np.arange(keys.max() + 1), keys
        else:
            self._distinct, self.of_rows = np.unique(keys, return_inverse=True)
        self.sizes = np.bincount(self.of_rows, minlength=len(self._distinct) + 1)

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        places = self._distinct[:-1].searchsorted(keys)
        return np.where(self._distinct[places] == keys, places, len(self._distinct))

    @cached_property
    def groups(self) -> _Groups:
        return _Groups(self.of_rows, self.sizes)

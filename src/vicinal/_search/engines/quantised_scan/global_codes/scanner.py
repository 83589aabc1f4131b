"""Searching global codes for a block of queries."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit import uint32, uint64
from vicinal._jit.simd import greater, lesser, per_line, prefetch
from vicinal._metrics.norms import TINY, Lanes
from vicinal._search.engines.quantised_scan.cells import CellTree
from vicinal._search.engines.quantised_scan.global_codes.caps import FAR, Caps
from vicinal._search.engines.quantised_scan.global_codes.encoding import (
    ERROR,
)
from vicinal._search.engines.quantised_scan.global_codes.estimates import Hits
from vicinal._search.engines.quantised_scan.global_codes.scoring import scan_strip
from vicinal._search.engines.quantised_scan.shortlist import GIVEN_UP, Shortlist, rerank
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.result_sets import ResultSet

_CODE_SECONDS = 5e-11  # about the most that one code takes, for one query
_PAIR_CODES = 200  # what a pair that passes takes, besides its own codes
_FETCHED_CODES = 1024  # of the next cell; the CPU follows on by itself
_BLURRED = 1.0  # an error as large as the rows' spread, with which no row could be ruled out
_ROUNDED_UP = 1 + 2.0**-20


class GlobalScanner(NamedTuple):
    """A scanner, and the collector of its own pairs."""

    context: QueryContext
    results: ResultSet
    shortlist: Shortlist
    codes: Any
    caps: Caps
    reaches: np.ndarray  # (queries,): the shortlist's limits as lengths, in the codes' units
    capped_at: np.ndarray  # (queries,)
    slack: np.ndarray  # (queries,): the context's
    unit: float  # of those three
    order: np.ndarray
    whole_points: np.ndarray
    space: np.ndarray
    hits: Hits
    visitors: np.ndarray

    def open(self, query: int) -> None:
        self.codes.encode(query, self.context.points[query], self.whole_points[query], self.space)
        self.start(query)
        if self.codes.queries.facts[query, ERROR] > _BLURRED:
            self.shortlist.give_up(query)

    def start(self, query: int) -> None:
        """Open a query, but for its codes."""
        self.shortlist.open(self.context, self.results, query)
        self.caps.open(query)
        self.capped_at[query], self.slack[query] = FAR, self.context.slack[query] / self.unit
        self._follow_limit(query)

    def fetch(self, tree: CellTree, node: int) -> None:
        tiles, cell = self.codes.tiles, tree.cells[node]
        if tiles.first_strips[cell] < tiles.first_strips[cell + 1]:
            start, stop, offset = tiles.strips[tiles.first_strips[cell]]
            prefetch(tiles.facts, 3 * tiles.first_strips[cell])
            for at in range(0, _FETCHED_CODES, per_line(tiles.codes)):
                prefetch(tiles.codes, offset + at)
            for place in range(start, stop, per_line(tiles.squares)):
                prefetch(tiles.squares, place)

    def visit(self, tree: CellTree, node: int, queries: np.ndarray, done: int) -> int:
        tiles, cell, shortlist, count = self.codes.tiles, tree.cells[node], self.shortlist, 0
        for query in queries:
            self.visitors[uint64(count)] = query
            count += shortlist.limits[query] != GIVEN_UP
        first = tiles.first_strips[cell]
        for strip in range(first + done, tiles.first_strips[cell + 1]):
            pairs = scan_strip(self.codes, self.hits, self, strip, self.visitors[:count])
            scored = count * (tiles.strips[strip, 1] - tiles.strips[strip, 0]) * 4 * tiles.words
            refined = pairs * (_PAIR_CODES + 4 * self.whole_points.shape[1])
            shortlist.spent[0] += (scored + refined) * _CODE_SECONDS
            if shortlist.spent[0] > PAUSE_SECONDS:
                return strip + 1 - first
        return 0

    def tighten(self, query: int) -> None:
        self._follow_limit(query)

    def close(self, query: int) -> None:
        context, shortlist = self.context, self.shortlist
        rerank(shortlist, context, self.results, uint32(query), 0)
        kth = lesser(self.results.close(query, query), self.results.radii[query])
        reach = context.reach(query, kth) / self.unit
        if self.capped_at[query] < float32(FAR) and not reach <= self.capped_at[query]:
            shortlist.give_up(query)

    def row_limits(self, place: int, error: float) -> bool:
        return False

    def passes(self, scores: Lanes, ceiling: float, square: float, row_limits: bool) -> Lanes:
        return scores <= ceiling

    def reach(self, query: int, place: int) -> float:
        return self.reaches[query]

    def fetch_pair(self, query: int, place: int) -> None:
        prefetch(self.order, place)
        self.caps.fetch(query)
        at = query * self.shortlist.rows.shape[1] + self.shortlist.sizes[query]
        prefetch(self.shortlist.rows, at)
        prefetch(self.shortlist.bounds, at)

    def offer(self, query: int, place: int, length: float, error: float) -> None:
        if self.results.is_member(query, self.order[place]):
            if self.caps.is_short() or length + error < self.capped_at[query]:
                self.cap(query, self.caps.add(query, length + error) + self.slack[query])
            self.list_row(query, self.order[place], length - error)

    def cap(self, query: int, cap: float) -> None:
        """Want no row beyond this length."""
        self.capped_at[query] = lesser(self.capped_at[query], cap)
        self.reaches[query] = lesser(self.reaches[query], cap)
        length = cap * self.unit * _ROUNDED_UP if cap < float32(FAR) else np.inf
        self.shortlist.limits[query] = lesser(self.shortlist.limits[query], length * length + TINY)

    def list_row(self, query: int, row: int, least_length: float) -> None:
        shortlist, size = self.shortlist, uint64(self.shortlist.sizes[query])
        length = greater(least_length, float32(0)) * self.unit
        shortlist.bounds[query, size], shortlist.rows[query, size] = length * length, row
        shortlist.sizes[query] += 1
        if shortlist.sizes[query] >= shortlist.full:
            rerank(shortlist, self.context, self.results, uint32(query), shortlist.full // 2)
            self._follow_limit(query)

    def _follow_limit(self, query: int) -> None:
        length = np.sqrt(greater(self.shortlist.limits[query], 0.0))
        self.reaches[query] = lesser(length / self.unit * _ROUNDED_UP, FAR)

"""The best estimate of |q' - x'|^2 for the pairs that the tiles let through, and its error.

`Unrefined` and `Refined` each hold the rows' codes and those of a block of queries.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.bytewise import QUERIES, add_products
from vicinal._jit.simd import (
    fetch_row,
    greater,
    lane_sum,
    lesser,
    load,
    prefetch,
    splat,
    store,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import STRIP
from vicinal._search.engines.quantised_scan.global_codes.encoding import (
    ERROR,
    LINE,
    SEED,
    SLOPE,
    SQUARE,
    STEP,
    RowCodes,
)
from vicinal._search.engines.quantised_scan.global_codes.tiles import Tiles
from vicinal._search.memory import aligned_zeros
from vicinal._search.result_sets.ordering import RUN

# How many pairs wait before they are offered. More leave the reaches too long for too long, but
# give refinement codes time to arrive from memory.
_WAITING, _WAITING_FOR_REFINEMENT = 24, 96
_AHEAD = 2048  # bytes of refinement codes that are fetched before their turn
MASKS = QUERIES * STRIP // RUN
_LINE_WORDS = LINE // 4


class Hits(NamedTuple):
    """The rows that pass: as bits for the queries in hand, and then as a list of pairs."""

    terms: np.ndarray  # (QUERIES, 3): what scoring needs of each query
    scores: np.ndarray  # (QUERIES * STRIP,)
    bits: np.ndarray  # a bit for each of those
    masks: np.ndarray  # the same, RUN to an item
    queries: np.ndarray
    places: np.ndarray
    totals: np.ndarray  # their scores, and then |q' - x'|^2
    errors: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        room = _WAITING_FOR_REFINEMENT + QUERIES * STRIP + RUN
        masks = aligned_zeros(MASKS, np.uint32)
        return cls(
            np.empty((QUERIES, 3), float32),
            aligned_zeros(QUERIES * STRIP, float32),
            masks.view(np.uint8),
            masks,
            *np.empty((2, room), np.uint32),
            *np.empty((2, room), float32),
        )


class Unrefined(NamedTuple):
    """The queries' codes, where the tiles hold every axis and so give the best estimate."""

    tiles: Tiles
    queries: RowCodes

    def encode(self, query: int, point: np.ndarray, whole: np.ndarray, space: np.ndarray) -> None:
        self.queries.encode_query(query, point, True, space)

    def waiting(self) -> int:
        return _WAITING

    def keep_scores(self, hits: Hits, at: int, scores: Lanes) -> None:
        store(hits.scores, at, scores)

    def list_scores(self, hits: Hits, pairs: int, at: int, mask: int) -> None:
        store_chosen(hits.totals, pairs, load(hits.scores, at, RUN), mask)

    def estimate(self, hits: Hits, pairs: int) -> None:
        for pair in range(uint64(pairs)):
            q, place = self.queries.facts[hits.queries[pair]], hits.places[pair]
            total = hits.totals[pair] = hits.totals[pair] + q[SQUARE]
            hits.errors[pair] = self.tiles.errors[place] + q[ERROR]
            if q[SLOPE]:
                hits.errors[pair] += _slope_error(q[SLOPE], self.tiles.squares[place], total)


class Refined(NamedTuple):
    """The same after a dimension reduction, with codes of the whole rows and queries."""

    tiles: Tiles
    queries: RowCodes
    whole_rows: RowCodes
    whole_queries: RowCodes

    def encode(self, query: int, point: np.ndarray, whole: np.ndarray, space: np.ndarray) -> None:
        self.queries.encode_query(query, point, True, space)
        self.whole_queries.encode_query(query, whole, False, space)

    def waiting(self) -> int:
        return _WAITING_FOR_REFINEMENT

    def keep_scores(self, hits: Hits, at: int, scores: Lanes) -> None:
        pass

    def list_scores(self, hits: Hits, pairs: int, at: int, mask: int) -> None:
        pass

    def estimate(self, hits: Hits, pairs: int) -> None:
        rows, queries, width = self.whole_rows, self.whole_queries, self.whole_rows.codes.shape[1]
        lead = uint64(1 + _AHEAD // width)
        for place in hits.places[: lesser(lead, uint64(pairs))]:
            fetch_row(rows.codes, place)
        for pair in range(uint64(pairs)):
            query, place = hits.queries[pair], hits.places[pair]
            ahead = hits.places[lesser(pair + lead, uint64(pairs - 1))]
            sums, axis = splat(np.int32(0), _LINE_WORDS), 0
            prefetch(rows.facts, 4 * int64(ahead))
            while axis < width:
                prefetch(rows.codes, ahead * width + axis)
                codes = load(queries.codes, query * width + axis, LINE)
                sums = add_products(sums, codes, load(rows.codes, place * width + axis, LINE))
                axis += LINE
            x, q = rows.facts[place], queries.facts[query]
            product = float32(lane_sum(sums) + np.int32(x[SEED])) * (x[STEP] * q[STEP])
            hits.totals[pair] = x[SQUARE] + q[SQUARE] - product - product
            hits.errors[pair] = x[ERROR] + q[ERROR]
            if q[SLOPE]:
                hits.errors[pair] += _slope_error(q[SLOPE], x[SQUARE], hits.totals[pair])


@jittable
def _slope_error(slope: float, row_square: float, total: float) -> Lanes:
    """Adding a to a total t, or taking it off, moves its root by at most a / sqrt(t)."""
    return slope * np.sqrt(row_square / greater(total, float32(1e-30)))

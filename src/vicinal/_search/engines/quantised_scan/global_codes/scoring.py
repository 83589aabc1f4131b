"""Finding the pairs of a query and a row that the codes cannot rule out.

Scoring a tile leaves a mask of the rows that pass, with no branch. Once the masks hold enough
pairs, those are listed, estimated more closely, and offered to a *collector*. That is a NamedTuple
with:

- `reaches`: for each query, the length beyond which it wants no row.
- `row_limits(place, error)`: what `passes` needs to know about the tile of rows from `place`.
- `passes(scores, ceiling, square, row_limits)`: the lanes that it wants. A score plus the query's
  `square` is |q' - x'|^2, and `ceiling` is the highest score within the query's reach.
- `reach(query, place)`: the length beyond which it does not want this pair.
- `fetch_pair(query, place)`: starts to fetch what an offer of this pair will need.
- `offer(query, place, length, error)`: takes a pair whose points are `length` apart, give or take
  the error.
"""

from typing import Any

import numpy as np
from numpy import float32

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.bytewise import DOT_TILE, QUERIES, dot_products
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    convert,
    count_bits,
    greater,
    lane_numbers,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    splat,
    store,
    store_bits,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import STRIP
from vicinal._search.engines.quantised_scan.global_codes.caps import FAR
from vicinal._search.engines.quantised_scan.global_codes.encoding import (
    ERROR,
    SLOPE,
    SQUARE,
    STEP,
)
from vicinal._search.engines.quantised_scan.global_codes.estimates import MASKS, Hits
from vicinal._search.result_sets.ordering import RUN

_FACTOR, _CEILING, _SQUARE = range(3)
_RUNS = STRIP // RUN
_OPENING = 64  # rows, a multiple of any tile


@jittable
def scan_strip(codes: Any, hits: Hits, collector: Any, strip: int, queries: np.ndarray) -> int:
    """Take queries through a strip, and return the number of pairs that passed."""
    first, last, offset = codes.tiles.strips[strip]
    pairs = passed = 0
    for lane in range(0, len(queries), QUERIES):
        some, place = queries[lane : lane + QUERIES], first
        while place < last:
            error, reach = _prepare(codes, hits, collector, strip, some)
            # A query that has no reach yet would pass every row, so it takes a few at a time.
            end = last if reach < float32(FAR) else lesser(place + _OPENING, last)
            tile = offset + (place - first) // DOT_TILE * codes.tiles.tile_bytes
            _score(codes, hits, collector, tile, place, end, some, error)
            pairs = _list(codes, hits, place, end, some, pairs)
            if pairs >= codes.waiting() or (end == last and lane + QUERIES >= len(queries)):
                _offer(codes, hits, collector, pairs)
                pairs, passed = 0, passed + pairs
            place = end
    return passed


@jittable
def total_within(reach: Lanes, error: Lanes) -> Lanes:
    """The greatest |q' - x'|^2 of points that are within a reach."""
    return (reach + error) * (reach + error)


@jittable
def _prepare(
    codes: Any, hits: Hits, collector: Any, strip: int, queries: np.ndarray
) -> tuple[Lanes, Lanes]:
    """Set the terms of up to QUERIES queries. Return their greatest error and reach."""
    step, worst_error, longest = codes.tiles.facts[strip]
    most_error = most_reach = float32(0)
    for i in range(QUERIES):
        query, terms = _query(queries, i), hits.terms[uint64(i)]
        facts, reach = codes.queries.facts[uint64(query)], collector.reaches[uint64(query)]
        error = facts[ERROR] + worst_error
        terms[_FACTOR] = float32(-2) * step * facts[STEP]
        terms[_CEILING] = total_within(reach, error) + facts[SLOPE] * longest - facts[SQUARE]
        terms[_SQUARE] = facts[SQUARE]
        most_error, most_reach = greater(most_error, error), greater(most_reach, reach)
    return most_error, most_reach


@jittable
def _query(queries: np.ndarray, i: int) -> int:
    """The last query fills any lanes that are left."""
    return int64(queries[uint64(lesser(i, len(queries) - 1))])


@jittable
def _score(
    codes: Any,
    hits: Hits,
    collector: Any,
    offset: int,
    first: int,
    last: int,
    queries: np.ndarray,
    error: float,
) -> None:
    """Score the tiles from byte `offset` on. No sum leaves the registers, and nothing branches."""
    tiles = codes.tiles
    four = _query(queries, 0), _query(queries, 1), _query(queries, 2), _query(queries, 3)
    store(hits.masks, 0, splat(np.uint32(0), MASKS))
    for at in range(0, last - first, DOT_TILE):
        a, b, c, d = dot_products(tiles.codes, offset, tiles.words, codes.queries.codes, four)
        rows = load(tiles.squares, first + at, DOT_TILE), collector.row_limits(first + at, error)
        _note(codes, hits, collector, rows, 0, at, a)
        _note(codes, hits, collector, rows, 1, at, b)
        _note(codes, hits, collector, rows, 2, at, c)
        _note(codes, hits, collector, rows, 3, at, d)
        offset += tiles.tile_bytes


@jittable
def _note(
    codes: Any, hits: Hits, collector: Any, rows: tuple, lane: int, at: int, dots: Lanes
) -> None:
    (squares, row_limits), terms = rows, hits.terms[uint64(lane)]
    scores = multiply_add(convert(dots, float32), terms[_FACTOR], squares)
    passes = collector.passes(scores, terms[_CEILING], terms[_SQUARE], row_limits)
    store_bits(hits.bits, lane * STRIP + at, passes)
    codes.keep_scores(hits, lane * STRIP + at, scores)


@jittable
def _list(codes: Any, hits: Hits, first: int, last: int, queries: np.ndarray, pairs: int) -> int:
    """Add the pairs that passed to the list, and return its new length."""
    runs = bits(load(hits.masks, 0, MASKS) != 0) & ((2 << (len(queries) * _RUNS - 1)) - 1)
    while runs:
        run, runs = int64(lowest_bit(runs)), runs & (runs - 1)
        query, place = queries[uint64(run // _RUNS)], first + run % _RUNS * RUN
        mask = int64(hits.masks[uint64(run)]) & ((1 << greater(lesser(last - place, RUN), 0)) - 1)
        store(hits.queries, pairs, splat(query, RUN))
        store_chosen(hits.places, pairs, lane_numbers(RUN) + place, mask)
        codes.list_scores(hits, pairs, run * RUN, mask)
        pairs += count_bits(mask)
    return pairs


@subroutine
def _offer(codes: Any, hits: Hits, collector: Any, pairs: int) -> None:
    """Those that fail are dropped first, with no branch for the CPU to guess wrong."""
    codes.estimate(hits, pairs)
    kept = uint64(0)
    for pair in range(uint64(pairs)):
        query, place = hits.queries[pair], hits.places[pair]
        total, error = hits.totals[pair], hits.errors[pair]
        hits.queries[kept], hits.places[kept] = query, place
        hits.totals[kept], hits.errors[kept] = total, error
        kept += uint64(total <= total_within(collector.reach(query, place), error))
    for pair in range(kept):
        collector.fetch_pair(hits.queries[pair], hits.places[pair])
    for pair in range(kept):
        length = np.sqrt(greater(hits.totals[pair], float32(0)))
        collector.offer(hits.queries[pair], hits.places[pair], length, hits.errors[pair])

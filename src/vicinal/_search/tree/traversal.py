"""Depth-first search, nearest child first, for any bounds, metric and collector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    any_at_most,
    bits,
    convert,
    greater,
    lane_min,
    lane_numbers,
    leading_bits,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
    where,
)
from vicinal._metrics.norms import TINY, Minkowski, Norm
from vicinal._search.engine import Engine, frozen
from vicinal._search.found import Answers, Found
from vicinal._search.partition.building import partition
from vicinal._search.space import Space, Whole
from vicinal._search.tree.bounds import Balls, Boxes
from vicinal._search.tree.layout import LANES, WIDE, Layout, lay_out

_BLOCK_SECONDS = 0.1
_GUESS_FROM = 4  # for fewer neighbours, the k-th distance varies too much to guess
WIDE_ROWS = 8  # columns from which a second copy in float64 is worth avoiding
_REUSE_UP_TO = 1024
_DONE = 2**31 - 1
_SLOT = uint64(0)


class Trail(NamedTuple):
    """The way down to the current node."""

    nodes: np.ndarray  # (depth,)
    # (depth, WIDE): each child's bound cut to its leading bits, which only lowers it, with its
    # lane in the last three. So the least key names the child to visit next.
    keys: np.ndarray
    totals: np.ndarray  # (LANES,)


def fits_float32(points: np.ndarray) -> bool:
    """Whether these are float64 values that float32 holds exactly, such as whole numbers."""
    with np.errstate(over="ignore"):
        parts = points[:64], points
        return points.itemsize == 8 and all(
            (part.astype(np.float32) == part).all() for part in parts
        )


class TreeEngine(Engine):
    def __init__(
        self,
        rows: np.ndarray,
        formula: Any,
        norm: Norm,
        chart: Any,
        balls: bool,
        leaf_size: int,
        threads: int,
    ) -> None:
        # Only where the distance is the norm itself is a leaf's total of any further use.
        direct = isinstance(formula, Minkowski) and chart is None
        super().__init__(rows, formula if direct else Whole(formula), norm, chart)
        points = self.points(threads)
        if points.shape[1] >= WIDE_ROWS and fits_float32(points):
            points = frozen(points.astype(np.float32))
        arranged = np.empty_like(points)
        part = partition(points, self.rows, leaf_size, threads, arranged)
        self.note_regions(part)
        self._layout, members = lay_out(arranged, part, threads)
        in_place = part._replace(order=np.arange(len(rows), dtype=np.uint32))
        shape = Balls if balls else Boxes
        self._bounds = shape.around(frozen(arranged), in_place, members, norm, threads)
        self._idle: list[tuple[Space, Found, Trail]] = []

    def nearest(
        self, queries: np.ndarray, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(queries) != 1 or self.chart is not None or k > _REUSE_UP_TO:
            return super().nearest(queries, k, radii, threads)
        # One query takes far less time than making its working space, so that is kept.
        try:
            space, found, trail = self._idle.pop()
        except IndexError:
            found = None
        if found is None or found.answers.k != k:
            point = queries.astype(np.float64)
            space = self.space(point, point, np.zeros(1))
            found, trail = Found.of(Answers.of(1, k, k, None), 1), self._trail()
        answers = found.answers
        space.points[:] = queries
        answers.radii[0] = np.inf if radii is None else radii[0]
        _search(self._layout, self._bounds, space, found, trail)
        result = answers.distances.copy(), answers.rows.copy()
        self._idle.append((space, found, trail))
        return result

    def block_size(self, width: int, trial: Callable[[], float]) -> int:
        # A query may cost anything from one leaf to a full scan.
        return int(min(8192, max(1, _BLOCK_SECONDS / trial())))

    def search(self, space: Space, answers: Answers, threads: int) -> None:
        _search(self._layout, self._bounds, space, Found.of(answers, 1), self._trail())

    def _trail(self) -> Trail:
        depth = self._layout.depth
        return Trail(np.empty(depth, np.int64), np.empty((depth, WIDE), np.int32), np.empty(LANES))


@kernel
def _search(tree: Layout, bounds: Any, space: Space, found: Found, trail: Trail) -> None:
    """Answer each query, first within a guess: a margin over the last query's k-th distance.

    Queries come region by region, so the guess is usually good, and spares the collector the rows
    that would be beaten later. If it holds too few rows, the query is answered again without it.
    """
    query, guess, margin, k = uint64(0), np.inf, 1.2, found.answers.k
    while query < len(space.points):
        found.open(_SLOT, query)
        guessed = guess < found.limits[_SLOT]
        found.limits[_SLOT] = lesser(guess, found.limits[_SLOT])
        _traverse(tree, bounds, space, found, trail, query)
        farthest = found.close(_SLOT, query)
        if guessed and farthest == np.inf:
            guess, margin = np.inf, 1 + (margin - 1) * 1.3
        else:
            guess = farthest * margin if k >= _GUESS_FROM else np.inf
            query, margin = query + uint64(1), 1 + greater((margin - 1) * 0.985, 1e-3)


@jittable
def _traverse(
    tree: Layout, bounds: Any, space: Space, found: Found, trail: Trail, query: int
) -> None:
    point, limit = space.points[query], space.limit(query, found.limits[_SLOT])
    depth, first, size = -1, 0, 0
    while True:
        if size == 0:
            depth += 1
            keys = leading_bits(bounds.totals(space, first, point)) & -WIDE | lane_numbers(WIDE)
            unused = load(tree.children, first * 2 * WIDE, WIDE) < 0
            keys, trail.nodes[uint64(depth)] = where(unused, _DONE, keys), first
        else:
            limit = _scan_leaf(tree, space, found, query, first, size, limit, trail.totals)
            keys = load(trail.keys, depth * WIDE, WIDE)
        worst = np.int32(leading_bits(limit) | (WIDE - 1))
        while not any_at_most(keys, worst):
            if depth == 0:
                return
            depth -= 1
            keys = load(trail.keys, depth * WIDE, WIDE)
        key = lane_min(keys)
        store(trail.keys, depth * WIDE, where(keys == key, _DONE, keys))
        node, lane = uint64(trail.nodes[uint64(depth)]), uint64(key & (WIDE - 1))
        first, size = tree.children[node, 0, lane], tree.children[node, 1, lane]


@jittable
def _scan_leaf(
    tree: Layout,
    space: Space,
    found: Found,
    query: int,
    start: int,
    size: int,
    limit: float,
    totals: np.ndarray,
) -> float:
    """Offer the leaf's rows that lie within `limit`, and return the new limit."""
    point, flat, size = space.points[query], size < 0, abs(size)
    for first in range(0, 1 if flat else size, LANES):
        total, at = splat(0.0, LANES), start * len(point) + first
        for value in point:
            column = convert(load(tree.values, at, LANES), np.float64)
            total, at = space.norm.fold(total, column - value), at + size
        used = 1 if flat else lesser(size - first, LANES)
        if limit == np.inf and found.answers.k == 1 and space.is_norm:
            nearest = lane_min(where(np.int32(used) <= lane_numbers(LANES), np.inf, total))
            limit = nearest * (1 + space.rounding) + TINY
        if any_at_most(total, limit):
            hits, place = bits(total <= limit) & ((1 << used) - 1), found.sizes[_SLOT]
            store(totals, 0, total)
            while hits:
                lane, hits = lowest_bit(hits), hits & (hits - 1)
                row = tree.order[uint64(start + first) + lane]
                distance = space.formula.end((totals[lane],), space.rows[row], space.queries[query])
                if flat:
                    found.offer_copies(_SLOT, distance, tree.order[start : start + size])
                else:
                    found.offer(_SLOT, place, distance, row)
                    place += 1
            if not flat:
                found.tighten(_SLOT, place, False)
            limit = space.limit(query, found.limits[_SLOT])
    return limit

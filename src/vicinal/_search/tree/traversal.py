"""Depth-first search, nearest child first, for any bounds, metric and collector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import jittable
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    any_at_most,
    bits,
    convert,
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
from vicinal._search.engine import Engine
from vicinal._search.found import Answers, Found
from vicinal._search.partition import partition
from vicinal._search.space import Space, Whole
from vicinal._search.tree.bounds import Balls, Boxes
from vicinal._search.tree.layout import LANES, WIDE, Layout, lay_out

_BLOCK_SECONDS = 0.02
_DONE = 2**31 - 1
_SLOT = np.uint64(0)


class Trail(NamedTuple):
    """The way down to the current node."""

    nodes: np.ndarray  # (depth,)
    # (depth, WIDE): each child's bound cut to its leading bits, which only lowers it, with its
    # lane in the last three. So the least key names the child to visit next.
    keys: np.ndarray
    totals: np.ndarray  # (LANES,)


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
        part = partition(points, self.rows, leaf_size, threads)
        self.note_regions(part)
        self._layout, members = lay_out(points, part, threads)
        shape = Balls if balls else Boxes
        self._bounds = shape.around(points, part, members, norm, threads)

    def block_size(self, width: int, trial: Callable[[], float]) -> int:
        # A query may cost anything from one leaf to a full scan.
        return int(min(8192, max(1, _BLOCK_SECONDS / trial())))

    def search(self, space: Space, answers: Answers, threads: int) -> None:
        depth = self._layout.depth
        trail = Trail(np.empty(depth, np.int64), np.empty((depth, WIDE), np.int32), np.empty(LANES))
        _search(self._layout, self._bounds, space, Found.of(answers, 1), trail)


@kernel
def _search(tree: Layout, bounds: Any, space: Space, found: Found, trail: Trail) -> None:
    for query in range(uint64(len(space.points))):
        found.open(_SLOT, query)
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
            key, worst = lane_min(keys), leading_bits(limit) | (WIDE - 1)
            while key > worst and depth > 0:
                depth -= 1
                keys = load(trail.keys, depth * WIDE, WIDE)
                key = lane_min(keys)
            if key > worst:
                break
            store(trail.keys, depth * WIDE, where(keys == key, _DONE, keys))
            node, lane = uint64(trail.nodes[uint64(depth)]), uint64(key & (WIDE - 1))
            first, size = tree.children[node, 0, lane], tree.children[node, 1, lane]
        found.close(_SLOT, query)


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

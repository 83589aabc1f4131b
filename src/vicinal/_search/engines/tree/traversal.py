"""Finding the k nearest rows: depth first and nearest child first, for any bounds and metric.

A query looks only within a *cap*: at first a guess from the query before it, and then a little
over the k-th least total that it has seen. Neither is a proof. So when its candidates have been
measured, the result set's limit must lie within the cap, or the query is answered again: without a
guess if it found too few rows, and otherwise by the result set's limit alone.

Seen from far away, as from a fill value, all rows are equally distant in float32. A query that
is that far, or that has had to measure too many rows, is set aside for the `precise` search.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    any_at_most,
    bits,
    greater,
    lane_min,
    lane_numbers,
    leading_bits,
    lesser,
    like,
    load,
    lowest_bit,
    per_line,
    prefetch,
    splat,
    store,
    where,
)
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.tree.candidates import LAST, TOGETHER, Candidates, hand_over
from vicinal._search.engines.tree.layout import (
    FIELDS,
    FIRST,
    LEAF_ROWS,
    LEAF_SECONDS,
    SIZE,
    WIDE,
    Layout,
)
from vicinal._search.kernels.context import PAUSE_SECONDS, QueryContext
from vicinal._search.kernels.measuring import fetch, measure, take_copies
from vicinal._search.result_sets import ResultSet

_GUESS_FROM = 4  # for fewer neighbours, the k-th distance varies too much to guess
_ROOM = 1 + 2.0**-13  # over the error of a total in a frame, and of its rank among the candidates
# A query is set aside once it has measured this many rows, and so many more for each neighbour.
_SET_ASIDE_AFTER, _SET_ASIDE_PER_NEIGHBOUR = 256, 8
# The next cap is the guess times 1 + margin. A wide margin lets more rows through, and a narrow one
# sends more queries round again. These factors balance where about one query in 18 is.
_FIRST_MARGIN, _LEAST_MARGIN, _MOST_MARGIN = 0.2, 1e-3, 3.0
_MARGIN_AFTER_ANY, _MARGIN_AFTER_MISS = 0.985, 1.3
# The guess is a running mean of the k-th distances before it, in which the newest weighs this much.
_NEWEST = 0.25
_JUMP = 1.5  # a k-th distance this far from the guess, as a factor, starts the mean afresh
# The candidates are thinned, which lowers the cap, once there are 3 k + 10 of them. Each leaf that
# is entered brings that 2 nearer, because a lower cap is worth more where more leaves pass.
_THIN_PER_NEIGHBOUR, _THIN_BASE, _THIN_PER_LEAF = 3, 10, 2
# Where thinning leaves more than 2 k + 8 candidates, they are tied, and only measuring parts them.
_TIED_PER_NEIGHBOUR, _TIED_BASE = 2, 8
_CACHED_VALUES = 1 << 16  # a tree with no more stays in the cache, and needs no prefetching

_HEAD, _TAIL, _SET_ASIDE = range(3)
_INSISTING = 3  # as an attempt, after the three that a query may take by itself
PAUSED = -1


class Paths(NamedTuple):
    """A few queries that take each stage together, so that none waits for its own memory reads."""

    points: np.ndarray  # (slots, axes), in the tree's frame
    slacks: np.ndarray  # (slots,)
    caps: np.ndarray  # (slots,), as lengths
    stops: np.ndarray  # (slots, 3): the depth reached, and the child to visit next
    nodes: np.ndarray  # (slots, depth): the way down
    # (slots, depth, WIDE): each child's bound cut to its leading bits, which only lowers it, with
    # its lane in the last three. So the least key names the child to visit next.
    keys: np.ndarray
    queue: np.ndarray  # (3 * queries,): each query, and those to answer again
    attempts: np.ndarray  # (queries,)
    set_aside: np.ndarray  # (queries,)
    progress: np.ndarray  # the queue's head and tail, and the number of queries set aside
    spent: np.ndarray  # (1,): the most seconds that the call has taken so far

    @classmethod
    def of(cls, slots: int, depth: int, context: QueryContext, dtype: type) -> "Paths":
        n_queries, axes = context.points.shape
        return cls(
            np.empty((slots, axes), dtype),
            np.empty(slots),
            np.empty(slots),
            np.empty((slots, 3), np.int64),
            np.empty((slots, depth), np.int64),
            np.empty((slots, depth, WIDE), np.int32),
            np.empty(3 * n_queries, np.uint32),
            np.empty(n_queries, np.uint8),
            np.empty(n_queries, np.uint32),
            np.zeros(3, np.int64),
            np.empty(1),
        )

    def insist_on(self, queries: np.ndarray) -> None:
        """Queue these queries for a last attempt, from which none is set aside."""
        self.queue[: len(queries)], self.attempts[queries] = queries, _INSISTING
        self.progress[:] = 0, len(queries), 0

    def unanswered(self) -> np.ndarray:
        return self.queue[self.progress[_HEAD] : self.progress[_TAIL]].copy()

    def take(self, tree: Layout, slot: int, depth: int, keys: Lanes) -> tuple[int, int]:
        """The nearest of a node's children that are left, which is then struck off."""
        key, node = lane_min(keys), uint64(self.nodes[slot, uint64(depth)])
        store(self.keys[slot], depth * WIDE, where(keys == key, LAST, keys))
        lane = uint64(key & (WIDE - 1))
        return tree.children[node, FIRST, lane], tree.children[node, SIZE, lane]

    def advance(self, tree: Layout, slot: int, depth: int, keys: Lanes, limit: int) -> tuple:
        """The depth of the next child within `limit`, and the child; or depth -1 at the end."""
        while not any_at_most(keys, np.int32(limit | (WIDE - 1))):
            if depth == 0:
                return -1, 0, 0
            depth -= 1
            keys = load(self.keys[slot], depth * WIDE, WIDE)
        first, size = self.take(tree, slot, depth, keys)
        return depth, int64(first), int64(size)


@kernel
def search(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: ResultSet,
    paths: Paths,
    candidates: Candidates,
) -> int:
    """Answer the queries. They come region by region, which is what makes the guesses good.

    Returns how many it set aside, or PAUSED if it must be called again to go on.
    """
    slots, (head, tail, set_aside) = len(paths.points), paths.progress
    if head == tail:
        head, tail, set_aside = 0, len(context.points), 0
        for query in range(uint64(tail)):
            paths.queue[query], paths.attempts[query] = query, 0
    guess, margin, paths.spent[0] = np.inf, _FIRST_MARGIN, 0.0
    while head < tail and paths.spent[0] < PAUSE_SECONDS:
        queries, taken = paths.queue[head : lesser(head + slots, tail)], 0
        _descend(tree, bounds, context, results, paths, queries)
        while taken < len(queries) and paths.spent[0] < PAUSE_SECONDS:
            slot, taken = uint64(taken), taken + 1
            query = queries[slot]
            attempt = paths.attempts[query]
            if paths.slacks[slot] > tree.frame.far and attempt < _INSISTING:
                candidates.counts[slot] = -1
                continue
            capped = attempt == 0 or (attempt == 1 and results.radii[query] == np.inf)
            paths.caps[slot] = guess * (1 + margin) if attempt == 0 else np.inf
            last = _traverse(tree, bounds, context, results, paths, candidates, slot, query, capped)
            is_alike = guess < _JUMP * last and last < _JUMP * guess
            guess = guess + _NEWEST * (last - guess) if is_alike else last
        for slot in range(uint64(taken)):
            query, count = queries[slot], candidates.counts[slot]
            if count < 0:
                paths.set_aside[uint64(set_aside)], set_aside = query, set_aside + 1
                continue
            rows = candidates.rows[slot, :count]
            results.sizes[slot] = measure(rows, splat(0.0, TOGETHER), context, results, slot, query)
            farthest = lesser(results.close(slot, query), results.radii[query])
            margin = greater(margin * _MARGIN_AFTER_ANY, _LEAST_MARGIN)
            if context.reach(query, farthest) > paths.caps[slot]:
                results.radii[query], paths.queue[uint64(tail)] = farthest, query
                paths.attempts[query] += 1
                tail, margin = tail + 1, lesser(margin * _MARGIN_AFTER_MISS, _MOST_MARGIN)
        head += taken
    paths.progress[_HEAD], paths.progress[_TAIL], paths.progress[_SET_ASIDE] = head, tail, set_aside
    return PAUSED if head < tail else set_aside


@jittable
def _descend(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: ResultSet,
    paths: Paths,
    queries: np.ndarray,
) -> None:
    """Take each query down to its nearest leaf, level by level."""
    frame, axes = tree.frame, paths.points.shape[1]
    for slot in range(uint64(len(queries))):
        results.open(slot, queries[slot])
        length = 0.0
        for axis in range(uint64(axes)):
            paths.points[slot, axis] = value = frame.hold(context.points[queries[slot], axis], axis)
            length += abs(value)
        paths.slacks[slot], paths.stops[slot, 1], paths.stops[slot, 2] = frame.error * length, 0, 0
    depth, going = 0, (1 << len(queries)) - 1
    while going:
        rest = going
        while rest:
            slot, rest = lowest_bit(rest), rest & (rest - 1)
            keys = _enter(
                tree, bounds, context, paths, slot, queries[slot], depth, paths.stops[slot, 1]
            )
            first, size = paths.take(tree, slot, depth, keys)
            paths.stops[slot, 0], paths.stops[slot, 1], paths.stops[slot, 2] = depth, first, size
            going ^= (size != 0) << slot
            if size > 0 and len(tree.values) > _CACHED_VALUES:
                prefetch(tree.order, first + size // 2)
                for at in range(first * axes, (first + size) * axes, per_line(tree.values)):
                    prefetch(tree.values, at)
        depth += 1


@jittable
def _enter(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    paths: Paths,
    slot: int,
    query: int,
    depth: int,
    node: int,
) -> Lanes:
    paths.nodes[slot, uint64(depth)] = node
    keys = leading_bits(bounds.totals(context, node, query, paths.points[slot]))
    unused = load(tree.children, (node * FIELDS + FIRST) * WIDE, WIDE) < 0
    return where(unused, LAST, keys & -WIDE | lane_numbers(WIDE))


@jittable
def _traverse(
    tree: Layout,
    bounds: Any,
    context: QueryContext,
    results: ResultSet,
    paths: Paths,
    candidates: Candidates,
    slot: int,
    query: int,
    capped: bool,
) -> float:
    """List the query's candidates. Return about its k-th distance, if that makes a good guess.

    A query that is better set aside gets a count of -1.
    """
    norm, frame, point, k = context.norm, tree.frame, paths.points[slot], results.k()
    slack, spare = paths.slacks[slot], 2 * (paths.slacks[slot] + context.slack[query])
    depth, first, size = paths.stops[slot, 0], paths.stops[slot, 1], paths.stops[slot, 2]
    cap, reach = paths.caps[slot] + spare, context.reach(query, results.limits[slot])
    wanted, count, length = k if capped else LAST, 0, np.inf
    leaves = measured = 0
    restricts = results.selector.restricts()
    follows_least = wanted == 1 and not restricts
    while True:
        # Go on until the list is worth thinning.
        limit = frame.limit(norm, lesser(cap, reach) + slack)
        due = 0 if limit == np.inf else _THIN_PER_NEIGHBOUR * k + _THIN_BASE
        while size >= 0 and depth >= 0:
            if size:
                totals, due = tree.leaf_totals(norm, point, first, size), due - _THIN_PER_LEAF
                leaves += 1
                if follows_least and any_at_most(totals, like(point, limit)):
                    cap = lesser(norm.finish(_least(totals, size)) * _ROOM + spare, cap)
                    limit = frame.limit(norm, lesser(cap, reach) + slack)
                chosen = bits(totals <= like(point, limit)) & ~(-2 << (size - 1))
                if chosen:
                    rows = load(tree.order, first, LEAF_ROWS)
                    if restricts:
                        chosen = results.members(query, tree.order[first:], rows, chosen)
                    count = candidates.add(slot, count, totals, rows, chosen)
                if count > candidates.full or count > greater(wanted + (k == 1), due):
                    break
            if size == 0 and first >= 0:
                depth += 1
                keys = _enter(tree, bounds, context, paths, slot, query, depth, first)
            else:
                keys = load(paths.keys[slot], depth * WIDE, WIDE)
            depth, first, size = paths.advance(tree, slot, depth, keys, bounds.key(limit))

        if size < 0:
            take_copies(tree.order[first : first - size], context, results, slot, query)
            paths.spent[0] += context.row_seconds
        elif count >= wanted and (k >= _GUESS_FROM or count > k + 1):
            length = norm.finish(np.float64(candidates.kth(count, k))) * _ROOM
            cap = lesser(length + spare, cap)
            limit = frame.limit(norm, lesser(cap, reach) + slack)
            count = candidates.thin(slot, count, like(point, limit), depth < 0)
        if depth < 0:
            fetch(candidates.rows[slot, :count], context)
            break
        if count > lesser(candidates.full, _TIED_PER_NEIGHBOUR * wanted + _TIED_BASE):
            hand_over(candidates.rows[slot, :count], context, results, slot, query)
            measured, count = measured + count, 0
            is_slow = measured > _SET_ASIDE_AFTER + _SET_ASIDE_PER_NEIGHBOUR * k
            if is_slow and paths.attempts[query] < _INSISTING:
                count, length = -1, np.inf
                break
        first, size, reach = -1, 0, context.reach(query, results.limits[slot])
    paths.caps[slot], candidates.counts[slot] = cap, count
    paths.spent[0] += leaves * len(point) * LEAF_SECONDS + (measured + count) * context.row_seconds
    return length if k >= _GUESS_FROM else np.inf


@jittable
def _least(totals: Lanes, size: int) -> float:
    return np.float64(lane_min(where(np.int32(size) <= lane_numbers(LEAF_ROWS), np.inf, totals)))

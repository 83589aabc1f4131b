"""Boxes and balls: for a node's children, totals that no point inside them can undercut.

Each kind works in a precision of its own. `key` gives a limit's leading bits in that precision.
`precise_totals` works in float64, from a query that is not rounded. `farthest` gives totals
that no point inside can exceed.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import leading_bits, like, load, splat
from vicinal._metrics.norms import HUGE, TINY, Lanes, Norm
from vicinal._search.engines.tree.frame import Frame
from vicinal._search.engines.tree.layout import WIDE
from vicinal._search.kernels.context import QueryContext
from vicinal._search.kernels.partition.building import gather
from vicinal._search.kernels.partition.nodes import FLAT, Partition
from vicinal._search.memory import aligned_empty
from vicinal._search.points import rounding
from vicinal._search.threads import pieces, run

_LAID_VALUES = 1 << 13  # the fewest that are worth a task


class Boxes(NamedTuple):
    """Boxes fitted to the points.

    On each axis, |point - query| >= max(low - query, query - high, 0).
    """

    edges: np.ndarray  # (nodes, axes, 2, WIDE), in the tree's frame

    @classmethod
    def around(cls, boxes: np.ndarray, members: np.ndarray, frame: Frame, threads: int) -> "Boxes":
        edges = aligned_empty((len(members), boxes.shape[2], 2, WIDE), frame.dtype)
        blocks = pieces(len(edges), len(edges), threads, _LAID_VALUES // edges[0].size)
        run(lambda some: _lay_boxes(boxes, members[some], frame, edges[some]), blocks, threads)
        return cls(edges)

    def totals(self, context: QueryContext, node: int, query: int, point: np.ndarray) -> Lanes:
        total, at = splat(like(point, 0), WIDE), node * len(point) * 2 * WIDE
        for value in point:
            low, high = load(self.edges, at, WIDE), load(self.edges, at + WIDE, WIDE)
            total = context.norm.fold(total, np.minimum(np.maximum(value, low), high) - value)
            at += 2 * WIDE
        return total

    def precise_totals(
        self, context: QueryContext, frame: Frame, node: int, query: int, point: np.ndarray
    ) -> Lanes:
        total, at = splat(0.0, WIDE), node * len(point) * 2 * WIDE
        for axis in range(len(point)):
            low, high = load(self.edges, at, WIDE), load(self.edges, at + WIDE, WIDE)
            total = context.norm.fold(total, frame.least_difference(low, high, point[axis], axis))
            at += 2 * WIDE
        return total

    def farthest(self, context: QueryContext, node: int, query: int, point: np.ndarray) -> Lanes:
        total, at = splat(like(point, 0), WIDE), node * len(point) * 2 * WIDE
        for value in point:
            low, high = load(self.edges, at, WIDE), load(self.edges, at + WIDE, WIDE)
            total = context.norm.fold(total, np.maximum(value - low, high - value))
            at += 2 * WIDE
        return total

    def key(self, total: float) -> int:
        return leading_bits(like(self.edges, total))


@kernel
def _lay_boxes(boxes: np.ndarray, members: np.ndarray, frame: Frame, edges: np.ndarray) -> None:
    for node in range(len(members)):
        for lane in range(WIDE):
            box = boxes[members[node, lane]]
            for axis in range(uint64(box.shape[1])):
                edges[node, axis, 0, lane] = frame.hold(box[0, axis], axis)
                edges[node, axis, 1, lane] = frame.hold(box[1, axis], axis)


class Balls(NamedTuple):
    """Balls about the points' means: |point - query| >= |centre - query| - radius."""

    centres: np.ndarray  # (nodes, axes, WIDE)
    radii: np.ndarray  # (nodes, WIDE), rounded up

    @classmethod
    def around(
        cls, points: np.ndarray, part: Partition, members: np.ndarray, norm: Norm, threads: int
    ) -> "Balls":
        # Each level reads every point, so they are first put in order.
        flat, ordered = members.ravel(), np.empty_like(points)
        blocks = pieces(len(points), 1 + (1 << 18) // points.shape[1])
        run(lambda some: gather(points, part.order[some], ordered[some]), blocks, threads)
        centres, radii = np.zeros((len(flat), points.shape[1])), np.zeros(len(flat))
        # The first nodes are the largest by far, so each task takes members from all levels.
        tasks = len(pieces(points.size, 1 << 20))
        run(
            lambda first: _fit_balls(ordered, part.nodes, flat, first, tasks, norm, centres, radii),
            range(tasks),
            threads,
        )
        centres = centres.reshape(*members.shape, -1).transpose(0, 2, 1).copy()
        return cls(centres, radii.reshape(members.shape) * (1 + rounding(points.shape[1])))

    def to_centres(self, context: QueryContext, node: int, query: int) -> Lanes:
        total, at = splat(0.0, WIDE), node * self.centres.shape[1] * WIDE
        for value in context.points[query]:
            total = context.norm.fold(total, load(self.centres, at, WIDE) - value)
            at += WIDE
        return total

    def farthest(self, context: QueryContext, node: int, query: int, point: np.ndarray) -> Lanes:
        length = context.norm.finish(self.to_centres(context, node, query) + TINY)
        radii = load(self.radii, node * WIDE, WIDE)
        return context.norm.span(length * (1 + context.rounding) + radii)

    def totals(self, context: QueryContext, node: int, query: int, point: np.ndarray) -> Lanes:
        total = np.minimum(self.to_centres(context, node, query), HUGE)
        difference = context.norm.finish(total) * (1 - context.rounding) - load(
            self.radii, node * WIDE, WIDE
        )
        # Totals up to TINY always pass, which leaves room to order the balls that hold the query.
        inside = np.minimum(np.maximum(total, 1e-50), 1e50) * (TINY * 1e-51)
        return np.maximum(context.norm.span(np.maximum(difference, 0.0)), inside)

    def precise_totals(
        self, context: QueryContext, frame: Frame, node: int, query: int, point: np.ndarray
    ) -> Lanes:
        return self.totals(context, node, query, point)

    def key(self, total: float) -> int:
        return leading_bits(total)


@kernel
def _fit_balls(
    points: np.ndarray,
    nodes: np.ndarray,
    members: np.ndarray,
    first: int,
    step: int,
    norm: Norm,
    centres: np.ndarray,
    radii: np.ndarray,
) -> None:
    for ball in range(first, len(members), step):
        if members[ball] < 0:
            continue
        start, stop, kind, _ = nodes[members[ball]]
        stop, centre = start + 1 if kind == FLAT else stop, centres[ball]
        sample = range(start, stop, 1 + (stop - start) // 256)
        for i in sample:
            for axis in range(len(centre)):
                centre[axis] += points[uint64(i), axis]
        for axis in range(len(centre)):
            centre[axis] /= len(sample)
        largest = 0.0
        for i in range(uint64(start), uint64(stop)):
            total, row = 0.0, points[i]
            for axis in range(len(centre)):
                total = norm.fold(total, row[axis] - centre[axis])
            largest = total if total > largest else largest
        radii[ball] = norm.finish(largest + TINY)

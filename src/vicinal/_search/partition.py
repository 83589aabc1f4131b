"""The binary partition that the trees and the filter are built on.

Each node cuts the axis of most variance near its median, both judged from a small sample. Only
row numbers move, and they keep their order, so the rows of every leaf ascend. Equal rows always
stay together, and many of them end in one *flat* leaf, which a search treats as a single point.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import jittable
from vicinal._jit.compiler import kernel
from vicinal._search.threads import pieces, run

START, STOP, AXIS, LEFT = range(4)  # a node's fields; its right child follows its left
LEAF, FLAT = -1, -2  # in place of an axis

_SAMPLE = 64
_CACHED_ROWS = 16_384  # a subtree of this size is finished in one go, while it is in the cache
_SIDE_BY_SIDE = 64


class Partition(NamedTuple):
    order: np.ndarray  # (rows,): row numbers, each node's in order[START:STOP]
    nodes: np.ndarray  # (nodes, 4): a child always comes after its parent
    cuts: np.ndarray  # (nodes,): the left child holds the values below this

    def depth(self) -> int:
        """The number of levels."""
        level, depth = np.zeros(1, np.intp), 0
        while len(level):
            left = self.nodes[level[self.nodes[level, AXIS] >= 0], LEFT]
            level, depth = np.concatenate([left, left + 1]), depth + 1
        return depth

    def leaves(self) -> np.ndarray:
        """The leaves, from left to right."""
        leaves = np.flatnonzero(self.nodes[:, AXIS] < 0)
        return leaves[np.argsort(self.nodes[leaves, START])]


def partition(points: np.ndarray, leaf_size: int, threads: int) -> Partition:
    """Split until every leaf is flat or has at most `leaf_size` rows."""
    order = np.arange(len(points), dtype=np.uint32)
    spare = np.empty_like(order)

    def grow(node: np.ndarray) -> Partition:
        size = int(node[STOP] - node[START])
        goal = leaf_size if size <= _CACHED_ROWS else max(leaf_size, size // 3)
        # Room for every row to be a leaf, of which only the part used is ever touched.
        part = Partition(order, np.empty((2 * size, 4), np.int32), np.empty(2 * size))
        part.nodes[0] = node
        count = _grow(points, part, goal, spare, np.empty(_SAMPLE, np.uint32), np.empty(_SAMPLE))
        return Partition(order, part.nodes[:count].copy(), part.cuts[:count].copy())

    nodes, cuts = np.array([[0, len(points), LEAF, 0]], np.int32), np.zeros(1)
    unfinished, fresh = np.zeros(1, np.intp), 1
    while len(unfinished):
        parts = run(grow, nodes[unfinished], threads)
        first = fresh
        for root, part in zip(unfinished, parts, strict=True):
            part.nodes[:, LEFT] += fresh - 1
            nodes[root], cuts[root] = part.nodes[0], part.cuts[0]
            fresh += len(part.nodes) - 1
        nodes = np.concatenate([nodes, *(part.nodes[1:] for part in parts)])
        cuts = np.concatenate([cuts, *(part.cuts[1:] for part in parts)])
        new = nodes[first:]
        large = (new[:, AXIS] == LEAF) & (new[:, STOP] - new[:, START] > leaf_size)
        unfinished = first + np.flatnonzero(large)
    return Partition(order, nodes, cuts)


@kernel
def _grow(
    points: np.ndarray,
    part: Partition,
    goal: int,
    spare: np.ndarray,
    sample: np.ndarray,
    values: np.ndarray,
) -> int:
    """Split node 0 down to parts of `goal` rows, and return the number of nodes."""
    order, nodes, node, count = part.order, part.nodes, 0, 1
    while node < count:
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        part.cuts[node] = 0.0
        if stop - start > goal and nodes[node, AXIS] == LEAF:
            taken = uint64(min(stop - start, _SAMPLE, 8 + (stop - start) // 32))
            stride = (stop - start) / taken
            for i in range(taken):
                # One row from each stretch, unevenly, so that periodic data cannot fool it.
                jitter = (np.int64(i) * 40503 & 0xFFFF) / 65536
                sample[i] = order[uint64(start + np.int64((i + jitter) * stride))]
            axis, cut = _choose_cut(points, sample, values, taken)
            left, right, column = uint64(start), uint64(start), uint64(max(axis, 0))
            for i in range(uint64(start), uint64(stop)):
                row = order[i]
                below = points[row, column] < cut if axis >= 0 else _equal(points, row, sample[0])
                order[left] = spare[right] = row
                left, right = left + uint64(below), right + uint64(not below)
            for i in range(right - uint64(start)):
                order[left + i] = spare[uint64(start) + i]
            if left == stop:
                nodes[node, AXIS] = FLAT
            else:
                nodes[node, AXIS], nodes[node, LEFT], part.cuts[node] = column, count, cut
                nodes[count, START], nodes[count, STOP] = start, left
                nodes[count + 1, START], nodes[count + 1, STOP] = left, stop
                nodes[count, AXIS], nodes[count + 1, AXIS] = LEAF if axis >= 0 else FLAT, LEAF
                count += 2
        node += 1
    return count


@jittable
def _equal(points: np.ndarray, row: int, other: int) -> bool:
    for axis in range(points.shape[1]):  # noqa: SIM110 (kernels have no generators)
        if points[row, axis] != points[other, axis]:
            return False
    return True


@jittable
def _choose_cut(
    points: np.ndarray, sample: np.ndarray, values: np.ndarray, taken: int
) -> tuple[int, float]:
    """An axis and a cut with sampled rows on both sides, or axis -1 if they are all equal."""
    axis, widest = -1, 0.0
    for j in range(points.shape[1]):
        origin, total, squares, spread = np.float64(points[sample[0], j]), 0.0, 0.0, 0.0
        for i in range(taken):
            gap = points[sample[i], uint64(j)] - origin
            total, squares, spread = total + gap, squares + gap * gap, spread + abs(gap)
        # Where the squares vanish, any axis that varies at all still beats a constant one.
        variance = max(squares - total * total / taken, min(spread, 1e-300))
        if variance > widest:
            axis, widest = j, variance
    if axis < 0:
        return axis, -np.inf
    for i in range(taken):
        values[i] = points[sample[i], uint64(axis)]

    # The mean tends to fall in the gap between clusters, which keeps them whole. Where skew makes
    # it lopsided, the mean of the fuller side is nearer the median.
    low, high, cut = -np.inf, np.inf, np.nan
    for _ in range(4):
        total, inside, largest = 0.0, 0, -np.inf
        for i in range(taken):
            counts = (low <= values[i]) & (values[i] < high)
            total, inside = total + values[i] * counts, inside + counts
            largest = values[i] if values[i] > largest else largest
        mean, below = total / inside, 0
        for i in range(taken):
            below += values[i] < mean
        if below == 0 or below == taken:
            return axis, largest if np.isnan(cut) else cut
        cut = mean
        if 5 * below < taken:
            low = cut
        elif 5 * below > 4 * taken:
            high = cut
        else:
            break
    return axis, cut


def locate(part: Partition, points: np.ndarray, leaf_size: int, threads: int) -> np.ndarray:
    """For each point, the first node on its way down that has at most `leaf_size` rows."""
    homes = np.zeros(len(points), np.uint32)
    blocks = pieces(len(points), 1 << 16, threads, 4096)
    run(lambda block: _locate(part, points[block], leaf_size, homes[block]), blocks, threads)
    return homes


@kernel
def _locate(part: Partition, points: np.ndarray, leaf_size: int, homes: np.ndarray) -> None:
    """Walk many points down side by side, so that their cache misses overlap."""
    nodes = part.nodes
    for first in range(0, len(points), _SIDE_BY_SIDE):
        moved = True
        while moved:
            moved = False
            for i in range(uint64(first), uint64(min(first + _SIDE_BY_SIDE, len(points)))):
                node = homes[i]
                axis = nodes[node, AXIS]
                moves = (axis >= 0) & (nodes[node, STOP] - nodes[node, START] > leaf_size)
                child = nodes[node, LEFT] + (points[i, uint64(max(axis, 0))] >= part.cuts[node])
                homes[i] = child if moves else node
                moved |= moves


def fit_boxes(points: np.ndarray, part: Partition, threads: int) -> np.ndarray:
    """The least and greatest value of each node's rows on each axis: (nodes, 2, axes)."""
    boxes = np.empty((len(part.nodes), 2, points.shape[1]), points.dtype)
    blocks = pieces(len(boxes), 1 + len(boxes) * (1 << 22) // points.size, threads, len(boxes))
    run(lambda b: _fit_boxes(points, part, boxes, b.start, b.stop, True), blocks, threads)
    _fit_boxes(points, part, boxes, 0, len(boxes), False)
    return boxes


@kernel
def _fit_boxes(
    points: np.ndarray, part: Partition, boxes: np.ndarray, first: int, last: int, leaves: bool
) -> None:
    """Fit either the leaves' boxes to their rows, or the other nodes' to their children."""
    for node in range(last - 1, first - 1, -1):
        start, stop, kind, left = part.nodes[node]
        low, high = boxes[node, 0], boxes[node, 1]
        if leaves and kind < 0:
            for axis in range(len(low)):
                low[axis] = high[axis] = points[part.order[start], axis]
            for i in range(uint64(start + 1), uint64(start + 1 if kind == FLAT else stop)):
                row = points[part.order[i]]
                for axis in range(len(low)):
                    low[axis], high[axis] = min(low[axis], row[axis]), max(high[axis], row[axis])
        elif not leaves and kind >= 0:
            for axis in range(len(low)):
                low[axis] = min(boxes[left, 0, axis], boxes[left + 1, 0, axis])
                high[axis] = max(boxes[left, 1, axis], boxes[left + 1, 1, axis])

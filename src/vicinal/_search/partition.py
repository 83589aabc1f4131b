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
from vicinal._jit.simd import fetch_row, greater, lesser, lowest_bit
from vicinal._search.threads import pieces, run

START, STOP, AXIS, LEFT = range(4)  # a node's fields; its right child follows its left
LEAF, FLAT = -1, -2  # in place of an axis

_SAMPLE = 64
_TASK_ROWS = 1 << 15  # a subtree of this size is finished by one thread, in one go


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


class _Scratch(NamedTuple):
    spare: np.ndarray  # as long as the order
    waiting: np.ndarray  # nodes yet to split
    sample: np.ndarray  # row numbers
    values: np.ndarray  # the sample's values on one axis


def partition(points: np.ndarray, rows: np.ndarray, leaf_size: int, threads: int) -> Partition:
    """Split the rows by their points, until each leaf is flat or has at most `leaf_size`."""
    order = np.arange(len(points), dtype=np.uint32)
    spare = np.empty_like(order)

    def grow(node: np.ndarray) -> Partition:
        size = int(node[STOP] - node[START])
        goal = leaf_size if size <= _TASK_ROWS else max(leaf_size, size // 3)
        # Room for every row to be a leaf, of which only the part used is ever touched.
        part = Partition(order, np.empty((2 * size, 4), np.int32), np.empty(2 * size))
        part.nodes[0] = node
        sample = np.empty(_SAMPLE, np.uint32), np.empty(_SAMPLE)
        count = _grow(points, rows, part, goal, _Scratch(spare, np.empty(size, np.int32), *sample))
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
    points: np.ndarray, rows: np.ndarray, part: Partition, goal: int, scratch: _Scratch
) -> int:
    """Split node 0, depth first, into parts of `goal` rows, and return the number of nodes."""
    nodes, sample, count, top, scratch.waiting[0] = part.nodes, scratch.sample, 1, 1, 0
    while top:
        top -= 1
        node = np.uint32(scratch.waiting[uint64(top)])
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        order, size, part.cuts[node] = part.order[start:stop], stop - start, 0.0
        if size <= goal or nodes[node, AXIS] == FLAT:
            continue
        taken = lesser(lesser(size, _SAMPLE), 8 + (size >> 6))
        stride = size / taken
        for i in range(taken):
            # One row from each stretch, unevenly, so that periodic data cannot fool it.
            sample[uint64(i)] = order[np.uint32((i + (i * 40503 & 0xFFFF) / 65536) * stride)]
        axis, cut = _choose_cut(points, sample, scratch.values, uint64(taken))
        left = _split(points, rows, order, scratch.spare[start:stop], axis, cut, sample[0])
        if left == size:
            nodes[node, AXIS] = FLAT
            continue
        flat = axis < 0 and 8 * left > size
        if axis < 0 and not flat:
            left = size // 2  # different rows share one point, as parallel rows do under cosine
        nodes[node, AXIS], nodes[node, LEFT], part.cuts[node] = greater(axis, 0), count, cut
        nodes[count, START], nodes[count, STOP] = start, start + left
        nodes[count + 1, START], nodes[count + 1, STOP] = start + left, stop
        nodes[count, AXIS], nodes[count + 1, AXIS] = FLAT if flat else LEAF, LEAF
        scratch.waiting[uint64(top)], scratch.waiting[uint64(top + 1)] = count + 1, count
        count, top = count + 2, top + 2
    return count


@jittable
def _split(
    points: np.ndarray,
    rows: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    axis: int,
    cut: float,
    model: int,
) -> int:
    """Move the rows below the cut to the front, or with axis -1 those equal to row `model`.

    Each run of rows is first judged into a bit mask. So no branch depends on a row, and no store
    has to wait for one to arrive from memory.
    """
    left = right = uint64(0)
    for first in range(0, len(order), 63):
        run, below = order[first : first + 63], 0
        for i in range(len(run) - 1, -1, -1):
            row = run[uint64(i)]
            goes = points[row, uint64(axis)] < cut if axis >= 0 else _equal(rows, row, model)
            below += below + goes
        above = below ^ ((1 << len(run)) - 1)
        while above:
            spare[right] = run[lowest_bit(above)]
            above, right = above & (above - 1), right + uint64(1)
        while below:
            order[left] = run[lowest_bit(below)]
            below, left = below & (below - 1), left + uint64(1)
    for place in range(right):
        order[left + place] = spare[place]
    return np.int64(left)


@jittable
def _equal(rows: np.ndarray, row: int, other: int) -> bool:
    axis = 0
    while axis < rows.shape[1] and rows[row, uint64(axis)] == rows[other, uint64(axis)]:
        axis += 1
    return axis == rows.shape[1]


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
        variance = greater(squares - total * total / taken, lesser(spread, 1e-300))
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
            largest = greater(values[i], largest)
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


class Regions(NamedTuple):
    """The top of a partition as a complete tree, where node i has the children 2i and 2i + 1."""

    axes: np.ndarray
    cuts: np.ndarray
    levels: int

    @classmethod
    def of(cls, part: Partition, levels: int) -> "Regions":
        level = np.zeros(1, np.intp)
        numbered = [level]
        for _ in range(levels):
            numbered.append(level)
            nodes = part.nodes[level]
            children = nodes[:, LEFT, None] + np.arange(2)
            level = np.where(nodes[:, AXIS, None] < 0, level[:, None], children).ravel()
        chosen = np.concatenate(numbered)
        return cls(part.nodes[chosen, AXIS].clip(0).astype(np.uint32), part.cuts[chosen], levels)

    def order(self, points: np.ndarray, threads: int) -> np.ndarray:
        """The order that lists the points region by region."""
        homes = np.ones(len(points), np.uint16)
        blocks = pieces(len(points), 1 << 16, threads, 8192)
        run(lambda block: _locate(self, points[block], homes[block]), blocks, threads)
        return np.argsort(homes, kind="stable")  # a radix sort, as the keys are short


@kernel
def _locate(regions: Regions, points: np.ndarray, homes: np.ndarray) -> None:
    """Walk many points down side by side, so that no step waits for the one before."""
    for first in range(0, len(points), 64):
        for _ in range(regions.levels):
            for i in range(uint64(first), uint64(lesser(first + 64, len(points)))):
                node = homes[i]
                homes[i] = 2 * node + (points[i, regions.axes[node]] >= regions.cuts[node])


def fit_boxes(points: np.ndarray, part: Partition, threads: int) -> np.ndarray:
    """The least and greatest value of each node's rows on each axis: (nodes, 2, axes)."""
    boxes = np.empty((len(part.nodes), 2, points.shape[1]), points.dtype)
    blocks = pieces(
        len(boxes),
        1 + len(boxes) * (1 << 22) // points.size,
        threads,
        1 + len(boxes) * (1 << 17) // points.size,
    )
    run(lambda b: _fit_boxes(points, part, boxes, b.start, b.stop, True), blocks, threads)
    _fit_boxes(points, part, boxes, 0, len(boxes), False)
    return boxes


@kernel
def _fit_boxes(
    points: np.ndarray, part: Partition, boxes: np.ndarray, first: int, last: int, leaves: bool
) -> None:
    """Fit either the leaves' boxes to their rows, or the other nodes' to their children."""
    for step in range(last - first):
        node = first + step if leaves else last - 1 - step
        start, stop, kind, left = part.nodes[node]
        low, high = boxes[node, 0], boxes[node, 1]
        if leaves and kind < 0:
            for axis in range(len(low)):
                low[axis] = high[axis] = points[part.order[start], axis]
            for i in range(uint64(start), uint64(start if kind == FLAT else stop)):
                fetch_row(points, part.order[lesser(i + uint64(16), uint64(len(points) - 1))])
                row = points[part.order[i]]
                for axis in range(len(low)):
                    low[axis], high[axis] = (
                        lesser(low[axis], row[axis]),
                        greater(high[axis], row[axis]),
                    )
        elif not leaves and kind >= 0:
            for axis in range(len(low)):
                low[axis] = lesser(boxes[left, 0, axis], boxes[left + 1, 0, axis])
                high[axis] = greater(boxes[left, 1, axis], boxes[left + 1, 1, axis])

"""Growing one subtree, on one thread."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint32, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import greater, lesser, lowest_bit
from vicinal._search.kernels.halves import as_bits
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, LEAF, LEFT, START, STOP, Partition

_SAMPLE = 64


class _Task(NamedTuple):
    """One subtree to grow. Its `Partition` orders places in `points`."""

    points: np.ndarray
    rows: np.ndarray
    numbers: np.ndarray  # the row that each of the points stands for
    goal: int  # nodes with no more rows than this are left whole, unless many are copies
    spare: np.ndarray  # as long as the order
    waiting: np.ndarray  # nodes yet to split
    sample: np.ndarray
    values: np.ndarray  # the sample's values on one axis


def grow(
    points: np.ndarray, places: np.ndarray, rows: np.ndarray, numbers: np.ndarray, leaf_size: int
) -> Partition:
    """Partition `points[places]`, reordering `places`. Point i stands for `rows[numbers[i]]`."""
    size = len(places)
    # Room for every row to be a leaf, of which only the part used is ever touched.
    part = Partition(places, np.empty((2 * size, 4), np.int32), np.empty(2 * size))
    part.nodes[0] = 0, size, LEAF, 0
    scratch = np.empty(size, np.uint32), np.empty(size + 1, np.int32)
    sample = np.empty(_SAMPLE, np.uint32), np.empty(_SAMPLE)
    count = _grow(part, _Task(points, as_bits(rows), numbers, leaf_size, *scratch, *sample))
    return Partition(places, part.nodes[:count].copy(), part.cuts[:count].copy())


@kernel
def _grow(part: Partition, task: _Task) -> int:
    """Split node 0, depth first, and return the number of nodes."""
    nodes, sample, count, top, task.waiting[0] = part.nodes, task.sample, 1, 1, 0
    while top:
        top -= 1
        node = uint32(task.waiting[uint64(top)])
        start, stop = int64(nodes[node, START]), int64(nodes[node, STOP])
        order, size, part.cuts[node] = part.order[start:stop], stop - start, 0.0
        if nodes[node, AXIS] == FLAT or (size <= task.goal and not _has_copies(task, order)):
            continue
        taken = lesser(lesser(size, _SAMPLE), 8 + (size >> 6))
        stride = size / taken
        for i in range(taken):
            # One row from each stretch, unevenly, so that periodic data cannot fool it.
            sample[uint64(i)] = order[uint32((i + (i * 40503 & 0xFFFF) / 65536) * stride)]
        axis, cut = _choose_cut(task.points, sample, task.values, uint64(taken))
        left = _split(task, order, axis, cut)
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
        task.waiting[uint64(top)], task.waiting[uint64(top + 1)] = count + 1, count
        count, top = count + 2, top + 2
    return count


@jittable
def _has_copies(task: _Task, order: np.ndarray) -> bool:
    """Whether the first row seems to have enough copies to be worth a flat leaf of their own."""
    copies, step = 0, greater(task.goal // 32, 3)
    for i in range(step, len(order), step):
        copies += _equal(task.points, order[uint64(i)], order[0])
    return copies >= 3


@jittable
def _split(task: _Task, order: np.ndarray, axis: int, cut: float) -> int:
    """Move the rows below the cut to the front, or with axis -1 those equal to the sample's first.

    Each run of rows is first judged into a bit mask. So no branch depends on a row, and no store
    has to wait for one to arrive from memory.
    """
    left = right = uint64(0)
    points, spare, model = task.points, task.spare, task.numbers[task.sample[0]]
    for first in range(0, len(order), 63):
        run, below = order[first : first + 63], 0
        for i in range(len(run) - 1, -1, -1):
            row = run[uint64(i)]
            if axis >= 0:
                below += below + (points[row, uint64(axis)] < cut)
            else:
                below += below + _equal(task.rows, task.numbers[row], model)
        above = below ^ ((1 << len(run)) - 1)
        while above:
            spare[right] = run[lowest_bit(above)]
            above, right = above & (above - 1), right + uint64(1)
        while below:
            order[left] = run[lowest_bit(below)]
            below, left = below & (below - 1), left + uint64(1)
    for place in range(right):
        order[left + place] = spare[place]
    return int64(left)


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
            difference = points[sample[i], uint64(j)] - origin
            total, squares, spread = (
                total + difference,
                squares + difference * difference,
                spread + abs(difference),
            )
        # Where the squares vanish, any axis that varies at all still beats a constant one.
        variance = greater(squares - total * total / taken, lesser(spread, 1e-300))
        if variance > widest:
            axis, widest = j, variance
    if axis < 0:
        return axis, -np.inf
    for i in range(taken):
        values[i] = points[sample[i], uint64(axis)]

    # The mean tends to fall in the space between clusters, which keeps them whole. Where skew
    # makes it lopsided, the mean of the fuller side is nearer the median.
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

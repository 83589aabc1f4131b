"""Building a whole partition.

Reading rows at random is what costs, so the top of the tree is grown on a sample. One pass then
deals all rows into regions that fit in the cache, and each region is finished by one thread.
"""

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import fetch_row, lesser
from vicinal._search.kernels.partition.nodes import AXIS, LEAF, LEFT, START, STOP, Partition
from vicinal._search.kernels.partition.regions import Regions
from vicinal._search.kernels.partition.splitting import grow
from vicinal._search.threads import run

_REGION_ROWS = 1 << 14
_SAMPLED = 64  # rows for each region


def partition(
    points: np.ndarray,
    rows: np.ndarray,
    leaf_size: int,
    threads: int,
    arranged: np.ndarray | None = None,
) -> Partition:
    """Split the rows by their points, until each leaf is flat or has at most `leaf_size`.

    Given `arranged`, it also writes the points there in their new order. Each region is then
    split as a compact copy, which is much faster for narrow rows.
    """
    numbers = np.arange(len(points), dtype=np.uint32)
    top = _top(points, rows, numbers, max(leaf_size, _REGION_ROWS), threads)

    def finish(root: int) -> Partition:
        start, stop = top.nodes[root, START], top.nodes[root, STOP]
        chosen = top.order[start:stop]
        if arranged is None:
            part = grow(points, chosen, rows, numbers, leaf_size)
        else:
            copy = np.empty_like(arranged[start:stop])
            gather(points, chosen, copy)
            copy.flags.writeable = False
            part = grow(copy, numbers[: len(copy)].copy(), rows, chosen, leaf_size)
            gather(copy, part.order, arranged[start:stop])
            chosen[:] = chosen.take(part.order)
        part.nodes[:, START : STOP + 1] += start
        return part

    roots = np.flatnonzero(top.nodes[:, AXIS] < 0).tolist()
    parts, count = run(finish, roots, threads), len(top.nodes)
    for root, part in zip(roots, parts, strict=True):
        part.nodes[:, LEFT] += count - 1
        top.nodes[root], top.cuts[root] = part.nodes[0], part.cuts[0]
        count += len(part.nodes) - 1
    nodes = np.concatenate([top.nodes, *(part.nodes[1:] for part in parts)])
    cuts = np.concatenate([top.cuts, *(part.cuts[1:] for part in parts)])
    return Partition(top.order, nodes, cuts)


def _top(
    points: np.ndarray, rows: np.ndarray, numbers: np.ndarray, region_rows: int, threads: int
) -> Partition:
    """A partition whose leaves have about `region_rows` rows or fewer."""
    levels = ((len(points) - 1) // region_rows).bit_length()
    if not levels:
        return Partition(
            numbers.copy(), np.array([[0, len(points), LEAF, 0]], np.int32), np.zeros(1)
        )
    sample = np.random.default_rng(0).integers(
        len(points), size=_SAMPLED << levels, dtype=np.uint32
    )
    regions = Regions.of(grow(points, sample, rows, numbers, _SAMPLED // 8), levels)
    order, region_ends = regions.sort(points, threads)
    ends, first = region_ends.tolist(), 1 << regions.levels

    def span(region: int) -> tuple[int, int]:
        below = regions.levels + 1 - region.bit_length()
        return ends[(region << below) - 1], ends[((region + 1) << below) - 1]

    nodes, cuts, waiting = [], [], [1]
    for region in waiting:
        start, stop = span(region)
        # A cut with no rows on one side is passed over.
        while region < first and (middle := span(2 * region)[1]) in (start, stop):
            region = 2 * region + (middle == start)
        if region < first:
            nodes.append((start, stop, regions.axes[region], len(waiting)))
            waiting += [2 * region, 2 * region + 1]
        else:
            nodes.append((start, stop, LEAF, 0))
        cuts.append(regions.cuts[region] if region < first else 0.0)
    return Partition(order, np.array(nodes, np.int32), np.array(cuts))


@kernel
def gather(points: np.ndarray, chosen: np.ndarray, into: np.ndarray) -> None:
    """`into[:] = points[chosen]`, several times faster than NumPy for narrow rows."""
    for i in range(len(chosen)):
        fetch_row(points, chosen[uint64(lesser(i + 24, len(chosen) - 1))])
        point = points[chosen[i]]
        for axis in range(len(point)):
            into[i, axis] = point[axis]

"""Building a whole partition.

Reading rows at random is what costs, so the top of the tree is grown on a sample. One pass then
deals all rows into regions that fit in the cache, and each region is finished by one thread.
"""

from itertools import accumulate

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
_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and match no period in the data


def partition(points: np.ndarray, rows: np.ndarray, leaf_size: int, threads: int) -> Partition:
    """Split the rows by their points, until each leaf is flat or has at most `leaf_size`."""
    top, numbers = split_top(points, rows, leaf_size, threads), np.arange(len(points), dtype="u4")

    def finish(span: slice) -> tuple[Partition]:
        return (grow(points, top.order[span], rows, numbers, leaf_size),)

    return graft(top, run(finish, spans_of(top), threads), threads)[0]


def split_top(points: np.ndarray, rows: np.ndarray, leaf_size: int, threads: int) -> Partition:
    """The top of a partition, whose leaves are regions that fit in the cache."""
    n_rows = len(points)
    levels = ((n_rows - 1) // max(leaf_size, _REGION_ROWS)).bit_length()
    if not levels:
        root = np.array([[0, n_rows, LEAF, 0]], np.int32)
        return Partition(np.arange(n_rows, dtype=np.uint32), root, np.zeros(1))
    sample = (np.arange(_SAMPLED << levels) * _GOLDEN % 1 * n_rows).astype(np.uint32)
    regions = Regions.of(grow_copy(points, sample, rows, _SAMPLED // 2)[1], levels)
    order, starts = regions.sort(points, threads)
    edges, first = starts.tolist(), 1 << regions.levels

    def span(region: int) -> tuple[int, int]:
        below = regions.levels + 1 - region.bit_length()
        return edges[(region << below) - first], edges[((region + 1) << below) - first]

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


def spans_of(top: Partition) -> list[slice]:
    """Each region's part of the order."""
    return [slice(start, stop) for start, stop, axis, _ in top.nodes.tolist() if axis < 0]


def grow_copy(
    points: np.ndarray, chosen: np.ndarray, rows: np.ndarray, leaf_size: int
) -> tuple[np.ndarray, Partition]:
    """A compact copy of some points, and its partition. For narrow rows that is the quicker way."""
    copy = np.empty((len(chosen), points.shape[1]), points.dtype)
    gather(points, chosen, copy)
    copy.flags.writeable = False
    return copy, grow(copy, np.arange(len(copy), dtype=np.uint32), rows, chosen, leaf_size)


def graft(top: Partition, subtrees: list[tuple], threads: int) -> tuple:
    """Put each region's partition in place of its leaf in `top`.

    Each of the `subtrees` is a partition and then any arrays with an entry for each of its nodes.
    The result is the same for the whole, where the entries of the top's inner nodes are not set.
    """
    if len(subtrees) == 1:
        return subtrees[0][0]._replace(order=top.order), *subtrees[0][1:]
    each = [(part.nodes, part.cuts, *more) for part, *more in subtrees]
    ends = list(accumulate((len(arrays[0]) - 1 for arrays in each), initial=len(top.nodes)))
    joined = [np.empty((ends[-1], *array.shape[1:]), array.dtype) for array in each[0]]
    joined[0][: ends[0]], joined[1][: ends[0]] = top.nodes, top.cuts
    roots = np.flatnonzero(top.nodes[:, AXIS] < 0)

    def copy(place: int) -> None:
        root, nodes = roots[place], each[place][0]
        nodes[:, START : STOP + 1] += top.nodes[root, START]
        nodes[:, LEFT] += ends[place] - 1
        for whole, array in zip(joined, each[place], strict=True):
            whole[root], whole[ends[place] : ends[place + 1]] = array[0], array[1:]

    run(copy, range(len(each)), threads)
    return Partition(top.order, *joined[:2]), *joined[2:]


@kernel
def gather(points: np.ndarray, chosen: np.ndarray, into: np.ndarray) -> None:
    """`into[:] = points[chosen]`, several times faster than NumPy for narrow rows."""
    for i in range(len(chosen)):
        fetch_row(points, chosen[uint64(lesser(i + 24, len(chosen) - 1))])
        point = points[chosen[i]]
        for axis in range(len(point)):
            into[i, axis] = point[axis]

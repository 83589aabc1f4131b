"""Sending many points down the top of a partition."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import greater, lesser
from vicinal._search.kernels.partition.nodes import AXIS, LEFT, Partition
from vicinal._search.threads import pieces, run

MOST_LEVELS = 14  # so that a region's number has 16 bits
_LEAST_STEPS, _MOST_POINTS = 1 << 16, 1 << 18  # for one task


class Regions(NamedTuple):
    """The top of a partition as a complete tree, where node i has the children 2i and 2i + 1."""

    axes: np.ndarray
    cuts: np.ndarray
    levels: int

    @classmethod
    def of(cls, part: Partition, levels: int) -> "Regions":
        levels = min(levels, MOST_LEVELS)
        regions = cls(np.zeros(1 << levels, np.uint32), np.zeros(1 << levels), levels)
        _complete(part, regions, np.zeros(2 << levels, np.uint32))
        return regions

    def sort(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The points' numbers, region by region, and where each region starts, with the end last.

        A region is a node of the last level. Few points are sorted into few regions.
        """
        regions = self._replace(levels=min(self.levels, len(points).bit_length()))
        blocks = pieces(len(points), _MOST_POINTS, threads, _LEAST_STEPS // (regions.levels + 1))
        homes, order = np.empty(len(points), np.uint16), np.empty(len(points), np.uint32)
        # A counting sort, in which each block has counts of its own.
        counts = np.empty((len(blocks), 1 << regions.levels), np.uint32)
        starts = np.zeros(counts.shape[1] + 1, np.uint32)
        tasks = list(zip(blocks, counts, strict=True))
        run(lambda task: _locate(regions, points[task[0]], homes[task[0]], task[1]), tasks, threads)
        _accumulate(counts, starts)
        run(lambda task: _deal(homes[task[0]], task[0].start, task[1], order), tasks, threads)
        return order, starts


@kernel
def _complete(part: Partition, regions: Regions, members: np.ndarray) -> None:
    """Copy the cuts. Below a leaf, every node stands for that leaf."""
    for region in range(1, len(regions.axes)):
        node = members[region]
        axis, left = part.nodes[node, AXIS], part.nodes[node, LEFT]
        regions.axes[region], regions.cuts[region] = greater(axis, 0), part.cuts[node]
        members[2 * region] = node if axis < 0 else left
        members[2 * region + 1] = node if axis < 0 else left + 1


@kernel
def _locate(regions: Regions, points: np.ndarray, homes: np.ndarray, counts: np.ndarray) -> None:
    """Walk many points down side by side, so that no step waits for the one before."""
    for region in range(len(counts)):
        counts[region] = 0
    for first in range(0, len(points), 64):
        some = range(uint64(first), uint64(lesser(first + 64, len(points))))
        for i in some:
            homes[i] = 1
        for _ in range(regions.levels):
            for i in some:
                node = homes[i]
                homes[i] = 2 * node + (points[i, regions.axes[node]] >= regions.cuts[node])
        for i in some:
            homes[i] -= len(counts)
            counts[homes[i]] += 1


@kernel
def _accumulate(counts: np.ndarray, starts: np.ndarray) -> None:
    """Turn each block's count for a region into the place where its first point there goes."""
    regions = range(uint64(counts.shape[1]))
    for block in range(len(counts)):
        for region in regions:
            starts[region + uint64(1)] += counts[block, region]
    for region in regions:
        starts[region + uint64(1)] += starts[region]
    for block in range(len(counts) - 1, -1, -1):
        ends = starts[1:] if block == len(counts) - 1 else counts[block + 1]
        for region in regions:
            counts[block, region] = ends[region] - counts[block, region]


@kernel
def _deal(homes: np.ndarray, first: int, places: np.ndarray, order: np.ndarray) -> None:
    for i in range(len(homes)):
        order[places[homes[i]]] = first + i
        places[homes[i]] += 1

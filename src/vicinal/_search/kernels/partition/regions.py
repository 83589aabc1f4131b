"""Sending many points down the top of a partition."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lesser
from vicinal._search.kernels.partition.nodes import AXIS, LEFT, Partition
from vicinal._search.threads import pieces, run

MOST_LEVELS = 14  # so that a region's number has 16 bits


class Regions(NamedTuple):
    """The top of a partition as a complete tree, where node i has the children 2i and 2i + 1."""

    axes: np.ndarray
    cuts: np.ndarray
    levels: int

    @classmethod
    def of(cls, part: Partition, levels: int) -> "Regions":
        level, levels = np.zeros(1, np.intp), min(levels, MOST_LEVELS)
        numbered = [level]
        for _ in range(levels):
            numbered.append(level)
            nodes = part.nodes[level]
            children = nodes[:, LEFT, None] + np.arange(2)
            level = np.where(nodes[:, AXIS, None] < 0, level[:, None], children).ravel()
        chosen = np.concatenate(numbered)
        return cls(part.nodes[chosen, AXIS].clip(0).astype(np.uint32), part.cuts[chosen], levels)

    def sort(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The points' numbers, region by region, and where each region's end.

        A region is a node of the last level, so they are numbered from 2**levels.
        """
        homes = np.ones(len(points), np.uint16)
        blocks = pieces(len(points), 1 << 16, threads, (1 << 17) // (self.levels + 1))
        run(lambda block: _locate(self, points[block], homes[block]), blocks, threads)
        order, ends = np.empty(len(points), np.uint32), np.zeros(2 << self.levels, np.uint32)
        _deal(homes, order, ends)
        return order, ends


@kernel
def _deal(homes: np.ndarray, order: np.ndarray, ends: np.ndarray) -> None:
    for home in homes:
        ends[home] += 1
    start = 0
    for home in range(len(ends)):
        ends[home], start = start, start + ends[home]
    for i in range(uint64(len(homes))):
        order[ends[homes[i]]] = i
        ends[homes[i]] += 1


@kernel
def _locate(regions: Regions, points: np.ndarray, homes: np.ndarray) -> None:
    """Walk many points down side by side, so that no step waits for the one before."""
    for first in range(0, len(points), 64):
        for _ in range(regions.levels):
            for i in range(uint64(first), uint64(lesser(first + 64, len(points)))):
                node = homes[i]
                homes[i] = 2 * node + (points[i, regions.axes[node]] >= regions.cuts[node])

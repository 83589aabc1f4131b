"""The sieve for norms that have no codes: the total itself, summed in the fastest order."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.simd import convert, lesser, load, splat
from vicinal._metrics.norms import Lanes, Norm
from vicinal._search.filter.cells import LANES, OFFSET, UNIT, Aim, Cells, Work, across_lanes


class PlainSieve(NamedTuple):
    norm: Norm
    points: np.ndarray
    order: np.ndarray
    units: np.ndarray  # (cells,): a total of about the cell's size, which brings scores near 1

    @classmethod
    def of(cls, cells: Cells, norm: Norm) -> "PlainSieve":
        with np.errstate(over="ignore", under="ignore"):
            units = norm.span((cells.boxes[:, 1] - cells.boxes[:, 0]).max(axis=1))
        return cls(norm, cells.points, cells.order, np.clip(units, 1e-200, 1e200))

    def aim(self, cell: int, point: np.ndarray, lane: int, work: Work) -> float:
        work.aims[lane, OFFSET], work.aims[lane, UNIT] = -1e-37, self.units[cell]
        return 0.0

    def compare(self, cell: int, first: int, size: int, lane: int, work: Work) -> None:
        """There are no codes to compare."""

    def scores(self, start: int, first: int, count: int, aim: Aim, work: Work) -> Lanes:
        norm, point = self.norm, aim.point
        whole, scale = len(point) & -8, (1 - 1e-6) / aim.unit
        for i in range(uint64(lesser(count, LANES))):
            row, totals = self.points[self.order[uint64(start + first) + i]], splat(0.0, 8)
            for axis in range(0, whole, 8):
                gaps = convert(load(row, axis, 8), np.float64) - load(point, axis, 8)
                totals = norm.fold(totals, gaps)
            total = across_lanes(norm, totals)
            for last in range(uint64(whole), uint64(len(point))):
                total = norm.fold(total, row[last] - point[last])
            work.scores[uint64(first) + i] = lesser(lesser(total, 1e300) * scale, 1e37)
        return load(work.scores, first, LANES)

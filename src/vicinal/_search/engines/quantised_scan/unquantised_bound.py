"""The lower bound for norms that have no codes: the total itself, summed in the fastest order."""

from typing import NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.simd import convert, lesser, load, splat
from vicinal._metrics.norms import Norm
from vicinal._search.engines.quantised_scan.cells import IDLE, Cells, Workspace, across_lanes

_TILE = 16


class UnquantisedBound(NamedTuple):
    norm: Norm
    points: np.ndarray
    order: np.ndarray
    units: np.ndarray  # (cells,): a total of about the cell's size, which brings scores near 1

    @classmethod
    def of(cls, cells: Cells, norm: Norm) -> "UnquantisedBound":
        with np.errstate(over="ignore", under="ignore"):
            units = norm.span((cells.boxes[:, 1] - cells.boxes[:, 0]).max(axis=1))
        return cls(norm, cells.points, cells.order, np.clip(units, 1e-200, 1e200))

    def encode_query(self, cell: int, point: np.ndarray, lane: int, work: Workspace) -> float:
        work.offsets[lane], work.units[lane] = -1e-37, self.units[cell]
        return 0.0

    def scores(self, cell: int, start: int, first: int, lane: int, work: Workspace) -> tuple:
        scale = (1 - 1e-6) / self.units[cell]
        for i in range(_TILE):
            row = self.points[self.order[uint64(start + first + i)]]
            for other in range(QUERIES):
                query = work.queries[uint64(lane + other)]
                if query != IDLE:
                    total = _total(self.norm, row, work.points[query])
                    work.passed[other * _TILE + i] = lesser(lesser(total, 1e300) * scale, 1e37)
        return (
            load(work.passed, 0, _TILE),
            load(work.passed, _TILE, _TILE),
            load(work.passed, 2 * _TILE, _TILE),
            load(work.passed, 3 * _TILE, _TILE),
        )


@jittable
def _total(norm: Norm, row: np.ndarray, point: np.ndarray) -> float:
    totals, whole = splat(0.0, 8), len(point) & -8
    for axis in range(0, whole, 8):
        totals = norm.fold(totals, convert(load(row, axis, 8), np.float64) - load(point, axis, 8))
    total = across_lanes(norm, totals)
    for last in range(uint64(whole), uint64(len(point))):
        total = norm.fold(total, row[last] - point[last])
    return total

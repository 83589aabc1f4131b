"""The cells of the quantised scan, and the working space of its residual codes' lower bounds.

A lower bound is a NamedTuple with two methods for a search:

- `encode_query(cell, point, lane, work)` prepares one query for a cell, and returns a lower bound
  on the total between the query and any of its rows.
- `scores(cell, start, first, lane, work)` then gives a vector for each of the QUERIES lanes from
  `lane`: the scores of one tile of rows, from row `first` of the cell, which begins at `start` in
  the partition's order. For each row,

      (score + work.offsets[lane]) * work.units[lane] <= the total of the norm.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import jittable, uint64
from vicinal._jit.bytewise import QUERIES
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import (
    convert,
    fetch_row,
    greater,
    lane_max,
    lane_sum,
    lesser,
    load,
    splat,
    store,
)
from vicinal._metrics.norms import Lanes, Norm
from vicinal._search.engines.quantised_scan.quantising import LANES
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, START, STOP, Partition
from vicinal._search.memory import aligned_zeros
from vicinal._search.result_sets.ordering import RUN
from vicinal._search.threads import pieces, run

STRIP = 512  # the most rows that are scored before any is screened
PADDING = 64  # rows: no tile has more
IDLE = 2**32 - 1  # in place of a query

_STRIP_BYTES = 1 << 17  # which fit in the second-level cache
_SAMPLE = 32  # points that place each cell's codes


class Workspace(NamedTuple):
    """One lane for each query that the current cell's box did not rule out."""

    points: np.ndarray  # (queries, axes)
    queries: np.ndarray  # (lanes,)
    codes: np.ndarray  # (lanes, padded axes): the queries as encoded for the cell
    terms: np.ndarray  # (lanes, 2): for each lower bound's own use
    offsets: np.ndarray  # (lanes,)
    units: np.ndarray  # (lanes,)
    ceilings: np.ndarray  # (lanes,): the highest scores within the queries' limits
    differences: np.ndarray  # (padded axes,): a point less a cell's origin
    scores: np.ndarray  # (QUERIES, STRIP + RUN)
    hits: np.ndarray  # (QUERIES, STRIP // 8): a bit for each score within its ceiling
    hit_runs: np.ndarray  # the same, RUN bits to an item
    passed: np.ndarray  # (STRIP + RUN,): the scores within a limit

    @classmethod
    def of(cls, points: np.ndarray) -> "Workspace":
        lanes, padded = len(points) + QUERIES, -(-points.shape[1] // LANES) * LANES
        hits = np.zeros((QUERIES, STRIP // 8), np.uint8)
        return cls(
            points,
            np.zeros(lanes, np.uint32),
            aligned_zeros(lanes * padded, np.uint8).reshape(lanes, padded),
            np.zeros((lanes, 2), np.float32),
            np.empty(lanes),
            np.empty(lanes),
            np.zeros(lanes, np.float32),
            aligned_zeros(padded, np.float32),
            aligned_zeros(QUERIES * (STRIP + RUN), np.float32).reshape(QUERIES, -1),
            hits,
            hits.view(np.uint32),
            aligned_zeros(STRIP + RUN, np.float32),
        )

    def set_ceiling(self, lane: int, limit: float) -> np.float32:
        """Note and return the highest score within a limit, rounded up."""
        offset = self.offsets[lane]
        highest = greater(
            limit / self.units[lane] * (1 + 1e-15) - offset + 1e-15 * abs(offset), -3e38
        )
        self.ceilings[lane] = ceiling = np.float32(lesser(highest + 1e-6 * abs(highest), 3e38))
        return ceiling


class CellTree(NamedTuple):
    """The cells, as the leaves of a binary tree."""

    part: Partition
    boxes: np.ndarray  # (nodes, 2, axes)
    cells: np.ndarray  # (nodes,): a leaf's number among the cells
    around: int  # rows near a query's own cell, which it visits before the rest


class Cells(NamedTuple):
    """What a lower bound is built from. Cells are the partition's leaves, from left to right."""

    points: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray  # 0 for a flat cell, which is never scored
    boxes: np.ndarray  # (cells, 2, axes)

    @classmethod
    def of(cls, points: np.ndarray, part: Partition, boxes: np.ndarray) -> "Cells":
        leaves = part.leaves()
        nodes = part.nodes[leaves].astype(np.int64)
        sizes = np.where(nodes[:, AXIS] == FLAT, 0, nodes[:, STOP] - nodes[:, START])
        starts = nodes[:, START].copy()
        return cls(points, part.order, starts, sizes, boxes[leaves].astype(np.float64))


def cell_offsets(cells: Cells, tile: int, row_bytes: int) -> np.ndarray:
    """Where each cell's codes start, in whole tiles, and where the last one's end."""
    return np.concatenate([[0], np.cumsum(-(-cells.sizes // tile) * tile * row_bytes)])


def strip_rows(row_bytes: int) -> int:
    """The rows whose codes stay in the cache while all queries pass."""
    return int(np.clip(_STRIP_BYTES // row_bytes // PADDING * PADDING, PADDING, STRIP))


def median_of_three(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Many times quicker than sorting each of many short columns."""
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def encode_cells(
    lower_bound: Any,
    cells: Cells,
    word: type,
    fit: Callable[[slice, np.ndarray], None],
    threads: int,
) -> None:
    """Fill in a lower bound's codes, which it moves a `word` at a time.

    First `fit` gets each run of cells, and a sample of their points: (cells, rows, axes).
    """

    def task(block: slice) -> None:
        steps = np.arange(_SAMPLE) * cells.sizes[block, None] // _SAMPLE
        fit(block, cells.points[cells.order[cells.starts[block, None] + steps]])
        work = Workspace.of(np.empty((1, cells.points.shape[1])))
        words = lower_bound.codes.view(word), work.codes.view(word)[0]
        _encode(lower_bound, cells, block.start, block.stop, work, words)

    count = len(cells.starts)
    largest, smallest = (count * values // cells.points.size for values in (1 << 21, 1 << 16))
    run(task, pieces(count, largest, threads, smallest), threads)


@kernel
def _encode(
    lower_bound: Any, cells: Cells, first: int, last: int, work: Workspace, words: tuple
) -> None:
    for cell in range(first, last):
        start, size = cells.starts[cell], cells.sizes[cell]
        for i in range(size):
            fetch_row(cells.points, cells.order[start + lesser(i + 8, size - 1)])
            lower_bound.encode(
                cell, start, i, cells.points[cells.order[start + i]], work, words[0], words[1]
            )


@jittable
def subtract_origin(
    origin: np.ndarray, scale: float, point: np.ndarray, differences: np.ndarray
) -> None:
    """Write (point - origin) * scale in float32, clipped so that its squares cannot overflow.

    Clipping points to one box never lengthens the distance between them.
    """
    whole = len(point) & -8
    for axis in range(0, whole, 8):
        difference = (convert(load(point, axis, 8), np.float64) - load(origin, axis, 8)) * scale
        store(
            differences, axis, np.minimum(np.maximum(convert(difference, np.float32), -1e15), 1e15)
        )
    for last in range(uint64(whole), uint64(len(point))):
        differences[last] = lesser(greater((point[last] - origin[last]) * scale, -1e15), 1e15)


@jittable
def across_lanes(norm: Norm, totals: Lanes) -> float:
    """Join totals over different axes into one."""
    return lane_max(totals) if norm.p == np.inf else lane_sum(totals)


@jittable
def box_total(norm: Norm, low: np.ndarray, high: np.ndarray, point: np.ndarray) -> float:
    """The total from a point to a box, summed in any order."""
    totals, whole = splat(0.0, 8), len(point) & -8
    for axis in range(0, whole, 8):
        values = load(point, axis, 8)
        nearest = np.maximum(convert(load(low, axis, 8), np.float64), values)
        nearest = np.minimum(convert(load(high, axis, 8), np.float64), nearest)
        totals = norm.fold(totals, nearest - values)
    total = across_lanes(norm, totals)
    for last in range(uint64(whole), uint64(len(point))):
        value = point[last]
        total = norm.fold(total, lesser(greater(np.float64(low[last]), value), high[last]) - value)
    return total

"""The cells of the filter, and the working space that every sieve shares.

A sieve is a NamedTuple with three methods for a search, called in this order:

- `aim(cell, point, lane, work)` prepares one query for a cell, and returns a lower bound on the
  total between the query and any of its rows.
- `compare(cell, first, size, lane, work)` takes the QUERIES lanes from `lane` through a strip of
  the cell's rows.
- `scores(start, first, count, aim, work)` then gives LANES scores for one of those
  queries, for the rows from `first` in the strip, of which `count` are left. The strip begins at
  `start` in the partition's order. For each row,

      (score + aim.offset) * aim.unit <= the total of the norm.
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
from vicinal._search.memory import aligned_zeros
from vicinal._search.partition.nodes import AXIS, FLAT, START, STOP, Partition
from vicinal._search.threads import pieces, run

LANES = 32  # scores are made and screened this many at a time
STRIP = 512
MOST_AXES = 65_536  # for codes: twice as many could overflow a 32-bit sum
OFFSET, UNIT, FIRST, SECOND = range(4)  # the last two are for each sieve's own use

_SAMPLE = 32


class Work(NamedTuple):
    codes: np.ndarray  # (lanes, padded axes): the queries as encoded for the current cell
    aims: np.ndarray  # (lanes, 4)
    gaps: np.ndarray  # (padded axes,): a point less a cell's origin; the padding stays zero
    sums: np.ndarray  # (QUERIES, STRIP)
    scores: np.ndarray  # (STRIP + LANES,)
    passed: np.ndarray  # the same: the scores within a limit

    @classmethod
    def of(cls, lanes: int, axes: int) -> "Work":
        padded = -(-axes // 8) * 8
        return cls(
            aligned_zeros((lanes + QUERIES) * padded, np.uint8).reshape(-1, padded),
            np.zeros((lanes, 4)),
            aligned_zeros(padded, np.float32),
            aligned_zeros(QUERIES * STRIP, np.int32).reshape(QUERIES, STRIP),
            aligned_zeros(STRIP + LANES, np.float32),
            aligned_zeros(STRIP + LANES, np.float32),
        )


class Aim(NamedTuple):
    """One lane of `Work`, read out so that it stays in registers."""

    point: np.ndarray
    sums: np.ndarray
    offset: float
    unit: float
    first: np.float32
    second: np.int32


class Cells(NamedTuple):
    """What a sieve is built from. Cells are the partition's leaves, numbered from the left."""

    points: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray  # 1 for a flat cell, which is never sieved
    boxes: np.ndarray  # (cells, 2, axes)

    @classmethod
    def of(cls, points: np.ndarray, part: Partition, boxes: np.ndarray) -> "Cells":
        leaves = part.leaves()
        nodes = part.nodes[leaves].astype(np.int64)
        sizes = np.where(nodes[:, AXIS] == FLAT, 1, nodes[:, STOP] - nodes[:, START])
        starts = nodes[:, START].copy()
        return cls(points, part.order, starts, sizes, boxes[leaves].astype(np.float64))


def cell_offsets(cells: Cells, tile: int, row_bytes: int) -> np.ndarray:
    """Where each cell's codes start, in whole tiles, and where the last one's end."""
    return np.concatenate([[0], np.cumsum(-(-cells.sizes // tile) * tile * row_bytes)])


def encode_cells(
    sieve: Any, cells: Cells, word: type, fit: Callable[[slice, np.ndarray], None], threads: int
) -> None:
    """Fill in a sieve's codes, which it moves a `word` at a time.

    First `fit` gets each run of cells, and a sample of their points: (cells, rows, axes).
    """

    def task(block: slice) -> None:
        steps = np.arange(_SAMPLE) * cells.sizes[block, None] // _SAMPLE
        fit(block, cells.points[cells.order[cells.starts[block, None] + steps]])
        work = Work.of(1, cells.points.shape[1])
        words = sieve.codes.view(word), work.codes.view(word)[0]
        _encode(sieve, cells, block.start, block.stop, work, words)

    count = len(cells.starts)
    run(task, pieces(count, count * (1 << 21) // cells.points.size, threads, 8), threads)


@kernel
def _encode(sieve: Any, cells: Cells, first: int, last: int, work: Work, words: tuple) -> None:
    for cell in range(first, last):
        start, size = cells.starts[cell], cells.sizes[cell]
        for i in range(size):
            fetch_row(cells.points, cells.order[start + lesser(i + 8, size - 1)])
            sieve.encode(
                cell, start, i, cells.points[cells.order[start + i]], work, words[0], words[1]
            )


@jittable
def measure_from(origin: np.ndarray, scale: float, point: np.ndarray, gaps: np.ndarray) -> None:
    """Write (point - origin) * scale in float32, clipped so that its squares cannot overflow.

    Clipping points to one box never lengthens the distance between them.
    """
    whole = len(point) & -8
    for axis in range(0, whole, 8):
        gap = (convert(load(point, axis, 8), np.float64) - load(origin, axis, 8)) * scale
        store(gaps, axis, np.minimum(np.maximum(convert(gap, np.float32), -1e15), 1e15))
    for last in range(uint64(whole), uint64(len(point))):
        gaps[last] = lesser(greater((point[last] - origin[last]) * scale, -1e15), 1e15)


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

"""Lower bounds on Manhattan distance, from sums of differences between 8-bit codes.

Each cell has a grid of 256 steps a side over the bulk of its rows. A point is its code, plus a
rounding, plus its excess beyond the grid. On one axis, the difference of two points is their
difference as clipped plus the difference of their excesses. So, in steps and in the L1 norm,

    |q - x| >= |q's code - x's code| - |q's rounding| - |x's rounding|
               + | |q's excess| - |x's excess| |.

This is worked in float32. `_SLACK`, per axis and per step of excess, covers its rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit import uint64
from vicinal._jit.bytewise import GAP_TILE, absolute_gaps, lanes_from
from vicinal._jit.simd import convert, lane_sum, load, splat, store
from vicinal._search.engines.quantised_scan.cells import (
    PADDING,
    Cells,
    Workspace,
    cell_offsets,
    encode_cells,
    subtract_origin,
)
from vicinal._search.memory import aligned_zeros

_TOP = 255
_SLACK = 2e-3  # over (65,536 axes / 8 lanes) roundings of 2**-24, and over 255 * 2**-20


class ManhattanBound(NamedTuple):
    codes: np.ndarray
    offsets: np.ndarray  # (cells + 1,)
    origins: np.ndarray  # (cells, axes)
    steps: np.ndarray  # (cells,)
    losses: np.ndarray  # (rows + padding,): rounding and slack, in the partition's order
    excesses: np.ndarray  # the same
    words: int  # of eight axes

    @classmethod
    def of(cls, cells: Cells, threads: int) -> "ManhattanBound":
        count, axes = len(cells.starts), cells.points.shape[1]
        words = -(-axes // 8)
        offsets = cell_offsets(cells, GAP_TILE, 8 * words)
        losses, excesses = np.zeros((2, len(cells.points) + PADDING), float32)
        codes = aligned_zeros(offsets[-1], np.uint8)
        origins, steps = np.empty((count, axes)), np.empty(count)
        lower_bound = cls(codes, offsets, origins, steps, losses, excesses, words)

        def fit(block: slice, sample: np.ndarray) -> None:
            origins[block], steps[block] = _grids(sample, cells.boxes[block])

        encode_cells(lower_bound, cells, np.int64, fit, threads)
        return lower_bound

    def encode(
        self,
        cell: int,
        start: int,
        i: int,
        point: np.ndarray,
        work: Workspace,
        words: np.ndarray,
        row_words: np.ndarray,
    ) -> None:
        self.losses[start + i], self.excesses[start + i] = self.quantise(cell, point, 0, work)
        at = uint64(self.offsets[cell] // 8 + (i - i % GAP_TILE) * self.words + i % GAP_TILE)
        for word in range(uint64(self.words)):
            words[at + word * uint64(GAP_TILE)] = row_words[word]

    def quantise(
        self, cell: int, point: np.ndarray, lane: int, work: Workspace
    ) -> tuple[float, float]:
        """Encode a point, and return what the bound loses by it, and its excess."""
        subtract_origin(self.origins[cell], 1 / self.steps[cell], point, work.differences)
        roundings = excesses = splat(float32(0), 8)
        for axis in range(0, len(work.differences), 8):
            exact = load(work.differences, axis, 8)
            clipped = np.minimum(np.maximum(exact, 0), _TOP)
            code = np.rint(clipped)
            roundings, excesses = roundings + abs(clipped - code), excesses + abs(exact - clipped)
            store(work.codes, lane * len(work.differences) + axis, code)
        excess = lane_sum(excesses)
        return lane_sum(roundings) + _SLACK * (excess + len(point)), excess

    def encode_query(self, cell: int, point: np.ndarray, lane: int, work: Workspace) -> float:
        loss, excess = self.quantise(cell, point, lane, work)
        work.offsets[lane], work.units[lane], work.terms[lane, 0] = -loss, self.steps[cell], excess
        return 0.0

    def scores(self, cell: int, start: int, first: int, lane: int, work: Workspace) -> tuple:
        offset, terms = self.offsets[cell] + first * 8 * self.words, work.terms[lane:]
        a, b, c, d = absolute_gaps(self.codes, offset, self.words, work.codes, lanes_from(lane))
        losses = load(self.losses, start + first, GAP_TILE)
        excesses = load(self.excesses, start + first, GAP_TILE)
        return (
            convert(a, float32) - losses + abs(excesses - terms[0, 0]),
            convert(b, float32) - losses + abs(excesses - terms[1, 0]),
            convert(c, float32) - losses + abs(excesses - terms[2, 0]),
            convert(d, float32) - losses + abs(excesses - terms[3, 0]),
        )


def _grids(sample: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's origin and step: its whole box, unless that is mostly outliers' room."""
    low, high = boxes[:, 0], boxes[:, 1]
    ranked = np.sort(sample.transpose(0, 2, 1).astype(np.float64, order="C"), axis=2)
    eighth = ranked.shape[2] // 8
    lower, upper = ranked[:, :, eighth], ranked[:, :, -1 - eighth]
    full, bulk = (high - low).max(axis=1), 2.5 * (upper - lower).max(axis=1)
    width = np.maximum(np.where(bulk > 0, np.minimum(bulk, full), full), 1e-100)[:, None]
    origins = np.clip((lower + upper - width) / 2, low, np.maximum(low, high - width))
    steps = width[:, 0] / _TOP
    if sample.dtype.kind != "f":
        # Whole numbers lose nothing on a grid of whole steps.
        return np.floor(origins), np.where(full <= _TOP, 1, steps)
    return origins, steps

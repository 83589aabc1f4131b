"""The codes that every query is scored against.

Each cell is cut into strips, and each strip into tiles. The rows of a strip share one step, so
they are first sorted by the step that they need. Wild rows then get short strips of their own:

    cell     |--------------------------------------------------|
    strips   |------- finest -------|------ coarser ------|-wild-|
    tiles    |  64 rows |  64 rows  |  64 rows |  64 rows | 3 ...|
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal._jit.bytewise import DOT_TILE
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import fetch_row, greater
from vicinal._search.engines.quantised_scan.cells import PADDING, Cells, strip_rows
from vicinal._search.engines.quantised_scan.global_codes.encoding import (
    AHEAD,
    TASK_VALUES,
    Frame,
    row_error,
    space_for,
    write_codes,
)
from vicinal._search.engines.quantised_scan.quantising import (
    ROW_TOP,
    least_step,
    tile_row,
    write_to_tile,
)
from vicinal._search.memory import aligned_zeros
from vicinal._search.results import offsets_of
from vicinal._search.threads import pieces, run

# A strip ends where the steps pass this many times their median, or its square, its cube...
_WILD = 3.0


class Tiles(NamedTuple):
    frame: Frame
    codes: np.ndarray
    first_strips: np.ndarray  # (cells + 1,)
    strips: np.ndarray  # (strips, 3): the places where each starts and stops, and its first byte
    facts: np.ndarray  # (strips, 3): the step, the worst error, and the greatest length
    squares: np.ndarray  # (rows + padding,), in the partition's order
    errors: np.ndarray  # the same
    words: int  # of four axes
    tile_bytes: int
    strip: int  # the most rows in one

    @classmethod
    def of(cls, cells: Cells, per_unit: float, threads: int) -> Self:
        """This reorders the rows within each cell."""
        (n_rows, axes), frame = cells.points.shape, Frame.of(cells.points, per_unit, True)
        words, row_bytes = tile_row(axes)
        steps = _sort_by_step(cells, frame, threads)
        starts = _strip_starts(cells, steps, strip_rows(row_bytes))
        strip_steps, stops = np.maximum.reduceat(steps, starts), np.append(starts[1:], n_rows)
        # A flat cell is never scored.
        kept = cells.sizes[cells.starts.searchsorted(starts, "right") - 1] > 0
        starts, stops, strip_steps = starts[kept], stops[kept], strip_steps[kept]
        offsets = offsets_of(-(-(stops - starts) // DOT_TILE)) * DOT_TILE * row_bytes
        tiles = cls(
            frame,
            aligned_zeros(offsets[-1], np.uint8),
            starts.searchsorted(np.append(cells.starts, n_rows)),
            np.column_stack([starts, stops, offsets[:-1]]),
            np.pad(strip_steps[:, None], [(0, 0), (0, 2)]),
            np.zeros(n_rows + PADDING, float32),
            np.zeros(n_rows + PADDING, float32),
            words,
            DOT_TILE * row_bytes,
            strip_rows(row_bytes),
        )

        def encode(block: slice) -> None:
            space = space_for(axes)
            codes = np.zeros(len(space), np.uint8)
            as_words = tiles.codes.view(np.int32), codes.view(np.int32)
            _encode(tiles, cells, block.start, block.stop, space, codes, *as_words)

        if len(starts):
            run(encode, pieces(len(starts), TASK_VALUES // (axes * tiles.strip)), threads)
        return tiles


def _sort_by_step(cells: Cells, frame: Frame, threads: int) -> np.ndarray:
    """Sort each cell's rows, and return their steps. Equal rows keep their order."""
    (n_rows, axes), order = cells.points.shape, cells.order[:-PADDING]
    steps = np.empty(n_rows, float32)
    blocks = pieces(n_rows, TASK_VALUES // axes)
    run(lambda b: _find_steps(frame, cells.points[b], space_for(axes), steps[b]), blocks, threads)
    steps, edges = steps[order], [*cells.starts.tolist(), n_rows]
    # The leading bits of a positive float are in order, and NumPy sorts 16 bits in linear time.
    keys = (steps.view(np.uint32) >> 16).astype(np.uint16)
    for start, stop in pairwise(edges):
        by_step = start + keys[start:stop].argsort(kind="stable")
        order[start:stop], steps[start:stop] = order[by_step], steps[by_step]
    return steps


def _strip_starts(cells: Cells, steps: np.ndarray, most_rows: int) -> np.ndarray:
    usual = np.median(steps[:: 1 + len(steps) // 1024])
    levels = (np.log(np.maximum(steps, usual) / usual) / float32(np.log(_WILD))).astype(np.int16)
    changes = np.flatnonzero(levels[1:] != levels[:-1]) + 1
    edges = np.union1d(np.append(cells.starts, len(steps)), changes)
    counts = -(-np.diff(edges) // most_rows)
    numbers = np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts)
    return edges[:-1].repeat(counts) + numbers * most_rows


@kernel
def _find_steps(frame: Frame, points: np.ndarray, space: np.ndarray, steps: np.ndarray) -> None:
    for i in range(len(points)):
        frame.subtract(points[i], space)
        steps[i] = least_step(space, ROW_TOP, True)[0]


@kernel
def _encode(
    tiles: Tiles,
    cells: Cells,
    first_strip: int,
    last_strip: int,
    space: np.ndarray,
    codes: np.ndarray,
    words: np.ndarray,
    row_words: np.ndarray,
) -> None:
    for strip in range(first_strip, last_strip):
        start, stop, offset = tiles.strips[strip]
        step, worst_error, longest = tiles.facts[strip]
        for i in range(stop - start):
            fetch_row(cells.points, cells.order[start + i + AHEAD])
            point = cells.points[cells.order[start + i]]
            tiles.frame.subtract(point, space)
            square, error, _ = write_codes(space, step, 0, codes, 0)
            tiles.squares[start + i], tiles.errors[start + i] = square, row_error(point, error)
            worst_error, longest = greater(worst_error, error), greater(longest, np.sqrt(square))
            tile = offset + i // DOT_TILE * tiles.tile_bytes
            write_to_tile(codes, row_words, tiles.words, words, tile // 4 + i % DOT_TILE)
        tiles.facts[strip, 1], tiles.facts[strip, 2] = worst_error, longest

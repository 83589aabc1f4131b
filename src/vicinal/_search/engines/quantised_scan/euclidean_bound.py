"""Lower bounds on Euclidean distance, from dot products of 8-bit codes.

A row x and a query q are each taken about the cell's centre and given a scale of their own, so
neither an outlier nor a tight cluster coarsens the grid for the rest:

    x = s (a + alpha),  q = t (b + beta),  with whole a and b, and roundings alpha and beta.

By Cauchy-Schwarz,  q.x <= s t (a.b + |q / t| |alpha| + |beta| |a|).  With the cell's largest
|alpha| and |a| standing in for the row's, the last two terms are one number per query, and

    |q - x|^2 = |q|^2 + |x|^2 - 2 q.x >= |q|^2 + |x|^2 - 2 s t (a.b + margin).

This is worked in float32, in units of the cell's width so that nothing overflows. All its rounding
is within (axes / 8 + 64) units in the last place of |q|^2 + |x|^2; `shrink` takes off twice that.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from vicinal._jit import jittable
from vicinal._jit.bytewise import DOT_TILE, QUERY_TOP, QUERY_ZERO, dot_products, lanes_from
from vicinal._jit.simd import convert, greater, lesser, load, multiply_add
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import (
    PADDING,
    Cells,
    Workspace,
    cell_offsets,
    encode_cells,
    median_of_three,
    subtract_origin,
)
from vicinal._search.engines.quantised_scan.quantising import (
    ROW_TOP,
    least_step,
    round_to_codes,
    tile_row,
    write_to_tile,
)
from vicinal._search.memory import aligned_zeros

_WIDTH, _ROUNDING, _LENGTH, _RADIUS = range(4)
# A cell's width is at most this many times its rows' usual distance from its centre. In units of
# a wild row's distance, the other rows' squares would vanish in float32.
_WIDEST = 1e5
_LARGEST_SQUARE = 1e20  # a wild row's is cut to this, which lowers its score and keeps it finite


class EuclideanBound(NamedTuple):
    codes: np.ndarray
    offsets: np.ndarray  # (cells + 1,)
    centres: np.ndarray  # (cells, axes)
    facts: np.ndarray  # (cells, 4): the width, and the largest |alpha|, |a| and |x|
    scales: np.ndarray  # (rows + padding,): -s, in the partition's order
    squares: np.ndarray  # the same: |x|^2, shrunk
    words: int  # of four axes
    row_bytes: int
    shrink: float

    @classmethod
    def of(cls, cells: Cells, threads: int) -> "EuclideanBound":
        count, axes = len(cells.starts), cells.points.shape[1]
        words, row_bytes = tile_row(axes)
        offsets = cell_offsets(cells, DOT_TILE, row_bytes)
        facts = np.zeros((count, 4))
        scales, squares = np.zeros((2, len(cells.points) + PADDING), float32)
        codes, centres = aligned_zeros(offsets[-1], np.uint8), np.empty((count, axes))
        shrink = 1 - (axes / 8 + 64) * 2.0**-22
        lower_bound = cls(codes, offsets, centres, facts, scales, squares, words, row_bytes, shrink)

        def fit(block: slice, sample: np.ndarray) -> None:
            centres[block], facts[block, _WIDTH] = _frames(sample, cells.boxes[block])

        encode_cells(lower_bound, cells, np.int32, fit, threads)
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
        (scale, square, rounding), facts = (
            self.quantise(cell, point, ROW_TOP, 0, 0, work),
            self.facts[cell],
        )
        self.scales[start + i] = -scale
        self.squares[start + i] = lesser(square * self.shrink, _LARGEST_SQUARE)
        facts[_ROUNDING] = greater(facts[_ROUNDING], rounding)
        facts[_LENGTH] = greater(facts[_LENGTH], np.sqrt(square) / scale + rounding + 0.1)
        facts[_RADIUS] = greater(facts[_RADIUS], np.sqrt(square) / self.shrink + 1e-15)

        tile = self.offsets[cell] + (i - i % DOT_TILE) * self.row_bytes
        write_to_tile(work.codes, row_words, self.words, words, tile // 4 + i % DOT_TILE)

    def quantise(
        self, cell: int, point: np.ndarray, top: int, zero: int, lane: int, work: Workspace
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Encode a point as codes within `top` of `zero`; return its scale, |x|^2 and |alpha|."""
        differences = work.differences
        subtract_origin(self.centres[cell], 1 / self.facts[cell, _WIDTH], point, differences)
        scale, square = least_step(differences, top, True)
        rounding = round_to_codes(differences, scale, zero, work.codes, lane * len(differences))[0]
        return scale, square, rounding

    def encode_query(self, cell: int, point: np.ndarray, lane: int, work: Workspace) -> float:
        scale, square, rounding = self.quantise(cell, point, QUERY_TOP, QUERY_ZERO, lane, work)
        width, worst_rounding, longest, radius = self.facts[cell]
        length, per_factor = np.sqrt(square), float32(0.5) / scale
        margin = (length / scale * worst_rounding + rounding * longest) * 1.01 + 2
        work.terms[lane, 0], work.terms[lane, 1] = per_factor, margin
        work.offsets[lane] = square * self.shrink * per_factor
        work.units[lane] = width * width / per_factor
        return (greater(length * self.shrink - radius, 0.0) * width) ** 2

    def scores(self, cell: int, start: int, first: int, lane: int, work: Workspace) -> tuple:
        offset, terms = self.offsets[cell] + first * self.row_bytes, work.terms[lane:]
        a, b, c, d = dot_products(self.codes, offset, self.words, work.codes, lanes_from(lane))
        scales = load(self.scales, start + first, DOT_TILE)
        squares = load(self.squares, start + first, DOT_TILE)
        return (
            _scores(a, scales, squares, terms[0]),
            _scores(b, scales, squares, terms[1]),
            _scores(c, scales, squares, terms[2]),
            _scores(d, scales, squares, terms[3]),
        )


@jittable
def _scores(dots: Lanes, scales: Lanes, squares: Lanes, terms: np.ndarray) -> Lanes:
    return multiply_add(squares, terms[0], (convert(dots, float32) + terms[1]) * scales)


@np.errstate(over="ignore", under="ignore")
def _frames(sample: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's centre and width. The centre is a mean with little weight on far rows."""
    middle = sample[:, :27].swapaxes(0, 1)
    while len(middle) > 1:
        middle = median_of_three(*np.split(middle, 3))
    differences = np.subtract(sample, middle.swapaxes(0, 1), dtype=np.float64)
    lengths = np.sqrt(np.einsum("cra,cra->cr", differences, differences).clip(1e-200, 1e300))
    usual = np.sort(lengths)[:, lengths.shape[1] // 2, None]
    weights = 1 / (1 + (lengths / usual) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    centres = middle[0] + np.einsum("cr,cra->ca", weights, differences)
    widths = (boxes[:, 1] - boxes[:, 0]).max(axis=1)
    widths = np.where(usual[:, 0] > 1e-100, np.minimum(widths, _WIDEST * usual[:, 0]), widths)
    return np.clip(centres, boxes[:, 0], boxes[:, 1]), np.maximum(widths, 1e-100)

"""Encoding points about one origin, and holding their codes row by row.

Lengths are held in float32, in units of the rows' usual distance from their centre. Codes stand for
the point `step * codes`. Its squared length is stored a little short, which covers the rounding of

    |q' - x'|^2 = |q'|^2 + |x'|^2 - 2 q'.x'.

A query's error grows with its length, and would blur all the rows for one that is far from them.
Such a query stores its own squared length in place of |q'|^2. Then by Cauchy-Schwarz the sum above
is within 2 |q - q'| |x'| of |q - x'|^2, and the factor of |x'| is stored as its `SLOPE`.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy import float32

from vicinal._jit import jittable
from vicinal._jit.bytewise import QUERY_TOP, QUERY_ZERO, SHORT_SUMS
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import fetch_row, greater
from vicinal._metrics.norms import Lanes
from vicinal._search.engines.quantised_scan.cells import subtract_origin
from vicinal._search.engines.quantised_scan.quantising import ROW_TOP, least_step, round_to_codes
from vicinal._search.memory import aligned_zeros
from vicinal._search.profile import sample_points
from vicinal._search.threads import pieces, run

STEP, SQUARE, ERROR, SEED = range(4)  # the facts about a row's codes
SLOPE = SEED  # in its place, for a query
LINE = 64  # codes that are multiplied at once, where they are held row by row
AHEAD = 8  # points that are fetched before their turn to be encoded
TASK_VALUES = 1 << 20

_SHRINK = 1 - 2.0**-19
# Of a point's length. `_SHRINK` can shorten a distance by this much, so no error counts as less.
_LEAST_ERROR = 2e-3
_FAR_LENGTHS = 2.0  # times a usual row's, from which a query has a slope
_ZERO_ROW_ERROR = 1e9
_SAMPLE = 256  # points that place the origin


class Frame(NamedTuple):
    origin: np.ndarray
    per_unit: float
    far: float  # the squared length from which a query has a slope

    @classmethod
    def of(cls, points: np.ndarray, per_unit: float, for_tiles: bool) -> Self:
        """The origin is the middle of a sample or of its box, whichever allows finer steps."""
        sample = sample_points(points, _SAMPLE, seed=2)
        origins = [np.sort(sample[:65], axis=0)[32]]
        if not (SHORT_SUMS and for_tiles):  # where the step grows with a point's length
            origins.append((sample.min(axis=0) + sample.max(axis=0)) / 2)
        peaks = [np.median(np.abs(sample - origin).max(axis=1)) for origin in origins]
        origin = origins[np.argmin(peaks)].copy()
        with np.errstate(all="ignore"):
            usual = np.median(np.linalg.norm((sample - origin) * per_unit, axis=1))
            return cls(origin, per_unit, float(np.square(_FAR_LENGTHS * usual)))

    def subtract(self, point: np.ndarray, differences: np.ndarray) -> None:
        subtract_origin(self.origin, self.per_unit, point, differences)


class RowCodes(NamedTuple):
    """Codes held row by row, each with its own step."""

    frame: Frame
    codes: np.ndarray  # (points, padded axes)
    facts: np.ndarray  # (points, 4)

    @classmethod
    def empty(cls, frame: Frame, count: int, dtype: type) -> Self:
        width = -(-len(frame.origin) // LINE) * LINE
        codes = aligned_zeros(count * width, dtype).reshape(count, width)
        return cls(frame, codes, aligned_zeros(count * 4, float32).reshape(count, 4))

    @classmethod
    def of_rows(cls, points: np.ndarray, order: np.ndarray, per_unit: float, threads: int) -> Self:
        """The codes of the points, in a partition's order."""
        rows = cls.empty(Frame.of(points, per_unit, False), len(points), np.int8)

        def encode(block: slice) -> None:
            _encode_rows(rows, points, order, block.start, block.stop, space_for(points.shape[1]))

        run(encode, pieces(len(points), TASK_VALUES // points.shape[1]), threads)
        return rows

    def encode_query(self, i: int, point: np.ndarray, for_tiles: bool, space: np.ndarray) -> None:
        square, facts = (
            self.encode(i, point, QUERY_TOP, QUERY_ZERO, for_tiles, space),
            self.facts[i],
        )
        facts[SLOPE] = 0
        if square > self.frame.far:
            rounding = (len(point) / 16 + 64) * 2.0**-23  # of a float32 sum of squares
            facts[SLOPE], facts[SQUARE] = 2 * facts[ERROR], square * (1 - rounding)
            facts[ERROR] = rounding * np.sqrt(square)

    def encode(
        self, i: int, point: np.ndarray, top: int, zero: int, for_tiles: bool, space: np.ndarray
    ) -> Lanes:
        """Return the point's own squared length."""
        differences, facts = space[: self.codes.shape[1]], self.facts[i]
        differences[len(point) :] = 0
        self.frame.subtract(point, differences)
        step, own_square = least_step(differences, top, for_tiles)
        at = i * len(differences)
        square, error, total = write_codes(differences, step, zero, self.codes, at)
        facts[STEP], facts[SQUARE], facts[ERROR] = step, square, error
        # Queries are stored with QUERY_ZERO added, so sums start from minus what that adds.
        facts[SEED] = -QUERY_ZERO * total
        return own_square


def space_for(axes: int) -> np.ndarray:
    """Room for the differences of a point of up to so many axes."""
    return aligned_zeros(-(-axes // LINE) * LINE, float32)


@jittable
def write_codes(
    differences: np.ndarray, step: float, zero: int, codes: np.ndarray, at: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the squared length of the codes' point, its error, and the sum of the codes."""
    rounding, square, total = round_to_codes(differences, step, zero, codes, at)
    error = step * greater(float32(1.01) * rounding, float32(_LEAST_ERROR) * np.sqrt(square))
    return square * step * step * float32(_SHRINK), error + float32(1e-15), total


@jittable
def row_error(point: np.ndarray, error: float) -> Lanes:
    """A zero row has no direction. Under cosine its point is nearer than it is, so caps nothing."""
    axis = 0
    while axis < len(point) and point[axis] == 0:
        axis += 1
    return error if axis < len(point) else float32(_ZERO_ROW_ERROR)


@kernel
def _encode_rows(
    rows: RowCodes, points: np.ndarray, order: np.ndarray, first: int, last: int, space: np.ndarray
) -> None:
    for place in range(first, last):
        fetch_row(points, order[place + AHEAD])
        rows.encode(place, points[order[place]], ROW_TOP, 0, False, space)
        rows.facts[place, ERROR] = row_error(points[order[place]], rows.facts[place, ERROR])

"""Euclidean bounds from one matrix product, with the points taken about a centre.

The score of a point x for a query q is (1 - e) |x|^2 - 2 q.x. In any order of summation, the
rounding of the points, their squares and that sum is within e (|q|^2 + |x|^2), for
e = 2 (axes + 8) epsilon. So |q - x|^2 >= (1 - e) |q|^2 + score. Clipping points to one box never
lengthens the distance between them.

Whole numbers that are small enough add up with no rounding at all. Their scores then give the true
distances, which saves measuring the many rows that tie in such data.
"""

import threading
from collections.abc import Callable

import numpy as np

from vicinal._blas import matmul
from vicinal._metrics import Metric
from vicinal._metrics.norms import TINY, Minkowski
from vicinal._search.engines.bounded_scan.scores import Scores
from vicinal._search.points import reach, transformed
from vicinal._search.profile import sample_points
from vicinal._search.threads import pieces, run

# Points are clipped to this many times their usual length, so that no sum of squares overflows.
_EDGE = 1e15
_UNDERFLOW = 1e-30  # more than such sums lose to underflow
_BLOCK = 2**17  # values that are converted at once, in the processor's cache


class MatrixProduct:
    """A scorer that works in float32 or float64."""

    def __init__(self, rows: np.ndarray, metric: Metric, dtype: type, threads: int) -> None:
        self._transform, self._n_columns = metric.transform(rows), rows.shape[1]
        points = transformed(self._transform, rows, threads)[0]
        sample = sample_points(points, 33, seed=0)
        self._dtype, self._centre = dtype, np.sort(sample, axis=0)[len(sample) // 2]
        self._error = 2 * (points.shape[1] + 8) * float(np.finfo(dtype).eps)
        self._most_whole = 2.0 ** (np.finfo(dtype).nmant - 1)
        spread = np.median(np.abs(sample - self._centre).max(axis=1))
        is_plain = self._transform is None and isinstance(metric.formula, Minkowski)
        may_be_whole = is_plain and _is_whole(sample) and spread**2 < self._most_whole
        self._scale = 1.0 if may_be_whole or spread < TINY else 1 / spread
        self._held, squares = self._encode(points, threads)
        self._whole = may_be_whole and squares.max() < self._most_whole and _is_whole(points)
        self._held[:, -1] = squares if self._whole else squares * (1 - self._error)
        self._longest, self._of_thread = float(squares.max()), threading.local()

    def for_queries(self, queries: np.ndarray) -> Callable[[slice], Scores]:
        points, slack = transformed(self._transform, queries, 1)
        factors, squares = self._encode(points, 1)
        factors *= -2
        factors[:, -1] = 1
        columns = factors.T.copy()  # with the rows on the left, the product is twice as fast
        is_exact = self._whole and squares.max() < self._most_whole and _is_whole(points)
        # The squares of whole rows were not shrunk, so the longest stands in for each.
        offsets = squares * (1 - self._error) - self._error * self._longest * self._whole

        @np.errstate(over="ignore")
        def ceilings(limits: np.ndarray) -> np.ndarray:
            lengths = reach(self._transform, limits, slack, self._n_columns) * self._scale
            highest = lengths**2 - (squares if is_exact else offsets) + _UNDERFLOW
            return np.nextafter(highest.astype(self._dtype), self._dtype(np.inf))

        def distances(owners: np.ndarray, scores: np.ndarray) -> np.ndarray:
            return np.sqrt(squares[owners] + scores)

        def score(chunk: slice) -> Scores:
            rows = self._held[chunk]
            scores = matmul(rows, columns, self._buffer(len(rows), len(queries)))
            return Scores(scores.T, ceilings, distances if is_exact else None)

        return score

    def _buffer(self, height: int, width: int) -> np.ndarray:
        """This thread's room for scores. New pages would take longer than the product."""
        kept = vars(self._of_thread)
        if len(kept.get("scores", ())) < height * width:
            kept["scores"] = np.empty(height * width, self._dtype)
        return kept["scores"][: height * width].reshape(height, width)

    def _encode(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The points about the centre, with a spare column; and their squared lengths."""
        held: np.ndarray = np.empty((len(points), points.shape[1] + 1), self._dtype)
        squares = np.empty(len(points))

        @np.errstate(over="ignore", under="ignore")
        def encode(block: slice) -> None:
            moved = held[block, :-1]
            np.multiply(points[block] - self._centre, self._scale, out=moved, casting="unsafe")
            squares[block] = np.einsum("ij,ij->i", moved, moved)
            if squares[block].max() > _EDGE**2:
                np.clip(moved, -_EDGE, _EDGE, out=moved)
                squares[block] = np.einsum("ij,ij->i", moved, moved)

        run(encode, pieces(len(points), _BLOCK // points.shape[1]), threads)
        held[:, -1] = 0
        return held, squares


def _is_whole(values: np.ndarray) -> bool:
    blocks = pieces(len(values), _BLOCK // values.shape[1])
    return values.dtype.kind != "f" or all((np.rint(values[b]) == values[b]).all() for b in blocks)

"""Manhattan and Chebyshev bounds from 16-bit codes, which NumPy compares many at a time.

All axes share one grid over the bulk of the points. Clipping points to it never lengthens the
distance between them. So, in steps of the grid and under either norm,

    |q - x| >= |q's code - x's code| - |q's rounding| - |x's rounding|.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from vicinal._metrics import Metric
from vicinal._metrics.norms import TINY, Manhattan
from vicinal._search.engines.bounded_scan.scores import Scores
from vicinal._search.points import reach, transformed
from vicinal._search.profile import sample_points
from vicinal._search.threads import pieces, run

_AXES, _TOP = 128, 511  # so many differences of codes up to this one add up within 16 bits
_STEP_VALUES = 2**18  # differences held at once, which stay in the processor's cache
_SAMPLE, _OUTLIERS = 256, 2  # points that place the grid, and those at each end that may lie off it
_ROUNDING = 1e-6  # more than float32 adds to a score, relatively and for each axis


class GridCodes:
    """A scorer whose scores are in steps of the grid."""

    def __init__(self, rows: np.ndarray, metric: Metric, threads: int) -> None:
        self._transform, self._n_columns = metric.transform(rows), rows.shape[1]
        self._fold = np.add if isinstance(metric.norm, Manhattan) else np.maximum
        points = transformed(self._transform, rows, threads)[0]
        sample = np.sort(sample_points(points, _SAMPLE, seed=0), axis=0)
        trimmed = _OUTLIERS * len(sample) // _SAMPLE
        low, high = sample[trimmed], sample[-1 - trimmed]
        width = max(1.25 * float((high - low).max()), TINY)
        self._origin, self._step = (low + high - width) / 2, width / _TOP
        self._codes, self._roundings = self._encode(points, threads)

    def for_queries(self, queries: np.ndarray) -> Callable[[slice], Scores]:
        points, slack = transformed(self._transform, queries, 1)
        codes, roundings = self._encode(points, 1)

        @np.errstate(over="ignore")
        def ceilings(limits: np.ndarray) -> np.ndarray:
            steps = reach(self._transform, limits, slack, self._n_columns) / self._step
            return (
                (steps + roundings + len(codes)) * (1 + _ROUNDING * len(codes)) - len(codes)
            ).astype(np.float32)

        def score(chunk: slice) -> Scores:
            rows = self._codes[:, chunk]
            totals = np.zeros((len(queries), rows.shape[1]), np.float32)
            axes = pieces(len(rows), min(_AXES, _STEP_VALUES // rows.shape[1]))
            for some, block in product(
                axes, pieces(len(queries), _STEP_VALUES // rows[:_AXES].size)
            ):
                differences = rows[some, None] - codes[some, block, None]
                sizes = np.abs(differences, out=differences).view(np.uint16)
                self._fold(
                    totals[block], self._fold.reduce(sizes, dtype=np.uint16), out=totals[block]
                )
            totals -= self._roundings[chunk]
            return Scores(totals, ceilings, None)

        return score

    def _encode(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The points' codes, axis by axis; and the norm of each point's rounding."""
        codes, roundings = np.empty(points.shape[::-1], np.int16), np.empty(len(points), np.float32)

        @np.errstate(over="ignore", under="ignore")
        def encode(block: slice) -> None:
            exact = ((points[block] - self._origin) / self._step).clip(0, _TOP)
            codes[:, block] = (rounded := np.rint(exact)).T
            roundings[block] = self._fold.reduce(np.abs(exact - rounded), axis=1)

        run(encode, pieces(len(points), _STEP_VALUES // 4 // points.shape[1]), threads)
        return codes, roundings

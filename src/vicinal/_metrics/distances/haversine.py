"""The great-circle distance between places."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms
from vicinal._metrics.formulas import Lanes, Whole
from vicinal._metrics.metric import Metric
from vicinal._metrics.pairs import Pairs, by_column
from vicinal._metrics.transforms import EPSILON, Transform, Transformed, rounding


class GreatCircle(NamedTuple):
    """The arc between two (latitude, longitude) pairs in radians, by the haversine formula."""

    diameter: float = 2.0

    def terms(self, row: tuple, query: tuple) -> tuple:
        north, east = np.sin(0.5 * (row[0] - query[0])), np.sin(0.5 * (row[1] - query[1]))
        return north * north, np.cos(row[0]) * np.cos(query[0]) * east * east

    def half_chord(self, row: tuple, query: tuple) -> Lanes:
        north, east = self.terms(row, query)
        return np.sqrt(np.minimum(np.maximum(north + east, 0.0), 1.0))

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        place = np.float64(row[0]), np.float64(row[1])
        target = np.float64(query[0]), np.float64(query[1])
        return self.diameter * math.asin(self.half_chord(place, target))


_ARC = GreatCircle()


class HaversineMetric(Metric):
    """The angle between two places, each a latitude and a longitude in radians."""

    formula = Whole(_ARC)
    norm = norms.Euclidean()
    column_cost = 40.0

    def check(self, rows: Any) -> None:
        if rows.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions, latitude then longitude; "
                f"got {rows.shape[1]} columns."
            )
        limits = ("latitude", "pi/2", np.pi / 2), ("longitude", "2 pi", 2 * np.pi)
        for angles, (name, shown, limit) in zip(rows.T, limits, strict=True):
            # float32 rounds the limit itself upwards.
            if np.abs(angles, dtype=np.float64).max(initial=0) > float(np.float32(limit)):
                raise ValueError(
                    f"A {name} is beyond {shown}. Haversine distance takes (latitude, longitude) "
                    "in radians: convert degrees to radians with numpy.radians."
                )

    def transform(self, rows: np.ndarray) -> Transform:
        """Places on the unit sphere, where a chord is never longer than its arc.

        Angles are at most 2 pi, so each coordinate and the formula's chord are off by some tens
        of rounding units.
        """

        def apply(rows: np.ndarray) -> Transformed:
            latitude, longitude = by_column(rows)
            parallel = np.cos(latitude)
            axes = parallel * np.cos(longitude), parallel * np.sin(longitude), np.sin(latitude)
            return np.stack(axes, axis=1), np.full(len(rows), 256 * EPSILON)

        def chords(angles: np.ndarray, slack: np.ndarray) -> np.ndarray:
            return 2 * np.sin(np.minimum(angles, np.pi) / 2) * (1 - 64 * rounding(3)) - 2 * slack

        return Transform(apply, 1 + rounding(3), 1.0, surely_within=chords)

    def _measure(self, pairs: Pairs) -> np.ndarray:
        halves = _ARC.half_chord(tuple(pairs.values), tuple(pairs.targets))
        # NumPy takes sines and cosines from the C library, as kernels do, but has its own arcsine.
        angles = np.fromiter(map(math.asin, halves.ravel().tolist()), np.float64, halves.size)
        return _ARC.diameter * angles.reshape(halves.shape)

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return np.array(_ARC.terms(tuple(pairs.values), tuple(pairs.targets)))

"""What a small sample tells of the rows: how far a search of them can be pruned."""

from typing import NamedTuple

import numpy as np

from vicinal._blas import matmul
from vicinal._metrics.transforms import Transform

_QUERIES, _NEAREST = 32, 8
_FEWEST_ROWS, _MOST_ROWS, _VALUES = 256, 1024, 1 << 20  # in the sample


def sample_points(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Some points drawn at random, in float64."""
    rng = np.random.default_rng(seed)
    return points[rng.choice(len(points), min(count, len(points)), replace=False)].astype(
        np.float64
    )


def _sample_size(n_columns: int) -> int:
    return min(max(_VALUES // n_columns, _FEWEST_ROWS), _MOST_ROWS)


class DataProfile(NamedTuple):
    # How many axes the rows spread along near one another. A tree's cost is exponential in this.
    dimension: float
    # The share of rows within twice the distance of a near neighbour: about those not pruned.
    crowding: float
    # How many directions hold most of the variance.
    rank: float
    centre: np.ndarray
    scale: float  # a usual distance from the centre
    differences: np.ndarray  # from some points to their nearest in the sample, in units of `scale`
    n_rows: int

    @classmethod
    def of(cls, rows: np.ndarray, transform: Transform | None = None) -> "DataProfile":
        """The profile of the rows' points."""
        points = sample_points(rows, _sample_size(rows.shape[1]), seed=0)
        if transform is not None:
            points = transform.apply(points)[0].astype(np.float64)
        centre = np.sort(points[:33], axis=0)[16]
        points -= centre
        squares = np.einsum("ij,ij->i", points, points)
        dots = matmul(points, points[:_QUERIES].T).T
        sizes = squares[:_QUERIES, None] + squares
        with np.errstate(all="ignore"):
            # The expansion cannot tell the closest pairs apart, so they count as copies.
            distances = np.sqrt(np.maximum(sizes - 2 * dots, 1e-13 * sizes))
            cosines = np.nan_to_num(dots / np.sqrt(squares[:_QUERIES, None]) / np.sqrt(squares))
            copies = distances**2 <= 2e-13 * sizes
            np.fill_diagonal(distances, np.inf)
            np.fill_diagonal(cosines, 0)
            nearest = np.sort(np.partition(distances, _NEAREST)[:, : _NEAREST + 1])
            # Levina and Bickel's estimate, from how quickly the neighbours' distances grow.
            growth = np.log(nearest[:, -1:] / nearest[:, :-1]).mean(axis=1)
            dimensions = np.where(copies.sum(axis=1) > 1, 0, 1 / growth)
            scale = float(np.sqrt(np.median(squares))) or 1.0
            return cls(
                float(np.median(np.nan_to_num(dimensions))),
                float(np.median((distances <= 2 * nearest[:, 1:2]).mean(axis=1))),
                float(1 / (cosines**2).mean()),
                centre,
                scale,
                (points[:_QUERIES] - points[distances.argmin(axis=1)]) / scale,
                len(rows),
            )

    def spacing(self) -> float:
        """A usual distance between neighbours, in units of `scale`."""
        return float(np.median(np.linalg.norm(self.differences, axis=1))) * self.nearer()

    def nearer(self, sample_size: int = 0) -> float:
        """The distance of a neighbour among all the rows, over that of the nearest in a sample."""
        sample_size = sample_size or _sample_size(len(self.centre))
        return min(1.0, _NEAREST * sample_size / self.n_rows) ** (1 / max(self.dimension, 1))

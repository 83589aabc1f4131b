"""Jobs that SciPy's own tree ends sooner than an `Index`: tiny ones, and pairs on a first run.

The answer must not depend on the size of the job. So SciPy's is taken only where it has to be the
same: its distances have our bits, and no tie or boundary is near enough for its order or its
rounding to matter. Otherwise each method returns None, and the `Index` answers.
"""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.spatial

from vicinal._metrics import resolve_metric
from vicinal.spatial._arguments import check_finite
from vicinal.spatial._periodic import wrapped
from vicinal.spatial._space import Pairs

_ABOVE, _BELOW = 1 + 2.0**-36, 1 - 2.0**-36  # far more than SciPy's bounds lose to rounding
# Between these, no square of a difference overflows or vanishes.
_LEAST, _MOST = 1e-100, 1e100
_FEW_PAIRS = 40_000


@cache
def agrees(p: float, n_columns: int, wraps: bool) -> bool:
    """Whether SciPy's distances have our bits. That depends on how it was compiled."""
    if p not in (1, 2, np.inf) or n_columns > 64:
        return False
    rows = abs(np.sin(np.arange(257.0 * n_columns) ** 2)).reshape(-1, n_columns)
    theirs = scipy.spatial.cKDTree(rows[:1], boxsize=4 if wraps else None).query(rows[1:], p=p)[0]
    ours = resolve_metric("minkowski", p, None, rows).pairwise(rows[:1], rows[1:])
    return np.array_equal(theirs, ours[:, 0])


class CheckedTree:
    """SciPy's tree. `sizes` is None unless some axis is periodic."""

    def __init__(self, rows: np.ndarray, sizes: np.ndarray | None) -> None:
        self._rows, self._sizes, self._ones = rows, sizes, np.ones(rows.shape[1])
        self._tree = scipy.spatial.cKDTree(rows, 16, balanced_tree=False, boxsize=sizes)

    def nearest(self, queries: np.ndarray, k: int, p: float) -> tuple[np.ndarray, ...] | None:
        """The k nearest, of more than k rows."""
        distances, rows = self._tree.query(self.inside(queries), k + 1, 0.0, p)
        if len(queries) == 1:
            line = distances[0].tolist()
            is_clear = all(a * _ABOVE + _LEAST < b < _MOST for a, b in pairwise(line))
        else:
            is_clear = (distances[:, :-1] * _ABOVE + _LEAST < distances[:, 1:]).all()
            is_clear = is_clear and distances.max() < _MOST
        return (distances[:, :k].copy(), rows[:, :k].copy()) if is_clear else None

    def ball(self, point: np.ndarray, radius: float, p: float) -> list[int] | None:
        """The rows within a radius of one point, in ascending order."""
        if not _LEAST < radius < _MOST:
            return None
        point = self.inside(point[None])[0]
        rows = self._tree.query_ball_point(point, radius * _ABOVE, p, 0.0, 1, True)
        if rows and self._reaches(self._rows.take(rows, 0) - point, radius, p):
            return None
        return rows

    def lengths(self, queries: np.ndarray, radii: np.ndarray, p: float) -> np.ndarray | None:
        """The number of rows within each query's radius, from every distance."""
        is_few = len(queries) * len(self._rows) <= _FEW_PAIRS
        if not (is_few and self._sizes is None and radii.min() > _LEAST):
            return None
        distances = scipy.spatial.distance.cdist(queries, self._rows, "minkowski", p=p)
        least, most = (
            (distances <= radii[:, None] * edge).sum(axis=1) for edge in (_BELOW, _ABOVE)
        )
        return most if (least == most).all() and distances.max() < _MOST else None

    def own_pairs(self, radius: float, p: float) -> np.ndarray | None:
        """The pairs of rows within a radius, each as (lower, higher)."""
        if not _LEAST < radius < _MOST:
            return None
        pairs = self._tree.query_pairs(radius * _ABOVE, p, 0.0, "ndarray")
        ends = self._rows.take(pairs.T, 0)
        return None if len(pairs) and self._reaches(ends[0] - ends[1], radius, p) else pairs

    def pairs(self, other: "CheckedTree", radius: float, p: float) -> Pairs | None:
        """The pairs within a radius, with this tree's rows as the queries."""
        if not _LEAST < radius < _MOST:
            return None
        found = self._tree.sparse_distance_matrix(other._tree, radius * _ABOVE, p, "ndarray")
        pairs = Pairs(found["i"], found["j"], found["v"])
        return pairs if not len(found) or pairs.distances.max() < radius * _BELOW else None

    def count(self, other: "CheckedTree", radii: np.ndarray, p: float) -> Any:
        """The number of pairs within each of some ascending radii."""
        if not _LEAST < radii[0] <= radii[-1] < _MOST:
            return None
        edges = (radii[:, None] * (_BELOW, _ABOVE)).ravel()
        least, most = self._tree.count_neighbors(other._tree, edges, p).reshape(-1, 2).T
        return most if (least == most).all() else None

    def inside(self, points: np.ndarray) -> np.ndarray:
        """The same places, inside the box if there is one."""
        if self._sizes is None:
            return points
        check_finite(points, "x")
        return wrapped(points, self._sizes)

    def _reaches(self, differences: np.ndarray, radius: float, p: float) -> bool:
        """Whether any of the differences is about as long as the radius."""
        if self._sizes is not None:
            differences = abs(differences)
            differences = np.minimum(differences, abs(self._sizes - differences))
        if p == 2:
            longest = np.maximum.reduce((differences * differences).dot(self._ones)) ** 0.5
        else:
            longest = np.linalg.norm(differences, p, axis=1).max()
        return longest >= radius * _BELOW

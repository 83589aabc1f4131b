"""The same searches in a periodic box, where each axis's difference goes the shorter way round.

A query near a wall also searches from its *image* beyond the opposite wall. On each axis only the
nearer wall can matter, so a query has at most 2**axes images, and most have none. An image's
coordinates are rounded, so it only proposes rows: their distances are then taken from the query
itself, and a row is kept only for the one image from which the way to it is shortest.
"""

from typing import NamedTuple

import numpy as np

from vicinal._search import Nearest
from vicinal._search.results import Output
from vicinal._search.threads import pieces
from vicinal.spatial._space import Pairs, Space

_MOST_AXES = 8  # with more periodic axes, measuring every pair beats searching from the images
_VALUES_AT_ONCE = 1 << 22
_ROUNDING = 2.0**-48  # of an image's distance, for each axis, relative to the box and the radius


def wrapped(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The same places, inside the box."""
    if not ((points < 0) | (points >= sizes)).any():
        return points
    points, axes = points.copy(), np.flatnonzero(sizes)
    inside = points[:, axes] % sizes[axes]
    points[:, axes] = np.where(inside < sizes[axes], inside, 0)  # -1e-20 % 1 rounds to 1
    return points


class _Images(NamedTuple):
    queries: np.ndarray  # (images,): whose image each is
    points: np.ndarray  # (images, axes)
    shifted: np.ndarray  # (images, axes): true where it lies beyond a wall


class PeriodicSpace(Space):
    """Rows in [0, size) on each axis whose size is not 0. The other axes do not wrap."""

    def __init__(self, rows: np.ndarray, p: float, threads: int, sizes: np.ndarray) -> None:
        super().__init__(rows, p, threads)
        self._box, self._axes = sizes, np.flatnonzero(sizes)
        self._sizes = np.where(sizes > 0, sizes, np.inf)
        self._has_images = len(self._axes) <= _MOST_AXES

    def nearest(self, queries: np.ndarray, k: int, radius: float, threads: int) -> Nearest:
        queries = wrapped(queries, self._box)
        found = super().nearest(queries, k, radius, threads)
        radii = np.minimum(found.distances[:, -1], radius)
        at_wall = np.flatnonzero(self._to_walls(queries).min(axis=1) <= self._widened(radii))
        for block in self._blocks(len(at_wall), k):
            chosen = at_wall[block]
            some, limits = queries[chosen], radii[chosen]
            if self._has_images:
                # The k nearest of any one image show how far the k-th distance can be.
                images = self._images(some, limits)
                if len(images.queries):
                    kth = self.index.nearest(
                        images.points, k, threads, None, limits[images.queries]
                    )
                    np.minimum.at(limits, images.queries, self._widened(kth.distances[:, -1]))
            pairs = self.pairs(some, limits, threads)
            pairs = pairs.where(np.argsort(pairs.queries * len(self.index) + pairs.rows))
            best = Output.of_pairs(pairs.queries, pairs.distances, pairs.rows, len(some), k)
            found.distances[chosen], found.rows[chosen] = best.distances, best.rows
        return found

    def pairs(
        self, queries: np.ndarray, radii: np.ndarray, threads: int, measures: bool = True
    ) -> Pairs:
        queries = wrapped(queries, self._box)
        parts = [super().pairs(queries, radii, threads, measures)] if self._has_images else []
        if parts and 2 * self._widened(radii.max()) >= self._sizes.min():
            wraps = self._measure(queries, parts[0].queries, parts[0].rows)[1]
            parts[0] = parts[0].where(wraps.sum(axis=1) == 0)
        for block in self._blocks(len(queries), 1):
            search = self._from_images if self._has_images else self._from_every_row
            found = search(queries[block], radii[block], threads)
            parts.append(found._replace(queries=found.queries + block.start))
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    def count(self, queries: np.ndarray, radii: np.ndarray, threads: int) -> np.ndarray:
        queries, counts = wrapped(queries, self._box), np.zeros(len(queries), np.int64)
        # From half the box on, two images could count the same row.
        unsure = (2 * self._widened(radii) >= self._sizes.min()) | (not self._has_images)
        sure = np.flatnonzero(~unsure)
        for block in self._blocks(len(sure), 1):
            chosen = sure[block]
            counts[chosen] = super().count(queries[chosen], radii[chosen], threads)
            images = self._images(queries[chosen], radii[chosen])
            whose = chosen[images.queries]
            most = self._widened(radii[whose])
            least = np.maximum(2 * radii[whose] - most, 0)
            inside = super().count(images.points, most, threads)
            unsure[whose[inside != super().count(images.points, least, threads) * (least > 0)]] = 1
            np.add.at(counts, whose, inside)
        if unsure.any():
            listed = self.pairs_in_blocks(queries[unsure], radii[unsure], threads)
            counts[unsure] = sum(np.bincount(p.queries, minlength=unsure.sum()) for p in listed)
        return counts

    def _from_images(self, queries: np.ndarray, radii: np.ndarray, threads: int) -> Pairs:
        images = self._images(queries, radii)
        found = super().pairs(images.points, self._widened(radii[images.queries]), threads, False)
        image = found.queries
        whose = images.queries[image]
        distances, wraps = self._measure(queries, whose, found.rows)
        kept = (distances <= radii[whose]) & (wraps == images.shifted[image]).all(axis=1)
        return Pairs(whose, found.rows, distances).where(kept)

    def _from_every_row(self, queries: np.ndarray, radii: np.ndarray, threads: int) -> Pairs:
        whose, rows = np.indices((len(queries), len(self.index))).reshape(2, -1)
        distances = self._measure(queries, whose, rows)[0]
        return Pairs(whose, rows, distances).where(distances <= radii[whose])

    def _measure(
        self, queries: np.ndarray, whose: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's distance, and the axes on which the shorter way is through a wall."""
        differences = abs(self.index.take(rows) - queries.take(whose, axis=0))
        wraps = differences > self._sizes / 2
        np.subtract(self._sizes, differences, out=differences, where=wraps)
        return self.index.metric.paired(differences, np.zeros_like(differences)), wraps

    def _images(self, queries: np.ndarray, radii: np.ndarray) -> _Images:
        """The images that lie within their query's radius of the box."""
        to_walls, reach = self._to_walls(queries), self._widened(radii)
        whose = np.flatnonzero(to_walls.min(axis=1) <= reach)
        n_plain, shifted = len(whose), np.zeros((len(whose), queries.shape[1]), bool)
        for axis in self._axes:
            near = np.flatnonzero(to_walls[whose, axis] <= reach[whose])
            more = shifted[near]
            more[:, axis] = True
            whose, shifted = np.append(whose, whose[near]), np.vstack([shifted, more])
        whose, shifted = whose[n_plain:], shifted[n_plain:]
        points = queries[whose]
        steps = np.where(points < self._sizes / 2, self._sizes, -self._sizes)
        return _Images(whose, np.add(points, steps, out=points, where=shifted), shifted)

    def _to_walls(self, queries: np.ndarray) -> np.ndarray:
        """How far each query is from the nearer wall on each axis."""
        nearer = np.minimum(queries, self._sizes - queries, order="F")
        nearer[:, self._sizes == np.inf] = np.inf
        return nearer

    def _widened(self, radii: np.ndarray) -> np.ndarray:
        """Radii with room for the rounding of an image."""
        return radii + (radii + self._sizes[self._axes].max()) * _ROUNDING * len(self._sizes)

    def _blocks(self, n_queries: int, k: int) -> list[slice]:
        each = k << len(self._axes) if self._has_images else len(self.index)
        return pieces(n_queries, _VALUES_AT_ONCE // (each * len(self._sizes)))

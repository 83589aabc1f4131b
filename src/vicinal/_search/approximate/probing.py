"""Which cells a query probes.

It first searches its own cell, that of the nearest centre, and finds its k-th row there at some
length r. Another cell's *excess* is how much farther its centre is, in squares. That grows with the
distance from the query to the border of the two cells, so the query probes the cells with

    excess <= factor * r.

The factor is calibrated for each k. A query with a larger r than nearly any row has is unlike the
rows, and the calibration says nothing of it. Its factor rises steeply, until it probes every cell.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial import cKDTree

from vicinal._search.approximate.quantiser import Quantiser
from vicinal._search.query import Query
from vicinal._search.results import Nearest, merge, unfilled
from vicinal._search.threads import pieces, run

# The values of k that are calibrated. One in between takes the larger factor of its two neighbours.
CALIBRATED = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100])
MOST_NEIGHBOURS = int(CALIBRATED[-1])

_STEEPNESS = 8  # the power of an unusual length by which the factor rises
_BLOCK = 1024  # queries that share each cell's codes while those are in the cache

Search = Callable[[Query], Nearest]  # exact, among the rows that the query's selector allows


class Probing:
    """A quantiser, and for each of the `CALIBRATED` values of k a factor and a usual length.

    An infinite factor means that so many cells would be probed that exact search is as quick.
    """

    def __init__(
        self,
        quantiser: Quantiser,
        squared: bool,
        factors: np.ndarray,
        usual: np.ndarray,
        n_rows: int,
    ) -> None:
        self.quantiser, self.n_rows = quantiser, n_rows  # as many as it was calibrated on
        self._squared, self._factors, self._usual = squared, factors, usual

    def to_state(self) -> dict[str, Any]:
        calibration = {"factors": self._factors, "usual": self._usual, "n_rows": self.n_rows}
        return self.quantiser._asdict() | {"squared": self._squared} | calibration

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> Self:
        quantiser = Quantiser(*(state[name] for name in Quantiser._fields))
        factors, usual, centres = state["factors"], state["usual"], quantiser.centres
        shapes = quantiser.origin.shape, centres.shape[1:], factors.shape, usual.shape
        if shapes != ((n_columns,),) * 2 + (CALIBRATED.shape,) * 2 or centres.dtype != np.int8:
            raise ValueError("its cells do not fit its rows")
        if not (len(centres) and np.isfinite([*quantiser.origin, quantiser.scale]).all()):
            raise ValueError("its cells are invalid")
        return cls(quantiser, bool(state["squared"]), factors, usual, int(state["n_rows"]))

    def helps(self, k: int) -> bool:
        return k <= MOST_NEIGHBOURS and self._for(k)[0] < np.inf

    def nearest(self, search: Search, query: Query) -> Nearest:
        if query.size <= _BLOCK:
            order, blocks = np.arange(query.size), pieces(query.size, _BLOCK, query.threads, 64)
        else:
            # Queries that lie close together probe the same cells.
            cells = self.quantiser.cells_of(query.rows, query.threads)
            order, blocks = self._ranks[cells].argsort(), pieces(query.size, _BLOCK, query.threads)
        if len(blocks) == 1:
            return self._search_block(search, query._replace(threads=1))
        found = unfilled(query.size, query.width)

        def search_block(block: slice) -> None:
            some = order[block]
            part = self._search_block(search, query.take(some)._replace(threads=1))
            found.distances[some], found.rows[some] = part

        run(search_block, blocks, query.threads)
        return found

    def own_cells(self, search: Search, query: Query) -> tuple[np.ndarray, np.ndarray, Nearest]:
        """Each cell's excess for each query, a mask of their own cells, and the nearest there."""
        excesses = self._score(query.rows)
        excesses -= excesses.min(axis=0)
        is_own = excesses == 0
        return excesses, is_own, search(probing(query, is_own))

    def lengths(self, distances: np.ndarray) -> np.ndarray:
        """For each query and each k, the length to the k-th row found, or else to the last one."""
        lengths = np.maximum.accumulate(np.where(distances < np.inf, distances, 0), axis=1)
        lengths[distances[:, 0] == np.inf] = np.inf
        return np.sqrt(lengths) if self._squared else lengths

    def _search_block(self, search: Search, query: Query) -> Nearest:
        (factor, usual), k = self._for(query.width), query.width
        excesses, is_own, near = self.own_cells(search, query)
        lengths = self.lengths(near.distances)[:, -1]
        with np.errstate(all="ignore"):
            unusualness = np.fmax(lengths / usual, 1)
            for _ in range(_STEEPNESS.bit_length() - 1):  # `pow` may differ between platforms
                unusualness *= unusualness
            # Where no row was found, or a factor of 0 meets an infinite length, this is NaN.
            reaches = (factor * lengths * unusualness).astype(np.float32)
        others = probing(query, ~((excesses > reaches) | is_own))
        limits = np.minimum(near.distances[:, -1], query.limits())
        found = merge([near, search(others._replace(radii=limits))], k)
        short = np.flatnonzero(found.rows[:, -1] < 0)
        if len(short):
            everywhere = np.ones((len(excesses), len(short)), bool)
            found.distances[short], found.rows[short] = search(
                probing(query.take(short), everywhere)
            )
        return found

    def _for(self, k: int) -> tuple[float, float]:
        above = int(CALIBRATED.searchsorted(k))
        below = above - (CALIBRATED[above] != k)
        return max(self._factors[below], self._factors[above]), self._usual[below]

    @cached_property
    def _score(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.quantiser.scorer()

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each cell's place in an order that keeps near cells together."""
        return cKDTree(self.quantiser.centres, leafsize=2).indices.argsort()


def probing(query: Query, probed: np.ndarray) -> Query:
    """The query, for only the rows in the cells that `probed` marks."""
    return query._replace(selector=query.selector._replace(probed=probed))

"""Which cells a query probes.

Its *offset* is its distance from the nearest centre. A cell's *excess* is how much farther that
cell's centre is, in squares, which grows with the distance from the query to the cell's border. The
query probes the cells with

    excess <= factor * offset * widening.

The factor is calibrated for each k. The widening is 1 at first. It rises steeply if the k-th row
found there, at a length r, is farther than is usual:

    widening = 1 + steepness * ((r / usual r)^6 * (usual offset / offset)^4 - 1).

So the hardest fifth of the queries that are like the rows search again, in more cells, and queries
that are unlike them search in many more. The powers are those that kept the recall of masked,
noisy, scaled and mixed queries on three real sets, at the least cost to ordinary ones.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal._search.approximate.quantiser import Quantiser, router_of
from vicinal._search.approximate.routing import Routes
from vicinal._search.query import Query
from vicinal._search.results import Nearest, merge, unfilled
from vicinal._search.threads import pieces, run

# The values of k that are calibrated. One in between takes the larger factor of its two neighbours.
CALIBRATED = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100])
LEAST_LENGTH = 1e-250  # that is usual, for rows that mostly have k copies
MOST_NEIGHBOURS = int(CALIBRATED[-1])

# The queries of a block share each cell's codes while those are in the cache.
_LEAST_BLOCK, _MOST_BLOCK = 256, 4096
_BLOCK_BYTES = 24 << 20  # of their values and their excesses
_BATCH_VALUES = 2**27  # that are held as codes, and sorted into blocks, at once
_FARTHEST = 1e15  # times the usual length; this already probes every cell, and cannot overflow
_FEWEST = 64  # queries that are worth a thread
_CENTRES_PER_BLOCK, _MOST_CENTRES = 6, 256  # by which queries are sorted into blocks

Search = Callable[[Query], Nearest]  # exact, among the rows that the query's selector allows


class Calibration(NamedTuple):
    """For one k. An infinite factor means that exact search is as quick."""

    factor: float
    usual_length: float
    usual_offset: float
    steepness: float

    def widenings(self, lengths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Where one is below 1, it counts as 1. `pow` is avoided, as it differs by platform."""
        least, most = self.usual_length / _FARTHEST, self.usual_length * _FARTHEST
        farther = np.minimum(np.maximum(lengths, least), most) / self.usual_length
        root = np.square(farther * self.usual_offset / offsets) * farther
        return root * root * self.steepness + (1 - self.steepness)


class Probing:
    """A quantiser, and its `calibrations`: a row for each k that is CALIBRATED.

    A distance that is `squared` is the square of a length. The index had `n_rows` at the time.
    """

    def __init__(
        self, quantiser: Quantiser, squared: bool, calibrations: np.ndarray, n_rows: int
    ) -> None:
        self.quantiser, self.squared = quantiser, squared
        self.calibrations, self.n_rows = calibrations, n_rows

    def to_state(self) -> dict[str, Any]:
        own = {"squared": self.squared, "calibrations": self.calibrations, "n_rows": self.n_rows}
        return self.quantiser.to_state() | own

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> Self:
        quantiser, table = (
            Quantiser.from_state(state, n_columns),
            state["calibrations"].astype(float),
        )
        is_whole = table.shape == (len(CALIBRATED), len(Calibration._fields))
        if not (is_whole and (table >= LEAST_LENGTH).all() and (table[:, 1:] < 1e170).all()):
            raise ValueError("its calibration is invalid")
        return cls(quantiser, bool(state["squared"]), table, int(state["n_rows"]))

    def helps(self, k: int) -> bool:
        return k <= MOST_NEIGHBOURS and self._by_k[k].factor < np.inf

    def nearest(self, search: Search, query: Query) -> Nearest:
        if query.size <= _FEWEST:
            return self._search_block(search, query, self.quantiser.encode(query.rows, 1))
        found = unfilled(query.size, query.width)
        for batch in pieces(query.size, _BATCH_VALUES // query.rows.shape[1]):
            self._search_batch(search, query.take(batch), Nearest(*(part[batch] for part in found)))
        return found

    def lengths(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(distances) if self.squared else distances

    def _search_batch(self, search: Search, query: Query, found: Nearest) -> None:
        n_cells, n_columns = self.quantiser.centres.shape
        size = np.clip(_BLOCK_BYTES // (8 * n_columns + 4 * n_cells), _LEAST_BLOCK, _MOST_BLOCK)
        blocks = pieces(query.size, size, query.threads, _FEWEST)
        codes = self.quantiser.encode(query.rows, query.threads)
        order = self._by_place(codes, len(blocks), query.threads)

        def search_block(block: slice) -> None:
            some = order[block]
            part = self._search_block(search, query.take(some)._replace(threads=1), codes[some])
            found.distances[some], found.rows[some] = part

        run(search_block, blocks, query.threads)

    def _search_block(self, search: Search, query: Query, codes: np.ndarray) -> Nearest:
        routes, calibration = self.quantiser.router.route(codes), self._by_k[query.width]
        offsets = offsets_from(routes)
        probed = offsets[:, None] * self._ranges[query.width]
        found = search(probing(query, routes.excesses, probed))
        limits = found.distances[:, -1]
        widenings = calibration.widenings(self.lengths(limits), offsets)
        if len(hard := (widenings > 1).nonzero()[0]):
            further = probed[hard, 1:].repeat(2, axis=1)
            further[:, 1] *= widenings[hard]
            again = query.take(hard)._replace(radii=limits[hard])
            more = search(probing(again, routes.excesses[hard], further))
            before = Nearest(found.distances[hard], found.rows[hard])
            found.distances[hard], found.rows[hard] = merge([before, more], query.width)
        return found

    @cached_property
    def _by_k(self) -> dict[int, Calibration]:
        by_k, table = {}, self.calibrations.tolist()
        for k in range(1, MOST_NEIGHBOURS + 1):
            above = int(CALIBRATED.searchsorted(k))
            below = Calibration(*table[above - int(CALIBRATED[above] != k)])
            by_k[k] = below._replace(factor=max(below.factor, Calibration(*table[above]).factor))
        return by_k

    @cached_property
    def _ranges(self) -> dict[int, np.ndarray]:
        """For each k, the excesses that are probed first, for an offset of 1."""
        return {k: np.array([-1, each.factor]) for k, each in self._by_k.items()}

    def _by_place(self, codes: np.ndarray, n_blocks: int, threads: int) -> np.ndarray:
        """An order in which each block's queries lie close together, and probe the same cells."""
        if n_blocks == 1:
            return np.arange(len(codes))
        step = max(
            1, len(self.quantiser.centres) // min(_CENTRES_PER_BLOCK * n_blocks, _MOST_CENTRES)
        )
        return router_of(self.quantiser.centres[::step]).cells_of(codes, threads).argsort()


def offsets_from(routes: Routes) -> np.ndarray:
    """Each query's offset. Rounding may have put it on a centre, so it is at least one step."""
    return np.sqrt(routes.totals + 1)


def probing(query: Query, excesses: np.ndarray, probed: np.ndarray) -> Query:
    """The query, for only the rows of the cells whose excesses lie in its `probed` range."""
    return query._replace(selector=query.selector._replace(excesses=excesses, probed=probed))

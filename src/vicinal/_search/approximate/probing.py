"""Which cells a query probes.

It first searches its own cell, that of the nearest centre, and finds its k-th row there at some
length r. Another cell's *excess* is how much farther its centre is, in squares. That grows with the
distance from the query to the border of the two cells, so the query probes the cells with

    excess <= factor * r.

The factor is calibrated for each k, on rows. That says nothing of a query that is unlike them: one
whose r is larger than nearly any row's, or that lies farther out in its cell. Its factor therefore
rises steeply, until it probes every cell.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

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
_FEWEST = 64  # queries that are worth a thread
_CENTRES_PER_BLOCK = 6  # by which queries are sorted into blocks

Search = Callable[[Query], Nearest]  # exact, among the rows that the query's selector allows


class Calibration(NamedTuple):
    # For each k that is CALIBRATED. An infinite factor means that exact search is as quick.
    factors: np.ndarray
    usual_lengths: np.ndarray
    usual_offset: float
    n_rows: int  # that the index had at the time


class Start(NamedTuple):
    """What some queries learn from their own cells."""

    excesses: np.ndarray  # (cells, queries), which is 0 for a query's own
    offsets: np.ndarray  # (queries,): the distance from the centre, over that of the cell's rows
    near: Nearest


class Probing:
    """A quantiser and its calibration. A distance that is `squared` is the square of a length."""

    def __init__(self, quantiser: Quantiser, squared: bool, calibration: Calibration) -> None:
        self.quantiser, self.squared, self.calibration = quantiser, squared, calibration

    def to_state(self) -> dict[str, Any]:
        return self.quantiser._asdict() | {"squared": self.squared} | self.calibration._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> Self:
        quantiser = Quantiser(*(state[name] for name in Quantiser._fields))
        calibration = Calibration(*(state[name] for name in Calibration._fields))
        n_cells, arrays = (
            len(quantiser.centres),
            (quantiser.origin, *quantiser[3:], *calibration[:2]),
        )
        shapes = (n_columns,), (n_cells, n_columns), (n_cells,), CALIBRATED.shape, CALIBRATED.shape
        if tuple(array.shape for array in arrays) != shapes or quantiser.centres.dtype != np.int8:
            raise ValueError("its cells do not fit its rows")
        if not (
            n_cells and np.isfinite([*quantiser.origin, quantiser.scale, *calibration[2:]]).all()
        ):
            raise ValueError("its cells are invalid")
        if any(array.dtype.kind not in "iuf" for array in arrays):
            raise ValueError("its cells are not numbers")
        return cls(quantiser, bool(state["squared"]), calibration)

    def helps(self, k: int) -> bool:
        return k <= MOST_NEIGHBOURS and self._for(k)[0] < np.inf

    def nearest(self, search: Search, query: Query) -> Nearest:
        blocks = pieces(query.size, _BLOCK, query.threads, _FEWEST)
        if len(blocks) == 1:
            return self._search_block(search, query._replace(threads=1))
        order = self._by_place(query, len(blocks))
        found = unfilled(query.size, query.width)

        def search_block(block: slice) -> None:
            some = order[block]
            part = self._search_block(search, query.take(some)._replace(threads=1))
            found.distances[some], found.rows[some] = part

        run(search_block, blocks, query.threads)
        return found

    def start(self, search: Search, query: Query) -> Start:
        """Search each query's own cell."""
        excesses, halves = self._score(query.rows)
        least = excesses.min(axis=0)
        excesses -= least
        is_own = excesses == 0
        squares = 2 * (least.astype(np.float64) + halves).clip(min=0)
        offsets = np.sqrt(squares / self.quantiser.spreads[is_own.argmax(axis=0)])
        return Start(excesses, offsets, search(probing(query, is_own)))

    def lengths(self, distances: np.ndarray) -> np.ndarray:
        """For each query and each k, the length to the k-th row found, or else to the last one."""
        lengths = np.maximum.accumulate(np.where(distances < np.inf, distances, 0), axis=1)
        lengths[distances[:, 0] == np.inf] = np.inf
        return np.sqrt(lengths) if self.squared else lengths

    def _search_block(self, search: Search, query: Query) -> Nearest:
        (factor, usual), k = self._for(query.width), query.width
        excesses, offsets, near = self.start(search, query)
        lengths = self.lengths(near.distances)[:, -1]
        with np.errstate(all="ignore"):
            unusualness = np.fmax(
                np.fmax(lengths / usual, offsets / self.calibration.usual_offset), 1
            )
            for _ in range(_STEEPNESS.bit_length() - 1):  # `pow` may differ between platforms
                unusualness *= unusualness
            # Where no row was found, or a factor of 0 meets an infinite length, this is NaN.
            reaches = (factor * lengths * unusualness).astype(np.float32)
        others = probing(query, ~((excesses > reaches) | (excesses == 0)))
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
        factors, usual_lengths = self.calibration[:2]
        return max(factors[below], factors[above]), usual_lengths[below]

    @cached_property
    def _score(self) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        return self.quantiser.scorer()

    def _by_place(self, query: Query, n_blocks: int) -> np.ndarray:
        """An order in which each block's queries lie close together, and probe the same cells."""
        step = max(1, len(self._ordered_centres) // (_CENTRES_PER_BLOCK * n_blocks))
        coarser = self.quantiser._replace(centres=self._ordered_centres[::step].copy())
        return coarser.cells_of(query.rows, query.threads).argsort()

    @cached_property
    def _ordered_centres(self) -> np.ndarray:
        """The centres, with near ones together."""
        return self.quantiser.centres[cKDTree(self.quantiser.centres, leafsize=2).indices]


def probing(query: Query, probed: np.ndarray) -> Query:
    """The query, for only the rows in the cells that `probed` marks."""
    return query._replace(selector=query.selector._replace(probed=probed))

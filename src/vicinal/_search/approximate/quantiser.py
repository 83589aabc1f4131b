"""The coarse quantiser: k-means centres, each of which owns a cell of the rows.

Which cells a query probes decides its answer, so it must not depend on the CPU or on BLAS. Rows and
centres are therefore rounded to small whole numbers, whose sums are exact in any order.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from vicinal._blas import matmul
from vicinal._metrics import resolve_metric
from vicinal._search.planner import Planner
from vicinal._search.points import frozen
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.threads import pieces, run

_CELLS = 1.5  # times the square root of the rows, which balances finding cells and scanning them
_SAMPLE_PER_CELL, _ROUNDS = 48, 5  # of k-means; more of either hardly improves the cells
_RANGE_SAMPLE, _CLIPPED = 2048, 1e-3  # rows that set the codes' range, and the share past each end
_BLOCK = 2**17  # values that are rounded at once, in the processor's cache
_ASSIGNED_VALUES = 2**24  # that are held as codes at once


class Quantiser(NamedTuple):
    on_sphere: bool  # whether only a row's direction counts
    origin: np.ndarray
    scale: float
    centres: np.ndarray  # (cells, columns), as codes
    spreads: np.ndarray  # (cells,): the mean squared distance of a cell's codes from its centre

    @classmethod
    def train(cls, sample: np.ndarray, n_cells: int, on_sphere: bool, threads: int) -> Self:
        """Run k-means on rows that are in random order."""
        points = (
            _directions(sample[:_RANGE_SAMPLE])
            if on_sphere
            else sample[:_RANGE_SAMPLE].astype(np.float64)
        )
        ranked = np.sort(points, axis=0)
        trimmed = int(_CLIPPED * len(ranked))
        low, high = ranked[trimmed], ranked[-1 - trimmed]
        width = max(float((high - low).max()), 1e-300)
        self = cls(
            on_sphere, (low + high) / 2, 2 * _top(sample.shape[1]) / width, *np.empty((2, 0))
        )
        codes = self.encode(sample, threads)
        centres, values = codes[:n_cells].copy(), codes.astype(np.int32)
        for _ in range(_ROUNDS):
            cells = _nearest_centres(centres.copy(), threads)(codes)
            members = sparse.csc_array(
                (np.ones(len(cells), np.int32), cells, np.arange(len(cells) + 1)),
                (n_cells, len(cells)),
            )
            sizes = np.bincount(cells, minlength=n_cells)
            centres[sizes > 0] = np.rint((members @ values)[sizes > 0] / sizes[sizes > 0, None])
        values -= centres[cells]
        squares = np.einsum("ij,ij->i", values, values)
        # Two rows of the usual spread are added to each cell, since a small one says little.
        usual = int(squares.sum(dtype=np.int64)) / len(squares) + 1
        spreads = (np.bincount(cells, squares, n_cells) + 2 * usual) / (sizes + 2)
        return self._replace(centres=centres, spreads=spreads)

    def cells_of(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """The number of each row's nearest centre."""
        nearest = _nearest_centres(self.centres, threads)
        blocks = pieces(len(rows), _ASSIGNED_VALUES // rows.shape[1])
        return np.concatenate([nearest(self.encode(rows[block], threads)) for block in blocks])

    def encode(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """The rows as codes."""
        codes, top = np.empty(rows.shape, np.int8), _top(rows.shape[1])

        @np.errstate(over="ignore")
        def encode_block(block: slice) -> None:
            points = (_directions(rows[block]) if self.on_sphere else rows[block]) - self.origin
            points *= self.scale
            codes[block] = np.rint(points.clip(-top, top, out=points), out=points)

        run(encode_block, pieces(len(rows), _BLOCK // rows.shape[1]), threads)
        return codes

    def scorer(self) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The function from rows to two arrays that add up to half their squared distances.

        The first has a value for each centre and row, and the second one for each row.
        """
        centres = self.centres.astype(np.float32)
        halves = np.einsum("ij,ij->i", centres, centres)[:, None] / 2

        def score(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            codes = self.encode(rows, 1).T.astype(np.float32, order="C")
            products = matmul(centres, codes)
            return np.subtract(halves, products, out=products), np.einsum(
                "ij,ij->j", codes, codes
            ) / 2

        return score


def cell_count(n_rows: int) -> int:
    return int(_CELLS * n_rows**0.5)


def sample_size(n_rows: int) -> int:
    return _SAMPLE_PER_CELL * cell_count(n_rows)


def _nearest_centres(centres: np.ndarray, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    """The function from codes to their cells. It is an exact search, and so the same anywhere."""
    planner = Planner(frozen(centres), resolve_metric("euclidean", 2, None, centres), "brute", 30)

    def nearest(codes: np.ndarray) -> np.ndarray:
        found = planner.search(Query(codes, 1, 1, None, EVERY_ROW, threads))
        return found.rows[:, 0].astype(np.int32)

    return nearest


def _top(n_columns: int) -> int:
    """The largest code for which float32 holds every dot product exactly."""
    return min(127, int((2**24 / n_columns) ** 0.5))


def _directions(rows: Any) -> np.ndarray:
    """The rows at about length 1. Rounding them first makes their squares add up exactly."""
    points = rows.astype(np.float64)
    largest = np.maximum(points.max(axis=1), -points.min(axis=1))
    points *= (2**15 / np.maximum(largest, 1e-300))[:, None]
    np.rint(points, out=points)
    points /= np.sqrt(np.maximum(np.einsum("ij,ij->i", points, points), 1))[:, None]
    return points

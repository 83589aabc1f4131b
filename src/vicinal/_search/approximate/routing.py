"""Routing: how far each row lies from each cell's centre.

Which cells a query probes decides its answer, so it must not depend on the CPU or on BLAS. Rows and
centres are therefore rounded to small whole numbers, whose sums are exact in any order.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._blas import matmul
from vicinal._jit import jittable
from vicinal._search.threads import pieces, run

_BLOCK = 2**18  # values that are worked on at once, in the processor's cache


class Routes(NamedTuple):
    """In squared steps of the codes."""

    cells: np.ndarray  # (rows,): that of the nearest centre, or of the first of several
    totals: np.ndarray  # (rows,): the squared distance to that centre
    excesses: np.ndarray  # (rows, cells or more): how much more it is to each centre


class Router:
    """Routing in NumPy."""

    def __init__(self, centres: np.ndarray) -> None:
        self.centres = centres
        self._squares = np.einsum("ij,ij->i", centres, centres, dtype=np.int32)

    @staticmethod
    @np.errstate(over="ignore")
    def encode(points: np.ndarray, origin: np.ndarray, scale: float, codes: np.ndarray) -> None:
        codes[:] = code_of(points, origin, scale, top_code(len(origin)))

    def route(self, codes: np.ndarray) -> Routes:
        products = matmul(codes.astype(np.float32), self.centres.T.astype(np.float32))
        scores = self._squares - 2 * products.astype(np.int32)
        least, squares = scores.min(axis=1), np.einsum("ij,ij->i", codes, codes, dtype=np.int32)
        return Routes(scores.argmin(axis=1), least + squares, scores - least[:, None])

    def cells_of(self, codes: np.ndarray, threads: int) -> np.ndarray:
        cells = np.empty(len(codes), np.int32)

        def route(block: slice) -> None:
            cells[block] = self.route(codes[block]).cells

        run(route, pieces(len(codes), max(64, _BLOCK // len(self.centres))), threads)
        return cells


def top_code(n_columns: int) -> int:
    """The largest code: of seven bits, as AVX2 needs, and with dot products exact in float32."""
    return min(63, int((2**24 / n_columns) ** 0.5))


@jittable
def code_of(value: Any, origin: Any, scale: float, top: int) -> Any:
    return np.rint(np.minimum(np.maximum((value - origin) * scale, -top), top))

"""The inverted index for dense rows that are mostly zeros, such as one-hot columns.

Most such rows tie, so no lower bound tells them apart. Zeros add nothing to a sum, so the distances
are the same as those of the dense rows.
"""

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.inverted_index.engine import InvertedIndex
from vicinal._search.query import Query
from vicinal._search.results import Output
from vicinal._search.threads import pieces, run

_BLOCK = 1 << 20  # values that are tested at once


class MostlyZeros(Engine):
    def __init__(self, rows: np.ndarray, metric: Metric, threads: int) -> None:
        self._index = InvertedIndex(_compressed(rows, threads), metric)

    def search(self, query: Query) -> Output:
        return self._index.search(query._replace(rows=_compressed(query.rows, query.threads)))


def _compressed(rows: np.ndarray, threads: int) -> sparse.csr_matrix:
    """The rows as CSR in float64. SciPy's own conversion takes several times as long."""
    n, d = rows.shape

    def nonzero(block: slice) -> np.ndarray:
        return np.flatnonzero(rows[block] != 0) + block.start * d

    places = np.concatenate(run(nonzero, pieces(n, _BLOCK // d), threads))
    starts = places.searchsorted(np.arange(n + 1) * d)
    return sparse.csr_matrix((rows.take(places).astype(np.float64), places % d, starts), (n, d))

"""An index of the rows that a scikit-learn object holds, which answers in scikit-learn's forms."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._estimators.adjacency import ragged
from vicinal._metrics import resolve_metric
from vicinal._search import Index, Nearest, Within
from vicinal._search.results import owners
from vicinal._search.threads import pieces
from vicinal.accel._patching import Declined

# The metrics that mean the same in both libraries, on the rows that `_check_meaning` lets through.
_METRICS = {"euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "infinity", "minkowski"}
_METRICS |= {"p", "sqeuclidean", "seuclidean", "mahalanobis", "haversine", "hamming", "canberra"}
_METRICS |= {"braycurtis", "cosine", "correlation", "jaccard", "nan_euclidean"}

# Where scikit-learn is as quick, in the units below. All are measured on one core.
FEWEST_PAIRS = 2**18  # of a query and a row, in one call
FEWEST_QUERIES = 16  # in one call to a tree, or so far to brute force, which needs no index
ROWS_PER_QUERY = 16  # that vicinal indexes while a finished tree answers one query
# vicinal sorts the rows within a radius, and scikit-learn only lists them. That wins where they are
# over this share of all the rows, or, in a tree, over this many times 2 ** columns.
LARGEST_SHARE_WITHIN, MOST_WITHIN_PER_CORNER = 1 / 32, 24

_SAMPLED_QUERIES, _SAMPLED_ROWS = 32, 2048
_NEIGHBORS_AT_ONCE = 2**20  # so that little memory goes on distances that nobody asked for


class Searcher:
    """Searches some rows, or raises `Declined` where scikit-learn is as quick or means otherwise.

    What it declines depends only on the calls so far, never on the clock or on which kernels are
    compiled, so a program gets the same answers in every run.
    """

    def __init__(
        self, rows: Any, metric: Any, params: dict[str, Any], *, rival: str = "brute force"
    ) -> None:
        """`rival` is what scikit-learn has: "brute force", a "tree" or an "unbuilt tree"."""
        self.rows, self._metric, self._params = rows, metric, params
        self._has_tree = rival != "brute force"
        waits = {"brute force": FEWEST_QUERIES, "tree": rows.shape[0] / ROWS_PER_QUERY}
        self._queries_to_wait = waits.get(rival, 0)
        self._crowded_radius = np.inf  # the least that has held too many rows

    def check_size(self, queries: Any) -> None:
        """Decline a search that is too small to gain. It comes first, as it needs no validation."""
        queries = self.rows if queries is None else queries
        n_queries = _length(queries)
        if is_small(queries, self.rows) or (self._has_tree and n_queries < FEWEST_QUERIES):
            raise Declined("too small a search to gain")
        self._queries_to_wait -= n_queries
        if self._queries_to_wait > 0:
            raise Declined("too small a search to gain")

    def nearest(self, queries: Any, k: int, threads: int) -> Nearest:
        """Find each query's k nearest rows. None stands for each row, without itself."""
        distances, rows = self._index_for(queries).nearest(queries, k, threads)
        if self._metric == "nan_euclidean":
            distances[np.isinf(distances)] = np.nan
        return Nearest(distances, rows.astype(np.intp, copy=False))

    def count(self, queries: Any, radii: Any, threads: int) -> np.ndarray:
        """Count the rows within each query's radius."""
        return self._index_for(queries).count(queries, radii, threads).astype(np.intp, copy=False)

    def within(
        self, queries: Any, radii: Any, threads: int, with_distances: bool, nearest_first: bool
    ) -> tuple[Any, np.ndarray]:
        """Return the distances, if wanted, and the rows within each query's radius.

        Each is an object array of arrays. Unless `nearest_first`, they are in the rows' order.
        """
        if np.min(radii) >= self._crowded_radius:
            raise Declined("a radius that holds very many rows")
        index = self._index_for(queries)
        asked = np.arange(len(index)) if queries is None else queries
        radii = np.broadcast_to(radii, asked.shape[:1])
        expected = self._mean_count(index, self.rows if queries is None else queries, radii)
        most = LARGEST_SHARE_WITHIN * len(index)
        if self._has_tree:
            most = min(most, MOST_WITHIN_PER_CORNER * 2.0 ** min(index.n_columns, 32))
        if expected > most:
            self._crowded_radius = radii.max()
            raise Declined("a radius that holds very many rows")

        distances, rows = np.empty(len(radii), object), np.empty(len(radii), object)
        for block in pieces(len(radii), int(_NEIGHBORS_AT_ONCE / (expected + 1)) + 1):
            found = index.within(asked[block], radii[block], threads)
            if not nearest_first:
                found = _in_row_order(found, len(index), with_distances)
            rows[block] = ragged(found.rows.astype(np.intp, copy=False), found.offsets)
            if with_distances:
                distances[block] = ragged(found.distances, found.offsets)
        return distances, rows

    def _mean_count(self, index: Index, queries: Any, radii: np.ndarray) -> float:
        """Estimate the rows within a radius from a sample. Sparse rows always gain, so give 0."""
        if sparse.issparse(self.rows):
            return 0
        random = np.random.default_rng(0)
        some = random.integers(len(radii), size=min(len(radii), _SAMPLED_QUERIES))
        rows = index.take(random.integers(len(index), size=min(len(index), _SAMPLED_ROWS)))
        distances = index.metric.pairwise(rows, queries[some].astype(np.float64))
        return float((distances <= radii[some, None]).mean()) * len(index)

    def _index_for(self, queries: Any) -> Index:
        if isinstance(index := self._index, str):
            raise Declined(index)
        if queries is not None:
            self._check_meaning(queries)
        return index

    @cached_property
    def _index(self) -> Index | str:
        """The index, or the reason why there is none."""
        if callable(self._metric):
            return "a metric that is a function"
        try:
            metric = resolve_metric(self._metric, 2, self._params, self.rows)
            if metric.name not in _METRICS:
                return f"metric {metric.name!r}" if type(metric.name) is str else "a metric object"
            self._check_meaning(self.rows)
            return Index.of(self.rows, metric)
        except Declined as reason:
            return str(reason)
        except ValueError:
            return "rows or a metric that vicinal refuses"

    def _check_meaning(self, rows: Any) -> None:
        """Decline the rows on which the two libraries define the distance differently."""
        if self._metric == "cosine":
            filled = (rows != 0).sum(axis=1) if sparse.issparse(rows) else rows.any(axis=1)
            if not filled.all():
                raise Declined("a row of zeros under cosine")
        elif self._metric == "correlation" and (rows == rows[:, :1]).all(axis=1).any():
            raise Declined("a constant row under correlation")
        elif self._metric == "braycurtis" and (rows < 0).any():
            raise Declined("negative values under Bray-Curtis")
        elif self._metric == "jaccard" and rows.dtype != bool:
            raise Declined("Jaccard on rows that are not boolean")


def is_small(queries: Any, rows: Any) -> bool:
    """Tell whether a search is over so soon that scikit-learn is as quick."""
    return _length(queries) * rows.shape[0] < FEWEST_PAIRS


def _length(queries: Any) -> int:
    return queries.shape[0] if sparse.issparse(queries) else len(queries)


def _in_row_order(found: Within, n_rows: int, with_distances: bool) -> Within:
    """Sort each query's rows by their numbers, as scikit-learn's brute force gives them."""
    offsets, distances, rows = found
    bits = n_rows.bit_length()
    # One sort does it, of keys with the query's number in the high bits and the row's in the low.
    keys: Any = owners(offsets).astype(np.int32 if len(offsets) << bits < 2**31 else np.int64)
    keys <<= bits
    keys |= rows
    if with_distances:
        order = keys.argsort()
        return Within(offsets, distances[order], rows[order])
    keys.sort()
    return Within(offsets, distances[:0], keys & ((1 << bits) - 1))

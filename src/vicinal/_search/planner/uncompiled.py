"""Which engine with no compiler suits a query, and about how long it will take.

The figures are seconds on one core of a recent CPU. They only have to be right within a few times,
because the planner times the first queries of a long search.
"""

from typing import Any, NamedTuple

from scipy import sparse

from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.bounded_scan import BoundedScan, pair_seconds
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.engines.sparse_product import SparseProduct
from vicinal._search.planner.compiled import PROFILE_FROM
from vicinal._search.query import Query

_WIDEST_TREE = 24  # columns; with more, SciPy's tree loses to a scan on almost any data
_ALWAYS_TREE = 3  # columns
_BATCH_SECONDS = 0.1  # a scan is quickest on many queries at once, but should not take longer


class Estimate(NamedTuple):
    engine: str
    build: float
    call: float
    per_query: float
    batch: int = 1  # with fewer queries on a thread, each takes longer

    def seconds(self, query: Query, is_built: bool) -> float:
        return self.build * (not is_built) + self.call + self.per_query * query.size / query.threads


def full_scan(rows: Any, metric: Metric) -> Estimate:
    n, d = rows.shape
    return Estimate("numpy_scan", 0, 3e-5, n * (1.5e-9 * d * metric.column_cost + 5e-9))


def choices(rows: Any, metric: Metric, query: Query, profile: Any) -> list[Estimate]:
    """The engines that could answer many such queries. Calling `profile` gives a `DataProfile`."""
    (n, d), k = rows.shape, query.k or 16
    if sparse.issparse(query.rows):
        return [_sparse_product(rows, query)]
    measuring = (k + 2) * (3e-9 * d * metric.column_cost + 5e-8)
    per_pair = pair_seconds(metric, d)
    batch = int(min(256, 1 + _BATCH_SECONDS / (n * per_pair)))
    scan = Estimate("bounded_scan", 1e-4 + 2e-9 * n * d, 2e-4, n * per_pair + measuring, batch)
    if metric.norm is None or not metric.norm.p or d > _WIDEST_TREE:
        return [scan]
    # A tree looks at a number of rows that grows exponentially with the data's dimension.
    dimension = (
        d
        if d <= _ALWAYS_TREE or n <= PROFILE_FROM
        else min(d, max(d / 2, 2 + 1.2 * profile().dimension))
    )
    visited = min(n, (k + 30) * 1.9 ** max(dimension - 2, 0))
    per_row = 1e-9 * d + 5e-9 if metric.norm.p in (1, 2, float("inf")) else 1.5e-8 * d
    tree = Estimate("scipy_tree", 2e-4 + 2e-7 * n, 1e-4, 5e-7 + visited * per_row + measuring, 32)
    return [tree, scan]


def _sparse_product(rows: Any, query: Query) -> Estimate:
    stored = rows.nnz if sparse.issparse(rows) else rows.size
    measuring = ((query.k or 16) + 2) * (2e-7 + 3e-8 * stored / rows.shape[0])
    return Estimate(
        "sparse_product", 3e-4 + 2e-8 * stored, 6e-4, 3e-9 * rows.shape[0] + measuring, 32
    )


def build(engine: str, rows: Any, metric: Metric, query: Query) -> Engine:
    if engine == "numpy_scan":
        return NumpyScan(rows, metric)
    if engine == "sparse_product":
        return SparseProduct(sparse.csr_matrix(rows), metric)
    scan = BoundedScan(rows, metric, query.threads)
    if engine == "bounded_scan":
        return scan.prepared()
    from vicinal._search.engines.scipy_tree import ScipyTree

    return ScipyTree(rows, metric, scan, query)

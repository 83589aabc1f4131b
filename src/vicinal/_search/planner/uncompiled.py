"""Which engine with no compiler suits a query, and about how long it will take.

The figures are seconds on one core of a recent CPU. They only have to be right within a few times,
because the planner times the first queries of a long search.
"""

from typing import Any, NamedTuple

from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.bounded_scan import BoundedScan, takes_product
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.planner.compiled import PROFILE_FROM
from vicinal._search.query import Query

_WIDEST_TREE = 24  # columns; with more, SciPy's tree loses to a scan on almost any data
_ALWAYS_TREE = 3  # columns


class Estimate(NamedTuple):
    engine: str
    build: float
    call: float
    per_query: float

    def seconds(self, query: Query, is_built: bool) -> float:
        return self.build * (not is_built) + self.call + self.per_query * query.size / query.threads


def full_scan(rows: Any, metric: Metric) -> Estimate:
    n, d = rows.shape
    return Estimate("numpy_scan", 0, 3e-5, n * (1.5e-9 * d * metric.column_cost + 5e-9))


def choose(rows: Any, metric: Metric, query: Query, profile: Any) -> Estimate:
    """The quickest engine for many such queries. Calling `profile` gives a `DataProfile`."""
    (n, d), k = rows.shape, query.k or 16
    measuring = (k + 2) * (3e-9 * d * metric.column_cost + 5e-8)
    per_pair = 2e-11 * d + 6e-10 if takes_product(metric) else 5e-10 * d + 3e-9
    scan = Estimate("bounded_scan", 1e-4 + 2e-9 * n * d, 2e-4, n * per_pair + measuring)
    if metric.norm is None or not metric.norm.p or d > _WIDEST_TREE:
        return scan
    # A tree looks at a number of rows that grows exponentially with the data's dimension.
    dimension = d if d <= _ALWAYS_TREE or n <= PROFILE_FROM else min(d, 1.2 * profile().dimension)
    visited = min(n, (k + 30) * 1.9 ** max(dimension - 2, 0))
    per_row = 1e-9 * d + 5e-9 if metric.norm.p in (1, 2, float("inf")) else 1.5e-8 * d
    tree = Estimate("scipy_tree", 2e-4 + 2e-7 * n, 1e-4, 5e-7 + visited * per_row + measuring)
    return min(tree, scan, key=lambda estimate: estimate.per_query)


def build(engine: str, rows: Any, metric: Metric, threads: int) -> Engine:
    if engine == "numpy_scan":
        return NumpyScan(rows, metric)
    scan = BoundedScan(rows, metric, threads)
    if engine == "bounded_scan":
        return scan
    from vicinal._search.engines.scipy_tree import ScipyTree

    return ScipyTree(rows, metric, scan, threads)

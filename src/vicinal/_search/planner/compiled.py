"""Which compiled engine suits a segment's rows, and how to build it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric
from vicinal._metrics.distances.counting import CountingMetric
from vicinal._metrics.norms import Euclidean
from vicinal._search.engines import Engine
from vicinal._search.planner import quantised
from vicinal._search.planner.compiling import rare_kernel_pays
from vicinal._search.planner.quantised import CROWDED, PROFILE_FROM, Purpose, Stages
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.query import Query

NARROW = 6  # with no more columns than this, a tree always wins
_SPARSE_BELOW = 0.02  # of dense values that are not zero; with more, codes are the quicker
_ZEROS_SAMPLE = 1 << 16  # values
# In queries of the product scan: one pass over the rows, and the making of 8-bit codes.
_PASS, _BUILD = 30, 320
_PRODUCT_FROM = 1 << 18  # values; the codes of fewer take less time than one such search
_CODES_UP_TO = 2  # columns for each row; with more, the rows are too evenly far for 8-bit codes


class Plan(NamedTuple):
    """An engine and its stages. Equal plans, for one formula and type of row, share kernels."""

    engine: str
    stages: Stages = Stages()  # of a quantised scan

    @property
    def is_for_few(self) -> bool:
        """Whether more queries would call for another plan."""
        return self.engine == "product_scan"


def load_of(query: Query) -> int:
    """What a search with no index costs, in queries."""
    return query.size + _PASS


def choose(
    rows: Any, metric: Metric, algorithm: str, profile: Any, load: int, purpose: Purpose
) -> Plan:
    """Plan for dense queries of this total `load`. Calling `profile` gives a `DataProfile`."""
    n, d = rows.shape
    if metric.norm is None:
        return Plan("bit_scan" if metric.counts_columns else "compiled_scan")
    if algorithm.endswith("tree"):
        return Plan(algorithm)
    if metric.counts_columns:
        return Plan("bit_scan")
    if algorithm == "auto" and (d <= NARROW or (n > PROFILE_FROM and _suits_tree(rows, profile()))):
        return Plan("kd_tree")
    if metric.takes_sparse and _is_mostly_zeros(rows):
        return Plan("mostly_zeros")
    if metric.powers:  # a higher norm bounds these too loosely on many columns
        return Plan("compiled_scan")
    if isinstance(metric.norm, Euclidean) and not _codes_pay(rows, profile, load):
        return Plan("product_scan")
    return Plan("quantised_scan", quantised.choose(rows, metric, profile, purpose))


def build(
    plan: Plan, rows: Any, metric: Metric, leaf_size: int, profile: Any, threads: int
) -> Engine:
    """Build the engine of a plan. Calling `profile` gives the rows' `DataProfile`."""
    if plan.engine == "inverted_index":
        from vicinal._search.engines.inverted_index import InvertedIndex

        return InvertedIndex(sparse.csr_matrix(rows), metric)
    if plan.engine == "mostly_zeros":
        from vicinal._search.engines.inverted_index.dense import MostlyZeros

        return MostlyZeros(rows, metric, threads)
    if plan.engine == "compiled_scan":
        from vicinal._search.engines.compiled_scan import CompiledScan

        return CompiledScan(rows, metric)
    if plan.engine == "bit_scan":
        from vicinal._search.engines.bit_scan import BitScan

        assert isinstance(metric, CountingMetric)
        return BitScan(rows, metric, threads)
    if plan.engine == "product_scan":
        return _unindexed(rows, metric, metric.transform(rows))
    if plan.engine == "quantised_scan":
        fallback = partial(_unindexed, rows, metric)
        return quantised.build(plan.stages, rows, metric, profile, fallback, threads)
    from vicinal._search.engines.tree import TreeEngine

    transform, balls = metric.transform(rows), plan.engine == "ball_tree"
    points = transformed(transform, rows, threads)[0]
    return TreeEngine(rows, metric, transform, points, balls, leaf_size, threads, rare_kernel_pays)


def _unindexed(rows: np.ndarray, metric: Metric, transform: Any) -> Engine:
    """The best engine that needs no index."""
    from vicinal._search.engines.compiled_scan import CompiledScan
    from vicinal._search.engines.product_scan import ProductScan

    full_scan = CompiledScan(rows, metric)
    if isinstance(metric.norm, Euclidean):
        return ProductScan(rows, metric.formula, transform, full_scan)
    return full_scan


def _is_mostly_zeros(rows: np.ndarray) -> bool:
    if rows.size < _PRODUCT_FROM:
        return False
    sample = rows[:: 1 + rows.size // _ZEROS_SAMPLE]
    return int(np.count_nonzero(sample)) < _SPARSE_BELOW * sample.size


def _codes_pay(rows: np.ndarray, profile: Any, load: int) -> bool:
    """Whether making 8-bit codes and scanning them is quicker than the product scan."""
    n, d = rows.shape
    if n * d < _PRODUCT_FROM:
        return True
    if load < _BUILD or d > _CODES_UP_TO * n:
        return False
    # Where boxes prune little, codes take twice as long to pay.
    return load >= 2 * _BUILD or (n > PROFILE_FROM and profile().crowding < CROWDED)


def _suits_tree(rows: np.ndarray, profile: DataProfile) -> bool:
    d = rows.shape[1]
    # A tree holds its points in float32 at best. An index may take 0.6 of the rows' memory, and 24
    # bytes for each.
    fits = 4.3 * d + 4.5 <= 0.6 * max(rows.itemsize, 4) * d + 24
    blurred = 0 < np.median(np.linalg.norm(profile.differences, axis=1)) < 1e-5  # by float32
    return fits and not blurred and d <= 32 and profile.dimension <= 4

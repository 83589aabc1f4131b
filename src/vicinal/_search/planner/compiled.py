"""Which compiled engine suits a segment's rows, and how to build it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, transforms
from vicinal._metrics.distances.counting import CountingMetric
from vicinal._metrics.norms import Euclidean, Manhattan, Minkowski
from vicinal._search.engines import Engine
from vicinal._search.planner.compiling import rare_kernel_pays
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.query import Query
from vicinal._search.storage import is_mapped

NARROW = 6  # with no more columns than this, a tree always wins
PROFILE_FROM = 2048  # rows; fewer make one cell of the quantised scan, which has nothing to prune
_REDUCE_FROM = 8192  # rows; with fewer, choosing the axes costs more than it saves
_REDUCE_UP_TO = 4096  # columns; choosing among more takes memory in their square
_AXES_PER_RANK = 4  # with fewer columns than this for each main direction, none can be spared
# Columns. Narrower rows are as quick to measure as their refinement codes, unless many pass.
_REFINE_FROM, _REFINE_REDUCED_FROM = 256, 100
_SPARSE_BELOW = 0.02  # of dense values that are not zero; with more, codes are the quicker
_ZEROS_SAMPLE = 1 << 16  # values
# In queries of the product scan: one pass over the rows, and the making of 8-bit codes.
_PASS, _BUILD = 30, 320
_CROWDED = 0.35  # from this crowding on, boxes prune little, and codes take twice as long to pay
_PRODUCT_FROM = 1 << 18  # values; the codes of fewer take less time than one such search
_CODES_UP_TO = 2  # columns for each row; with more, the rows are too evenly far for 8-bit codes
# The share of the rows that a query may measure, before the next engine would have been quicker.
_BEFORE_PRODUCT, _BEFORE_FULL_SCAN = 1 / 40, 1 / 6


class Plan(NamedTuple):
    """An engine and its stages. Equal plans, for one formula and type of row, share kernels."""

    engine: str
    reduces: bool = False  # if the rows turn out to allow it
    refines: bool = False

    @property
    def is_for_few(self) -> bool:
        """Whether more queries would call for another plan."""
        return self.engine == "product_scan"


def load_of(query: Query) -> int:
    """What a search with no index costs, in queries."""
    return query.size + _PASS


def choose(rows: Any, metric: Metric, algorithm: str, profile: Any, load: int) -> Plan:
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
    norm = _scanned_norm(metric)
    if isinstance(metric.norm, Euclidean) and not _codes_pay(rows, profile, load):
        return Plan("product_scan")
    if n <= PROFILE_FROM or not isinstance(norm, Euclidean | Manhattan):
        return Plan("quantised_scan")
    reduces = n >= _REDUCE_FROM and max(48, _AXES_PER_RANK * profile().rank) <= d <= _REDUCE_UP_TO
    refines = d >= (_REFINE_REDUCED_FROM if reduces else _REFINE_FROM)
    return Plan("quantised_scan", bool(reduces), refines and norm == metric.norm)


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
        return _quantised_scan(plan, rows, metric, profile, threads)
    from vicinal._search.engines.tree import TreeEngine

    transform, balls = metric.transform(rows), plan.engine == "ball_tree"
    points = transformed(transform, rows, threads)[0]
    return TreeEngine(rows, metric, transform, points, balls, leaf_size, threads, rare_kernel_pays)


def probed_scan(rows: np.ndarray, metric: Metric, cells: np.ndarray, threads: int) -> Engine:
    """Build the engine for approximate searches, from the cell of each row."""
    from vicinal._search.engines.probed_scan import ProbedScan

    return ProbedScan(rows, metric, cells, threads)


def _quantised_scan(
    plan: Plan, rows: np.ndarray, metric: Metric, profile: Any, threads: int
) -> Engine:
    from vicinal._search.engines import quantised_scan
    from vicinal._search.engines.quantised_scan import (
        RefinementCodes,
        WorkLimit,
        projection,
        reduction,
    )

    transform, norm = metric.transform(rows), _scanned_norm(metric)
    points, fallback = transformed(transform, rows, threads)[0], _unindexed(rows, metric, transform)
    (n, d), reduced, codes, cell_size = points.shape, None, None, PROFILE_FROM
    if norm != metric.norm:
        transform = transforms.unchanged(d, d ** (1 / 2 - 1 / metric.formula.norm.p), 1.0)
    if plan.reduces and isinstance(norm, Euclidean):
        reduced = projection.projected(points, profile())
    elif plan.reduces:
        reduced = reduction.pooled(points, profile(), plan.refines)
    # The index of a memory map must stay small, so it has room for one set of full codes.
    if plan.refines and (reduced or (d >= _REFINE_FROM and not is_mapped(rows))):
        codes = RefinementCodes(points, norm, transform, profile(), threads)
    if reduced is not None:
        transform = transforms.stacked(transform, reduced)
        points = transformed(reduced, points, threads)[0]
    if n > PROFILE_FROM:
        # Small cells prune better, and large ones cost less to enter.
        crowding = profile().crowding
        cell_size = 256 if crowding < 0.02 else 512 if crowding < _CROWDED else 4096
    is_even = reduced is None and norm == metric.norm and cell_size >= PROFILE_FROM
    share = _BEFORE_PRODUCT if isinstance(metric.norm, Euclidean) else _BEFORE_FULL_SCAN
    stages = transform, points, codes, cell_size, fallback, WorkLimit(share, is_even)
    return quantised_scan.QuantisedScan(rows, metric.formula, norm, *stages, threads)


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
    return load >= 2 * _BUILD or (n > PROFILE_FROM and profile().crowding < _CROWDED)


def _scanned_norm(metric: Metric) -> Any:
    """p = 3 and 4 have no codes, but by Hölder |v|_2 <= d**(1/2 - 1/p) |v|_p is close enough."""
    formula = metric.formula
    return (
        Euclidean() if isinstance(formula, Minkowski) and formula.norm.p in (3, 4) else metric.norm
    )


def _suits_tree(rows: np.ndarray, profile: DataProfile) -> bool:
    d = rows.shape[1]
    # A tree holds its points in float32 at best. An index may take 0.6 of the rows' memory, and 24
    # bytes for each.
    fits = 4.3 * d + 4.5 <= 0.6 * max(rows.itemsize, 4) * d + 24
    blurred = 0 < np.median(np.linalg.norm(profile.differences, axis=1)) < 1e-5  # by float32
    return fits and not blurred and d <= 32 and profile.dimension <= 4

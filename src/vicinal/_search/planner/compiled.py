"""Which compiled engine suits a segment's rows, and how to build it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric, transforms
from vicinal._metrics.norms import Euclidean, Manhattan, Minkowski
from vicinal._search.engines import Engine
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.storage import is_mapped

NARROW = 6  # with no more columns than this, a tree always wins
PROFILE_FROM = 2048  # rows; fewer make one cell of the quantised scan, which has nothing to prune
_REDUCE_FROM = 8192  # rows; with fewer, choosing the axes costs more than it saves
_REDUCE_UP_TO = 4096  # columns; choosing among more takes memory in their square
_REFINE_FROM = 256  # columns; narrower rows are as quick to measure as their refinement codes


class Plan(NamedTuple):
    """An engine and its stages. Equal plans, for one formula and type of row, share kernels."""

    engine: str
    reduces: bool = False  # if the rows turn out to allow it
    refines: bool = False


def choose(rows: Any, metric: Metric, algorithm: str, profile: Any) -> Plan:
    """Plan a search of dense queries. Calling `profile` gives the rows' `DataProfile`."""
    n, d = rows.shape
    if metric.norm is None:
        return Plan("bit_scan" if metric.counts_columns else "compiled_scan")
    if algorithm.endswith("tree"):
        return Plan(algorithm)
    if metric.counts_columns:
        return Plan("bit_scan")
    if algorithm == "auto" and (d <= NARROW or (n > PROFILE_FROM and _suits_tree(rows, profile()))):
        return Plan("kd_tree")
    norm = _scanned_norm(metric)
    if n <= PROFILE_FROM or not isinstance(norm, Euclidean | Manhattan):
        return Plan("quantised_scan")
    reduces = n >= _REDUCE_FROM and max(48, 8 * profile().rank) <= d <= _REDUCE_UP_TO
    return Plan("quantised_scan", bool(reduces), d >= _REFINE_FROM and norm == metric.norm)


def build(
    plan: Plan, rows: Any, metric: Metric, leaf_size: int, profile: Any, threads: int
) -> Engine:
    """Build the engine of a plan. Calling `profile` gives the rows' `DataProfile`."""
    if plan.engine == "inverted_index":
        from vicinal._search.engines.inverted_index import InvertedIndex

        return InvertedIndex(sparse.csr_matrix(rows), metric)
    if plan.engine == "compiled_scan":
        from vicinal._search.engines.compiled_scan import CompiledScan

        return CompiledScan(rows, metric)
    if plan.engine == "bit_scan":
        from vicinal._search.engines.bit_scan import BitScan

        return BitScan(rows, metric, threads)
    if plan.engine == "quantised_scan":
        return _quantised_scan(plan, rows, metric, profile, threads)
    from vicinal._search.engines.tree import TreeEngine

    transform, balls = metric.transform(rows), plan.engine == "ball_tree"
    points = transformed(transform, rows, threads)[0]
    return TreeEngine(
        rows, metric.formula, metric.norm, transform, points, balls, leaf_size, threads
    )


def probed_scan(rows: np.ndarray, metric: Metric, cells: np.ndarray, threads: int) -> Engine:
    """Build the engine for approximate searches, from the cell of each row."""
    from vicinal._search.engines.probed_scan import ProbedScan

    return ProbedScan(rows, metric, cells, threads)


def _quantised_scan(
    plan: Plan, rows: np.ndarray, metric: Metric, profile: Any, threads: int
) -> Engine:
    from vicinal._search.engines.quantised_scan import QuantisedScan, RefinementCodes, reduction

    transform, norm = metric.transform(rows), _scanned_norm(metric)
    points = transformed(transform, rows, threads)[0]
    (n, d), reduced, codes, cell_size = points.shape, None, None, PROFILE_FROM
    if norm != metric.norm:
        transform = transforms.unchanged(d, d ** (1 / 2 - 1 / metric.norm.p), 1.0)
    if plan.reduces:
        reduce = reduction.projected if isinstance(norm, Euclidean) else reduction.pooled
        reduced = reduce(points, profile(), plan.refines)
    # The index of a memory map must stay small, so it has room for one set of full codes.
    if plan.refines and (reduced or not is_mapped(rows)):
        codes = RefinementCodes(points, norm, transform, profile(), threads)
    if reduced is not None:
        transform = transforms.stacked(transform, reduced)
        points = transformed(reduced, points, threads)[0]
    if n > PROFILE_FROM:
        # Small cells prune better, and large ones cost less to enter.
        crowding = profile().crowding
        cell_size = 256 if crowding < 0.02 else 512 if crowding < 0.35 else 4096
    return QuantisedScan(rows, metric.formula, norm, transform, points, codes, cell_size, threads)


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

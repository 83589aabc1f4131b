"""Which stages a quantised scan of some rows should have, and how to build it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import Metric, transforms
from vicinal._metrics.norms import Euclidean, Manhattan, Minkowski
from vicinal._search.engines import Engine
from vicinal._search.planner.compiling import rare_kernel_pays
from vicinal._search.points import transformed
from vicinal._search.profile import DataProfile
from vicinal._search.storage import is_mapped

PROFILE_FROM = 2048  # rows; fewer make one cell, which has nothing to prune
CROWDED = 0.35  # from this crowding on, boxes prune little
MOST_SELF_SEARCHED = 32  # neighbours; for more, every row's list of candidates grows too long

_REDUCE_FROM = 8192  # rows; with fewer, choosing the axes costs more than it saves
_REDUCE_UP_TO = 4096  # columns; choosing among more takes memory in their square
_AXES_PER_RANK = 4  # with fewer columns than this for each main direction, none can be spared
# Columns. Narrower rows are as quick to measure as their refinement codes, unless many pass.
_REFINE_FROM, _REFINE_REDUCED_FROM = 256, 100
# Global codes are quicker to scan than residual ones, but slower for each row that passes. So they
# need many rows; and unless those are reduced, few neighbours and not too many columns.
_GLOBAL_FROM, _MOST_GLOBAL_NEIGHBOURS, _GLOBAL_ROWS_PER_COLUMN = 20_000, 48, 64
# A neighbour's distance over a row's from the centre. At less, global codes would blur neighbours.
_GLOBAL_SPACING = 0.3
_SELF_SEARCHED_FROM = 2**21  # values, from which fewer rows than that gain from a self-search too
_GLOBAL_UP_TO = 4096  # columns, whose codes' squares float32 still adds up closely enough
# The share of the rows that a query may measure, before the next engine would have been quicker.
_BEFORE_PRODUCT, _BEFORE_FULL_SCAN = 1 / 40, 1 / 6

Profile = Callable[[], DataProfile]


class Purpose(NamedTuple):
    """What the first search of some rows asks for. Later ones take the same engine."""

    k: int | None
    is_self_search: bool


class Stages(NamedTuple):
    reduces: bool = False  # if the rows turn out to allow it
    refines: bool = False  # residual codes; global ones do whenever they are reduced
    has_global_codes: bool = False
    searches_itself: bool = False  # at once, and so needs those kernels too


def choose(rows: np.ndarray, metric: Metric, profile: Profile, purpose: Purpose) -> Stages:
    (n, d), norm, k = rows.shape, _scanned_norm(metric), purpose.k or np.inf
    if n <= PROFILE_FROM or not isinstance(norm, Euclidean | Manhattan):
        return Stages()
    reduces = n >= _REDUCE_FROM and max(48, _AXES_PER_RANK * profile().rank) <= d <= _REDUCE_UP_TO
    if _suits_global_codes(rows, metric, profile):
        is_long = purpose.is_self_search and (n >= _GLOBAL_FROM or n * d >= _SELF_SEARCHED_FROM)
        if is_long and k <= MOST_SELF_SEARCHED and profile().crowding >= CROWDED:
            return Stages(bool(reduces), has_global_codes=True, searches_itself=True)
        few_pass = k <= _MOST_GLOBAL_NEIGHBOURS and n >= _GLOBAL_ROWS_PER_COLUMN * d
        if n >= _GLOBAL_FROM and (reduces or few_pass):
            return Stages(bool(reduces), has_global_codes=True)
    refines = d >= (_REFINE_REDUCED_FROM if reduces else _REFINE_FROM)
    return Stages(bool(reduces), refines and norm == metric.norm)


def build(
    stages: Stages,
    rows: np.ndarray,
    metric: Metric,
    profile: Profile,
    unindexed: Callable[[Any], Engine],
    threads: int,
) -> Engine:
    """`unindexed` makes the engine for queries that are given up, from the metric's transform."""
    from vicinal._search.engines import quantised_scan
    from vicinal._search.engines.quantised_scan import global_codes, projection, reduction

    transform, norm = metric.transform(rows), _scanned_norm(metric)
    points, fallback = transformed(transform, rows, threads)[0], unindexed(transform)
    (n, d), reduced, cell_size = points.shape, None, PROFILE_FROM
    if norm != metric.norm:
        transform = transforms.unchanged(d, d ** (1 / 2 - 1 / metric.formula.norm.p), 1.0)
    if stages.reduces and isinstance(norm, Euclidean):
        costs = projection.GLOBAL_COSTS if stages.has_global_codes else projection.RESIDUAL_COSTS
        reduced = projection.projected(points, profile(), costs)
    elif stages.reduces:
        reduced = reduction.pooled(points, profile(), stages.refines)

    engine: Callable[..., Engine] = quantised_scan.QuantisedScan
    encode: Callable[..., Any] = partial(quantised_scan.ResidualCodes, norm=norm)
    if stages.has_global_codes:
        # Reduced points are in units of the profile's scale already.
        whole = reduced and global_codes.WholePoints(points, transform, reduced.stretch)
        encode = partial(
            global_codes.GlobalCodes, unit=1 if whole else profile().scale, whole=whole
        )
        if stages.searches_itself or profile().crowding >= CROWDED:
            pays = (lambda *_: True) if stages.searches_itself else rare_kernel_pays
            growth = profile().dimension / max(profile().spacing(), 1e-9)
            when = global_codes.SelfSearching(MOST_SELF_SEARCHED, growth, pays)
            engine = partial(global_codes.SelfSearchingScan, when)
    # The index of a memory map must stay small, so it has room for one set of full codes.
    elif stages.refines and (reduced or (d >= _REFINE_FROM and not is_mapped(rows))):
        refinement = quantised_scan.RefinementCodes(points, norm, transform, profile(), threads)
        encode = partial(encode, refinement=refinement)

    if reduced is not None:
        transform = transforms.stacked(transform, reduced)
        points = transformed(reduced, points, threads)[0]
    if n > PROFILE_FROM:
        # Small cells prune better, and large ones cost less to enter.
        crowding = profile().crowding
        cell_size = 256 if crowding < 0.02 else 512 if crowding < CROWDED else 4096
    is_even = reduced is None and norm == metric.norm and cell_size >= PROFILE_FROM
    share = _BEFORE_PRODUCT if isinstance(metric.norm, Euclidean) else _BEFORE_FULL_SCAN
    limit = quantised_scan.WorkLimit(share, is_even)
    formula = metric.formula
    return engine(
        rows, formula, norm, transform, points, encode, cell_size, fallback, limit, threads
    )


def probed_scan(
    rows: np.ndarray,
    metric: Metric,
    cells: np.ndarray,
    profile: Profile,
    fallback: Engine,
    threads: int,
) -> Engine:
    """Build the engine for approximate searches, from the cell of each row."""
    from vicinal._search.engines.probed_scan import ProbedScan
    from vicinal._search.engines.quantised_scan import ResidualCodes
    from vicinal._search.engines.quantised_scan.global_codes import GlobalCodes

    encode: Callable[..., Any] = partial(ResidualCodes, norm=_scanned_norm(metric))
    if len(rows) > PROFILE_FROM and _suits_global_codes(rows, metric, profile):
        encode = partial(GlobalCodes, unit=profile().scale)
    return ProbedScan(rows, metric, cells, encode, fallback, threads)


def _suits_global_codes(rows: np.ndarray, metric: Metric, profile: Profile) -> bool:
    if not isinstance(metric.norm, Euclidean) or rows.shape[1] > _GLOBAL_UP_TO:
        return False
    return profile().spacing() >= _GLOBAL_SPACING


def _scanned_norm(metric: Metric) -> Any:
    """p = 3 and 4 have no codes, but by Hölder |v|_2 <= d**(1/2 - 1/p) |v|_p is close enough."""
    formula = metric.formula
    return (
        Euclidean() if isinstance(formula, Minkowski) and formula.norm.p in (3, 4) else metric.norm
    )

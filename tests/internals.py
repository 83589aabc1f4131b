"""All that the tests know of how a search is carried out. The rest go by its results."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from vicinal._jit import readiness
from vicinal._jit.compiler import bound
from vicinal._search import radius, segment
from vicinal._search.engines import quantised_scan
from vicinal._search.engines.bit_scan import BitScan
from vicinal._search.engines.bounded_scan import BoundedScan
from vicinal._search.engines.compiled_scan import CompiledScan
from vicinal._search.engines.inverted_index import InvertedIndex
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.engines.probed_scan import ProbedScan
from vicinal._search.engines.product_scan import ProductScan
from vicinal._search.engines.quantised_scan import (
    QuantisedScan,
    WorkLimit,
    calls,
    projection,
    reduction,
)
from vicinal._search.engines.quantised_scan import engine as quantised_engine
from vicinal._search.engines.quantised_scan.global_codes import (
    GlobalCodes,
    SelfSearchingScan,
    candidates,
)
from vicinal._search.engines.scipy_tree import ScipyTree
from vicinal._search.engines.sparse_product import SparseProduct
from vicinal._search.engines.tree import TreeEngine
from vicinal._search.engines.tree import engine as tree_engine
from vicinal._search.engines.tree.bounds import Balls
from vicinal._search.kernels.partition import building
from vicinal._search.kernels.partition.nodes import AXIS, FLAT, LEAF, START, STOP
from vicinal._search.planner import compiled, compiling, quantised, subsets, uncompiled
from vicinal._search.profile import DataProfile

COMPILED_ENGINES = {
    "kd_tree",
    "ball_tree",
    "quantised scan",
    "bit scan",
    "inverted index",
    "compiled scan",
    "product scan",
}


@contextmanager
def always_compile(index=True):
    """A context in which even the smallest search takes a compiled engine, if it has one.

    With `index=False` that is the product scan wherever it can serve. With None, the planner says.
    """
    codes_pay = compiled._codes_pay if index is None else lambda *_: index
    with (
        mock.patch.object(compiling, "LOAD_SECONDS", 0),
        mock.patch.object(compiled, "_codes_pay", codes_pay),
    ):
        yield


@contextmanager
def global_codes():
    """A context in which a Euclidean quantised scan of over 40 rows has global codes."""
    limits = {"_MOST_GLOBAL_NEIGHBOURS": float("inf"), "PROFILE_FROM": 40}
    least = "_GLOBAL_FROM", "_GLOBAL_ROWS_PER_COLUMN", "_GLOBAL_SPACING", "CROWDED"
    with (
        mock.patch.multiple(quantised, **limits, **dict.fromkeys(least, 0)),
        mock.patch.object(SelfSearchingScan, "_listed_per_neighbour", lambda _: 2),
    ):
        yield


def caps_too_low():
    """A context in which a self-search often guesses that the k-th row is nearer than it is."""
    return mock.patch.object(candidates, "_STANDARD_ERRORS", 0)


def never_compile():
    return mock.patch.object(compiling, "LOAD_SECONDS", float("inf"))


@contextmanager
def without_compiler(engine):
    """A context in which every dense search takes "scipy_tree" or "bounded_scan"."""
    chosen, slow = (
        uncompiled.Estimate(engine, 0, 0, 1e-9),
        uncompiled.Estimate("numpy_scan", 0, 1, 1),
    )
    with (
        never_compile(),
        mock.patch.multiple(uncompiled, choices=lambda *_: [chosen], full_scan=lambda *_: slow),
    ):
        yield


def copying_subsets():
    """A context in which a restricted search copies the allowed rows, however few the queries."""
    return mock.patch.multiple(subsets, _TREE_ROW=0, _TREE_COPY=0, _SCAN_VALUE=0, _SCAN_COPY=0)


def never_measuring_keys():
    """A context in which even a key of few rows is searched by an engine, and not pair by pair."""
    return mock.patch.object(subsets, "_PAIR", 1e30)


def _name_of(scorer):
    name = type(scorer).__name__
    return f"{scorer._held.dtype} product" if name == "MatrixProduct" else name


def keeping_removed_rows():
    """A context in which even a small index leaves removed rows in place."""
    return mock.patch.multiple(segment, _CHEAP_TO_COPY=0, _MOST_REMOVED=1)


def memory_limit_of(n_bytes):
    return mock.patch.object(radius, "memory_limit", lambda: n_bytes)


def radius_blocks_of(places):
    return mock.patch.object(radius, "_PLACES_PER_BLOCK", places)


@contextmanager
def watching():
    """Collect the names of the engines that search in this context, and of the paths they take."""
    seen = set()

    def spy(owner, name, describe):
        original = getattr(owner, name)

        def call(*arguments):
            result = original(*arguments)
            seen.update(path for path, taken in describe(result, *arguments).items() if taken)
            return result

        call.original = original
        return mock.patch.object(owner, name, call)

    def tree(_, engine, *arguments):
        layout = engine._layout
        return {
            "ball_tree" if isinstance(engine._bounds, Balls) else "kd_tree": True,
            f"{layout.values.dtype} tree": True,
            "flat leaves": (layout.children[:, 1] < 0).any(),
        }

    def traversal(result, *arguments):
        paths = arguments[4]
        return {
            "second try": paths.attempts.max() >= 1,
            "third try": 2 in paths.attempts,
            "pause": result == tree_engine.PAUSED,
        }

    def ranges(done, *arguments):
        inner = arguments[5]
        return {"inner limit": inner.max() > 0, "pause in a radius": done < len(inner)}

    def quantised_sweep(_, engine, context, query, output, places, part):
        return {
            "quantised scan": True,
            "dimension reduction": context.points.shape[1] < context.queries.shape[1],
            "refinement codes": getattr(engine._codes, "_refinement", None) is not None,
            "global codes": isinstance(engine._codes, GlobalCodes),
            "shared threads": part.stop - part.start < len(engine.rows),
        }

    def scan(_, engine, *arguments):
        return {"no compiler" if engine._metric.formula else "metric with no kernel": True}

    def compile_unseen(*arguments, compile_now=readiness.compile_now):
        before, is_ready = set(seen), compile_now(*arguments)
        seen.intersection_update(before)
        return is_ready

    spies = [
        mock.patch.object(readiness, "compile_now", compile_unseen),
        spy(TreeEngine, "search", tree),
        spy(TreeEngine, "_search_precisely", lambda *_: {"precise search": True}),
        spy(tree_engine, "search_ranges", ranges),
        spy(QuantisedScan, "_sweep", quantised_sweep),
        spy(quantised_engine, "sweep", lambda finished, *_: {"pause": not finished}),
        spy(quantised_engine, "hand_over", lambda *given: {"given up": len(given[-1])}),
        spy(SelfSearchingScan, "_collect", lambda *_: {"self-search": True}),
        spy(ProductScan, "search", lambda *_: {"product scan": True}),
        spy(ProbedScan, "search", lambda *_: {"probed scan": True}),
        spy(BitScan, "search", lambda *_: {"bit scan": True}),
        spy(InvertedIndex, "search", lambda *_: {"inverted index": True}),
        spy(InvertedIndex, "_scan", lambda _, *given: {"by column": len(given[3].places)}),
        spy(SparseProduct, "search", lambda *_: {"no compiler": True, "sparse_product": True}),
        spy(SparseProduct, "_all_distances", lambda _, *given: {"by column": given[-1]}),
        spy(CompiledScan, "search", lambda *_: {"compiled scan": True}),
        spy(NumpyScan, "search", scan),
        spy(ScipyTree, "search", lambda *_: {"no compiler": True, "scipy_tree": True}),
        spy(BoundedScan, "search", lambda *_: {"no compiler": True, "bounded_scan": True}),
        spy(BoundedScan, "_scan", lambda _, engine, scorer, *rest: {_name_of(scorer): True}),
        spy(subsets.Subsets, "_search_copy", lambda _, engine, name, *rest: {name[0]: True}),
        spy(subsets.Subsets, "_measure_same", lambda *_: {"measured keys": True}),
        spy(subsets.Subsets, "_search_with_key_column", lambda *_: {"key column": True}),
        spy(tree_engine, "search", traversal),
    ]

    def bind_original(kernel, *arguments):
        return bound(getattr(kernel, "original", kernel), *arguments)

    with ExitStack() as stack:
        for each in spies:
            stack.enter_context(each)
        # A single query is bound to the compiled kernel itself, which a spy cannot stand in for.
        for module in (tree_engine, calls):
            stack.enter_context(mock.patch.object(module, "bound", bind_original))
        yield seen


@contextmanager
def pausing_often():
    """A context in which new engines take each true distance to be slow, and so pause after few.

    The quantised scan hands no query on, since that would spare it the pauses.
    """
    with (
        mock.patch("vicinal._search.kernels.context.row_seconds", lambda *_: 2e-3),
        mock.patch.object(quantised_scan, "WorkLimit", lambda *_: WorkLimit(float("inf"), False)),
    ):
        yield


def without_rare_kernels():
    """A context in which new trees never find their precise search worth compiling."""
    return mock.patch("vicinal._search.planner.compiled.rare_kernel_pays", lambda *_: False)


def no_job_is_small():
    """A context in which `vicinal.spatial` gives no job to SciPy's tree."""
    return mock.patch("vicinal.spatial._points.agrees", lambda *_: False)


def dimension_reduction(rows, p):
    """The transform that would reduce these rows, under the norm with this p."""
    profile = DataProfile.of(rows)
    return (
        projection.projected(rows, profile, projection.RESIDUAL_COSTS)
        if p == 2
        else reduction.pooled(rows, profile, False)
    )


def partition_of(rows, leaf_size, threads=1):
    """The depth of the rows' partition, and the row numbers in its ordinary and flat leaves."""
    rows.flags.writeable = False
    part = building.partition(rows, rows, leaf_size, threads)
    leaves = {
        kind: [part.order[node[START] : node[STOP]] for node in part.nodes if node[AXIS] == kind]
        for kind in (LEAF, FLAT)
    }
    return part.depth(), leaves[LEAF], leaves[FLAT]


def accelerating_every_size():
    """A context in which `vicinal.accel` takes a search even where scikit-learn is as quick."""
    limits = {"FEWEST_PAIRS": 1, "FEWEST_QUERIES": 0, "ROWS_PER_QUERY": float("inf")}
    limits |= dict.fromkeys(["LARGEST_SHARE_WITHIN", "MOST_WITHIN_PER_CORNER"], float("inf"))
    return mock.patch.multiple("vicinal.accel._searcher", **limits)

"""The engines of one segment of rows, each built when it first pays."""

import os
import threading
import weakref
from collections.abc import Callable, Container, Hashable
from functools import partial
from time import perf_counter, process_time
from typing import Any

import numpy as np

from vicinal._jit import health, readiness
from vicinal._metrics import Metric
from vicinal._search.engines import Engine
from vicinal._search.engines.inner_product import InnerProduct
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.engines.precomputed import PrecomputedGraph
from vicinal._search.planner import compiled, compiling, uncompiled
from vicinal._search.planner.compiled import Plan
from vicinal._search.planner.subsets import Subsets
from vicinal._search.profile import DataProfile
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.results import Output, concatenate
from vicinal._search.storage import is_mapped

_SMALLEST_BUILD = 3e-4  # seconds that any compiled engine takes to build
# A search without kernels runs in slices of this many seconds, and may switch after each.
_FIRST_SLICE, _SLICE = 0.01, 0.5
_PROBED_FROM = 2**16  # values; fewer are as quick to search in full as by their cells
_EXERCISE_VALUES, _EXERCISE_QUERIES = 2**19, 40  # enough to run every kernel of an engine

_planners: "weakref.WeakSet[Planner]" = weakref.WeakSet()


class Planner(Engine):
    """Answers each query with the engine that will be done soonest, waits for kernels included."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self.rows, self.metric = rows, metric
        self.algorithm, self.leaf_size = algorithm, int(leaf_size)
        self._scan = NumpyScan(rows, metric)
        self._scanned = 0.0  # seconds of searches without kernels
        self._load = 0  # of all the queries so far, until an index is built
        self._engines: dict[Plan | str, Engine] = {}
        self._ready: dict[Hashable, Engine] = {}  # by the form of the query
        self._profile: DataProfile | None = None
        self._lock = threading.RLock()
        _planners.add(self)

    def engine(self, query: Query) -> Engine:
        """The engine for a query, and for any part of it."""
        if len(query.selector.cells):
            return self._for_probing(query)
        if not query.selector.reads_rows() or self.metric.is_precomputed:
            return self
        is_narrow = self.rows.shape[1] <= compiled.NARROW and self.algorithm == "auto"
        return Subsets(self, self.like, query, is_narrow or self.algorithm.endswith("tree"))

    def search(self, query: Query) -> Output:
        is_dense = isinstance(query.rows, np.ndarray)
        form = is_dense, query.rows.dtype.char, query.k is None, query.width == 0
        if (engine := self._ready.get(form)) is not None:
            return self._with_kernels(engine, query)
        if self.metric.is_precomputed and not is_dense:
            return PrecomputedGraph().search(query)
        if self.metric.formula is None:
            return self._scan.search(query)
        kind = _type_names(self.metric.formula), self.rows.dtype.str, self.algorithm, *form
        kind += (self.rows.shape[1].bit_length(),)
        self._load += compiled.load_of(query)
        scan = uncompiled.full_scan(self.rows, self.metric)
        if not is_dense:  # which NumPy cannot scan
            return self._in_slices(query, kind, form, scan._replace(call=np.inf))
        scanning = scan.seconds(query, is_built=True)
        if self._scanned + scanning > min(_SMALLEST_BUILD, compiling.LOAD_SECONDS):
            if self.metric.is_inner_product:
                return self._inner_product(query.threads).search(query)
            return self._in_slices(query, kind, form, scan)
        self._scanned += scanning
        compiling.record(kind, scanning, 1)
        return self._scan.search(query)

    def profile(self) -> DataProfile:
        if self._profile is None:
            self._profile = DataProfile.of(self.rows, self.metric.transform(self.rows))
        return self._profile

    def like(self, rows: Any) -> "Planner":
        """A planner with the same settings, for other rows."""
        return Planner(rows, self.metric, self.algorithm, self.leaf_size)

    def _for_probing(self, query: Query) -> Engine:
        """Only a kernel gains from probing few cells, so a large segment waits for it."""
        if self.rows.size < _PROBED_FROM:
            return self
        key = "probed_scan", _type_names(self.metric.formula), self.rows.dtype.str
        build = partial(
            compiled.probed_scan, self.rows, self.metric, query.selector.cells, query.threads
        )
        engine = partial(self._built, Plan("probed_scan"), build)
        is_allowed = compiling.may_pay(key, np.inf)
        if is_allowed and readiness.compile_now(key, lambda: engine().search(query.take(slice(1)))):
            return engine()
        return self

    def _inner_product(self, threads: int) -> Engine:
        planner_of = partial(Planner, algorithm=self.algorithm, leaf_size=self.leaf_size)
        build = partial(InnerProduct, self.rows, self.metric, planner_of, threads)
        return self._built("inner_product", build)

    def _in_slices(
        self, query: Query, kind: tuple, form: Hashable, scan: uncompiled.Estimate
    ) -> Output:
        """Search without kernels, until the time that the rest would take justifies them.

        Each slice is timed, which corrects its engine's estimate, and so may change the engine.
        """
        estimates = [scan, *uncompiled.choices(self.rows, self.metric, query, self.profile)]
        parts: list[Output] = []
        engines = {name: one for name, one in list(self._engines.items()) if isinstance(name, str)}
        seconds = _FIRST_SLICE
        while True:
            estimate = self._quickest(estimates, query, engines)
            name = estimate.engine
            ahead = estimate.seconds(query, name in engines)
            if (better := self._compiled(query, kind, form, ahead)) is not None:
                return concatenate([*parts, self._with_kernels(better, query)])
            start = perf_counter()
            engine = engines[name] = engines.get(name) or self._uncompiled(name, query)
            size = query.threads * int(seconds / estimate.per_query)
            if not parts and max(one.seconds(query, True) for one in estimates[1:]) > seconds:
                size = min(size, query.size // 8)  # the estimate may be far too low
            size = max(size, query.threads * estimate.batch)
            part = query if 2 * size >= query.size else query.take(slice(size))
            built, cpu = perf_counter(), process_time()
            parts.append(engine.search(part))
            end = perf_counter()
            compiling.record(kind, end - start, query.threads)
            self._scanned += end - start
            if part is query:
                return concatenate(parts)
            # The clock also counts a busy machine's pauses, and the CPU time other threads' work.
            took = min((end - built) * query.threads, max(process_time() - cpu, (end - built) / 8))
            measured = estimate._replace(per_query=took / size)
            estimates = [measured if one.engine == name else one for one in estimates]
            query, seconds = query.take(slice(size, None)), min(8 * seconds, _SLICE)

    def _quickest(
        self, estimates: list[uncompiled.Estimate], query: Query, built: Container[str]
    ) -> uncompiled.Estimate:
        """Once earlier searches have taken as long as a build would, that build counts as free."""
        return min(
            estimates,
            key=lambda one: one.seconds(query, one.engine in built or one.build < self._scanned),
        )

    def _uncompiled(self, name: str, query: Query) -> Engine:
        build = partial(uncompiled.build, name, self.rows, self.metric, query)
        # These engines hold a copy of the rows, which a memory map is meant to avoid.
        return build() if is_mapped(self.rows) else self._built(name, build)

    def _compiled(self, query: Query, kind: tuple, form: Hashable, ahead: float) -> Any:
        """The compiled engine, or None if its kernels are not worth the wait or cannot be had."""
        if not compiling.may_pay(kind, ahead):
            return None
        plan = Plan("inverted_index")
        if isinstance(query.rows, np.ndarray):
            plan = compiled.choose(self.rows, self.metric, self.algorithm, self.profile, self._load)
        key = *kind[:-1], tuple(plan)
        if not compiling.pays(key, kind, ahead):
            exercise = partial(self._exercise_for_child, plan, query)
            compiling.prepare(key, kind, ahead, query.threads, exercise)
            return None
        arguments = plan, self.rows, self.metric, self.leaf_size, self.profile, query.threads
        engine = partial(self._built, plan, partial(compiled.build, *arguments))
        if not readiness.compile_now(key, lambda: engine().exercise(_few(query))):
            return None
        if plan.is_for_few:
            return engine()
        self._ready[form] = engine()
        self._engines = {name: one for name, one in self._engines.items() if isinstance(name, Plan)}
        return self._ready[form]

    def _with_kernels(self, engine: Engine, query: Query) -> Output:
        try:
            return engine.search(query)
        except health.CompilerError as error:  # from a kernel that only rare queries need
            health.give_up(str(error))
            self._ready = {}
            return self.search(query)

    def _exercise_for_child(self, plan: Plan, query: Query) -> Callable[[], object]:
        """A small search that needs the same kernels, and that another process can run."""
        n, d = self.rows.shape
        step = 1 + n * min(d, 2048) // _EXERCISE_VALUES
        rows = self.rows[::step].copy()
        return partial(_exercise, plan, rows, self.metric, self._profile, _few(query))

    def _built(self, name: Plan | str, build: Callable[[], Engine]) -> Engine:
        with self._lock:
            if (engine := self._engines.get(name)) is None:
                engine = self._engines[name] = build()
        return engine


def _few(query: Query) -> Query:
    """A few of the queries, with no restriction and no radius to speak of."""
    rows = query.rows[np.arange(_EXERCISE_QUERIES) % query.size]
    k = query.k and 1
    return Query(
        rows, k, min(query.width, 1), None if k else np.zeros(_EXERCISE_QUERIES), EVERY_ROW, 1
    )


def _exercise(
    plan: Plan, rows: Any, metric: Metric, profile: DataProfile | None, query: Query
) -> None:
    if isinstance(rows, np.ndarray):
        rows.flags.writeable = False
    compiled.build(plan, rows, metric, 30, lambda: profile, 1).exercise(query)


def _type_names(value: Any) -> Any:
    """The names of a formula's type and its parts' types, by which Numba tells kernels apart."""
    name = type(value).__name__
    return (name, *map(_type_names, value)) if isinstance(value, tuple) else name


def _unlock() -> None:
    """A thread that was building an engine when the process forked is not there to finish."""
    for planner in _planners:
        planner._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)

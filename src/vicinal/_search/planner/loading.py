"""A segment's compiled engines, and getting the kernels that they need."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import readiness
from vicinal._metrics import Metric
from vicinal._search.built import Built
from vicinal._search.engines import Engine
from vicinal._search.planner import compiled, compiling, quantised
from vicinal._search.planner.compiled import Plan
from vicinal._search.planner.quantised import Purpose
from vicinal._search.profile import DataProfile
from vicinal._search.query import EVERY_ROW, Query

_EXERCISE_VALUES, _EXERCISE_QUERIES = 2**19, 40  # enough to run every kernel of an engine


class Kind(NamedTuple):
    """A kind of search. The time that searches take without kernels is added up by kind."""

    types: tuple  # with a `Plan`, these decide which kernels it needs
    width: int  # the columns, roughly


def kind_of(rows: Any, metric: Metric, algorithm: str, query: Query) -> Kind:
    types = _type_names(metric.formula), rows.dtype.str, algorithm, *_form_of(query)
    return Kind(types, rows.shape[1].bit_length())


class CompiledEngines:
    def __init__(
        self,
        rows: Any,
        metric: Metric,
        algorithm: str,
        leaf_size: int,
        profile: Callable[[], DataProfile],
    ) -> None:
        self._rows, self._metric, self._profile = rows, metric, profile
        self._algorithm, self._leaf_size = algorithm, leaf_size
        self._built = Built()
        self._ready: dict[Hashable, Engine] = {}
        self._load = 0  # of all the queries so far
        self._purpose: Purpose | None = None

    def ready(self, query: Query) -> Engine | None:
        """The engine that has answered such queries before, and will answer all later ones."""
        return self._ready.get(_form_of(query))

    def forget(self) -> None:
        self._ready = {}

    def expect(self, query: Query) -> None:
        """Count a query toward those that would repay a larger index."""
        self._load += compiled.load_of(query)

    def if_it_pays(self, query: Query, kind: Kind, seconds: float) -> Engine | None:
        """The engine for a query that would take `seconds` without kernels, if those pay."""
        if not compiling.may_pay(kind, seconds):
            return None
        rows, metric, plan = self._rows, self._metric, Plan("inverted_index")
        purpose = self._purpose or Purpose(query.k, query.size == rows.shape[0])
        if isinstance(query.rows, np.ndarray):
            plan = compiled.choose(
                rows, metric, self._algorithm, self._profile, self._load, purpose
            )
        key = kind.types, plan.engine, *plan.stages
        if not compiling.pays(key, kind, seconds):
            exercise = partial(self._exercise_for_child, plan, query)
            compiling.prepare(key, kind, seconds, query.threads, exercise)
            return None
        arguments = plan, rows, metric, self._leaf_size, self._profile, query.threads
        engine = partial(self._built.get, plan, partial(compiled.build, *arguments))
        if not readiness.compile_now(key, lambda: engine().exercise(_few(query))):
            return None
        if plan.engine == "quantised_scan":
            self._purpose = purpose
        if not plan.is_for_few:
            self._ready[_form_of(query)] = engine()
        return engine()

    def for_probing(self, query: Query, like: Callable[[Any], Engine]) -> Engine | None:
        """Only a kernel gains from probing few cells, so this always waits for it.

        `like` makes a planner for some rows, which takes the rare query that the codes give up.
        """
        if (probed_scan := self._ready.get("probed_scan")) is not None:
            return probed_scan
        key = "probed_scan", _type_names(self._metric.formula), self._rows.dtype.str
        rows, metric, cells = self._rows, self._metric, query.selector.cells
        stages = self._profile, like(rows), query.threads
        build = partial(quantised.probed_scan, rows, metric, cells, *stages)
        engine = partial(self._built.get, key, build)
        is_allowed = compiling.may_pay(key, np.inf)
        if is_allowed and readiness.compile_now(key, lambda: engine().search(query.take(slice(1)))):
            self._ready["probed_scan"] = engine()
            return engine()
        return None

    def _exercise_for_child(self, plan: Plan, query: Query) -> Callable[[], object]:
        """A small search that needs the same kernels, and that another process can run."""
        n, d = self._rows.shape
        rows = self._rows[:: 1 + n * min(d, 2048) // _EXERCISE_VALUES].copy()
        profile = self._profile() if any(plan.stages) else None
        return partial(_exercise, plan, rows, self._metric, profile, _few(query))


def _exercise(
    plan: Plan, rows: Any, metric: Metric, profile: DataProfile | None, query: Query
) -> None:
    def run(plan: Plan, rows: Any, profile: DataProfile | None) -> None:
        def get_profile() -> DataProfile:
            return profile or DataProfile.of(rows, metric.transform(rows))

        if isinstance(rows, np.ndarray):
            rows.flags.writeable = False
        compiled.build(plan, rows, metric, 30, get_profile, 1).exercise(query)

    if plan.stages.reduces:
        # So few rows cannot tell whether all of them will be reduced. Points on a plane always are.
        plane = np.random.default_rng(0).integers(1, 100, (1024, 2)).astype(rows.dtype)
        run(plan, plane.take(np.arange(rows.shape[1]) % 2, axis=1), None)
    run(plan._replace(stages=plan.stages._replace(reduces=False)), rows, profile)


def _few(query: Query) -> Query:
    """A few of the queries, with no restriction and no radius to speak of."""
    rows, k = query.rows[np.arange(_EXERCISE_QUERIES) % query.size], query.k and 1
    radii = None if k else np.zeros(_EXERCISE_QUERIES)
    return Query(rows, k, min(query.width, 1), radii, EVERY_ROW, 1)


def _form_of(query: Query) -> tuple:
    """The type of the queries, and the result set that they need."""
    rows = query.rows
    return isinstance(rows, np.ndarray), rows.dtype.char, query.k is None, query.width == 0


def _type_names(value: Any) -> Any:
    """The names of a formula's type and its parts' types, by which Numba tells kernels apart."""
    name = type(value).__name__
    return (name, *map(_type_names, value)) if isinstance(value, tuple) else name

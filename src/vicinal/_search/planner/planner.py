"""The way from a query to an engine."""

from functools import partial
from typing import Any

import numpy as np

from vicinal._jit import health
from vicinal._metrics import Metric
from vicinal._search.built import Built
from vicinal._search.engines import Engine
from vicinal._search.engines.inner_product import InnerProduct
from vicinal._search.engines.precomputed import PrecomputedGraph
from vicinal._search.planner import compiled
from vicinal._search.planner.loading import CompiledEngines, kind_of
from vicinal._search.planner.subsets import Subsets
from vicinal._search.planner.waiting import UncompiledEngines
from vicinal._search.profile import DataProfile
from vicinal._search.query import Query
from vicinal._search.results import Output, concatenate

_PROBED_FROM = 2**16  # values; fewer are as quick to search in full as by their cells


class Planner(Engine):
    """Answers each query on one segment's rows, with the engine that will be done soonest."""

    def __init__(self, rows: Any, metric: Metric, algorithm: str, leaf_size: int) -> None:
        self.rows, self.metric = rows, metric
        self.algorithm, self.leaf_size = algorithm, int(leaf_size)
        self._built = Built()
        profile = partial(self._built.get, "profile", partial(_profile, rows, metric))
        self._compiled = CompiledEngines(rows, metric, algorithm, self.leaf_size, profile)
        self._uncompiled = UncompiledEngines(rows, metric, profile)

    def like(self, rows: Any) -> "Planner":
        """A planner with the same settings, for other rows."""
        return Planner(rows, self.metric, self.algorithm, self.leaf_size)

    def engine(self, query: Query) -> Engine:
        """The engine for a query, and for any part of it."""
        if len(query.selector.cells):
            is_large = self.rows.size >= _PROBED_FROM
            return (is_large and self._compiled.for_probing(query, self.like)) or self
        if not query.selector.reads_rows() or self.metric.is_precomputed:
            return self
        is_narrow = self.rows.shape[1] <= compiled.NARROW and self.algorithm == "auto"
        return Subsets(self, self.like, query, is_narrow or self.algorithm.endswith("tree"))

    def search(self, query: Query) -> Output:
        if (engine := self._compiled.ready(query)) is not None:
            return self._with_kernels(engine, query)
        if self.metric.is_precomputed and not isinstance(query.rows, np.ndarray):
            return PrecomputedGraph().search(query)
        if self.metric.formula is None:
            return self._uncompiled.full_scan.search(query)
        kind = kind_of(self.rows, self.metric, self.algorithm, query)
        self._compiled.expect(query)
        if (output := self._uncompiled.search_if_tiny(query, kind)) is not None:
            return output
        if self.metric.is_inner_product:
            return self._inner_product(query.threads).search(query)

        # Search without kernels, until the time that the rest would take justifies them.
        parts: list[Output] = []
        for rest, seconds in self._uncompiled.in_slices(query, kind, parts):
            if (engine := self._compiled.if_it_pays(rest, kind, seconds)) is not None:
                if self._compiled.ready(query) is not None:
                    self._uncompiled.forget()
                parts.append(self._with_kernels(engine, rest))
                break
        return concatenate(parts)

    def _with_kernels(self, engine: Engine, query: Query) -> Output:
        try:
            return engine.search(query)
        except health.CompilerError as error:  # from a kernel that only rare queries need
            health.give_up(str(error))
            self._compiled.forget()
            return self.search(query)

    def _inner_product(self, threads: int) -> Engine:
        planner_of = partial(Planner, algorithm=self.algorithm, leaf_size=self.leaf_size)
        build = partial(InnerProduct, self.rows, self.metric, planner_of, threads)
        return self._built.get("inner_product", build)


def _profile(rows: np.ndarray, metric: Metric) -> DataProfile:
    return DataProfile.of(rows, metric.transform(rows))

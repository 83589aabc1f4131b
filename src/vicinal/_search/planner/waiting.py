"""A segment's engines that need no compiler, which search it until kernels are worth having."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from time import perf_counter, process_time
from typing import Any

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.built import Built
from vicinal._search.engines.numpy_scan import NumpyScan
from vicinal._search.planner import compiling, uncompiled
from vicinal._search.profile import DataProfile
from vicinal._search.query import Query
from vicinal._search.results import Output
from vicinal._search.storage import is_mapped

_SMALLEST_BUILD = 3e-4  # seconds that any other engine takes to build
# A long search runs in slices, which grow from the first of these seconds to the second.
_FIRST_SLICE, _LONGEST_SLICE, _GROWTH = 0.01, 0.5, 8


class UncompiledEngines:
    def __init__(self, rows: Any, metric: Metric, profile: Callable[[], DataProfile]) -> None:
        self._rows, self._metric, self._profile = rows, metric, profile
        self.full_scan = NumpyScan(rows, metric)
        self._built = Built()
        self._seconds = 0.0  # that its searches have taken
        self._timed: dict[Hashable, float] = {}  # seconds for a query, by engine and kind of query

    def forget(self) -> None:
        """Free the engines' memory."""
        self._built = Built()

    def search_if_tiny(self, query: Query, kind: Hashable) -> Output | None:
        """Scan in full, until those scans have taken as long as building anything would."""
        seconds = uncompiled.full_scan(self._rows, self._metric).seconds(query, is_built=True)
        is_tiny = self._seconds + seconds <= min(_SMALLEST_BUILD, compiling.LOAD_SECONDS)
        if not is_tiny or not isinstance(query.rows, np.ndarray):
            return None
        self._seconds += seconds
        compiling.record(kind, seconds, 1)
        return self.full_scan.search(query)

    def in_slices(
        self, query: Query, kind: Hashable, parts: list[Output]
    ) -> Iterator[tuple[Query, float]]:
        """Answer a slice of the queries at a time, and add each slice's output to `parts`.

        Before each, it yields the queries that are left and the seconds that they will take. Each
        slice is timed, which corrects its engine's estimate, and so may change the engine.
        """
        rows, metric, seconds = self._rows, self._metric, _FIRST_SLICE
        # These engines hold a copy of the rows, which a memory map is meant to avoid.
        built = Built() if is_mapped(rows) else self._built
        estimates = uncompiled.choices(rows, metric, query, self._profile)
        is_long = max(one.seconds(query, is_built=True) for one in estimates) > seconds
        if isinstance(query.rows, np.ndarray):
            estimates.append(uncompiled.full_scan(rows, metric))
        shape = query.k is None, query.width.bit_length()
        while True:
            estimates = [
                one._replace(per_query=self._timed.get((one.engine, shape), one.per_query))
                for one in estimates
            ]
            best = min(estimates, key=partial(self._cost, query, built))
            yield query, best.seconds(query, best.engine in built)

            size = query.threads * int(seconds / best.per_query)
            if is_long and not parts:
                size = min(size, query.size // _GROWTH)  # the estimate may be far too low
            size = max(size, query.threads * best.batch)
            part = query if 2 * size >= query.size else query.take(slice(size))
            start = perf_counter()
            engine = built.get(
                best.engine, partial(uncompiled.build, best.engine, rows, metric, part)
            )
            begun, cpu = perf_counter(), process_time()
            parts.append(engine.search(part))
            end = perf_counter()
            self._seconds += end - start
            compiling.record(kind, end - start, query.threads)
            if part.size >= best.batch:
                # The clock also counts a busy machine's pauses, and the CPU time other threads'
                # work. Some systems' CPU clocks are too coarse for one slice, and read 0.
                took = min((end - begun) * query.threads, process_time() - cpu or np.inf)
                self._timed[best.engine, shape] = max(took - best.call, took / 2) / part.size
            if part is query:
                return
            query, seconds = query.take(slice(size, None)), min(_GROWTH * seconds, _LONGEST_SLICE)

    def _cost(self, query: Query, built: Built, estimate: uncompiled.Estimate) -> float:
        """Once earlier searches have taken as long as a build would, that build counts as free."""
        return estimate.seconds(query, estimate.engine in built or estimate.build < self._seconds)

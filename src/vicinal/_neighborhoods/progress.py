"""A progress bar for a long search, which is cut into steps of about a second for it."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vicinal._neighborhoods.batches import Batches
from vicinal._search import Index, Nearest, Selector, Within
from vicinal._search.results import offsets_of

_STEP_SECONDS = 1.0  # long enough that a step's fixed costs do not show
_QUIET_SECONDS = 2.0  # a search that ends sooner prints nothing
_FIRST_STEP = 256  # queries
_MOST_GROWTH = 8  # from one step to the next, since later queries may be slower


def nearest(
    index: Index,
    queries: Any,
    k: int,
    threads: int,
    selector: Selector | None = None,
    radius: np.ndarray | None = None,
) -> Nearest:
    """`Index.nearest`, with a progress bar."""
    parts = [
        index.nearest(queries[step], k, threads, _some(selector, step), _at(radius, queries, step))
        for step in steps(queries.shape[0])
    ]
    return Nearest(*map(np.concatenate, zip(*parts, strict=True)))


def within(
    index: Index, queries: Any, radii: Any, threads: int, selector: Selector | None = None
) -> Within:
    """`Index.within`, with a progress bar."""
    parts = [
        index.within(queries[step], _at(radii, queries, step), threads, _some(selector, step))
        for step in steps(queries.shape[0])
    ]
    fields = ((np.diff(part.offsets), part.distances, part.rows) for part in parts)
    sizes, distances, rows = map(np.concatenate, zip(*fields, strict=True))
    return Within(offsets_of(sizes), distances, rows)


def in_batches(find: Callable[[Any], Batches], queries: Any) -> Batches:
    """`find(queries)`, with a progress bar."""
    for step in steps(queries.shape[0]):
        numbers = np.arange(step.start, step.stop)
        for places, neighbors in find(queries[step]):
            yield numbers[places], neighbors


def steps(n_queries: int) -> Iterator[slice]:
    """Yield slices that cover the queries. Each counts as done when the next is asked for."""
    from tqdm.auto import tqdm

    done, size = 0, _FIRST_STEP
    with tqdm(total=n_queries, desc="Searching", unit=" queries", delay=_QUIET_SECONDS) as bar:
        while done < n_queries:
            start, size = time.perf_counter(), min(size, n_queries - done)
            yield slice(done, done + size)
            bar.update(size)
            done += size
            growth = _STEP_SECONDS / max(time.perf_counter() - start, _STEP_SECONDS / _MOST_GROWTH)
            size = max(_FIRST_STEP, int(size * growth))


def _some(selector: Selector | None, step: slice) -> Selector | None:
    return None if selector is None else selector.for_queries(step)


def _at(radii: Any, queries: Any, step: slice) -> Any:
    """Return a step's own radii, if each query has one."""
    if np.size(radii) == 1:
        return radii
    if np.shape(radii) != queries.shape[:1]:
        raise ValueError(f"Give one radius, or one for each of the {queries.shape[0]} queries.")
    return np.asarray(radii)[step]

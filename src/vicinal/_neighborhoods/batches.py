"""Find each query's neighbours a batch at a time, so that memory stays bounded.

Each search yields `(places, neighborhoods)` pairs, where `places` picks out the batch's queries
from among all of them. A query that has no neighbours is in no batch. The queries are a 2-D array
of points, or a 1-D array of the numbers of training rows. A training row is searched without
itself and, if there are `groups`, without its whole group.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from vicinal._neighborhoods.neighborhoods import NEIGHBORS_PER_BATCH, Neighborhoods, tie_limit
from vicinal._neighborhoods.targets import Groups
from vicinal._neighborhoods.weights import Weights, check_not_negative
from vicinal._search import Index, Nearest, Selector, Within
from vicinal._search.results import offsets_of
from vicinal._search.threads import run

Places = slice | np.ndarray
Batches = Iterable[tuple[Places, Neighborhoods]]
Aggregate = Callable[[Neighborhoods], np.ndarray]  # gives an answer for each query

# Engines like many more queries at once than a batch holds. One query's neighbours are never split.
NEIGHBORS_PER_SEARCH = 1 << 21
_BATCHES_PER_THREAD = 2  # held at once while they are aggregated
# One query in this many is searched first, to see how many neighbours the others will have.
PILOT_STEP = 13
_FEWEST_PILOTED = 1000
# A search for ties is made wide enough for this fraction of the piloted queries.
_TIES_FORESEEN = 0.97


def nearest(
    index: Index, queries: Any, k: int, threads: int, groups: Groups | None = None
) -> Batches:
    """Find the `k` nearest rows."""
    if queries.ndim == 2 and queries.shape[0] * k <= NEIGHBORS_PER_BATCH:
        return [(slice(None), Neighborhoods.of_nearest(index.nearest(queries, k, threads)))]
    return _nearest_in_batches(index, queries, k, threads, groups)


def _nearest_in_batches(
    index: Index, queries: Any, k: int, threads: int, groups: Groups | None
) -> Batches:
    for search in _searches(index, queries, k):
        distances, rows = _nearest(index, queries[search], k, threads, groups)
        for batch in _runs(len(rows), NEIGHBORS_PER_BATCH // k):
            places = slice(search.start + batch.start, search.start + batch.stop)
            yield places, Neighborhoods.of_nearest(Nearest(distances[batch], rows[batch]))


def nearest_with_ties(
    index: Index, queries: Any, k: int, threads: int, groups: Groups | None = None
) -> Batches:
    """Find the `k` nearest rows, and every row as near as the last of them."""
    width = _width_for_ties(index, queries, k, threads, groups)
    for search in _searches(index, queries, width):
        asked, places = queries[search], np.arange(search.start, search.stop)
        distances, rows = _nearest(index, asked, width, threads, groups)
        radii, kept = _ties(distances, k)
        unfinished = np.flatnonzero(kept[:, -1])
        kept[unfinished] = False
        if len(unfinished) < len(rows):
            offsets = offsets_of(np.count_nonzero(kept, axis=1))
            yield from _cut(places, Within(offsets, distances[kept], rows[kept]))
        if len(unfinished):
            check_not_negative(radii[unfinished], "include_ties")
            # Any one of these may tie with every row, so each is counted first.
            rest = within(index, asked[unfinished], radii[unfinished], threads, groups, step=1)
            for among, neighbors in rest:
                yield places[unfinished[among]], neighbors


def within(
    index: Index,
    queries: Any,
    radius: Any,
    threads: int,
    groups: Groups | None = None,
    step: int = PILOT_STEP,
) -> Batches:
    """Find the rows within `radius`. A count around every `step`-th query sizes the searches."""
    n_queries = queries.shape[0]
    radii, edges = np.full(n_queries, radius), [0, n_queries]
    if n_queries > 1 and n_queries * len(index) > NEIGHBORS_PER_SEARCH:
        pilots = queries[::step]
        counts = index.count(pilots, radii[::step], threads, _other_groups(pilots, groups))
        edges = _edges(counts.repeat(step)[:n_queries], NEIGHBORS_PER_SEARCH)
    for start, stop in pairwise(edges):
        asked = queries[start:stop]
        found = index.within(asked, radii[start:stop], threads, _other_groups(asked, groups))
        yield from _cut(np.arange(start, stop), found)


def joined(batches: Batches) -> Batches:
    """Join the batches into one, in order of query."""
    parts = list(batches)
    if len(parts) == 1:
        return parts
    numbers = np.concatenate([np.r_[places] for places, _ in parts])
    fields = ((part.sizes, part.distances, part.rows) for _, part in parts)
    sizes, distances, rows = map(np.concatenate, zip(*fields, strict=True))
    queries, neighbors = numbers.argsort(), numbers.repeat(sizes).argsort(kind="stable")
    whole = Neighborhoods.of(sizes[queries], distances[neighbors], rows[neighbors])
    return [(numbers[queries], whole)]


def aggregate(
    batches: Batches,
    n_queries: int,
    functions: Sequence[Aggregate],
    weights: Weights = None,
    blank: float = 0,
    threads: int = 1,
) -> list[np.ndarray]:
    """Return each function's answers for all the queries. One with no neighbours gets `blank`."""

    def answer(batch: tuple[Places, Neighborhoods]) -> list[np.ndarray]:
        neighbors = batch[1].weighted(weights)
        return [function(neighbors) for function in functions]

    if type(batches) is list and len(batches[0][1].sizes) == n_queries:
        return answer(batches[0])
    results: list[np.ndarray] = []
    waiting = iter(batches)
    while group := list(islice(waiting, _BATCHES_PER_THREAD * threads)):
        for (places, _), parts in zip(group, run(answer, group, threads), strict=True):
            if not results:
                results = [np.full((n_queries, *p.shape[1:]), blank, p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[places] = part
    return results


def most_neighbors(index: Index, groups: Groups | None) -> int:
    """Return how many neighbours every training row has, once it and its group are left out."""
    return len(index) - (1 if groups is None else int(groups.counts.max()))


def _nearest(index: Index, queries: Any, k: int, threads: int, groups: Groups | None) -> Nearest:
    if queries.ndim == 2:
        return index.nearest(queries, k, threads)
    if groups is None and k >= len(index):
        raise ValueError(
            f"This leaves each training row out in turn, so n_neighbors={k} needs at least "
            f"{k + 1} rows, but the model has {len(index)}. Fit more rows, or lower n_neighbors."
        )
    if k > most_neighbors(index, groups):
        raise ValueError(
            f"This leaves each group out in turn, so n_neighbors={k} needs as many rows outside "
            f"the largest group, but there are {most_neighbors(index, groups)}. Fit more groups, "
            "or lower n_neighbors."
        )
    found = index.nearest(queries, k, threads, _other_groups(queries, groups))
    if groups is not None and (found.rows[:, -1] < 0).any():
        raise ValueError(
            f"Some rows of the precomputed graph have fewer than {k} neighbours outside their "
            "group. Lower n_neighbors, or build the graph with more."
        )
    return found


def _other_groups(queries: Any, groups: Groups | None) -> Selector | None:
    if groups is None or queries.ndim == 2:
        return None
    return Selector.of(different=(groups.codes, groups.codes[queries]))


def _width_for_ties(index: Index, queries: Any, k: int, threads: int, groups: Groups | None) -> int:
    """Return how many neighbours to search for, so as to see the end of most queries' ties."""
    if index.metric.is_precomputed:
        return k  # a graph may hold no more
    width = max(k, min(2 * k + 10, most_neighbors(index, groups if queries.ndim == 1 else None)))
    if queries.shape[0] < _FEWEST_PILOTED:
        return width
    _, kept = _ties(_nearest(index, queries[::PILOT_STEP], width, threads, groups).distances, k)
    return min(width, int(np.quantile(kept.sum(axis=1), _TIES_FORESEEN)) + 1)


def _ties(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each query's tie with its k-th neighbour reaches, and who is that near."""
    radii = tie_limit(distances[:, k - 1])
    return radii, distances <= radii[:, None]


def _cut(places: np.ndarray, found: Within) -> Batches:
    """Cut what was found into batches. If nothing was, there is one, which is empty."""
    offsets, distances, rows = found
    sizes = offsets[1:] - offsets[:-1]
    places, sizes = places[sizes > 0], sizes[sizes > 0]
    done = 0
    for start, stop in pairwise(_edges(sizes, NEIGHBORS_PER_BATCH)):
        some = slice(done, done + sizes[start:stop].sum())
        yield places[start:stop], Neighborhoods.of(sizes[start:stop], distances[some], rows[some])
        done = some.stop


def _edges(sizes: np.ndarray, most: int) -> list[int]:
    """Return where to cut queries of these `sizes`, into runs of about `most` neighbours."""
    runs = sizes.cumsum() // most
    return [0, *((runs[1:] != runs[:-1]).nonzero()[0] + 1).tolist(), len(sizes)]


def _searches(index: Index, queries: Any, k: int) -> Iterator[slice]:
    count = queries.shape[0]
    at_once = queries.ndim == 1 and count == len(index) and index.gains_from_self_search(k)
    return _runs(count, count if at_once else NEIGHBORS_PER_SEARCH // k)


def _runs(count: int, length: int) -> Iterator[slice]:
    length = max(1, length)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))

"""Who votes on each query, found a batch at a time so that memory stays bounded.

Each search gives `(places, ballot)` pairs, where `places` picks out the ballot's queries from among
all of them. A query that has no voters is on no ballot. The queries are a 2-D array of points, or a
1-D array of the numbers of training rows, none of which votes on itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from vicinal._estimators.targets import Labels
from vicinal._estimators.voting import (
    VOTES_PER_BALLOT,
    Ballot,
    Weights,
    check_not_negative,
    tie_limit,
)
from vicinal._search import Corpus, Nearest, Within
from vicinal._search.results import offsets_of, owners, unfilled, without_self, without_self_within

Places = slice | np.ndarray
Ballots = Iterable[tuple[Places, Ballot]]
Counter = Callable[[Ballot], np.ndarray]  # gives an answer for each query

# Engines like many more queries at once than a ballot holds. One query's votes are never split.
VOTES_PER_SEARCH = 1 << 21
# One query in this many is searched first, to see how many voters the others will have.
PILOT_STEP = 13
_FEWEST_PILOTED = 1000


def nearest(
    corpus: Corpus, queries: Any, k: int, threads: int, groups: Labels | None = None
) -> Ballots:
    """The `k` nearest rows vote."""
    if queries.ndim == 2 and queries.shape[0] * k <= VOTES_PER_BALLOT:
        return [(slice(None), Ballot.of_nearest(corpus.nearest(queries, k, threads)))]
    return _nearest_in_batches(corpus, queries, k, threads, groups)


def _nearest_in_batches(
    corpus: Corpus, queries: Any, k: int, threads: int, groups: Labels | None
) -> Ballots:
    for batch in _runs(queries.shape[0], VOTES_PER_SEARCH // k):
        distances, rows = _nearest(corpus, queries[batch], k, threads, groups)
        for some in _runs(len(rows), VOTES_PER_BALLOT // k):
            places = slice(batch.start + some.start, batch.start + some.stop)
            yield places, Ballot.of_nearest(Nearest(distances[some], rows[some]))


def nearest_with_ties(
    corpus: Corpus, queries: Any, k: int, threads: int, groups: Labels | None = None
) -> Ballots:
    """The `k` nearest rows vote, and so does every row as near as the last of them."""
    width = _width_for_ties(corpus, queries, k, threads, groups)
    for batch in _runs(queries.shape[0], VOTES_PER_SEARCH // width):
        asked, places = queries[batch], np.arange(batch.start, batch.stop)
        distances, rows = _nearest(corpus, asked, width, threads, groups)
        radii, voting = _ties(distances, k)
        unfinished = np.flatnonzero(voting[:, -1])
        voting[unfinished] = False
        if len(unfinished) < len(rows):
            offsets = offsets_of(np.count_nonzero(voting, axis=1))
            yield from _ballots(places, Within(offsets, distances[voting], rows[voting]))
        if len(unfinished):
            check_not_negative(radii[unfinished], "include_ties")
            # Any one of these may tie with every row, so each is counted.
            ballots = within(corpus, asked[unfinished], radii[unfinished], threads, groups, step=1)
            for among, ballot in ballots:
                yield places[unfinished[among]], ballot


def within(
    corpus: Corpus,
    queries: Any,
    radius: Any,
    threads: int,
    groups: Labels | None = None,
    step: int = PILOT_STEP,
) -> Ballots:
    """The rows within `radius` vote. A count around every `step`-th query sizes the batches."""
    n_queries = queries.shape[0]
    radii, edges = np.full(n_queries, radius), [0, n_queries]
    if n_queries > 1 and n_queries * len(corpus) > VOTES_PER_SEARCH:
        counts = corpus.count(_points(corpus, queries[::step]), radii[::step], threads)
        edges = _edges(counts.repeat(step)[:n_queries], VOTES_PER_SEARCH)
    for start, stop in pairwise(edges):
        asked = queries[start:stop]
        found = corpus.within(_points(corpus, asked), radii[start:stop], threads)
        if asked.ndim == 1:
            found = without_self_within(found, asked)
            if groups is not None:
                query = owners(found.offsets)
                keep = groups.codes[found.rows] != groups.codes[asked][query]
                offsets = offsets_of(np.bincount(query[keep], minlength=len(asked)))
                found = Within(offsets, found.distances[keep], found.rows[keep])
        yield from _ballots(np.arange(start, stop), found)


def whole(ballots: Ballots) -> Ballots:
    """Join the ballots into one, in order of query, for a function that must see them all."""
    parts = list(ballots)
    if len(parts) == 1:
        return parts
    numbers = np.concatenate([np.r_[places] for places, _ in parts])
    sizes, distances, rows = (
        np.concatenate([getattr(ballot, name) for _, ballot in parts])
        for name in ("sizes", "distances", "rows")
    )
    order, votes = numbers.argsort(), numbers.repeat(sizes).argsort(kind="stable")
    return [(numbers[order], Ballot.of(sizes[order], distances[votes], rows[votes]))]


def most_neighbors(corpus: Corpus, groups: Labels | None) -> int:
    """Return how many neighbours every training row has, once it and its group are left out."""
    return len(corpus) - (1 if groups is None else int(groups.counts.max()))


def poll(
    ballots: Ballots,
    n_queries: int,
    counters: Sequence[Counter],
    weights: Weights = None,
    blank: float = 0,
) -> list[np.ndarray]:
    """Return what each counter makes of the weighed ballots. A query on none gets `blank`."""
    results: list[np.ndarray] = []
    for places, ballot in ballots:
        ballot = ballot.weighed(weights)
        parts = [counter(ballot) for counter in counters]
        if len(ballot.sizes) == n_queries:
            return parts
        results = results or [np.full((n_queries, *p.shape[1:]), blank, p.dtype) for p in parts]
        for result, part in zip(results, parts, strict=True):
            result[places] = part
    return results


def _nearest(corpus: Corpus, queries: Any, k: int, threads: int, groups: Labels | None) -> Nearest:
    if queries.ndim == 2:
        return corpus.nearest(queries, k, threads)
    if groups is not None:
        return _nearest_in_other_groups(corpus, queries, k, threads, groups)
    if k >= len(corpus):
        raise ValueError(
            f"This leaves each training row out in turn, so n_neighbors={k} needs at least "
            f"{k + 1} rows, but the model has {len(corpus)}. Fit more rows, or lower n_neighbors."
        )
    return without_self(corpus.nearest(_points(corpus, queries), k + 1, threads), queries)


def _nearest_in_other_groups(
    corpus: Corpus, own_rows: np.ndarray, k: int, threads: int, groups: Labels
) -> Nearest:
    """Search past each row's own group, together for the rows whose groups are of like size."""
    if k > most_neighbors(corpus, groups):
        raise ValueError(
            f"This leaves each group out in turn, so n_neighbors={k} needs as many rows outside "
            f"the largest group, but there are {most_neighbors(corpus, groups)}. Fit more "
            "groups, or lower n_neighbors."
        )
    result, keys = unfilled(len(own_rows), k), groups.codes
    widths = np.minimum(k + 2 ** np.ceil(np.log2(groups.counts[keys[own_rows]])), len(corpus))
    for width in np.unique(widths).astype(int).tolist():
        alike = np.flatnonzero(widths == width)
        for batch in _runs(len(alike), VOTES_PER_SEARCH // width):
            places = alike[batch]
            distances, rows = corpus.nearest(corpus.take(own_rows[places]), width, threads)
            keep = keys[rows] != keys[own_rows[places], None]
            keep &= keep.cumsum(axis=1) <= k
            result.distances[places] = distances[keep].reshape(-1, k)
            result.rows[places] = rows[keep].reshape(-1, k)
    return result


def _points(corpus: Corpus, queries: Any) -> Any:
    if queries.ndim == 2:
        return queries
    if (np.diff(queries) == 1).all():
        return corpus.rows[queries[0] : queries[-1] + 1]  # no copy, which a memory map needs
    return corpus.take(queries)


def _width_for_ties(
    corpus: Corpus, queries: Any, k: int, threads: int, groups: Labels | None
) -> int:
    """Return how many neighbours to search for, so as to see the end of most queries' ties."""
    if corpus.metric.name == "precomputed":
        return k  # a graph may hold no more
    width = max(k, min(2 * k + 10, most_neighbors(corpus, groups if queries.ndim == 1 else None)))
    if queries.shape[0] < _FEWEST_PILOTED:
        return width
    _, voting = _ties(_nearest(corpus, queries[::PILOT_STEP], width, threads, groups).distances, k)
    return min(width, int(np.quantile(voting.sum(axis=1), 0.97)) + 1)


def _ties(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each query's tie with its k-th neighbour reaches, and who is that near."""
    radii = tie_limit(distances[:, k - 1])
    return radii, distances <= radii[:, None]


def _ballots(places: np.ndarray, found: Within) -> Ballots:
    """Cut what was found into ballots. If nothing was, there is one, which is empty."""
    offsets, distances, rows = found
    sizes = offsets[1:] - offsets[:-1]
    places, sizes = places[sizes > 0], sizes[sizes > 0]
    done = 0
    for start, stop in pairwise(_edges(sizes, VOTES_PER_BALLOT)):
        votes = slice(done, done + sizes[start:stop].sum())
        yield places[start:stop], Ballot.of(sizes[start:stop], distances[votes], rows[votes])
        done = votes.stop


def _edges(sizes: np.ndarray, most: int) -> list[int]:
    """Return where to cut queries of these `sizes`, into runs of about `most` votes."""
    runs = sizes.cumsum() // most
    return [0, *((runs[1:] != runs[:-1]).nonzero()[0] + 1).tolist(), len(sizes)]


def _runs(count: int, length: int) -> Iterator[slice]:
    length = max(1, length)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))

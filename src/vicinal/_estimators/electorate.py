"""Who votes on each query, found a batch at a time so that memory stays bounded.

Each function gives `(places, ballot)` pairs, where `places` picks out the ballot's queries from
among all of them. A query that has no voters is on no ballot. `queries=None` means each training
row, without itself.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from vicinal._estimators.voting import TIE_TOLERANCE, Ballot
from vicinal._search import Corpus, Within
from vicinal._search.results import offsets_of, without_self_within

Ballots = Iterable[tuple[slice | np.ndarray, Ballot]]

EVERY_QUERY = slice(None)
VOTES_PER_BALLOT = 1 << 20  # exceeded by one query's votes at most


def count_queries(corpus: Corpus, queries: Any) -> int:
    return len(corpus) if queries is None else queries.shape[0]


def nearest(corpus: Corpus, queries: Any, k: int, threads: int) -> Ballots:
    """The `k` nearest rows vote."""
    return [(EVERY_QUERY, Ballot.of_nearest(corpus.nearest(queries, k, threads)))]


def nearest_with_ties(corpus: Corpus, queries: Any, k: int, threads: int) -> Ballots:
    """The `k` nearest rows vote, and so does every row as near as the last of them."""
    # A somewhat wider search sees the end of most ties. A precomputed graph may hold only k.
    spare = 0 if corpus.metric.name == "precomputed" else k + 10
    width = max(k, min(k + spare, len(corpus) - (queries is None)))
    distances, rows = corpus.nearest(queries, width, threads)
    radii = distances[:, k - 1] * (1 + TIE_TOLERANCE)
    voting = distances <= radii[:, None]
    unfinished = np.flatnonzero(voting[:, -1])
    voting[unfinished] = False
    offsets = offsets_of(voting.sum(axis=1))
    yield _ballot(np.arange(len(radii)), Within(offsets, distances[voting], rows[voting]))
    if len(unfinished):
        yield from _within(corpus, queries, unfinished, radii[unfinished], threads)


def within(corpus: Corpus, queries: Any, radius: Any, threads: int) -> Ballots:
    """The rows within `radius` vote."""
    places = np.arange(count_queries(corpus, queries))
    return _within(corpus, queries, places, np.broadcast_to(radius, places.shape), threads)


def _within(
    corpus: Corpus, queries: Any, places: np.ndarray, radii: np.ndarray, threads: int
) -> Ballots:
    """Search around the queries at `places`, after counting to see how many fit on a ballot."""
    points = corpus.take(places) if queries is None else queries[places]
    edges = [0, len(places)]
    if len(places) > 1 and len(places) * len(corpus) > VOTES_PER_BALLOT:
        batches = corpus.count(points, radii, threads).cumsum() // VOTES_PER_BALLOT
        edges[1:1] = np.flatnonzero(np.diff(batches)) + 1
    for start, stop in pairwise(edges):
        found = corpus.within(points[start:stop], radii[start:stop], threads)
        if queries is None:
            found = without_self_within(found, places[start:stop])
        yield _ballot(places[start:stop], found)


def _ballot(places: np.ndarray, found: Within) -> tuple[np.ndarray, Ballot]:
    return places[np.diff(found.offsets) > 0], Ballot.of_within(found)

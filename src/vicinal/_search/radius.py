"""Radius searches, whose size is not known beforehand.

Engines fill a fixed number of places for each query and report how many they needed. A sample of
the queries sets that width, and the few that overflow it are asked again.
"""

from collections.abc import Callable

import numpy as np

from vicinal._search.query import Query
from vicinal._search.resources import memory_limit
from vicinal._search.results import Output, Within, offsets_of

_SAMPLE = 128
_FIRST_WIDTH = 64
_PLACES_PER_BLOCK = 2**21
_BYTES_PER_NEIGHBOUR = 16
# A result is held twice while its blocks are joined, and its user needs room to work.
_SHARE_OF_MEMORY = 1 / 3


Search = Callable[[Query], Output]


def gather(search: Search, query: Query, held: int) -> Within:
    """List the rows within each radius, given that `held` neighbours are in memory already."""
    width = _FIRST_WIDTH
    if query.size > 4 * _SAMPLE:
        sample = np.random.default_rng(0).choice(query.size, _SAMPLE, replace=False)
        # A width of 0 would load another kernel, the one that only counts.
        counts = np.sort(search(query.take(sample)._replace(width=1)).counts)
        # One freak among the sampled queries must not speak for all the others.
        _check_fits(held + int(counts[:-1].mean() * query.size))
        width = int(1.25 * counts[-_SAMPLE // 16]) + 4
    counts, distances, rows = _in_blocks(search, query._replace(width=width), held)
    return Within(offsets_of(counts), distances, rows)


def _in_blocks(search: Search, query: Query, held: int) -> tuple[np.ndarray, ...]:
    width = query.width
    step = max(query.threads, _PLACES_PER_BLOCK // width)
    parts = []
    for start in range(0, query.size, step):
        block = query if query.size <= step else query.take(slice(start, start + step))
        distances, rows, counts = search(block)
        needed = held + int(counts.sum())
        _check_fits(needed)
        fits = counts <= width
        listed = np.arange(width, dtype=np.int32) < (counts * fits).astype(np.int32)[:, None]
        rows = rows[listed]
        distances = distances[listed] if query.measures else np.zeros(len(rows))
        if not fits.all():
            # Twice the median settles most of the rest, and pads none by more than it must.
            wider = int(min(2 * np.median(counts[~fits]), counts.max()))
            again = block.take(~fits)._replace(width=wider)
            _, more_distances, more_rows = _in_blocks(search, again, held)
            early = np.repeat(fits, counts)
            rows = _interleave(early, rows, more_rows)
            distances = (
                _interleave(early, distances, more_distances)
                if query.measures
                else np.zeros(len(rows))
            )
        parts.append((counts, distances, rows))
        held = needed
    if len(parts) == 1:
        return parts[0]
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


def _interleave(from_first: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = np.empty(len(from_first), dtype=first.dtype)
    both[from_first] = first
    both[~from_first] = second
    return both


def _check_fits(n_neighbours: int) -> None:
    size = n_neighbours * _BYTES_PER_NEIGHBOUR
    if size > _SHARE_OF_MEMORY * memory_limit():
        raise MemoryError(
            f"This radius search would return about {n_neighbours:,} neighbours "
            f"({size / 1e9:,.1f} GB), too many for {memory_limit() / 1e9:,.1f} GB of memory. "
            "Use a smaller radius, pass fewer queries at a time, ask for the k nearest, or only "
            "count them with KDTree.query_radius(count_only=True)."
        )

"""Counting or weighing the pairs of two sets of points, within each of several radii."""

import numpy as np

from vicinal._search import thread_count
from vicinal.spatial._points import Points

_SAMPLE = 256  # queries that show how many pairs there are
_LISTED_PER_COUNT = 3  # rows that a query can list in the time that it takes to count them once


def pairs_within(
    these: Points, others: Points, radii: np.ndarray, p: float, weights: tuple
) -> np.ndarray:
    """The total weight of the pairs within each radius. The radii ascend."""
    is_plain = weights[0] is None and weights[1] is None
    if not (len(radii) and len(these.rows) and len(others.rows)):
        return np.zeros(len(radii), np.intp if is_plain else np.float64)
    checked, other = these.for_pairs(p), others.for_pairs(p)
    if is_plain and checked and other and (totals := checked.count(other, radii, p)) is not None:
        return totals

    # The smallest radii share one listing of their pairs. Each larger one is counted by itself.
    queries, threads, n_listed = others.rows, thread_count(None), len(radii)
    if weights[0] is None:
        sample = queries[:: 1 + len(queries) // _SAMPLE]
        while n_listed > 2:
            if these.count(sample, radii[n_listed - 1], p, 1).mean() < _LISTED_PER_COUNT * n_listed:
                break
            n_listed -= 1
        n_listed *= n_listed > 2
    totals = np.zeros(len(radii), np.intp if is_plain else np.float64)
    if n_listed and radii[n_listed - 1] >= 0:
        reach = np.full(len(queries), radii[n_listed - 1])
        for pairs in these.space(p).pairs_in_blocks(queries, reach, threads):
            if is_plain:
                pairs.distances.sort()
                totals[:n_listed] += pairs.distances.searchsorted(radii[:n_listed], "right")
            else:
                ends = zip(weights, (pairs.rows, pairs.queries), strict=True)
                products = np.prod([each[end] for each, end in ends if each is not None], axis=0)
                bins = np.bincount(radii.searchsorted(pairs.distances), products, n_listed)
                totals[:n_listed] += bins.cumsum()
    for place in range(n_listed, len(radii)):
        counts = these.count(queries, radii[place], p, threads)
        totals[place] = counts.sum() if is_plain else (counts * weights[1]).sum()
    return totals

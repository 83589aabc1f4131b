"""The values that the nearest rows give to missing ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._metrics import resolve_metric
from vicinal._neighborhoods.weights import inverse_distances
from vicinal._search import storage
from vicinal._search.copies import copies
from vicinal._search.donors import Donors, NanEuclideanTables, Table
from vicinal._search.threads import pieces, run

# Donors held at once by one thread, which limits a block of queries where k is large.
_MOST_DONORS = 2**20
# This many queries that lack the same columns repay preparing the rows for just those columns.
_COMMON_PATTERN = 64


def imputed_values(
    rows: np.ndarray,
    queries: np.ndarray,
    k: int,
    weights: Any,
    distances: Callable[[np.ndarray, np.ndarray], np.ndarray] | None,
    threads: int,
) -> np.ndarray:
    """Return a value for each NaN of the queries in turn, but for columns that no row has.

    `distances` maps rows and queries to a table of shape (queries, rows), in place of
    ``nan_euclidean``.
    """
    metric, present = resolve_metric("nan_euclidean", None, None, rows), ~np.isnan(rows)
    wanted = np.isnan(queries) & present.any(axis=0)
    incomplete = np.flatnonzero(wanted.any(axis=1))
    if not len(incomplete):
        return np.empty(0)
    queries, wanted = storage.borrow(queries[incomplete], metric, threads), wanted[incomplete]
    means = rows.sum(axis=0, dtype=np.float64, where=present) / np.maximum(present.sum(axis=0), 1)

    # Equal rows tie, and the first k of them win. Equal queries get equal values.
    k = min(k, len(rows))
    if not (kept := copies(rows)[1] < k).all():
        rows, present = rows[kept], present[kept]
    originals = copies(queries)[0]
    asked = np.flatnonzero(originals == np.arange(len(queries)))

    donors = Donors(present, k)
    if distances is None:
        table_of = NanEuclideanTables(rows, metric, queries).table
    else:

        def table_of(queries: np.ndarray) -> Table:
            return Table.of_distances(distances(rows, queries))

    firsts = np.append(0, wanted.sum(axis=1).cumsum())
    filled = np.empty(firsts[-1])

    def fill(numbers: np.ndarray) -> None:
        owners, columns = wanted[numbers].nonzero()
        found = donors.search(table_of(queries[numbers]), owners, columns)
        values = np.where(found.rows >= 0, rows[found.rows, columns[:, None]], 0)
        shares = _weights(found.distances, weights)
        totals = shares.sum(axis=1)
        filled[_places(firsts, numbers)] = np.divide(
            (shares * values).sum(axis=1), totals, out=means[columns], where=totals != 0
        )

    size = min(donors.block_size, _MOST_DONORS // (k * int(np.diff(firsts).max())))
    threads = 1 if distances or callable(weights) else threads
    blocks = [
        group[block]
        for group in _by_pattern(asked, wanted[asked])
        for block in pieces(len(group), size, threads, smallest=min(size, 64))
    ]
    run(fill, blocks, threads)
    return filled[_places(firsts, originals)]


def _by_pattern(numbers: np.ndarray, missing: np.ndarray) -> list[np.ndarray]:
    """Group the queries that lack the same columns, where they are many; the rest go together."""
    patterns = copies(np.packbits(missing, axis=1))[0]
    patterns[np.bincount(patterns)[patterns] < _COMMON_PATTERN] = -1
    order = patterns.argsort(kind="stable")
    return np.split(numbers[order], np.flatnonzero(np.diff(patterns[order])) + 1)


def _places(firsts: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Where these queries' values lie in a flat array, in which each query's begin at `firsts`."""
    sizes = firsts[queries + 1] - firsts[queries]
    return np.arange(sizes.sum()) + np.repeat(firsts[queries + 1] - sizes.cumsum(), sizes)


def _weights(distances: np.ndarray, weights: Any) -> np.ndarray:
    """The weight of each donor, which is 0 in a place left empty."""
    is_donor = np.isfinite(distances)
    if callable(weights):
        shares = np.zeros(distances.shape)
        # The function sees real distances only, so values with fewer donors go separately.
        counts = is_donor.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            given = weights(distances[counts == count, :count])
            shares[counts == count, :count] = 1 if given is None else given
        return np.where(np.isnan(shares), 0, shares)
    if weights != "distance":
        return is_donor.astype(np.float64)
    n_values, k = distances.shape
    inverses = inverse_distances(np.full(n_values, k), np.arange(n_values) * k, distances.ravel())
    return inverses.reshape(n_values, k) * is_donor

"""A slow, obvious full scan, sharing no code with the package, to hold every search to.

Euclidean, Manhattan, Chebyshev and cosine distances are summed column by column in float64, as
the contract says, so they must match bit for bit. The others are SciPy's, and match to rounding.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances


def distances(rows, queries, metric="euclidean", **params):
    """Every distance, as an array of shape (queries, rows)."""
    rows, queries = _dense(rows), _dense(queries)
    pairs = [(r[None, :], q[:, None]) for r, q in zip(rows.T, queries.T, strict=True)]
    if metric == "euclidean":
        return np.sqrt(sum((r - q) * (r - q) for r, q in pairs))
    if metric == "manhattan":
        return sum(abs(r - q) for r, q in pairs)
    if metric == "cosine":
        row_squares, query_squares = sum(r * r for r, _ in pairs), sum(q * q for _, q in pairs)
        with np.errstate(invalid="ignore"):
            cosines = sum(r * q for r, q in pairs) / np.sqrt(row_squares * query_squares)
        both_zero = (row_squares == 0) & (query_squares == 0)
        return np.clip(1 - np.where(np.isnan(cosines), both_zero, cosines), 0, 2)
    if metric == "haversine":
        return haversine_distances(queries, rows)
    return cdist(queries, rows, metric, **params)


def nearest(rows, queries, k, metric="euclidean", **params):
    """(distances, rows) of the k nearest; ``queries=None`` is each row without itself."""
    return nearest_in(_table(rows, queries, metric, params), k)


def within(rows, queries, radii, metric="euclidean", **params):
    """(distances, rows), each a list with an array per query, of the rows within each radius."""
    return within_in(_table(rows, queries, metric, params), radii)


def nearest_in(table, k):
    """The k least of each row of a table of distances, ties going to the lower row number."""
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def within_in(table, radii):
    """The entries of each row of a table of distances that are at most its radius, in order."""
    ordered, order = nearest_in(table, table.shape[1])
    inside = ordered <= np.reshape(radii, (-1, 1))
    return (
        [line[keep] for line, keep in zip(ordered, inside, strict=True)],
        [line[keep] for line, keep in zip(order, inside, strict=True)],
    )


def _table(rows, queries, metric, params):
    table = distances(rows, rows if queries is None else queries, metric, **params)
    if queries is None:
        np.fill_diagonal(table, np.nan)  # sorts last, and is within no radius
    return table


def _dense(rows):
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)

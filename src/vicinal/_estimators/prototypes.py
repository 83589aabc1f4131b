"""A few rows that stand for many: enough to classify by, or the most typical of each class."""

import heapq
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal._estimators.classification import KNeighborsClassifier
from vicinal._estimators.validation import check_k
from vicinal._neighborhoods import Neighborhoods
from vicinal._neighborhoods.aggregation import Plurality
from vicinal._neighborhoods.targets import Labels
from vicinal._neighborhoods.weights import check_true_distance
from vicinal._search import Index, Nearest, merge, thread_count

# `typical` compares every pair of a class's rows, so it samples a class larger than this.
MOST_COMPARED = 1000


def condense(
    X: Any,
    y: ArrayLike,
    n_neighbors: int = 1,
    *,
    metric: str | Callable[..., float] = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Return the row numbers of a small subset that classifies the other rows correctly.

    This is Hart's condensed nearest neighbour rule. The rows that stay are mostly those near a
    border between classes, so noisy labels and overlapping classes shrink little. Where copies
    of a row have different labels, the earliest decide, as they do with all the rows.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
    n_neighbors : int, default=1
        The k of the `KNeighborsClassifier` that will be fitted on the subset.
    metric, p, metric_params, n_jobs
        How to search: see `NearestNeighbors`.

    Returns
    -------
    ndarray of int
        Ascending, with a row of every class.

    Examples
    --------
    >>> from vicinal import condense
    >>> condense([[0], [1], [2], [7], [8], [9]], ["a", "a", "a", "b", "b", "b"])
    array([1, 4])
    """
    k, threads = check_k(n_neighbors), thread_count(n_jobs)
    index, labels = _labelled(X, y, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    if k > len(index):
        raise ValueError(f"n_neighbors={k} is more than the {len(index)} rows of X.")
    codes, numbers = labels.codes, np.arange(len(index))
    plurality = Plurality(codes, len(labels.classes), None, "first")
    seeds = _quantile_of_each(codes, numbers, 0.5)
    added = np.union1d(seeds, np.arange(k if len(seeds) < k else 0))
    kept = np.zeros(len(index), dtype=bool)
    found = _nearest_among(index, added, k, threads)
    while True:
        kept[added] = True
        chosen = plurality.predict(Neighborhoods.of_nearest(found))
        # A row that k earlier copies already crowd out would never get to vote.
        useful = (found.distances[:, -1] > 0) | (numbers < found.rows[:, -1])
        wrong = np.flatnonzero((chosen != codes) & useful & ~kept)
        if not len(wrong):
            return np.flatnonzero(kept)
        # Of the rows that one kept row misleads, add one. The nearest would mend the most, but can
        # take a round for every row; one a quarter of the way out splits them, so rounds are few.
        misleading, distances = found.rows[wrong, 0], found.distances[wrong, 0]
        added = np.sort(wrong[_quantile_of_each(misleading, distances, 0.25)])
        new = _nearest_among(index, added, k, threads)
        gain = np.flatnonzero(new.distances[:, 0] <= found.distances[:, -1])
        parts = [Nearest(distances[gain], rows[gain]) for distances, rows in (found, new)]
        found.distances[gain], found.rows[gain] = merge(parts, k)


def typical(
    X: Any,
    y: ArrayLike,
    n: int = 1,
    *,
    metric: str | Callable[..., float] = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> dict[Any, np.ndarray]:
    """Return the row numbers of each class's most representative rows.

    The first is the class's medoid: the row with the least total distance to the rest. Each
    later one most reduces the total distance to the nearest row chosen, so that together they
    show the class's variety. A class of over 1,000 rows is judged on a fixed sample of 1,000.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
    n : int, default=1
        How many rows of each class, up to 1,000. A smaller class gives all that it has.
    metric, p, metric_params, n_jobs
        How to search: see `NearestNeighbors`.

    Returns
    -------
    dict
        For each label, an array of row numbers, the most representative first.

    Examples
    --------
    >>> from vicinal import typical
    >>> typical([[0], [1], [5], [7], [8], [9]], ["a", "a", "a", "b", "b", "b"])
    {'a': array([1]), 'b': array([4])}
    """
    if not (isinstance(n, Integral) and 1 <= n <= MOST_COMPARED):
        raise ValueError(f"n must be a whole number from 1 to {MOST_COMPARED}; got {n!r}.")
    threads = thread_count(n_jobs)
    index, labels = _labelled(X, y, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    classes = np.split(labels.codes.argsort(kind="stable"), labels.counts.cumsum()[:-1])
    chosen = {}
    for label, members in zip(labels.classes.tolist(), classes, strict=True):
        sample = np.sort(np.random.default_rng(0).permutation(members)[:MOST_COMPARED])
        part, rows = _restricted(index, sample, index.take(sample))
        found = part.nearest(rows, len(sample), threads)
        distances = np.empty(found.rows.shape)
        np.put_along_axis(distances, found.rows, found.distances, axis=1)
        chosen[label] = sample[_medoids(distances, n)]
    return chosen


def _labelled(X: Any, y: ArrayLike, **search: Any) -> tuple[Index, Labels]:
    """Check and hold the rows and labels, as a classifier does."""
    state = KNeighborsClassifier(**search).fit(X, y)._fitted()
    check_true_distance(state.index.metric, "Choosing prototypes")
    if state.outputs_2d:
        raise ValueError(f"y must have one label a row, but has {len(state.outputs)} columns.")
    return state.index, state.outputs[0]


def _restricted(index: Index, members: np.ndarray, queries: Any) -> tuple[Index, Any]:
    """Return an index of only the rows `members`, and `queries` as it takes them."""
    rows = index.take(members)
    if index.metric.is_precomputed:
        rows, queries = rows[:, members], queries[:, members]
    return Index.of(rows, index.metric), queries


def _nearest_among(index: Index, members: np.ndarray, k: int, threads: int) -> Nearest:
    """Find every row's `k` nearest of the rows `members`, which ascend, or all if fewer."""
    part, queries = _restricted(index, members, index.rows)
    distances, rows = part.nearest(queries, min(k, len(members)), threads)
    return Nearest(distances, members[rows])


def _quantile_of_each(groups: np.ndarray, values: np.ndarray, share: float) -> np.ndarray:
    """Return the place of the value that is `share` of the way through each group's."""
    order = np.lexsort((values, groups))
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return order[starts + (sizes * share).astype(np.intp)]


def _medoids(distances: np.ndarray, n: int) -> list[int]:
    """Choose `n` rows greedily, each to lower the total distance to the nearest chosen one.

    A row's gain only falls as others are chosen, so an old figure for it is an upper bound, and
    only the rows that come to the top of the heap need a new one.
    """
    distances = np.minimum(distances, np.finfo(float).max / len(distances))  # some may be infinite
    chosen = [int(distances.sum(axis=1).argmin())]
    if n == 1:
        return chosen
    nearest = distances[chosen[0]]
    gains = np.maximum(nearest - distances, 0).sum(axis=1).tolist()
    heap = sorted((-gain, row) for row, gain in enumerate(gains) if row != chosen[0])
    while heap and len(chosen) < n:
        _, row = heapq.heappop(heap)
        entry = (-np.maximum(nearest - distances[row], 0).sum(), row)
        if heap and heap[0] < entry:
            heapq.heappush(heap, entry)
        else:
            chosen.append(row)
            nearest = np.minimum(nearest, distances[row])
    return chosen

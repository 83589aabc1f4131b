"""The searches as estimator methods, and `NearestNeighbors`, which has nothing else."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from vicinal._estimators import parameters
from vicinal._estimators.adjacency import adjacency, check_mode, ragged
from vicinal._estimators.base import NeighborsBase
from vicinal._estimators.restrictions import KeyPair, check_max_distance, selector_of
from vicinal._estimators.updating import UpdateMixin
from vicinal._estimators.validation import check_k
from vicinal._neighborhoods import conformal, progress
from vicinal._search import Index, Nearest, Selector, Within, thread_count
from vicinal._state import public

_MEASURED_QUERIES = 1000  # at k=10, these fix a recall of 0.99 to about 0.001


class KNeighborsMixin(NeighborsBase):
    """Searches for the k nearest rows."""

    n_neighbors: Any

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        among: ArrayLike | None = None,
        same: KeyPair | None = None,
        different: KeyPair | None = None,
        max_distance: ArrayLike | None = None,
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None means each training row, without itself.
        n_neighbors : int, default=None
            How many to find, if not the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.
        among : array-like of bool, of shape (n_samples_fit_,), default=None
            Only the rows marked True may answer.
        same, different : (row_keys, query_keys), default=None
            A key for each training row, and one for each query, of any type. Only the rows with
            the query's key, or with another key, may answer.
        max_distance : float or array-like of shape (n_queries,), default=None
            Only the rows within this distance may answer, the boundary included.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)
            The neighbours' row numbers in the training data. Where too few rows meet all the
            conditions, the last places hold row -1, at an infinite distance.

        Examples
        --------
        >>> from vicinal import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [2], [9]])
        >>> model.kneighbors([[0]], same=(["a", "b", "a", "b"], ["b"]), max_distance=5)
        (array([[ 1., inf]]), array([[ 1, -1]]))
        """
        index = self._fitted().index
        queries = self._validate_queries(X, index)
        selector = selector_of(index, queries, among, same, different)
        limits = None if max_distance is None else check_max_distance(max_distance, queries)
        distances, rows = self._nearest(index, queries, n_neighbors, selector, limits)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its length.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        index = self._fitted().index
        check_mode(mode)
        found = self._nearest(index, self._validate_queries(X, index), n_neighbors)
        return adjacency(found, len(index), mode)

    def measure_recall(self, X: Any = None, n_neighbors: int | None = None) -> float:
        """Return the fraction of the true neighbours that `kneighbors` finds for these queries.

        It compares a fixed sample of up to 1,000 of them with an exact search. A row as near as
        the true k-th counts as true. A model whose `recall` is None gives 1.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.

        Returns
        -------
        float
        """
        index, threads = self._fitted().index, thread_count(self.n_jobs)
        queries, k = self._validate_queries(X, index), self._k(n_neighbors)
        chosen = np.random.default_rng(0).permutation(queries.shape[0])[:_MEASURED_QUERIES]
        sample = queries[np.sort(chosen)]
        exact = index.with_recall(None, threads).nearest(sample, k, threads)
        return float(
            np.mean(index.nearest(sample, k, threads).distances <= exact.distances[:, -1:])
        )

    def _k(self, n_neighbors: int | None = None) -> int:
        return check_k(self.n_neighbors if n_neighbors is None else n_neighbors)

    def _nearest(
        self,
        index: Index,
        queries: Any,
        n_neighbors: int | None,
        selector: Selector | None = None,
        limits: np.ndarray | None = None,
    ) -> Nearest:
        search = progress.nearest if self.verbose else Index.nearest
        k, threads = self._k(n_neighbors), thread_count(self.n_jobs)
        return search(index, queries, k, threads, selector, limits)


class RadiusNeighborsMixin(NeighborsBase):
    """Searches for the rows within a radius."""

    radius: Any

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        among: ArrayLike | None = None,
        same: KeyPair | None = None,
        different: KeyPair | None = None,
    ) -> Any:
        """Find the training rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None means each training row, without itself.
        radius : float or array-like of shape (n_queries,), default=None
            The radius, if not the estimator's own.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Changes nothing: results are always ordered by distance and then by row number.
        among, same, different
            Which rows may answer: see `NearestNeighbors.kneighbors`.

        Returns
        -------
        distances : ndarray of shape (n_queries,)
            An array for each query. Only if `return_distance`.
        rows : ndarray of shape (n_queries,)
            For each query, an array of row numbers in the training data.
        """
        index = self._fitted().index
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries = self._validate_queries(X, index)
        selector = selector_of(index, queries, among, same, different)
        found = self._within(index, queries, radius, selector)
        rows = ragged(found.rows, found.offsets)
        return (ragged(found.distances, found.offsets), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X, radius, sort_results
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or its length.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        index = self._fitted().index
        check_mode(mode)
        found = self._within(index, self._validate_queries(X, index), radius)
        return adjacency(found, len(index), mode)

    def _radius(self, radius: Any = None) -> Any:
        if radius is None and self.radius is None:
            raise ValueError("radius is None. Give one to the estimator, or to the search.")
        return self.radius if radius is None else radius

    def _within(
        self, index: Index, queries: Any, radius: Any, selector: Selector | None = None
    ) -> Within:
        search = progress.within if self.verbose else Index.within
        return search(index, queries, self._radius(radius), thread_count(self.n_jobs), selector)


class UnusualnessMixin(NeighborsBase):
    """Says how far outside the training rows a query lies. For estimators that have a k."""

    def unusualness(self, X: Any) -> np.ndarray:
        """Return the share of training rows that lie closer to their neighbours than each query.

        Closeness is the mean distance to the k nearest rows. Queries like the training rows
        score evenly from 0 to 1, so about 1% of them exceed 0.99. The first call searches around
        the training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without itself.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> from vicinal import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [3], [7]])
        >>> model.unusualness([[0.5], [10], [50]])
        array([0.  , 0.75, 1.  ])
        """
        state = self._fitted()
        queries = self._validate_queries(X, state.index)
        return conformal.unusualness(
            state, queries, self._k(), thread_count(self.n_jobs), self.verbose
        )


@public("vicinal")
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, UnusualnessMixin, UpdateMixin):
    """Exact searches for the nearest rows, or for those within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds by default.
    radius : float, default=1.0
        How far `radius_neighbors` looks by default.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        The search engine. It changes the speed, and never an answer.
    leaf_size : int, default=30
        A tree's leaves hold up to about twice this many rows, and never over 64. It too changes
        only the speed.
    metric : str, callable or DistanceMetric, default="minkowski"
        A name in `VALID_METRICS`, or a function of two 1-D arrays. With "precomputed", `X` holds
        distances to the training rows.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan, 2 Euclidean, and infinity Chebyshev.
    metric_params : dict, default=None
        The metric's other parameters.
    n_jobs : int, default=None
        The number of threads. None uses every core that the process may.
    recall : float, default=None
        The fraction of the true k nearest rows to find, such as 0.99, for more speed on many wide
        rows. None is exact. Distances are true either way, and `measure_recall` checks the rate.
    verbose : bool, default=False
        Whether a search that takes over two seconds shows a progress bar.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The columns' names, if `X` had them.
    effective_metric_ : str or callable
        The metric in use: "euclidean" for "minkowski" with ``p=2``, for example.
    effective_metric_params_ : dict
        Its parameters.

    Examples
    --------
    >>> from vicinal import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]])
    >>> model.kneighbors([[3, 0]])
    (array([[3., 4.]]), array([[0, 1]]))
    """

    _parameter_constraints: ClassVar = (
        parameters.SEARCH | parameters.K | parameters.RADIUS | parameters.RECALL
    )

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.verbose = verbose

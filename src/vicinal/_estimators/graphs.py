"""Graphs of neighbours: as functions of some rows, and as the steps of a pipeline."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions

from vicinal._estimators import parameters
from vicinal._estimators.adjacency import adjacency, check_mode
from vicinal._estimators.base import NeighborsBase, index_of
from vicinal._estimators.neighbors import KNeighborsMixin, NearestNeighbors, RadiusNeighborsMixin
from vicinal._estimators.validation import check_k
from vicinal._neighborhoods.weights import check_true_distance
from vicinal._search import Index, Nearest, Within, thread_count
from vicinal._search.results import unfilled
from vicinal._state import public

_TRANSFORMER = parameters.SEARCH | {"mode": [StrOptions({"distance", "connectivity"})]}


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str | Callable[..., float] = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
    recall: float | None = None,
    verbose: bool = False,
) -> Any:
    """Return the graph that joins each row to its nearest rows.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        The rows. A tree or a fitted estimator lends its rows and its metric.
    n_neighbors : int
        The number of edges from each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its length.
    metric, p, metric_params, n_jobs, recall, verbose
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether each row is its own first neighbour, ahead of any duplicates of it. "auto" means
        True for "connectivity" and False for "distance".

    Returns
    -------
    CSR matrix of shape (n_rows, n_rows)
        Each row's edges are stored nearest first, those of length 0 too.

    Examples
    --------
    >>> from vicinal import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    k, loops = check_k(n_neighbors), _has_loops(include_self, mode)
    model = NearestNeighbors(n_jobs=n_jobs, recall=recall, verbose=verbose)
    _fit(model, X, loops, metric=metric, p=p, metric_params=metric_params)
    if not loops:
        return model.kneighbors_graph(None, k, mode)
    return adjacency(_self_first(model, k), model.n_samples_fit_, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: str | Callable[..., float] = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the graph that joins each row to the rows within a radius, the boundary included.

    Parameters
    ----------
    X, mode, metric, p, metric_params, include_self, n_jobs
        As for `kneighbors_graph`.
    radius : float
        The length of the longest edge.

    Returns
    -------
    CSR matrix of shape (n_rows, n_rows)
        Each row's edges are stored nearest first, those of length 0 too.

    Examples
    --------
    >>> from vicinal import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 1, include_self=True).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 0., 1.]])
    """
    loops = _has_loops(include_self, mode)
    model = NearestNeighbors(n_jobs=n_jobs)
    index = _fit(model, X, loops, metric=metric, p=p, metric_params=metric_params)
    found = index.within(None, radius, thread_count(n_jobs))
    return adjacency(_with_loops(found) if loops else found, len(index), mode)


def _has_loops(include_self: bool | str, mode: str) -> bool:
    check_mode(mode)
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto'; got {include_self!r}.")
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


def _fit(model: NearestNeighbors, X: Any, loops: bool, **metric: Any) -> Index:
    """Fit `model` and return its index, but refuse an estimator `X` that has another metric."""
    if isinstance(X, NeighborsBase):
        for name, asked in metric.items():
            fitted = getattr(X, name)
            if not parameters.same_value(asked, fitted):
                raise ValueError(
                    f"The graph was asked for with {name}={asked!r}, but the estimator has "
                    f"{name}={fitted!r}. Pass the estimator's, or pass its rows."
                )
    index = index_of(model.set_params(**metric).fit(X))
    if loops:
        check_true_distance(index.metric, "include_self")
    return index


def _self_first(model: NearestNeighbors, k: int) -> Nearest:
    """Find each row's `k` nearest with the row itself first, even where it has duplicates."""
    n_rows = model.n_samples_fit_
    if k > n_rows:
        raise ValueError(
            f"Expected n_neighbors <= n_samples_fit, but n_neighbors = {k} and X has {n_rows} "
            "rows. Ask for fewer neighbours."
        )
    distances, rows = model.kneighbors(None, k - 1) if k > 1 else unfilled(n_rows, 0)
    own = np.arange(n_rows)[:, None]
    return Nearest(np.hstack([np.zeros(own.shape), distances]), np.hstack([own, rows]))


def _with_loops(found: Within) -> Within:
    """Insert row ``i`` at the head of query ``i``."""
    own, heads = np.arange(len(found.offsets)), found.offsets[:-1]
    distances, rows = np.insert(found.distances, heads, 0), np.insert(found.rows, heads, own[:-1])
    return Within(found.offsets + own, distances, rows)


class _GraphMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """A step whose output has a column for each training row."""

    mode: str

    @property
    def _n_features_out(self) -> int:
        """The number of names that `get_feature_names_out` makes."""
        return self.n_samples_fit_


@public("vicinal")
class KNeighborsTransformer(KNeighborsMixin, _GraphMixin):
    """Turn rows into the graph of their nearest training rows.

    The graph feeds any estimator that takes a sparse ``metric="precomputed"``, such as DBSCAN,
    Isomap, TSNE or SpectralClustering, which then does no search of its own.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    n_neighbors : int, default=5
        The number of edges from each row. "distance" adds one, since a training row finds itself.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, recall, verbose
        As for `NearestNeighbors`, whose fitted attributes it shares.

    Examples
    --------
    >>> from vicinal import KNeighborsTransformer
    >>> step = KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]])
    >>> step.transform([[4]]).toarray()
    array([[0., 3., 1.]])
    """

    _parameter_constraints: ClassVar = _TRANSFORMER | parameters.K | parameters.RECALL

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.verbose = verbose

    def transform(self, X: Any) -> Any:
        """Return the graph from the rows of `X` to their nearest training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        return self.kneighbors_graph(X, self._k() + (self.mode == "distance"), self.mode)


@public("vicinal")
class RadiusNeighborsTransformer(RadiusNeighborsMixin, _GraphMixin):
    """Turn rows into the graph of the training rows within a radius of them.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length or 1.
    radius : float, default=1.0
        The length of the longest edge.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As for `NearestNeighbors`, whose fitted attributes it shares.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.pipeline import make_pipeline
    >>> from vicinal import RadiusNeighborsTransformer
    >>> clusters = make_pipeline(
    ...     RadiusNeighborsTransformer(radius=2), DBSCAN(2, min_samples=2, metric="precomputed")
    ... )
    >>> clusters.fit_predict([[0], [1], [10], [12], [50]])
    array([ 0,  0,  1,  1, -1])
    """

    _parameter_constraints: ClassVar = _TRANSFORMER | parameters.RADIUS

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def transform(self, X: Any) -> Any:
        """Return the graph from the rows of `X` to the training rows within the radius.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        return self.radius_neighbors_graph(X, mode=self.mode)

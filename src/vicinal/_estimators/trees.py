"""`KDTree` and `BallTree`: searches with no estimator around them."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from vicinal._estimators.adjacency import ragged
from vicinal._estimators.validation import check_k, check_rows
from vicinal._metrics import VALID_METRICS, resolve_metric
from vicinal._neighborhoods import batches
from vicinal._search import Index, thread_count
from vicinal._state import State, Stateful, public

_LISTED_PER_COUNT = 8  # rows that a query can list in the time that it takes to count them once


class Tree(Stateful):
    """An index that is searched with one kind of tree, behind scikit-learn's method names."""

    _algorithm: ClassVar[str]
    _index: Index
    n_jobs: int | None
    _fitted_attributes = ("_index",)

    def __init__(
        self,
        data: ArrayLike,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: ArrayLike | None = None,
        *,
        n_jobs: int | None = None,
        **metric_params: Any,
    ) -> None:
        if not isinstance(leaf_size, Integral) or leaf_size < 1:
            raise ValueError(f"leaf_size must be an integer of at least 1; got {leaf_size!r}.")
        rows = check_rows(data)
        resolved = resolve_metric(metric, 2, metric_params, rows)
        self._index = Index.of(
            rows, resolved, self._algorithm, int(leaf_size), thread_count(n_jobs)
        )
        self.n_jobs = n_jobs
        if callable(metric):  # a faulty function should fail here, not at some later query
            resolved.pairwise(self.data[:1], self.data[:1])

    def _fitted_state(self) -> State:
        return {"index": self._index.to_state()}

    def _restore(self, fitted: State) -> None:
        self._index = Index.from_state(fitted["index"])

    @property
    def data(self) -> Any:
        """The tree's rows, read-only, in the order given."""
        return self._index.rows

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """Find each query's nearest rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        k : int, default=1
            How many rows to find for each.
        return_distance : bool, default=True
            Whether to return the distances too.
        dualtree, breadth_first, sort_results : bool
            Change nothing: there is one answer, in one order.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            Only if `return_distance`.
        rows : ndarray of shape (n_queries, k)
            The neighbours' row numbers in `data`.
        """
        distances, rows = self._index.nearest(check_rows(X), check_k(k), thread_count(self.n_jobs))
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """Find or count the rows within a radius of each query, the boundary included.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_queries,)
            One radius for all, or one for each.
        return_distance : bool, default=False
            Whether to return the distances too.
        count_only : bool, default=False
            Whether only to count, which takes no memory for the rows found.
        sort_results : bool, default=False
            Changes nothing: results are always ordered by distance and then by row number.

        Returns
        -------
        rows : ndarray of shape (n_queries,)
            For each query, an array of row numbers in `data`; with `count_only`, their number.
        distances : ndarray of shape (n_queries,)
            An array for each query. Only if `return_distance`.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be True.")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries, threads = check_rows(X), thread_count(self.n_jobs)
        if count_only:
            return self._index.count(queries, r, threads)
        found = self._index.within(queries, r, threads)
        rows = ragged(found.rows, found.offsets)
        return (rows, ragged(found.distances, found.offsets)) if return_distance else rows

    def two_point_correlation(
        self, X: ArrayLike, r: ArrayLike, dualtree: bool = False
    ) -> np.ndarray:
        """Count the pairs of a query and a row that lie within each radius.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        r : float or array-like of shape (n_radii,)
            The radii, in any order.
        dualtree : bool, default=False
            Changes nothing.

        Returns
        -------
        ndarray of shape (n_radii,)
        """
        radii = np.atleast_1d(r)
        if radii.ndim != 1:
            raise ValueError(f"r must be one radius or a 1-D array of them; got {radii.shape}.")
        queries, threads = check_rows(X), thread_count(self.n_jobs)
        if len(radii) > 2 and radii.min() >= 0:
            # Where few rows are that near, one listing of them costs less than a count each radius.
            pilot = self._index.count(queries[:: batches.PILOT_STEP], radii.max(), threads)
            if pilot.mean() <= _LISTED_PER_COUNT * len(radii):
                found = batches.within(self._index, queries, radii.max(), threads)
                parts = [np.sort(n.distances).searchsorted(radii, "right") for _, n in found]
                return np.sum(parts, axis=0)
        counts = [self._index.count(queries, radius, threads).sum() for radius in radii]
        return np.array(counts, dtype=np.int64)


@public("vicinal")
class KDTree(Tree):
    """Exact searches in a tree of boxes, which suits rows of few columns.

    Parameters
    ----------
    data : array-like of shape (n_rows, n_features)
        The rows to search. The tree keeps a copy, and indexes it when a search first needs that.
    leaf_size : int, default=40
        Leaves hold up to about twice this many rows, and never over 64. It changes the speed, and
        never an answer.
    metric : str, callable or DistanceMetric, default="minkowski"
        A name in `VALID_METRICS`, or a function of two 1-D arrays. Under a distance that the tree
        cannot bound, every row is compared.
    sample_weight : ignored
        No search depends on it.
    n_jobs : int, default=None
        The number of threads. None uses every core that the process may.
    **metric_params
        The metric's parameters, such as ``p=3``.

    Attributes
    ----------
    valid_metrics : list of str
        The names of the metrics that it accepts.

    Examples
    --------
    >>> from vicinal import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [9, 9]])
    >>> tree.query([[3, 0]], k=2)
    (array([[3., 4.]]), array([[0, 1]]))
    >>> tree.query_radius([[0, 0], [9, 9]], r=5, count_only=True)
    array([2, 1])
    """

    _algorithm = "kd_tree"
    valid_metrics = VALID_METRICS[_algorithm]


@public("vicinal")
class BallTree(Tree):
    """Exact searches in a tree of balls, which suits clusters in many columns.

    Parameters
    ----------
    data, leaf_size, metric, sample_weight, n_jobs, **metric_params
        As for `KDTree`.

    Attributes
    ----------
    valid_metrics : list of str
        The names of the metrics that it accepts.

    Examples
    --------
    >>> import numpy as np
    >>> from vicinal import BallTree
    >>> paris, lima, oslo = np.radians([[48.86, 2.35], [-12.05, -77.04], [59.91, 10.75]])
    >>> angles, rows = BallTree([lima, oslo], metric="haversine").query([paris])
    >>> rows.item(), round(6371 * angles.item())
    (1, 1341)
    """

    _algorithm = "ball_tree"
    valid_metrics = VALID_METRICS[_algorithm]

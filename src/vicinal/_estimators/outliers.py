"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from vicinal._estimators import parameters
from vicinal._estimators.neighbors import KNeighborsMixin
from vicinal._neighborhoods import FittedState
from vicinal._neighborhoods.weights import check_not_negative, check_true_distance
from vicinal._search import Index, Nearest, thread_count
from vicinal._search.results import owners
from vicinal._state import State, public

# Both are scikit-learn's, so that scores and labels agree with its own.
_AUTO_OFFSET = -1.5
_LEAST_REACH = 1e-10


class _Densities(NamedTuple):
    """For each training row: the distance to its k-th neighbour, and its local density."""

    radii: np.ndarray
    densities: np.ndarray

    def scores(self, found: Nearest, densities: np.ndarray) -> np.ndarray:
        """Return minus the outlier factor of queries with these neighbours and densities."""
        return -self.densities[found.rows].mean(axis=1) / densities


def _density(found: Nearest, radii: np.ndarray) -> np.ndarray:
    """Return 1 / the mean distance to the neighbours, each counted as at least its radius."""
    check_not_negative(found.distances[:, 0], "a density")
    reach = radii[found.rows]
    np.maximum(reach, found.distances, out=reach)
    return 1 / (reach.mean(axis=1) + _LEAST_REACH)


def _radii(index: Index, found: Nearest, threads: int) -> np.ndarray:
    """Return the distance to each row's k-th neighbour or, if that is 0, the nearest other point.

    A point with more than k copies would otherwise be infinitely dense, and every row beside it
    infinitely outlying.
    """
    radii = found.distances[:, -1].copy()
    crowded = np.flatnonzero(radii == 0)
    if not len(crowded):
        return radii
    # Ties go to the lowest row, so every copy of a point names the same first one.
    first = np.minimum(crowded, found.rows[crowded, 0])
    firsts = np.unique(first)
    to_other = np.full(len(index), np.inf)
    to_other[firsts] = _to_nearest_other(
        index, firsts, np.setdiff1d(crowded, firsts), found.rows.shape[1], threads
    )
    # A precomputed graph may hold that distance only in the other point's row.
    inward = (found.distances > 0) & (radii[found.rows] == 0)
    np.minimum.at(to_other, found.rows[inward], found.distances[inward])
    radii[crowded] = np.nan_to_num(to_other[first], posinf=0)
    return radii


def _to_nearest_other(
    index: Index, firsts: np.ndarray, copies: np.ndarray, k: int, threads: int
) -> np.ndarray:
    """Return the least positive distance from each of `firsts`, or infinity if none is known."""
    queries = index.take(firsts)
    if index.metric.is_precomputed:
        offsets, distances, _ = index.within(queries, np.inf, threads)
        to_other = np.full(len(firsts), np.inf)
        np.minimum.at(to_other, owners(offsets)[distances > 0], distances[distances > 0])
        return to_other
    distinct = index.without(copies)
    distances = distinct.nearest(queries, min(k + 1, len(distinct)), threads).distances
    return distances.min(axis=1, where=distances > 0, initial=np.inf)


def _only_if(novelty: bool, method: str, advice: str) -> Any:
    """Hide a method unless the estimator has this value of `novelty`."""

    def check(estimator: "LocalOutlierFactor") -> bool:
        if estimator.novelty != novelty:
            raise AttributeError(f"{method} is not available when novelty={not novelty}. {advice}")
        return True

    return available_if(check)


_FOR_NEW_ROWS = (
    "Set novelty=True to judge new rows; the training rows are judged by fit_predict and "
    "negative_outlier_factor_."
)


@public("vicinal")
class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """Find the rows that lie in sparser surroundings than their neighbours do.

    A row's factor is its neighbours' mean density over its own: about 1 inside a cluster, and
    larger for an outlier. A point with more than `n_neighbors` copies takes its density from the
    distance to the nearest other point, so that the rows beside it do not all seem outlying.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many neighbours make a row's surroundings; at most all the other rows are used.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As for `NearestNeighbors`, whose fitted attributes it shares.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of the training rows to call outliers. "auto" takes any factor above 1.5.
    novelty : bool, default=False
        False judges the training rows, with `fit_predict`. True judges new rows, with `predict`,
        `decision_function` and `score_samples`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples_fit_,)
        Minus each training row's factor: the lower, the more outlying.
    n_neighbors_ : int
        The number of neighbours used.
    offset_ : float
        The score below which a row is an outlier.

    Examples
    --------
    >>> from vicinal import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[1], [2], [3], [4], [40]])
    array([ 1,  1,  1,  1, -1])
    """

    negative_outlier_factor_: np.ndarray
    n_neighbors_: int
    offset_: float
    _densities: _Densities

    _fitted_attributes = ("negative_outlier_factor_", "n_neighbors_", "offset_", "_densities")
    _parameter_constraints: ClassVar = {
        **parameters.SEARCH,
        **parameters.K,
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: Any = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs

    @_only_if(False, "fit_predict", "Set novelty=False to judge the training rows.")
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier among the rows and 1 for the rest.

        Parameters
        ----------
        X, y
            As for `fit`, which scores each row against its neighbours.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @_only_if(True, "predict", _FOR_NEW_ROWS)
    def predict(self, X: Any = None) -> np.ndarray:
        """Return -1 for each outlier among new rows, and 1 for the rest.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The new rows. None means each training row, without itself.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @_only_if(True, "decision_function", _FOR_NEW_ROWS)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self.score_samples(X) - self.offset_

    @_only_if(True, "score_samples", _FOR_NEW_ROWS)
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the outlier factor of new rows: the lower, the more outlying.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        index = self._fitted().index
        if X is None:
            return self.negative_outlier_factor_.copy()
        found = self._nearest(index, self._validate_queries(X, index), self.n_neighbors_)
        return self._densities.scores(found, _density(found, self._densities.radii))

    def _fitted_state(self) -> State | None:
        if (fitted := super()._fitted_state()) is None:
            return None
        chosen = {"n_neighbors": self.n_neighbors_, "offset": self.offset_}
        scores = {"scores": self.negative_outlier_factor_, **self._densities._asdict()}
        return fitted | {"outliers": chosen | scores}

    def _restore(self, fitted: State) -> None:
        super()._restore(fitted)
        stored = fitted["outliers"]
        scores, radii, densities = arrays = [stored[k] for k in ("scores", "radii", "densities")]
        if any(x.shape != (self.n_samples_fit_,) or x.dtype != np.float64 for x in arrays):
            raise ValueError("its rows and scores differ in number")
        self.n_neighbors_, self.offset_ = self._k(stored["n_neighbors"]), float(stored["offset"])
        self.negative_outlier_factor_, self._densities = scores, _Densities(radii, densities)

    def _learned(self, state: FittedState) -> dict[str, Any]:
        index, asked = state.index, self._k()
        check_true_distance(index.metric, "LocalOutlierFactor")
        if asked > len(index):
            warnings.warn(
                f"X has only {len(index)} rows, so with n_neighbors={asked}, "
                "n_neighbors will be set to (n_samples - 1).",
                stacklevel=5,
            )
        k = max(1, min(asked, len(index) - 1))
        found = self._nearest(index, None, k)
        radii = _radii(index, found, thread_count(self.n_jobs))
        fitted = _Densities(radii, _density(found, radii))
        scores = fitted.scores(found, fitted.densities)
        automatic = self.contamination == "auto"
        offset = _AUTO_OFFSET if automatic else np.percentile(scores, 100 * self.contamination)
        return {
            "n_neighbors_": k,
            "negative_outlier_factor_": scores,
            "offset_": offset,
            "_densities": fitted,
        }

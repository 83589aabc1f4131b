"""Regressors: a query takes the weighted mean of its neighbours' targets."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from vicinal._estimators.base import Predictor
from vicinal._estimators.conformal import PredictIntervalMixin
from vicinal._estimators.counting import Mean
from vicinal._estimators.explaining import ExplainMixin
from vicinal._estimators.neighbors import (
    K_CONSTRAINT,
    RADIUS_CONSTRAINT,
    KNeighborsMixin,
    RadiusNeighborsMixin,
)
from vicinal._estimators.snapshot import Snapshot, columns_of
from vicinal._estimators.targets import Values
from vicinal._estimators.validation import check_targets
from vicinal._estimators.voting import Weights
from vicinal._search import Corpus
from vicinal._state import public


class Regressor(RegressorMixin, ExplainMixin, Predictor):
    """Averages the voters' targets, whoever the voters are."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's target, in float64.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        snapshot = self._fitted()
        means = self._poll(snapshot, X, [count.answers for count in self._counts(snapshot)], np.nan)
        return self._predictions(snapshot, means)

    def _counts(self, snapshot: Snapshot) -> list[Mean]:
        return [Mean(output.values) for output in snapshot.outputs]

    def _predictions(self, snapshot: Snapshot, answers: list[np.ndarray]) -> np.ndarray:
        return snapshot.joined(answers)

    def _snapshot_of(self, corpus: Corpus, y: Any, classes: ArrayLike | None) -> Snapshot:
        y = check_targets(y, len(corpus), self)
        return Snapshot(corpus, tuple(map(Values.of, columns_of(y))), y.ndim == 2)


@public("vicinal")
class KNeighborsRegressor(KNeighborsMixin, Regressor, PredictIntervalMixin):
    """Predict each query's target as the weighted mean over its k nearest training rows.

    The fitted attributes are those of `NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours are averaged.
    weights, include_ties
        How to vote: see `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        How to search: see `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Regressor._parameter_constraints,
        **K_CONSTRAINT,
        "include_ties": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.include_ties = include_ties


@public("vicinal")
class RadiusNeighborsRegressor(RadiusNeighborsMixin, Regressor):
    """Predict each query's target as the weighted mean over the training rows within a radius.

    A query with no row in its radius gets NaN, with a warning. The fitted attributes are those
    of `NearestNeighbors`.

    Parameters
    ----------
    radius : float, default=1.0
        How far away a row may be and still be averaged.
    weights
        How to vote: see `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        How to search: see `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2).fit([[10], [11], [50]], [30, 41, 0]).predict([[10.5]])
    array([35.5])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Regressor._parameter_constraints,
        **RADIUS_CONSTRAINT,
    }

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _predictions(self, snapshot: Snapshot, answers: list[np.ndarray]) -> np.ndarray:
        if np.isnan(answers[0]).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=3,
            )
        return snapshot.joined(answers)

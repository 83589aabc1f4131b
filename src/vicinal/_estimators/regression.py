"""Regressors: a query takes the weighted mean of its neighbours' targets."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from vicinal._estimators import parameters
from vicinal._estimators.base import NeighborsBase
from vicinal._estimators.neighbors import KNeighborsMixin, RadiusNeighborsMixin, UnusualnessMixin
from vicinal._estimators.prediction import VotingMixin
from vicinal._estimators.updating import UpdateMixin
from vicinal._estimators.validation import check_targets
from vicinal._neighborhoods import FittedState, conformal
from vicinal._neighborhoods.aggregation import Mean
from vicinal._neighborhoods.targets import Values
from vicinal._neighborhoods.weights import Weights
from vicinal._search import Index
from vicinal._state import public


class RegressionMixin(RegressorMixin, NeighborsBase):
    """Averages the neighbours' targets, whichever rows they are."""

    _kind_of_targets = Values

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
        voting = self._voting()
        queries = self._validate_queries(X, voting.state.index)
        means = voting.aggregate(queries, [voting.aggregators[0].predict], np.nan)
        return self._predictions(voting.state, means)

    def _aggregators(self, state: FittedState) -> list[Mean]:
        return [Mean(state.outputs[0].values)]

    def _with_targets(self, index: Index, y: Any) -> FittedState:
        y = check_targets(y, len(index), self)
        return FittedState(index, (Values.of(y),), y.ndim == 2)


@public("vicinal")
class KNeighborsRegressor(
    KNeighborsMixin, UnusualnessMixin, RegressionMixin, VotingMixin, UpdateMixin
):
    """Predict each query's target as the weighted mean over its k nearest training rows.

    The fitted attributes are those of `NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours are averaged.
    weights, include_ties
        How to vote: see `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, recall, verbose
        How to search: see `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    _parameter_constraints: ClassVar = parameters.K_REGRESSOR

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
        recall: float | None = None,
        verbose: bool = False,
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
        self.recall = recall
        self.verbose = verbose

    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Return, for each query, an interval that is likely to hold the true target.

        It is centred on `predict`, and wider where the neighbours' targets (five at least)
        disagree with that. The coverage is approximate, is an average over all queries, and
        assumes that new rows are like the training rows. The first call searches around the
        training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.
        confidence : float, default=0.9
            The share of intervals that should hold the true target, between 0 and 1. If there
            are too few training rows to vouch for it, the intervals are infinite.

        Returns
        -------
        ndarray of shape (n_queries, 2) or (n_queries, n_outputs, 2)
            The low and high ends.

        Examples
        --------
        >>> from vicinal import KNeighborsRegressor
        >>> model = KNeighborsRegressor().fit([[x] for x in range(50)], [9, 11] * 25)
        >>> model.predict_interval([[20]]).round(1)
        array([[ 8.6, 11. ]])
        """
        voting = self._voting()
        queries = self._validate_queries(X, voting.state.index)
        return conformal.prediction_intervals(voting, queries, confidence)


@public("vicinal")
class RadiusNeighborsRegressor(RadiusNeighborsMixin, RegressionMixin, VotingMixin, UpdateMixin):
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

    _parameter_constraints: ClassVar = parameters.VOTING | parameters.RADIUS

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

    def _predictions(self, state: FittedState, answers: list[np.ndarray]) -> np.ndarray:
        if np.isnan(answers[0]).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=3,
            )
        return answers[0]

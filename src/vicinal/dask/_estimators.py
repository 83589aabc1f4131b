"""The public estimators."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from vicinal._estimators import parameters
from vicinal._neighborhoods import Neighborhoods
from vicinal._neighborhoods.aggregation import Mean, Plurality, pluralities
from vicinal._neighborhoods.targets import Labels, join_labels
from vicinal._neighborhoods.weights import Weights
from vicinal._state import State, public
from vicinal.dask import _targets
from vicinal.dask._base import Sharded, ShardedPredictor
from vicinal.dask._partitions import join


@public("vicinal.dask")
class NearestNeighbors(Sharded):
    """Exact searches for the nearest rows of a Dask array or DataFrame.

    Parameters
    ----------
    n_neighbors, algorithm, leaf_size, metric, p, metric_params
        See `vicinal.NearestNeighbors`. The metric cannot be "precomputed", and any parameters
        that it needs must be given.
    n_jobs : int, default=None
        Threads for each task. None is one, since Dask already runs a task on each core.
    recall : float, default=None
        See `vicinal.NearestNeighbors`. Each shard is calibrated on its own, so with a recall the
        answers depend on the partitions.

    Attributes
    ----------
    n_samples_fit_, n_features_in_, feature_names_in_
        See `vicinal.NearestNeighbors`.

    Examples
    --------
    >>> import dask.array as da
    >>> from vicinal.dask import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit(da.arange(100, chunks=30)[:, None])
    >>> model.kneighbors([[29.75]], return_distance=False).compute()
    array([[30, 29]])
    """

    _parameter_constraints: ClassVar = parameters.SEARCH | parameters.K | parameters.RECALL

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the rows to search, and keep them on the workers.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        self
        """
        return self._fit(X)


@public("vicinal.dask")
class KNeighborsClassifier(ClassifierMixin, ShardedPredictor):
    """Classify each query by a vote of its k nearest rows in a Dask array or DataFrame.

    Parameters
    ----------
    n_neighbors, weights, class_weight, tie_break
        How to vote: see `vicinal.KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, recall
        How to search: see `vicinal.dask.NearestNeighbors`.

    Attributes
    ----------
    classes_, n_samples_fit_, n_features_in_, feature_names_in_
        See `vicinal.KNeighborsClassifier`.

    Examples
    --------
    >>> import dask.array as da
    >>> from vicinal.dask import KNeighborsClassifier
    >>> x = da.arange(100, chunks=30)
    >>> KNeighborsClassifier().fit(x[:, None], x // 50).predict([[10], [90]]).compute()
    array([0, 1])
    """

    _parameter_constraints: ClassVar = parameters.K_CLASSIFIER
    _fitted_attributes = ("_outputs", "classes_")
    _scorer = staticmethod(accuracy_score)
    score = ShardedPredictor.score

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
        class_weight: Any = None,
        tie_break: str = "first",
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.recall = recall

    def predict(self, X: Any) -> da.Array:
        """Lazily predict each query's class.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_queries, n_features)

        Returns
        -------
        Dask array of shape (n_queries,) or (n_queries, n_outputs)
        """
        aggregators = self._pluralities()
        parts = [
            (partial(_winners, aggregators[output], labels.classes), output, labels.classes[:0])
            for output, labels in enumerate(self._outputs)
        ]
        outputs = self._aggregate(X, parts)
        if len(outputs) == 1:
            return outputs[0]
        dtype = join_labels([labels.classes for labels in self._outputs]).dtype
        columns = [output.astype(dtype) for output in outputs]
        return da.stack(columns, axis=1, allow_unknown_chunksizes=True)

    def predict_proba(self, X: Any) -> Any:
        """Lazily return each class's share of the votes on each query.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_queries, n_features)

        Returns
        -------
        Dask array of shape (n_queries, n_classes), or a list of them with one for each output
            The columns are in the order of `classes_`.
        """
        parts = [
            (partial(_probabilities, plurality), output, np.empty((0, plurality.n_classes)))
            for output, plurality in enumerate(self._pluralities())
        ]
        outputs = self._aggregate(X, parts)
        return outputs if len(outputs) > 1 else outputs[0]

    def _fitted_state(self) -> State | None:
        if (fitted := super()._fitted_state()) is None:
            return None
        labels = [{"classes": each.classes, "counts": each.counts} for each in self._outputs]
        return fitted | {"labels": labels}

    def _restore(self, fitted: State) -> None:
        super()._restore(fitted)
        self._keep([Labels.counted(each["classes"], each["counts"]) for each in fitted["labels"]])

    def _keep(self, outputs: list[Labels]) -> None:
        self._outputs, classes = outputs, [labels.classes for labels in outputs]
        self.classes_ = classes if len(classes) > 1 else classes[0]

    def _pluralities(self) -> list[Plurality]:
        check_is_fitted(self)
        return pluralities(self._outputs, self.class_weight, self.tie_break)

    def _encode(self, y_parts: list[Delayed]) -> da.Array:
        partitions, _ = _targets.measured(y_parts, self.n_samples_fit_)
        self._keep(_targets.labels_of(partitions))
        self._pluralities()  # refuses a bad class_weight
        classes = [labels.classes for labels in self._outputs]
        blank = np.empty((0, len(classes)), np.intp)
        return join(partial(_targets.as_codes, classes), partitions, blank)


@public("vicinal.dask")
class KNeighborsRegressor(RegressorMixin, ShardedPredictor):
    """Predict the weighted mean target of each query's k nearest rows in a Dask collection.

    The fitted attributes are those of `vicinal.dask.NearestNeighbors`.

    Parameters
    ----------
    n_neighbors, weights
        How to vote: see `vicinal.KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, recall
        How to search: see `vicinal.dask.NearestNeighbors`.

    Examples
    --------
    >>> import dask.array as da
    >>> from vicinal.dask import KNeighborsRegressor
    >>> x = da.arange(100, chunks=30)
    >>> KNeighborsRegressor(2).fit(x[:, None], 10 * x).predict([[29.5]]).compute()
    array([295.])
    """

    _parameter_constraints: ClassVar = parameters.K_REGRESSOR
    _fitted_attributes = ("_target_shape",)
    _scorer = staticmethod(r2_score)
    score = ShardedPredictor.score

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
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall

    def predict(self, X: Any) -> da.Array:
        """Lazily predict each query's target, in float64.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_queries, n_features)

        Returns
        -------
        Dask array of shape (n_queries,) or (n_queries, n_outputs)
        """
        check_is_fitted(self)
        outputs = slice(None) if self._target_shape else 0
        return self._aggregate(X, [(_means, outputs, np.empty((0, *self._target_shape)))])[0]

    def _fitted_state(self) -> State | None:
        fitted = super()._fitted_state()
        return fitted and fitted | {"target_shape": self._target_shape}

    def _restore(self, fitted: State) -> None:
        super()._restore(fitted)
        self._target_shape = fitted["target_shape"]

    def _encode(self, y_parts: list[Delayed]) -> da.Array:
        partitions, self._target_shape = _targets.measured(y_parts, self.n_samples_fit_)
        return join(_targets.as_values, partitions, np.empty((0, math.prod(self._target_shape))))


def _winners(
    plurality: Plurality, classes: np.ndarray, codes: np.ndarray, neighbors: Neighborhoods
) -> np.ndarray:
    return classes[plurality._replace(codes=codes).predict(neighbors)]


def _probabilities(plurality: Plurality, codes: np.ndarray, neighbors: Neighborhoods) -> np.ndarray:
    return plurality._replace(codes=codes).probabilities(neighbors)


def _means(values: np.ndarray, neighbors: Neighborhoods) -> np.ndarray:
    return Mean(values).predict(neighbors)

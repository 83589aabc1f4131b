"""What the Dask estimators share: fitting shards, and searching them lazily."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal._estimators.validation import check_k
from vicinal._metrics import Metric, is_precomputed, resolve_metric
from vicinal._neighborhoods.weights import Weights, check_weights
from vicinal._search import thread_count
from vicinal._state import State, Stateful
from vicinal.dask import _shards, _targets
from vicinal.dask._partitions import Partition, as_arrays, as_rows, header, join, split
from vicinal.dask._tasks import persisted

# Neighbours that one shard returns for one block of queries: about 25 MB.
_BLOCK_NEIGHBORS = 2**20


class Sharded(Stateful, BaseEstimator):
    """An estimator whose training rows are held by Dask."""

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    recall: float | None
    weights: Weights = None  # a parameter only of the estimators that vote
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *("_shards", "n_samples_fit_", "n_features_in_", "feature_names_in_"),
    )

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Lazily find each query's nearest rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_queries, n_features)
        n_neighbors : int, default=None
            How many to find, if not the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : Dask array of shape (n_queries, n_neighbors)
            Only if `return_distance`. Pass both arrays to one `dask.compute`, to search once.
        rows : Dask array of shape (n_queries, n_neighbors)
            Row numbers, counted through the training partitions in order.
        """
        k = check_k(self.n_neighbors if n_neighbors is None else n_neighbors)
        blocks = self._search(X, k)
        rows = join(attrgetter("rows"), blocks, np.empty((0, k), np.int64))
        if not return_distance:
            return rows
        return join(attrgetter("distances"), blocks, np.empty((0, k))), rows

    def _fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy and then take its attributes, so that a failure changes nothing."""
        self._validate_params()
        fitted = copy.copy(self)
        validate_data(fitted, header(X), skip_check_array=True)
        settings = fitted._metric(), self.algorithm, self.leaf_size, self.recall
        indexer = partial(_shards.new_index, *settings)
        y_parts = [] if y is None else as_arrays(y)
        # One graph for both, so that a source which they share is read once.
        indexes, y_parts = persisted(_shards.indexed(X, indexer), y_parts)
        settled = _shards.settle(indexes, indexer)
        fitted.n_samples_fit_ = int(sum(length for _, length in settled))
        fitted._shards = _shards.attach(settled, fitted._encode(y_parts))
        self.__dict__ = fitted.__dict__
        return self

    def _fitted_state(self) -> State | None:
        if "_shards" not in vars(self):
            return None
        return {
            "shards": [shard.to_state() for shard in self._shards],
            "n_features": self.n_features_in_,
            "feature_names": vars(self).get("feature_names_in_"),
        }

    def _restore(self, fitted: State) -> None:
        self._shards = [_shards.Shard.from_state(shard) for shard in fitted["shards"]]
        self.n_samples_fit_ = sum(shard.length for shard in self._shards)
        self.n_features_in_ = fitted["n_features"]
        if fitted["feature_names"] is not None:
            self.feature_names_in_ = fitted["feature_names"]

    def _metric(self) -> Metric:
        if is_precomputed(self.metric):
            raise ValueError("vicinal.dask searches rows, and takes no precomputed distances.")
        no_rows = np.empty((0, self.n_features_in_))
        metric = resolve_metric(self.metric, self.p, self.metric_params, no_rows)
        check_weights(metric, self.weights)
        return metric

    def _encode(self, y_parts: list[Delayed]) -> da.Array:
        """Return the targets as numbers, rows x outputs."""
        return da.empty((self.n_samples_fit_, 0), chunks=-1)

    def _search(self, X: Any, k: int) -> list[Partition]:
        """Return the lazy candidates of each block of queries."""
        check_is_fitted(self)
        validate_data(self, header(X), skip_check_array=True, reset=False)
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is {k}, but the model has {self.n_samples_fit_} rows. "
                "Ask for fewer neighbours, or fit more rows."
            )
        threads = 1 if self.n_jobs is None else thread_count(self.n_jobs)
        blocks = split(X, max(1, _BLOCK_NEIGHBORS // k))
        found = _shards.search(self._shards, as_rows(blocks), k, threads)
        return [block._replace(rows=rows) for block, rows in zip(blocks, found, strict=True)]


class ShardedPredictor(Sharded):
    """A sharded estimator whose neighbours vote."""

    predict: Callable[[Any], da.Array]
    _scorer: Callable[..., float]

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the training rows and their targets, and keep them on the workers.

        Parameters
        ----------
        X : Dask array, Dask DataFrame or array-like of shape (n_rows, n_features)
        y : Dask collection or array-like of shape (n_rows,) or (n_rows, n_outputs)
            Matched to the rows by position. Its partitions need not be those of `X`.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} needs a target in y for each row of X.")
        return self._fit(X, y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return a classifier's accuracy, or a regressor's R².

        This is not lazy: it brings `y` and the predictions, though not `X`, to the client.

        Parameters
        ----------
        X, y
            Queries and their true targets, in the forms that `fit` takes.
        sample_weight : Dask collection or array-like of shape (n_queries,), default=None

        Returns
        -------
        float
        """
        named = {"y_true": y, "y_pred": self.predict(X), "sample_weight": sample_weight}
        lazy = {name: as_arrays(column) for name, column in named.items() if column is not None}
        (computed,) = dask.compute(lazy)
        return self._scorer(**{name: np.concatenate(parts) for name, parts in computed.items()})

    def _aggregate(
        self, X: Any, parts: Sequence[tuple[_targets.Aggregate, int | slice, np.ndarray]]
    ) -> list[da.Array]:
        """Return lazy answers for each part: a function, its outputs, and its answer to no rows."""
        k = check_k(self.n_neighbors)
        blocks = self._search(X, k)
        if self.weights not in (None, "uniform"):
            self._metric()  # refuses weights that set_params has made unsuitable
        blocks = _targets.weighted(blocks, self.weights, k == self.n_samples_fit_)
        return [
            join(partial(_targets.aggregate, function, outputs, blank), blocks, blank)
            for function, outputs, blank in parts
        ]

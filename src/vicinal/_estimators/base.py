"""What the estimators share: fitting, updating, and counting each query's votes."""

import copy
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from vicinal._estimators.electorate import Ballots, Counter, poll
from vicinal._estimators.snapshot import Snapshot
from vicinal._estimators.targets import Labels
from vicinal._estimators.validation import (
    check_groups,
    check_row_numbers,
    check_rows,
    check_targets,
)
from vicinal._estimators.voting import WEIGHTS, Weights
from vicinal._metrics import resolve_metric
from vicinal._search import Corpus, thread_count
from vicinal._state import State, Stateful

_SEARCH_PARAMS = ("metric", "p", "metric_params", "algorithm", "leaf_size")


class NeighborsBase(Stateful, MultiOutputMixin, BaseEstimator):
    """An estimator that keeps its training rows in a `Snapshot`."""

    algorithm: str
    leaf_size: int
    p: Any
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    include_ties = False  # a parameter only of the estimators that take a vote of the k nearest
    n_samples_fit_: int
    _snapshot: Snapshot
    _fitted_with: dict[str, Any]  # the search parameters, as they were when the rows were indexed

    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *("_snapshot", "_fitted_with", "n_features_in_", "feature_names_in_", "n_samples_fit_"),
        *("effective_metric_", "effective_metric_params_", "outputs_2d_"),
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [str, callable, DistanceMetric],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_snapshot")

    def _fit(self, X: Any, y: Any = None, classes: Any = None, groups: Any = None) -> Self:
        """Fit a copy and then take its attributes, so that a failure changes nothing."""
        self._validate_params()
        draft = copy.copy(self)
        corpus = draft._corpus_of(X)
        snapshot = draft._snapshot_of(corpus, y, classes)
        if groups is not None:
            snapshot = snapshot.replaced(groups=Labels.of(check_groups(groups, len(corpus))))
        draft._adopt(snapshot)
        self.__dict__ = draft.__dict__
        return self

    def _corpus_of(self, X: Any) -> Corpus:
        """Return the corpus of some rows, or that of a tree or fitted estimator, metric and all."""
        corpus = lent_by(X)
        if corpus is not None:
            self.n_features_in_ = corpus.n_columns
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(X, "feature_names_in_"):
                self.feature_names_in_ = X.feature_names_in_
            return corpus
        rows = check_rows(X, self, reset=True)
        if self.p is not None and "p" in (self.metric_params or {}):
            message = "metric_params has a p, which overrides the parameter p. Give only one."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        return self._indexed(rows)

    def _indexed(self, rows: Any) -> Corpus:
        metric = resolve_metric(self.metric, self.p, self.metric_params, rows)
        return Corpus.of(rows, metric, self.algorithm, self.leaf_size, thread_count(self.n_jobs))

    def _search_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SEARCH_PARAMS}

    def _snapshot_of(self, corpus: Corpus, y: Any, classes: ArrayLike | None) -> Snapshot:
        """Join the rows to their targets, if this kind of estimator has any."""
        return Snapshot(corpus)

    def _attributes(self, snapshot: Snapshot) -> dict[str, Any]:
        """Return the fitted attributes that describe `snapshot`, or refuse it by raising."""
        return {
            "n_samples_fit_": len(snapshot.corpus),
            "effective_metric_": snapshot.corpus.metric.name,
            "effective_metric_params_": dict(snapshot.corpus.metric.params),
        }

    def _adopt(self, snapshot: Snapshot) -> None:
        params = self._search_params()
        if self.metric_params:
            params["metric_params"] = {
                name: value.copy() if isinstance(value, np.ndarray | list) else value
                for name, value in self.metric_params.items()
            }
        self.__dict__.update(self._attributes(snapshot), _fitted_with=params, _snapshot=snapshot)

    def _fitted_state(self) -> State | None:
        if not self.__sklearn_is_fitted__():
            return None
        names = getattr(self, "feature_names_in_", None)
        return self._snapshot.to_state() | {
            "feature_names": names,
            "fitted_with": self._fitted_with,
        }

    def _restore(self, fitted: State) -> None:
        snapshot, names = Snapshot.from_state(fitted), fitted["feature_names"]
        if bool(snapshot.outputs) != isinstance(self, Predictor):
            raise ValueError("its targets do not suit its class")
        self.n_features_in_ = snapshot.corpus.n_columns
        if names is not None:
            self.feature_names_in_ = names
        vars(self).update(self._restored_attributes(snapshot, fitted))
        self._snapshot, self._fitted_with = snapshot, fitted["fitted_with"]

    def _restored_attributes(self, snapshot: Snapshot, fitted: State) -> dict[str, Any]:
        return self._attributes(snapshot)

    def _fitted(self) -> Snapshot:
        """Return the snapshot. Call it once in each public method, and pass the result down."""
        try:
            return self._snapshot
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with the "
                "training rows before using it."
            ) from None

    def _queries(self, X: Any) -> Any:
        """Return `X` as the corpus takes it. None stays: each training row, without itself."""
        return None if X is None else check_rows(X, self)

    def _asked(self, X: Any, corpus: Corpus) -> Any:
        """Return `X` as an electorate takes it: None becomes the training rows' numbers."""
        return np.arange(len(corpus)) if X is None else check_rows(X, self)


class FromSnapshot:
    """A fitted attribute that is worked out when it is read, so that an update need not."""

    def __init__(self, read: Callable[[Any, Snapshot], Any]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else self._read(model, model._fitted())


def same_value(one: Any, other: Any) -> bool:
    """Compare two values of a parameter, which may be or hold arrays."""
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_value(one[k], other[k]) for k in one)
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return np.array_equal(one, other)
    return bool(np.all(one == other))


def lent_by(X: Any) -> Corpus | None:
    """Return the corpus of a tree or a fitted estimator, or None for anything else."""
    corpus = X._fitted().corpus if isinstance(X, NeighborsBase) else getattr(X, "_corpus", None)
    return corpus if isinstance(corpus, Corpus) else None


class Unsupervised(NeighborsBase):
    """An estimator that is fitted without targets."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows to search.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows; with ``metric="precomputed"``, the distances between them. A tree or a
            fitted estimator lends its rows and its metric.
        y : ignored

        Returns
        -------
        self
        """
        return self._fit(X)


class Updatable(NeighborsBase):
    """An estimator whose rows can be added to and removed without a refit."""

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add rows after those already held, or fit the model if it has none.

        The model then answers exactly as a fresh fit on all the rows would. Other threads may
        query it meanwhile, but only one at a time may update it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The new rows.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their targets, which may be of new classes. `NearestNeighbors` ignores them.
        classes : array-like, default=None
            Classes that get a place in `classes_` even before they have rows; with several
            outputs, a list for each. Only classifiers use it.
        groups : array-like of shape (n_rows,), default=None
            The new rows' groups, if the model has groups: see `KNeighborsClassifier.fit`.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, classes, groups)
        rows = check_rows(X, self)
        keys = None if groups is None else check_groups(groups, rows.shape[0])
        self._adopt(self._extended(self._current(), rows, y, classes, keys))
        return self

    def remove(self, rows: ArrayLike | slice) -> Self:
        """Forget some rows, and renumber the rest as `numpy.delete` does.

        The model then answers exactly as a fresh fit on the remaining rows would. A class that
        loses its last row leaves `classes_`.

        Parameters
        ----------
        rows : int, array-like of int or bool, or slice
            The training rows to forget. At least one must remain.

        Returns
        -------
        self
        """
        snapshot = self._current()
        self._adopt(snapshot.without(check_row_numbers(rows, len(snapshot.corpus))))
        return self

    def _current(self) -> Snapshot:
        """Return the snapshot, indexed again if `set_params` has changed how to search."""
        snapshot = self._fitted()
        if same_value(self._fitted_with, self._search_params()):
            return snapshot
        return self._reindexed(snapshot)

    def _reindexed(self, snapshot: Snapshot) -> Snapshot:
        self._validate_params()
        if "precomputed" in (self.metric, snapshot.corpus.metric.name):
            raise ValueError("Rows of precomputed distances cannot be added or removed; fit again.")
        return snapshot.replaced(corpus=self._indexed(snapshot.corpus.rows))

    def _extended(
        self, snapshot: Snapshot, rows: Any, y: Any, classes: ArrayLike | None, keys: Any
    ) -> Snapshot:
        if snapshot.outputs:
            y = check_targets(y, rows.shape[0], self)
        return snapshot.extended(rows, y, keys)


class Predictor(Updatable):
    """An estimator whose neighbours vote.

    A subclass says who they are, in `_electorate`, and how each output is counted, in `_counts`.
    """

    weights: Weights

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeighborsBase._parameter_constraints,
        "weights": [StrOptions(set(WEIGHTS)), callable, None],
    }

    _electorate: Callable[[Snapshot, Any], Ballots]
    _counts: Callable[[Snapshot], Sequence[Any]]

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows; with ``metric="precomputed"``, the distances between them. A tree or a
            fitted estimator lends its rows and its metric.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The targets.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its patient. When the model judges its own rows (for queries
            of None, and to calibrate sets, intervals and unusualness), it leaves out each row's
            whole group. Predictions for new rows do not change.

        Returns
        -------
        self
        """
        return self._fit(X, y, groups=groups)

    def _weights(self) -> Weights:
        """Return the weighting in use, which a tuner chooses for itself."""
        return self.weights

    def _poll(
        self, snapshot: Snapshot, X: Any, counters: Sequence[Counter], blank: float
    ) -> list[np.ndarray]:
        """Return what each of `counters` makes of the weighed votes, or `blank` without any."""
        queries = self._asked(X, snapshot.corpus)
        ballots = self._electorate(snapshot, queries)
        return poll(ballots, queries.shape[0], counters, self._weights(), blank)

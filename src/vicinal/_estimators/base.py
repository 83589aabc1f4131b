"""The base of every estimator: fitting, the fitted state, and the hooks that mixins fill in."""

import copy
import sys
import warnings
from abc import ABCMeta
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from vicinal._estimators import parameters
from vicinal._estimators.trees import Tree
from vicinal._estimators.validation import check_graph_format, check_groups, check_rows
from vicinal._metrics import is_precomputed, resolve_metric
from vicinal._neighborhoods import FittedState, Voting
from vicinal._neighborhoods.targets import Groups
from vicinal._neighborhoods.weights import Weights, check_weights
from vicinal._search import Index, thread_count
from vicinal._state import State, Stateful

_INDEX_PARAMETERS = ("metric", "p", "metric_params", "algorithm", "leaf_size")


class NeighborsBase(Stateful, MultiOutputMixin, BaseEstimator):
    """An estimator that keeps its training rows in a `FittedState`.

    The methods under "Hooks" are all that a mixin or an estimator may override.
    """

    algorithm: str
    leaf_size: int
    p: Any
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    include_ties = False  # a parameter only of the estimators that take a vote of the k nearest
    recall: float | None = None  # these two are parameters only where a search for k may be long
    verbose = False
    n_samples_fit_: int
    _state: FittedState
    _fitted_with: dict[str, Any]  # the index's parameters, as they were when it was made

    _kind_of_targets: ClassVar[type | None] = None  # Labels or Values
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *("_state", "_fitted_with", "n_features_in_", "feature_names_in_", "n_samples_fit_"),
        *("effective_metric_", "effective_metric_params_", "outputs_2d_"),
    )
    _parameter_constraints: ClassVar = parameters.SEARCH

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type[Self]:
        """The estimator's class. Reading it makes `isinstance` accept scikit-learn's namesake.

        imbalanced-learn tests for those classes. Importing them here would slow every script, but
        whoever tests for one has imported it, and `isinstance` reads this attribute first.
        """
        if (theirs := sys.modules.get("sklearn.neighbors")) is not None:
            _register(type(self), theirs)
        return type(self)

    # Hooks

    def _with_targets(self, index: Index, y: Any) -> FittedState:
        """Join the rows to their targets, if this kind of estimator has any."""
        return FittedState(index)

    def _with_classes(self, state: FittedState, classes: Any) -> FittedState:
        """Make room for the classes that were announced to `partial_fit`, in a classifier."""
        return state

    def _learned(self, state: FittedState) -> dict[str, Any]:
        """Return the attributes that also depend on the parameters, or refuse those by raising."""
        return {}

    def _attributes(self, state: FittedState) -> dict[str, Any]:
        """Return the fitted attributes that describe `state`."""
        return {
            "n_samples_fit_": len(state.index),
            "effective_metric_": state.index.metric.name,
            "effective_metric_params_": dict(state.index.metric.params),
        }

    def _k(self, n_neighbors: int | None = None) -> Any:
        """Return the number of neighbours asked for, or else the estimator's own, if it has one."""
        return None

    def _radius(self, radius: Any = None) -> Any:
        """Return the radius asked for, or else the estimator's own, if it has one."""
        return None

    def _weights(self) -> Weights:
        """Return the weighting in use."""
        return None

    def _aggregators(self, state: FittedState) -> Sequence[Any]:
        """Return how the votes on each of the state's outputs are counted."""
        return ()

    def _predictions(self, state: FittedState, answers: list[np.ndarray]) -> np.ndarray:
        """Turn the aggregators' answers into what `predict` returns."""
        return answers[0]

    def _fitted_state(self) -> State | None:
        if not self.__sklearn_is_fitted__():
            return None
        names, parameters = vars(self).get("feature_names_in_"), self._fitted_with
        return self._state.to_state() | {"feature_names": names, "fitted_with": parameters}

    def _restore(self, fitted: State) -> None:
        state, names = FittedState.from_state(fitted), fitted["feature_names"]
        kinds: set[Any] = {type(output) for output in state.outputs} or {None}
        if kinds != {self._kind_of_targets}:
            raise ValueError("its targets do not suit its class")
        self.n_features_in_ = state.index.n_columns
        if names is not None:
            if names.shape != (self.n_features_in_,):
                raise ValueError("its columns and their names differ in number")
            self.feature_names_in_ = names
        self.__dict__.update(
            self._attributes(state), _fitted_with=fitted["fitted_with"], _state=state
        )

    # Shared steps

    def _fit(self, X: Any, y: Any = None, classes: Any = None, groups: Any = None) -> Self:
        """Fit a copy and then take its attributes, so that a failure changes nothing."""
        self._validate_params()
        fitted = copy.copy(self)
        index = fitted._fit_index(X)
        state = fitted._with_classes(fitted._with_targets(index, y), classes)
        if groups is not None:
            state = state.replaced(groups=Groups.of(check_groups(groups, len(index))))
        check_weights(index.metric, fitted._weights())
        fitted._adopt(fitted._with_recall(state))
        self.__dict__ = fitted.__dict__
        return self

    def _fit_index(self, X: Any) -> Index:
        """Record the columns of `X`, and index its rows. A tree or a model lends its own index."""
        index = index_of(X)
        if index is not None:
            self.n_features_in_ = index.n_columns
            self.__dict__.pop("feature_names_in_", None)
            if "feature_names_in_" in vars(X):
                self.feature_names_in_ = X.feature_names_in_
            return index
        rows = self._validate_rows(X, reset=True)
        if self.p is not None and "p" in (self.metric_params or {}):
            message = "metric_params has a p, which overrides the parameter p. Give only one."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        return self._new_index(rows)

    def _new_index(self, rows: Any) -> Index:
        metric = resolve_metric(self.metric, self.p, self.metric_params, rows)
        return Index.of(rows, metric, self.algorithm, self.leaf_size, thread_count(self.n_jobs))

    def _with_recall(self, state: FittedState) -> FittedState:
        """Return `state` with its index calibrated to `recall`, or made exact if that is None."""
        if state.index.recall == self.recall:
            return state
        return state.replaced(index=state.index.with_recall(self.recall, thread_count(self.n_jobs)))

    def _index_parameters(self) -> dict[str, Any]:
        """Return the parameters that an index is made from, safe from later edits in place."""
        values = {name: getattr(self, name) for name in _INDEX_PARAMETERS}
        if self.metric_params is not None:
            values["metric_params"] = {
                name: value.copy() if isinstance(value, np.ndarray | list) else value
                for name, value in self.metric_params.items()
            }
        return values

    def _adopt(self, state: FittedState) -> None:
        attributes = self._attributes(state) | self._learned(state)
        self.__dict__.update(attributes, _fitted_with=self._index_parameters(), _state=state)

    def _fitted(self) -> FittedState:
        """Return the fitted state. Call it once in each public method, and pass the result down."""
        try:
            return self._state
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with the "
                "training rows before using it."
            ) from None

    def _voting(self) -> Voting:
        """Return the fitted state, with the parameters that say how to vote on it."""
        state = self._fitted()
        return Voting(
            state,
            self._aggregators(state),
            self._k(),
            self._radius(),
            self.include_ties,
            self._weights(),
            thread_count(self.n_jobs),
            self.verbose,
        )

    def _validate_rows(self, X: Any, reset: bool = False) -> Any:
        if type(X) is not np.ndarray and issparse(X) and is_precomputed(self.metric):
            check_graph_format(X.format)
        return check_rows(X, self, reset=reset)

    def _validate_queries(self, X: Any, index: Index) -> Any:
        """Return `X` as an index takes it. None becomes the numbers of the training rows."""
        return np.arange(len(index)) if X is None else self._validate_rows(X)


class FromState:
    """A fitted attribute that is worked out when it is read, so that an update need not."""

    def __init__(self, read: Callable[[Any, FittedState], Any]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else self._read(model, model._fitted())


def _register(cls: type, theirs: ModuleType) -> None:
    """Make `cls` a virtual subclass of each of `theirs` that is named like one of its bases."""
    for base in cls.__mro__:
        namesake = vars(theirs).get(base.__name__)
        if isinstance(namesake, ABCMeta) and base.__module__.partition(".")[0] == "vicinal":
            namesake.register(base)


def index_of(X: Any) -> Any:
    """Return the index of a tree or a fitted estimator, or None for anything else."""
    if isinstance(X, NeighborsBase):
        return X._fitted().index
    return X._index if isinstance(X, Tree) else None

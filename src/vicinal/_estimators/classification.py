"""Classifiers: a query takes the class that its neighbours vote for."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from vicinal._estimators import parameters
from vicinal._estimators.base import FromState, NeighborsBase
from vicinal._estimators.neighbors import KNeighborsMixin, RadiusNeighborsMixin, UnusualnessMixin
from vicinal._estimators.prediction import VotingMixin
from vicinal._estimators.updating import UpdateMixin
from vicinal._estimators.validation import check_targets
from vicinal._neighborhoods import FittedState, Voting, conformal
from vicinal._neighborhoods.aggregation import Plurality, pluralities
from vicinal._neighborhoods.neighborhoods import TIE_TOLERANCE
from vicinal._neighborhoods.targets import Labels, columns_of, join_labels
from vicinal._neighborhoods.weights import Weights
from vicinal._search import Index, thread_count
from vicinal._state import public

_NO_NEIGHBORS = -1  # the class code of a query that nobody votes on


class ClassificationMixin(ClassifierMixin, NeighborsBase):
    """Counts the votes by class, whichever rows cast them."""

    class_weight: Any = None  # a parameter of KNeighborsClassifier alone
    tie_break: str
    _kind_of_targets = Labels

    @FromState
    def classes_(self, state: FittedState) -> Any:
        """The labels, ascending; with several outputs, a list with an array for each."""
        classes = [labels.classes for labels in state.outputs]
        return classes if state.outputs_2d else classes[0]

    def predict(self, X: Any) -> np.ndarray:
        """Predict each query's class.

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
        functions = [plurality.predict for plurality in voting.aggregators]
        return self._predictions(voting.state, voting.aggregate(queries, functions, _NO_NEIGHBORS))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes on each query.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them with one for each output
            The columns are in the order of `classes_`.
        """
        voting = self._voting()
        tables = self._probabilities(voting, self._validate_queries(X, voting.state.index))
        return tables if voting.state.outputs_2d else tables[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _aggregators(self, state: FittedState) -> list[Plurality]:
        tolerance = TIE_TOLERANCE if self.include_ties else 0
        return pluralities(state.outputs, self.class_weight, self.tie_break, tolerance)

    def _predictions(self, state: FittedState, answers: list[np.ndarray]) -> np.ndarray:
        return _in_shape_of_y(
            state, [state.outputs[i].classes[won] for i, won in enumerate(answers)]
        )

    def _probabilities(self, voting: Voting, queries: Any) -> list[np.ndarray]:
        """Return a table for each output. The radius classifier overrides this hook."""
        functions = [plurality.probabilities for plurality in voting.aggregators]
        return voting.aggregate(queries, functions, 0)

    def _with_targets(self, index: Index, y: Any) -> FittedState:
        y = check_targets(y, len(index), self)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        threads = thread_count(self.n_jobs)
        outputs = tuple(Labels.of(column, threads) for column in columns_of(y))
        return FittedState(index, outputs, y.ndim == 2)

    def _with_classes(self, state: FittedState, classes: Any) -> FittedState:
        if classes is None:
            return state
        announced = classes if state.outputs_2d else [classes]
        if len(announced) != len(state.outputs):
            raise ValueError(f"classes must hold a list for each of {len(state.outputs)} outputs.")
        return state.replaced(outputs=tuple(map(Labels.with_classes, state.outputs, announced)))

    def _learned(self, state: FittedState) -> dict[str, Any]:
        if self.class_weight not in (None, "balanced"):
            self._aggregators(state)  # refuses a bad class_weight
        return {}

    def _attributes(self, state: FittedState) -> dict[str, Any]:
        return super()._attributes(state) | {"outputs_2d_": state.outputs_2d}


@public("vicinal")
class KNeighborsClassifier(
    KNeighborsMixin, UnusualnessMixin, ClassificationMixin, VotingMixin, UpdateMixin
):
    """Classify each query by a vote of its k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours vote.
    weights : str or callable, default="uniform"
        What a vote weighs. "uniform" is 1. "distance" is the inverse of the distance, and exact
        matches take the whole vote. "triangular" is ``1 - u``, "epanechnikov" ``1 - u**2``,
        "gaussian" ``exp(-2 * u**2)`` and "shepard" ``(1 - u) / (1 + 20 * u**2)``, where `u` is the
        distance over that of the query's farthest voter, times ``n / (n + 1)`` for `n` voters. A
        callable maps a 2-D array of distances, a row for each query, to weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, recall, verbose
        How to search: see `NearestNeighbors`.
    class_weight : dict, list of dict or "balanced", default=None
        A positive factor on each class's votes; with several outputs, a dict for each.
        "balanced" makes it inversely proportional to the class's number of rows.
    tie_break : {"first", "nearest"}, default="first"
        Who wins a tied vote: the first of `classes_`, or the class with the nearest voter.
    include_ties : bool, default=False
        Whether every row as near as the k-th (to a relative 1e-9) votes too, so that the order
        of the training rows does not matter.

    Attributes
    ----------
    classes_ : ndarray, or a list of them with one for each output
        The labels, ascending.
    outputs_2d_ : bool
        Whether `y` had several columns.
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        See `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier
    >>> model = KNeighborsClassifier(4).fit([[0], [1], [2], [8], [9]], ["a", "a", "a", "b", "b"])
    >>> model.predict([[3]]).tolist()
    ['a']
    >>> model.predict_proba([[3]])
    array([[0.75, 0.25]])
    """

    _parameter_constraints: ClassVar = parameters.K_CLASSIFIER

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
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.include_ties = include_ties
        self.recall = recall
        self.verbose = verbose

    def predict_set(self, X: Any, confidence: float = 0.9, *, per_class: bool = False) -> Any:
        """Return, for each query, a set of classes that is likely to hold the true one.

        A set always holds the class that `predict` gives. Others join in order of their votes,
        and then of how near their nearest row is. The coverage is approximate, is an average
        over all queries, and assumes that new rows are like the training rows. The first call
        searches around the training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.
        confidence : float, default=0.9
            The share of sets that should hold the true class, between 0 and 1. If there are too
            few training rows to vouch for it, the sets hold every class.
        per_class : bool, default=False
            Whether that share should hold for the queries of each class, and not only on
            average. Rare classes then join more sets, and one with too few rows joins all.

        Returns
        -------
        ndarray of bool, of shape (n_queries, n_classes), or a list with one for each output
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from vicinal import KNeighborsClassifier
        >>> X, y = [[x] for x in range(20)], list("aaaaaaababbabbbbbbbb")
        >>> model = KNeighborsClassifier().fit(X, y)
        >>> model.predict_set([[1], [9]])
        array([[ True, False],
               [ True,  True]])
        """
        voting = self._voting()
        queries = self._validate_queries(X, voting.state.index)
        sets = conformal.prediction_sets(voting, queries, confidence, bool(per_class))
        return sets if voting.state.outputs_2d else sets[0]


@public("vicinal")
class RadiusNeighborsClassifier(
    RadiusNeighborsMixin, ClassificationMixin, VotingMixin, UpdateMixin
):
    """Classify each query by a vote of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        How far away a row may be and still vote.
    outlier_label : label, list of labels or "most_frequent", default=None
        The answer for a query with no row in its radius; with several outputs, it may be a list.
        None makes such a query an error.
    weights, tie_break
        How to vote: see `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, recall, verbose
        How to search: see `NearestNeighbors`.

    Attributes
    ----------
    outlier_label_ : list or None
        The outlier label of each output. The other attributes are `KNeighborsClassifier`'s.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(2, outlier_label=-1).fit([[0], [1], [8]], [4, 4, 7])
    >>> model.predict([[2], [7], [50]])
    array([ 4,  7, -1])
    """

    _parameter_constraints: ClassVar = (
        parameters.VOTING
        | parameters.RADIUS
        | parameters.TIE_BREAK
        | {"outlier_label": [Integral, str, "array-like", None]}
    )

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "first",
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.tie_break = tie_break

    @FromState
    def outlier_label_(self, state: FittedState) -> list[Any] | None:
        """The outlier label of each output."""
        return self._outlier_labels(state)

    def _learned(self, state: FittedState) -> dict[str, Any]:
        if not parameters.same_value(self.outlier_label, "most_frequent"):
            self._outlier_labels(state)  # refuses a bad outlier_label
        return {}

    def _predictions(self, state: FittedState, answers: list[np.ndarray]) -> np.ndarray:
        outliers = answers[0] == _NO_NEIGHBORS
        if not outliers.any():
            return super()._predictions(state, answers)
        found = zip(self._answer_for(outliers, state), state.outputs, answers, strict=True)
        # The code of a query with no neighbours is -1, which picks the label put at the end.
        return _in_shape_of_y(
            state, [_followed_by(labels.classes, label)[won] for label, labels, won in found]
        )

    def _probabilities(self, voting: Voting, queries: Any) -> list[np.ndarray]:
        tables, state = super()._probabilities(voting, queries), voting.state
        outliers = tables[0].sum(axis=1) == 0
        if outliers.any():
            for output, label in enumerate(self._answer_for(outliers, state)):
                tables[output][outliers] = state.outputs[output].classes == label
        return tables

    def _answer_for(self, outliers: np.ndarray, state: FittedState) -> list[Any]:
        labels = self._outlier_labels(state)
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(outliers)!r}. Use a larger "
                "radius, or set outlier_label to the answer that such queries should get."
            )
        for label, output in zip(labels, state.outputs, strict=True):
            if label not in output.classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so an outlier's "
                    "probability is 0 for every class.",
                    stacklevel=4,
                )
        return labels

    def _outlier_labels(self, state: FittedState) -> list[Any] | None:
        choice, outputs = self.outlier_label, state.outputs
        if choice is None:
            return None
        if isinstance(choice, str) and choice == "most_frequent":
            return [labels.classes[labels.counts.argmax()] for labels in outputs]
        choices = [choice] * len(outputs) if np.isscalar(choice) else list(choice)
        if len(choices) != len(outputs):
            raise ValueError(
                f"The length of outlier_label {choice} must be the number of outputs, "
                f"{len(outputs)}."
            )
        for label, labels in zip(choices, outputs, strict=True):
            if not np.isscalar(label) or not labels.can_hold(label):
                raise TypeError(
                    f"outlier_label {label!r} must be a single label of the same type as the "
                    f"classes {labels.classes}."
                )
        return choices


def _followed_by(classes: np.ndarray, label: Any) -> np.ndarray:
    """Return `classes` followed by `label`, in the classes' own type if that holds it."""
    joined = join_labels([classes, np.array([label])])
    narrow = joined.astype(classes.dtype) if joined.dtype.kind in "iu" else joined
    return narrow if classes.dtype.kind in "iu" and narrow.tolist() == joined.tolist() else joined


def _in_shape_of_y(state: FittedState, outputs: list[np.ndarray]) -> np.ndarray:
    if not state.outputs_2d:
        return outputs[0]
    return np.ascontiguousarray(join_labels(outputs).reshape(len(outputs), -1).T)

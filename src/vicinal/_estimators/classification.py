"""Classifiers: a query takes the class that its neighbours vote for."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import column_or_1d

from vicinal._estimators.base import FromSnapshot, Predictor, same_value
from vicinal._estimators.conformal import PredictSetMixin
from vicinal._estimators.counting import Plurality, pluralities
from vicinal._estimators.explaining import ExplainMixin
from vicinal._estimators.neighbors import (
    K_CONSTRAINT,
    RADIUS_CONSTRAINT,
    KNeighborsMixin,
    RadiusNeighborsMixin,
)
from vicinal._estimators.snapshot import Snapshot, columns_of
from vicinal._estimators.targets import Labels, join_labels
from vicinal._estimators.validation import check_targets
from vicinal._estimators.voting import TIE_TOLERANCE, Ballot, Weights
from vicinal._search import Corpus
from vicinal._state import public

_NO_VOTERS = -1


class Classifier(ClassifierMixin, ExplainMixin, Predictor):
    """Counts the votes by class, whoever the voters are."""

    class_weight: Any = None  # a parameter of KNeighborsClassifier alone
    tie_break: str

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Predictor._parameter_constraints,
        "tie_break": [StrOptions({"first", "nearest"})],
    }

    @FromSnapshot
    def classes_(self, snapshot: Snapshot) -> Any:
        """The labels, ascending; with several outputs, a list with an array for each."""
        classes = [labels.classes for labels in snapshot.outputs]
        return classes if snapshot.outputs_2d else classes[0]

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
        snapshot = self._fitted()
        counters = [count.answers for count in self._counts(snapshot)]
        return self._predictions(snapshot, self._poll(snapshot, X, counters, _NO_VOTERS))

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
        snapshot = self._fitted()
        shares = self._probabilities(snapshot, X)
        return shares if snapshot.outputs_2d else shares[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _counts(self, snapshot: Snapshot) -> list[Plurality]:
        tolerance = TIE_TOLERANCE if self.include_ties else 0
        return pluralities(snapshot.outputs, self.class_weight, self.tie_break, tolerance)

    def _predictions(self, snapshot: Snapshot, answers: list[np.ndarray]) -> np.ndarray:
        return snapshot.joined([snapshot.outputs[i].classes[won] for i, won in enumerate(answers)])

    def _probabilities(self, snapshot: Snapshot, X: Any) -> list[np.ndarray]:
        return self._poll(snapshot, X, [count.probabilities for count in self._counts(snapshot)], 0)

    def _snapshot_of(self, corpus: Corpus, y: Any, classes: ArrayLike | None) -> Snapshot:
        y = check_targets(y, len(corpus), self)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        snapshot = Snapshot(corpus, tuple(map(Labels.of, columns_of(y))), y.ndim == 2)
        return _knowing(snapshot, classes)

    def _extended(
        self, snapshot: Snapshot, rows: Any, y: Any, classes: ArrayLike | None, keys: Any
    ) -> Snapshot:
        return _knowing(super()._extended(snapshot, rows, y, classes, keys), classes)

    def _attributes(self, snapshot: Snapshot) -> dict[str, Any]:
        if self.class_weight not in (None, "balanced"):
            self._counts(snapshot)  # refuses a bad class_weight
        return super()._attributes(snapshot) | {"outputs_2d_": snapshot.outputs_2d}


@public("vicinal")
class KNeighborsClassifier(KNeighborsMixin, Classifier, PredictSetMixin):
    """Classify each query by a vote of its k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours vote.
    weights : str or callable, default="uniform"
        What a vote weighs. "uniform" is 1. "distance" is the inverse of the distance, and exact
        matches take the whole vote. "triangular" is ``1 - u``, "epanechnikov" ``1 - u**2`` and
        "gaussian" ``exp(-2 * u**2)``, where `u` is the distance over that of the query's
        farthest voter, times ``n / (n + 1)`` for `n` voters. A callable maps a 2-D array of
        distances, a row for each query, to weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Classifier._parameter_constraints,
        **K_CONSTRAINT,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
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
        class_weight: Any = None,
        tie_break: str = "first",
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
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.include_ties = include_ties

    def _predict_with_share(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the first output's predictions, and the share of the votes that each won."""
        snapshot = self._fitted()
        count = self._counts(snapshot)[0]

        def won(ballot: Ballot) -> np.ndarray:
            winners, ballot = count.answers(ballot), count.weighed(ballot)
            backing = ballot.times(count.codes[ballot.rows] == winners.repeat(ballot.sizes))
            return np.column_stack([winners, ballot.totals(backing) / ballot.turnout()])

        winners, shares = self._poll(snapshot, X, [won], 0)[0].T
        return snapshot.outputs[0].classes[winners.astype(np.intp)], shares


@public("vicinal")
class RadiusNeighborsClassifier(RadiusNeighborsMixin, Classifier):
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
    algorithm, leaf_size, p, metric, metric_params, n_jobs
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Classifier._parameter_constraints,
        **RADIUS_CONSTRAINT,
        "outlier_label": [Integral, str, "array-like", None],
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

    @FromSnapshot
    def outlier_label_(self, snapshot: Snapshot) -> list[Any] | None:
        """The outlier label of each output."""
        return self._outlier_labels(snapshot)

    def _attributes(self, snapshot: Snapshot) -> dict[str, Any]:
        if not same_value(self.outlier_label, "most_frequent"):
            self._outlier_labels(snapshot)  # refuses a bad outlier_label
        return super()._attributes(snapshot)

    def _predictions(self, snapshot: Snapshot, answers: list[np.ndarray]) -> np.ndarray:
        outliers = answers[0] == _NO_VOTERS
        if not outliers.any():
            return super()._predictions(snapshot, answers)
        found = zip(self._answer_for(outliers, snapshot), snapshot.outputs, answers, strict=True)
        # The code of a query with no voters is -1, which picks the label put at the end.
        return snapshot.joined([_then(labels.classes, label)[won] for label, labels, won in found])

    def _probabilities(self, snapshot: Snapshot, X: Any) -> list[np.ndarray]:
        shares = super()._probabilities(snapshot, X)
        outliers = shares[0].sum(axis=1) == 0
        if outliers.any():
            for output, label in enumerate(self._answer_for(outliers, snapshot)):
                shares[output][outliers] = snapshot.outputs[output].classes == label
        return shares

    def _answer_for(self, outliers: np.ndarray, snapshot: Snapshot) -> list[Any]:
        labels = self._outlier_labels(snapshot)
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(outliers)!r}. Use a larger "
                "radius, or set outlier_label to the answer that such queries should get."
            )
        for label, output in zip(labels, snapshot.outputs, strict=True):
            if label not in output.classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so an outlier's "
                    "probability is 0 for every class.",
                    stacklevel=4,
                )
        return labels

    def _outlier_labels(self, snapshot: Snapshot) -> list[Any] | None:
        choice, outputs = self.outlier_label, snapshot.outputs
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


def _then(classes: np.ndarray, label: Any) -> np.ndarray:
    """Return `classes` followed by `label`, in the classes' own type if that holds it."""
    joined = join_labels([classes, np.array([label])])
    narrow = joined.astype(classes.dtype) if joined.dtype.kind in "iu" else joined
    return narrow if classes.dtype.kind in "iu" and narrow.tolist() == joined.tolist() else joined


def _knowing(snapshot: Snapshot, classes: Any) -> Snapshot:
    """Return `snapshot` with a place for each of the classes announced to `partial_fit`."""
    if classes is None:
        return snapshot
    announced = classes if snapshot.outputs_2d else [classes]
    if len(announced) != len(snapshot.outputs):
        raise ValueError(f"classes must hold a list for each of {len(snapshot.outputs)} outputs.")
    outputs = tuple(map(Labels.knowing, snapshot.outputs, announced))
    return snapshot.replaced(outputs=outputs)

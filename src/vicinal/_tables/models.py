"""k-NN models that take a table as it is."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions

from vicinal._estimators.targets import Labels
from vicinal._state import public
from vicinal._tables.base import Named, TableModel
from vicinal._tables.inputs import Answers, as_series, read_labels, read_values
from vicinal._tables.names import key
from vicinal._tables.parsing import Floats
from vicinal._tables.tasks import Classification, Regression


@public("vicinal")
class TableClassifier(ClassifierMixin, TableModel):
    """Predict a label from a raw table, by its nearest rows.

    Numbers, categories, booleans, dates and gaps are taken as they come. Identifiers, free text
    and constant columns are left out. A weight for each column, k and the votes are chosen by
    leave-one-out, and equal input gives an equal model.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of neighbours, where it should not be chosen.
    ignore : str or list of str, optional
        Columns to leave out. The model does not store them.
    class_weight : "balanced" or dict, optional
        A factor on each class's votes. "balanced" gives rare classes an equal say.
    n_jobs : int, optional
        The number of threads: by default, every core. It never changes a result.

    Attributes
    ----------
    classes_ : ndarray
        The labels, spelled as in training.
    columns_ : list of str
        The columns that a new table must have.
    column_weights_ : dict of str to float
        Their weights, from 0 to 1.
    estimator_ : KNeighborsClassifier
        The model over the encoded rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from vicinal import TableClassifier
    >>> fruit = pd.DataFrame(
    ...     {
    ...         "grams": [150, 170, None, 6, 8, 7],
    ...         "skin": ["red", "green", "green", "red", "black", "red"],
    ...         "kind": ["apple"] * 3 + ["cherry"] * 3,
    ...     }
    ... )
    >>> model = TableClassifier().fit(fruit, "kind")
    >>> new = pd.DataFrame({"Skin": ["RED", "blue"], "Grams": [160, 7]})
    >>> model.predict(new).tolist()
    ['apple', 'cherry']
    >>> model.flags(new).tolist()
    ['', 'skin: unseen category']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TableModel._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        ignore: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_neighbors, ignore=ignore, n_jobs=n_jobs)
        self.class_weight = class_weight

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in ascending order."""
        return self.estimator_.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the vote, as rows x `classes_`."""
        return self._ask("predict_proba", X)

    def predict_set(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Mark, as rows x `classes_`, sets that hold the true label about that often."""
        return self._ask("predict_set", X, confidence)

    def assess(self, X: Any, proba: bool = False) -> pd.DataFrame:
        """Return each row's ``prediction``, ``confidence``, ``unusualness`` and ``flags``.

        The confidence is the winning share of the vote. It falls to that of a blind guess, one
        over the number of classes, for a row with a number far out of range, or with gaps in most
        of what the model relies on. With `proba`, every class's share of the vote follows as
        ``probability_<label>``.
        """

        def answer(points: Floats) -> tuple[Named, Named]:
            labels, confidence = self.estimator_._predict_with_share(points)
            extra = {}
            if proba:
                shares = zip(self.classes_, self.estimator_.predict_proba(points).T, strict=True)
                extra = {f"probability_{label}": share for label, share in shares}
            return {"prediction": labels, "confidence": confidence}, extra

        return self._assessment(X, answer, {"confidence": 1 / len(self.classes_)})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label. `y` may name a column of `X`."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        return float(np.average(truth.astype(object) == predicted, weights=weight))

    def truth(self, y: Any) -> Answers:
        """Return which rows of `y` have a label, and those labels spelled as in `classes_`."""
        return read_labels(as_series(y), self.classes_)

    def _read_target(self, y: pd.Series) -> Answers:
        known, labels = read_labels(y)
        classes = Labels.of(labels).classes if len(labels) else labels
        if classes.dtype == object and (merged := set(map(str, y[known].unique())) - set(classes)):
            example = min(merged)
            warnings.warn(
                f"Labels that differ only in case or spaces are one class, such as {example!r}.",
                stacklevel=3,
            )
        return known, labels

    def _task(self, y: np.ndarray) -> Classification:
        class_weight = self.class_weight
        if isinstance(class_weight, dict):
            labels = Labels.of(y)
            spelled = {key(label): label for label in labels.classes.tolist()}
            given = {spelled.get(key(label), label): x for label, x in class_weight.items()}
            # Naming every class keeps the dict valid on a sample that lacks some of them.
            class_weight = dict(zip(spelled.values(), labels.weights(given), strict=True))
        return Classification(self.n_neighbors, self.n_jobs, class_weight)


@public("vicinal")
class TableRegressor(RegressorMixin, TableModel):
    """Predict a number from a raw table, by its nearest rows.

    It reads and weights the columns as `TableClassifier` does, for the least absolute error.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of neighbours, where it should not be chosen.
    ignore : str or list of str, optional
        Columns to leave out. The model does not store them.
    n_jobs : int, optional
        The number of threads: by default, every core. It never changes a result.

    Attributes
    ----------
    columns_ : list of str
        The columns that a new table must have.
    column_weights_ : dict of str to float
        Their weights, from 0 to 1.
    estimator_ : KNeighborsRegressor
        The model over the encoded rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from vicinal import TableRegressor
    >>> flats = pd.DataFrame({"area": ["north", "south"] * 2, "rent": [900, 500, 1000, 600]})
    >>> TableRegressor().fit(flats, "rent").predict(pd.DataFrame({"area": ["South"]}))
    array([550.])
    """

    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Return, as rows x (low, high), intervals that hold the truth about that often."""
        return self._ask("predict_interval", X, confidence)

    def assess(self, X: Any, confidence: float = 0.9) -> pd.DataFrame:
        """Return each row's ``prediction``, ``low``, ``high``, ``unusualness`` and ``flags``.

        The interval is that of `predict_interval`. It is infinite for a row with a number far out
        of range, or with gaps in most of what the model relies on.
        """

        def answer(points: Floats) -> tuple[Named, Named]:
            means, ends = self.estimator_._predict_with_interval(points, confidence)
            return {"prediction": means, "low": ends[:, 0], "high": ends[:, 1]}, {}

        return self._assessment(X, answer, {"low": -np.inf, "high": np.inf})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a target. `y` may name a column of `X`."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        return float(r2_score(truth, predicted, sample_weight=weight))

    def truth(self, y: Any) -> Answers:
        """Return which rows of `y` have a target, and those targets as numbers."""
        return read_values(as_series(y))

    def _read_target(self, y: pd.Series) -> Answers:
        return read_values(y)

    def _task(self, y: np.ndarray) -> Regression:
        return Regression(self.n_neighbors, self.n_jobs)

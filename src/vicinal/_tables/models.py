"""k-NN models that take a table as it is."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions

from vicinal._neighborhoods.targets import Labels
from vicinal._state import public
from vicinal._tables.assessment import Assessment
from vicinal._tables.base import TableModel
from vicinal._tables.decisions import bounds, decide, positive_class, read_threshold, set_texts
from vicinal._tables.fitted import Targets
from vicinal._tables.inputs import (
    KnownTargets,
    as_series,
    class_factors,
    read_labels,
    read_values,
    without_codes,
)
from vicinal._tables.missing import likely_code


@public("vicinal")
class TableClassifier(ClassifierMixin, TableModel):
    """Predict a label from a raw table, by its nearest rows.

    Numbers, categories, booleans, dates, free text and missing values are taken as they come.
    Identifiers and constant columns are left out. A weight for each column, k, the votes and how
    much to adjust them are chosen on held-out rows, and equal input gives an equal model.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of neighbours, where it should not be chosen.
    adjust : bool, default=True
        Whether to correct each neighbour's target for how its row differs from the query, by a
        trend that is fitted to the table. False gives the plain vote.
    ignore : str or list of str, optional
        Columns to leave out. The model does not store them.
    time : str, optional
        A column of dates or numbers, where new rows will come later than these. Tuning, scoring
        and calibration then predict each row only from earlier ones.
    group : str, optional
        A column of people, shops or the like, where new rows will be of new ones. Tuning, scoring
        and calibration then predict each row only from other groups.
    missing : number, str or a list of them, optional
        Codes that stand for a missing value, such as -200, in any column and in the target.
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
        The plain vote over the encoded rows, with no adjustment.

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
        adjust: bool = True,
        ignore: Any = None,
        time: str | None = None,
        group: str | None = None,
        missing: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            adjust=adjust,
            ignore=ignore,
            time=time,
            group=group,
            missing=missing,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in ascending order."""
        return self._state.targets.classes  # type: ignore[return-value]

    @property
    def positive_class_(self) -> Any:
        """The rarer of two classes, to which a `threshold` applies; None unless there are two."""
        place = positive_class(self._state.targets)
        return None if place is None else self.classes_[place]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, after any `class_weight`, as rows x `classes_`."""
        return self._answer(X, lambda rows: rows.probabilities())

    def predict_set(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Mark, as rows x `classes_`, sets that hold the true label that often in each class."""
        return self._answer(X, lambda rows: rows.sets(confidence))

    def assess(
        self,
        X: Any,
        proba: bool = False,
        *,
        threshold: float | Mapping[Any, float] | None = None,
        confidence: float | None = None,
    ) -> pd.DataFrame:
        """Return each row's ``prediction``, ``confidence``, ``unusualness`` and ``flags``.

        The confidence is the chance that the prediction is right, as held-out rows showed it. It
        falls to that of a blind guess, one over the number of classes, for a row with a number
        far out of range in a column that is used, or with most of what the model relies on
        missing in a way that training rarely had.

        Parameters
        ----------
        X : pandas or Polars DataFrame, or 2-D array
        proba : bool, default=False
            Whether to add `predict_proba`, as a column ``probability_<label>`` for each class.
        threshold : float or {label: float}, optional
            With two classes, predict `positive_class_`, or the given label, wherever its
            probability is at least this.
        confidence : float, optional
            A level such as 0.9. It adds ``set``: the labels of `predict_set`, joined by "|".

        Returns
        -------
        DataFrame
        """
        targets, classes = self._state.targets, self.classes_
        rule = read_threshold(threshold, targets)

        def answer(rows: Assessment) -> dict[str, np.ndarray]:
            found = decide(rows, len(classes), rule, confidence)
            columns = {"prediction": classes[found.codes], "confidence": found.confidence}
            if found.sets is not None:
                columns["set"] = set_texts(found.sets, classes)
            columns |= {"unusualness": rows.unusualness(), "flags": rows.flags()}
            if proba:
                shares = zip(classes, rows.probabilities().T, strict=True)
                columns |= {f"probability_{label}": share for label, share in shares}
            return columns

        return self._answer_table(X, answer)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label. `y` may name a column of `X`."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        return float(np.average(truth.astype(object) == predicted, weights=weight))

    def truth(self, y: Any) -> KnownTargets:
        """Return which rows of `y` have a label, and those labels spelled as in `classes_`."""
        return read_labels(without_codes(as_series(y), self.missing_), self.classes_)

    def _read_targets(self, name: str, y: pd.Series, missing: list[str]) -> Targets:
        known, given = read_labels(y)
        self._check_enough(len(given))
        labels = Labels.of(given)
        classes = labels.classes
        if classes.dtype == object and (merged := set(map(str, y[known].unique())) - set(classes)):
            example = min(merged)
            warnings.warn(
                f"Labels that differ only in case or spaces are one class, such as {example!r}.",
                stacklevel=3,
            )
        rows, factors = np.flatnonzero(known), class_factors(labels, self.class_weight)
        return Targets(name, rows, len(y) - len(rows), labels.codes, classes, factors)

    def _is_balanced(self) -> bool:
        return self.class_weight == "balanced"


@public("vicinal")
class TableRegressor(RegressorMixin, TableModel):
    """Predict a number from a raw table, by its nearest rows.

    It reads the columns and adjusts the neighbours as `TableClassifier` does. A prediction stays
    within the range of the training targets.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of neighbours, where it should not be chosen.
    adjust : bool, default=True
        Whether to correct each neighbour's target for how its row differs from the query, by a
        trend that is fitted to the table. False gives the plain vote.
    ignore : str or list of str, optional
        Columns to leave out. The model does not store them.
    time, group, missing : optional
        See `TableClassifier`.
    n_jobs : int, optional
        The number of threads: by default, every core. It never changes a result.

    Attributes
    ----------
    columns_ : list of str
        The columns that a new table must have.
    column_weights_ : dict of str to float
        Their weights, from 0 to 1.
    estimator_ : KNeighborsRegressor
        The plain vote over the encoded rows, with no adjustment.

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
        return self._answer(X, lambda rows: rows.intervals(confidence))

    def assess(self, X: Any, confidence: float = 0.9) -> pd.DataFrame:
        """Return each row's ``prediction``, ``low``, ``high``, ``unusualness`` and ``flags``.

        The interval is that of `predict_interval`. It is infinite for a row with a number far out
        of range in a column that is used, or with most of what the model relies on missing in a
        way that training rarely had.
        """

        def answer(rows: Assessment) -> dict[str, np.ndarray]:
            low, high = bounds(rows, confidence).T
            columns = {"prediction": rows.labels(), "low": low, "high": high}
            return columns | {"unusualness": rows.unusualness(), "flags": rows.flags()}

        return self._answer_table(X, answer)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a target. `y` may name a column of `X`."""
        truth, predicted, weight = self._scored(X, y, sample_weight)
        return float(r2_score(truth, predicted, sample_weight=weight))

    def truth(self, y: Any) -> KnownTargets:
        """Return which rows of `y` have a target, and those targets as numbers."""
        return read_values(without_codes(as_series(y), self.missing_))

    def _read_targets(self, name: str, y: pd.Series, missing: list[str]) -> Targets:
        known, values = read_values(y)
        self._check_enough(len(values))
        if not missing and (code := likely_code(values)):
            raise ValueError(
                f"{name!r} is {code} in {np.count_nonzero(values == float(code)):,} rows, far from "
                f"its other values. If that stands for a missing value, say so with "
                f'`missing={code}`; if it is real, with `missing=""`.'
            )
        rows = np.flatnonzero(known)
        return Targets(name, rows, len(y) - len(rows), values, None, None)

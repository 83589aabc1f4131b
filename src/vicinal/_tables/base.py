"""What the table classifier and the table regressor share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from vicinal._estimators.validation import check_targets
from vicinal._io.header import MAX_COLUMNS
from vicinal._io.names import Names, key, set_apart
from vicinal._state import State, Stateful
from vicinal._tables.adjusted import AdjustedVote
from vicinal._tables.assessment import Assessment, assessments
from vicinal._tables.fitted import FittedState, Targets
from vicinal._tables.fitting import Options, fit_table
from vicinal._tables.inputs import KnownTargets, as_frame, as_series, is_frame, without_codes
from vicinal._tables.missing import as_codes
from vicinal._tables.summary import Summary, summarize
from vicinal._tables.vote import PlainVote


class TableModel(Stateful, BaseEstimator, ABC):
    """Reads a table, tunes a k-NN on it, and answers in the table's own terms."""

    _fitted: FittedState
    _fitted_attributes = ("_fitted", "feature_names_in_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "adjust": ["boolean"],
        "ignore": [str, "array-like", None],
        "time": [str, None],
        "group": [str, None],
        "missing": [str, Real, "array-like", None],
        "n_jobs": [Integral, None],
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
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.adjust = adjust
        self.ignore = ignore
        self.time = time
        self.group = group
        self.missing = missing
        self.n_jobs = n_jobs

    @abstractmethod
    def _read_targets(self, name: str, y: pd.Series, missing: list[str]) -> Targets:
        """Read the training targets, in which the codes `missing` have been blanked."""

    @abstractmethod
    def truth(self, y: Any) -> KnownTargets:
        """Return which rows of `y` hold a target, and those targets as the model writes them."""

    def fit(self, X: Any, y: Any) -> Self:
        """Read the table, choose the column weights, k and the votes, and score the result.

        Parameters
        ----------
        X : pandas or Polars DataFrame, or 2-D array
            The training table, as it is, of at most 25,000 columns.
        y : array-like of shape (n_rows,), or str
            The targets, or the name of the column of `X` that holds them. Rows with a missing
            target are dropped.

        Returns
        -------
        self
        """
        self._validate_params()
        frame = as_frame(X)
        if frame.shape[1] > MAX_COLUMNS:
            raise ValueError(
                f"The table has {frame.shape[1]:,} columns, and a table model takes at most "
                f"{MAX_COLUMNS:,}. If its records run across, transpose it; or keep fewer columns."
            )
        # `read_table` leaves the codes that it was given in `attrs`.
        missing = as_codes(frame.attrs.get("missing") if self.missing is None else self.missing)
        frame, target = self._split(frame, y)
        name = "y" if target.name is None else str(target.name)
        targets = self._read_targets(name, without_codes(target, missing), missing)

        names = Names(frame.columns)
        options = Options(
            predictor=AdjustedVote if self.adjust else PlainVote,
            n_neighbors=self.n_neighbors,
            time=None if self.time is None else names.find(self.time),
            group=None if self.group is None else names.find(self.group),
            missing=missing,
            balanced=self._is_balanced(),
            n_jobs=self.n_jobs,
        )
        excluded = self._excluded(frame, names, target)
        self._adopt(fit_table(frame, is_frame(X), excluded, targets, options))
        return self

    def _is_balanced(self) -> bool:
        """Tell whether the score should count each class the same."""
        return False

    def _check_enough(self, n_rows: int) -> None:
        if n_rows < (least := max(2, self.n_neighbors or 0)):
            raise ValueError(
                f"At least {least} rows with a target are needed, but n_samples={n_rows}."
            )

    def _split(self, frame: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, pd.Series]:
        if isinstance(y, str):
            name = Names(frame.columns).find(y)
            return frame.drop(columns=name), as_series(frame[name])
        target: Any = y if y is None else as_series(y)
        check_targets(target if y is None else np.empty(len(target)), len(frame), self)
        return frame, target

    def _excluded(self, frame: pd.DataFrame, names: Names, target: pd.Series) -> dict[str, str]:
        """Return the columns that the model must not keep, with the reason."""
        ignored = [] if self.ignore is None else np.ravel(self.ignore).tolist()
        notes = dict.fromkeys((names.find(str(name)) for name in ignored), "ignored")
        for name in map(names.find, frame.columns):  # Refuses names that clash.
            if key(name) == key(target.name) and as_series(frame[name]).equals(target):
                notes[name] = "the target"
        return notes

    def _adopt(self, fitted: FittedState) -> None:
        """Replace what the model knew. Every method reads `_fitted` alone, and only once."""
        self._fitted = fitted
        # A plain attribute, since tools such as SHAP overwrite it.
        self.__dict__.pop("feature_names_in_", None)
        if fitted.origin.named:
            self.feature_names_in_ = np.array(fitted.origin.names, dtype=object)

    def _fitted_state(self) -> State | None:
        return self._fitted.to_state() if self.__sklearn_is_fitted__() else None

    def _restore(self, fitted: State) -> None:
        self._adopt(FittedState.from_state(fitted))

    def _try_out(self) -> None:
        summary = self.summary()
        repr((summary, self.cv_results_))
        self.assess(pd.DataFrame(np.nan, index=[0], columns=summary.columns.index))

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _state(self) -> FittedState:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._fitted

    @property
    def estimator_(self) -> Any:
        """The plain estimator over the encoded rows."""
        return self._state.predictor.estimator

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given, the target aside."""
        return len(self._state.origin.names)

    @property
    def target_name_(self) -> str:
        """The target's name, or "y"."""
        return self._state.targets.name

    @property
    def missing_(self) -> list[str]:
        """The codes that the model reads as missing values."""
        return list(self._state.origin.missing)

    @property
    def columns_(self) -> list[str]:
        """The columns that a new table must have."""
        return list(self.column_weights_)

    @property
    def column_weights_(self) -> dict[str, float]:
        """The weight of each of those columns, in the distance or the trend: at most 1."""
        return dict(self._state.predictor.column_weights)

    @property
    def cv_results_(self) -> dict[str, Any]:
        """The held-out score of each k and kind of vote, under `GridSearchCV`'s keys."""
        tuning = self._state.predictor.tuning
        tried = zip(tuning["param_n_neighbors"], tuning["param_weights"], strict=True)
        params = [{"n_neighbors": k, "weights": weights} for k, weights in tried]
        return {"params": params} | {name: np.array(values) for name, values in tuning.items()}

    def predict(self, X: Any) -> np.ndarray:
        """Return the prediction for each row of `X`, whose columns are matched by name."""
        return self._answer(X, lambda rows: rows.labels())

    def unusualness(self, X: Any) -> np.ndarray:
        """Return the share of held-out rows that lay closer to their neighbours than each row.

        It is 1 for a row with a value far out of range, whatever that column's weight.
        """
        return self._answer(X, lambda rows: rows.unusualness(), flagged=True)

    def flags(self, X: Any) -> np.ndarray:
        """Return what makes each row's answer doubtful, by column; "" where nothing does.

        A row is flagged for an unseen category, a cell that cannot be read, a value far out of
        the training range, or missing values in most of its columns or of their weight. Where the
        summary has a worse score for later rows or unseen groups, such rows are flagged too.
        """
        return self._answer(X, lambda rows: rows.flags(), flagged=True)

    def explain(self, X: Any) -> pd.DataFrame:
        """Return the training rows behind each prediction, as they were given.

        Returns
        -------
        DataFrame
            A row for each query and neighbour: ``query`` and ``row`` (positions in `X` and in the
            training table), ``label``, ``distance``, ``vote``, the neighbour's own columns with
            any identifier, and ``share_<column>``, each column's share of the squared distance.
            A column whose name is taken gains a trailing underscore.

            Unless ``adjust=False``, these come before the shares: the neighbour's ``target`` (for
            classes, 1 if it is of the predicted class), ``adjustment_<column>`` for each column,
            a ``correction`` for limits and class weights, and their sum, ``adjusted``; then the
            query's ``trend``, ``trend_share`` and ``prediction``. The sum of ``vote * adjusted``,
            with ``trend_share * trend``, is the prediction, or its probability.
        """
        state = self._state
        predictor, targets, table = state.predictor, state.targets, state.origin.table
        found = predictor.explain(Assessment(state, self._frame(X, state), False).parsed_table)
        nearest = found.pop("neighbor").to_numpy()
        found.insert(1, "row", targets.rows[nearest])
        found.insert(2, "label", targets.labels(targets.y[nearest]))
        names = set_apart(list(table), found.columns, "_", form=str)
        cells = {
            name: column.take(nearest) for name, column in zip(names, table.values(), strict=True)
        }
        n_leading = found.columns.get_loc("vote") + 1  # type: ignore[operator]
        parts = [found.iloc[:, :n_leading], pd.DataFrame(cells), found.iloc[:, n_leading:]]
        return pd.concat(parts, axis=1)

    def summary(self) -> Summary:
        """Return how the model does on held-out rows, what it relies on, and what it chose."""
        return summarize(self._state)

    def _frame(self, X: Any, state: FittedState) -> pd.DataFrame:
        """Return new rows under the names of the training columns."""
        origin, frame = state.origin, as_frame(X)
        if not (is_frame(X) and origin.named):
            if frame.shape[1] != len(origin.names):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{len(origin.names)} features as input."
                )
            frame = frame.set_axis(origin.names, axis="columns")
        if len(frame) == 0:
            raise ValueError("The table has no rows.")
        return frame

    def _assessments(self, X: Any, flagged: bool) -> Iterator[Assessment]:
        state = self._state
        return assessments(state, self._frame(X, state), flagged)

    def _answer(
        self, X: Any, answer: Callable[[Assessment], np.ndarray], flagged: bool = False
    ) -> np.ndarray:
        parts = [answer(rows) for rows in self._assessments(X, flagged)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _answer_table(
        self, X: Any, answer: Callable[[Assessment], dict[str, np.ndarray]]
    ) -> pd.DataFrame:
        parts = [answer(rows) for rows in self._assessments(X, flagged=True)]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the truth, the prediction and the weight of each row that has a target."""
        predicted = self.predict(X)
        known, truth = self.truth(self._split(as_frame(X), y)[1])
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return truth, predicted[known], weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

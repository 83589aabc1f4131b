"""What the table classifier and the table regressor share."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from vicinal._estimators.validation import check_targets
from vicinal._state import State, Stateful
from vicinal._tables.cells import Tidy, tidy
from vicinal._tables.doubts import Doubts
from vicinal._tables.encoder import Encoder, Readings
from vicinal._tables.inference import Used, infer
from vicinal._tables.inputs import Answers, as_frame, as_series, is_frame
from vicinal._tables.learned import Learned
from vicinal._tables.names import Names, key, set_apart
from vicinal._tables.parsing import Floats
from vicinal._tables.repeats import ask_once, distinct
from vicinal._tables.summary import Summary
from vicinal._tables.tasks import Task

Named = dict[str, np.ndarray]


class TableModel(Stateful, BaseEstimator, ABC):
    """Reads a table, tunes a k-NN estimator on it, and answers in the table's own terms."""

    estimator_: Any
    _learned: Learned
    _fitted_attributes = ("_learned", "estimator_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "ignore": [str, "array-like", None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self, n_neighbors: int | None = None, *, ignore: Any = None, n_jobs: int | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.ignore = ignore
        self.n_jobs = n_jobs

    @abstractmethod
    def _task(self, y: np.ndarray) -> Task: ...

    @abstractmethod
    def _read_target(self, y: pd.Series) -> Answers: ...

    def fit(self, X: Any, y: Any) -> Self:
        """Read the table, then choose the column weights, k and the votes.

        Parameters
        ----------
        X : pandas or Polars DataFrame, or 2-D array
            The training table, as it is.
        y : array-like of shape (n_rows,), or str
            The targets, or the name of the column of `X` that holds them. Rows with a gap there
            are dropped.

        Returns
        -------
        self
        """
        self._validate_params()
        frame, target = self._split(as_frame(X), y)
        known, answers = self._read_target(target)
        if len(answers) < max(2, self.n_neighbors or 0):
            raise ValueError(
                f"At least {max(2, self.n_neighbors or 0)} rows with a target are needed, "
                f"but n_samples={len(answers)}."
            )
        task = self._task(answers)

        notes = self._excluded(frame, target)
        rows = frame if known.all() else frame[known]
        table = {name: tidy(rows[name]) for name in frame.columns if name not in notes}
        used = _infer_columns(table, frame, notes)
        readings = {each.column.name: each.reading for each in used}
        encoder = Encoder.unweighted([each.column for each in used])
        choice, score = task.learn(encoder, readings, answers)
        learned = Learned(
            names=frame.columns.tolist(),
            named=is_frame(X),
            notes=notes,
            rows=np.flatnonzero(known),
            table=table,
            target="y" if target.name is None else str(target.name),
            y=answers.copy(),
            n_dropped=len(known) - len(answers),
            choice=choice,
            score=score,
        )
        return self._adopt(learned, readings)

    def _split(self, frame: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, pd.Series]:
        if isinstance(y, str):
            name = Names(frame.columns).find(y)
            return frame.drop(columns=name), as_series(frame[name])
        target: Any = y if y is None else as_series(y)
        check_targets(target if y is None else np.empty(len(target)), len(frame), self)
        return frame, target

    def _excluded(self, frame: pd.DataFrame, target: pd.Series) -> dict[str, str]:
        """Return the columns that must not be looked at, with the reason."""
        names = Names(frame.columns)
        notes = dict.fromkeys(map(names.find, self._ignored()), "ignored")
        for name in map(names.find, frame.columns):  # Refuses names that clash.
            if key(name) == key(target.name) and as_series(frame[name]).equals(target):
                notes[name] = "the target"
        return notes

    def _ignored(self) -> list[str]:
        return [] if self.ignore is None else [str(name) for name in np.ravel(self.ignore)]

    def _adopt(self, learned: Learned, readings: Readings) -> Self:
        """Fit the inner estimator, and only then replace what the model knew, in one step."""
        encoder, n_neighbors, weights, _ = learned.choice
        estimator = self._task(learned.y).estimator(n_neighbors, weights)
        estimator.fit(encoder.points(readings), learned.y)
        self.__dict__.update(_learned=learned, estimator_=estimator)
        return self

    @property
    def _state(self) -> Learned:
        check_is_fitted(self)
        return self._learned

    @property
    def _encoder(self) -> Encoder:
        return self._state.choice.encoder

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given, the target aside."""
        return len(self._state.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns, where they had any."""
        if not self._state.named:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(self._state.names, dtype=object)

    @property
    def target_name_(self) -> str:
        """The target's name, or "y"."""
        return self._state.target

    @property
    def columns_(self) -> list[str]:
        """The columns that a new table must have."""
        return list(self.column_weights_)

    @property
    def column_weights_(self) -> dict[str, float]:
        """The weight of each of those columns, where the heaviest has 1."""
        return dict(self._encoder.column_weights)

    @property
    def cv_results_(self) -> dict[str, Any]:
        """The leave-one-out score of each k and kind of vote, under `GridSearchCV`'s keys."""
        tuning = self._state.choice.tuning
        tried = zip(tuning["param_n_neighbors"], tuning["param_weights"], strict=True)
        params = [{"n_neighbors": k, "weights": weights} for k, weights in tried]
        return {"params": params} | {name: np.array(values) for name, values in tuning.items()}

    def predict(self, X: Any) -> np.ndarray:
        """Return the prediction for each row of `X`, whose columns are matched by name."""
        return self._ask("predict", X)

    def unusualness(self, X: Any) -> np.ndarray:
        """Return the share of training rows that lie closer to their neighbours than each row.

        It is 1 for a row with a value far out of range, whatever that column's weight.
        """
        readings = self._read(X)
        shares = ask_once(self.estimator_.unusualness, self._encoder.points(readings))
        return np.maximum(shares, Doubts(self._encoder, readings).far_out())

    def flags(self, X: Any) -> np.ndarray:
        """Return what makes each row's answer doubtful, by column; "" where nothing does.

        A row is flagged for an unseen category, a cell that cannot be read, a value far out of
        the training range, or gaps in most of its columns or in most of their weight.
        """
        return Doubts(self._encoder, self._read(X)).flags()

    def explain(self, X: Any) -> pd.DataFrame:
        """Return the training rows behind each prediction, as they were given.

        Returns
        -------
        DataFrame
            A row for each query and neighbour: ``query`` and ``row`` (positions in `X` and in the
            training table), ``label``, ``distance``, ``vote``, the neighbour's own columns, and
            ``share_<column>``, each column's share of the squared distance. A column whose name
            is taken gains a trailing underscore.
        """
        points, learned = self._encode(X), self._state
        found = self.estimator_.explain(points)
        nearest = found["neighbor"].to_numpy()
        head = found[["query", "label", "distance", "vote"]].reset_index(drop=True)
        head.insert(1, "row", learned.rows[nearest])
        shares = pd.DataFrame(
            self._encoder.by_column(found.filter(regex="^share_").to_numpy()),
            columns=[f"share_{name}" for name in self.columns_],
        )
        names = set_apart(list(learned.table), [*head, *shares], "_", form=str)
        cells = [column.take(nearest) for column in learned.table.values()]
        return pd.concat([head, pd.DataFrame(dict(zip(names, cells, strict=True))), shares], axis=1)

    def summary(self) -> Summary:
        """Return how each column was read, what was chosen, and a score on held-out rows."""
        learned = self._state
        encoder, n_neighbors, votes, _ = learned.choice
        kinds = {column.name: column.kind for column in encoder.columns}
        weights = encoder.column_weights
        columns = pd.DataFrame(
            [
                (name, kinds.get(name, "left out"), weights.get(name, 0.0), learned.notes[name])
                for name in learned.names
            ],
            columns=["column", "read_as", "weight", "note"],
        )
        return Summary(
            target=learned.target,
            n_rows=len(learned.y),
            n_dropped=learned.n_dropped,
            n_neighbors=n_neighbors,
            weights=votes,
            columns=columns.set_index("column"),
            **learned.score._asdict(),
        )

    def _read(self, X: Any, only_weighted: bool = False) -> Readings:
        learned, frame = self._state, as_frame(X)
        if not (is_frame(X) and learned.named):
            if frame.shape[1] != len(learned.names):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{len(learned.names)} features as input."
                )
            frame = frame.set_axis(learned.names, axis="columns")
        if len(frame) == 0:
            raise ValueError("The table has no rows.")
        return self._encoder.read(frame, only_weighted=only_weighted)

    def _encode(self, X: Any) -> Floats:
        return self._encoder.points(self._read(X, only_weighted=True))

    def _ask(self, method: str, X: Any, *options: Any) -> np.ndarray:
        points = self._encode(X)
        return ask_once(getattr(self.estimator_, method), points, *options)

    def _assessment(
        self, X: Any, answer: Callable[[Floats], tuple[Named, Named]], unsure: dict[str, float]
    ) -> pd.DataFrame:
        """Put the unusualness and flags between the two sets of columns that `answer` gives.

        A row whose neighbours say nothing about it takes the values in `unsure`.
        """
        readings = self._read(X)
        points, places = distinct(self._encoder.points(readings))
        main, extra = answer(points)
        main["unusualness"] = self.estimator_.unusualness(points)
        main, extra = ({name: x[places] for name, x in part.items()} for part in (main, extra))

        doubts = Doubts(self._encoder, readings)
        main["unusualness"][doubts.far_out()] = 1.0
        groundless = doubts.groundless()
        for name, value in unsure.items():
            main[name][groundless] = value
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(main | {"flags": doubts.flags()} | extra, index=index)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the truth, the prediction and the weight of each row that has a target."""
        predicted = self.predict(X)
        known, truth = self.truth(self._split(as_frame(X), y)[1])
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return truth, predicted[known], weight

    @abstractmethod
    def truth(self, y: Any) -> Answers:
        """Return which rows of `y` hold a target, and those targets as the model writes them."""

    def _fitted_state(self) -> State | None:
        if not hasattr(self, "_learned"):
            return None
        class_weight = getattr(self.estimator_, "class_weight", None)
        return self._learned.to_state() | {"class_weight": class_weight}

    def _restore(self, fitted: State) -> None:
        learned, as_fitted = Learned.from_state(fitted), copy.copy(self)
        vars(as_fitted)["class_weight"] = fitted["class_weight"]
        weighted = [column for column, _ in learned.choice.encoder.factors]
        as_fitted._adopt(learned, {c.name: c.read(learned.table[c.name]) for c in weighted})
        vars(self).update(_learned=learned, estimator_=as_fitted.estimator_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _infer_columns(
    table: dict[str, Tidy], given: pd.DataFrame, notes: dict[str, str]
) -> list[Used]:
    """Return the usable columns, and add a note on every column to `notes`."""
    used, dtypes = [], given.dtypes.to_dict()
    for name, cells in table.items():
        verdict = infer(name, cells, isinstance(dtypes[name], pd.CategoricalDtype))
        notes[name] = verdict.note
        if verdict.warn:
            warnings.warn(f"Column {name!r}: {verdict.note}.", stacklevel=3)
        if isinstance(verdict, Used):
            used.append(verdict)
    if not used:
        reasons = ", ".join(f"{name!r}: {note}" for name, note in notes.items())
        raise ValueError(f"No column is left to predict from ({reasons or 'the table has none'}).")
    return used

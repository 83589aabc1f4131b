"""What a table model needs from the part that predicts.

A `Predictor` tunes itself on a `TrainingSet` and answers with a `Prediction`. Scoring,
calibration and the summary are built on that alone, so they serve any kind of predictor.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from vicinal._search import thread_count
from vicinal._tables.encoder import ParsedTable, TableEncoder
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows, Validation


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Parsed columns, their targets, and the user's settings."""

    encoder: TableEncoder
    parsed_table: ParsedTable
    y: np.ndarray  # Numbers, or each row's place in `classes`.
    classes: np.ndarray | None  # None for a regression. Some rows may lack some of them.
    class_weights: Floats | None  # A factor on the votes for each class.
    validation: Validation
    n_neighbors: int | None  # None where it is to be chosen.
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for a regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def row_weights(self) -> Floats:
        """How much each row counts in a loss: its class's factor, or 1."""
        return np.ones(len(self)) if self.class_weights is None else self.class_weights[self.y]

    def take(self, rows: Rows) -> TrainingSet:
        """Return the same task on some of the rows."""
        parsed_table, validation = take_rows(self.parsed_table, rows), self.validation.take(rows)
        return replace(self, parsed_table=parsed_table, y=self.y[rows], validation=validation)


def take_rows(parsed_table: ParsedTable, rows: Rows) -> ParsedTable:
    """Return some rows of each column."""
    return {name: parsed.take(rows) for name, parsed in parsed_table.items()}


class Prediction(NamedTuple):
    """A predictor's answers, with a row for each query."""

    values: np.ndarray  # Numbers, or the winning class's place in `classes`.
    probabilities: Floats | None  # Queries x classes, after the class weights.
    spread: Floats | None  # The mean absolute difference of the neighbours from `values`.
    distance: Floats  # The mean distance to the k nearest rows.

    def take(self, rows: Any) -> Prediction:
        """Return the answers to some of the queries."""
        return Prediction._make(None if part is None else part[rows] for part in self)

    @classmethod
    def joined(cls, parts: Sequence[Prediction]) -> Prediction:
        """Lay several predictions end to end."""
        fields = zip(*parts, strict=True)
        return cls._make(None if field[0] is None else np.concatenate(field) for field in fields)


class Predictor(ABC):
    """Tuned settings, and the training rows to predict from. It never changes."""

    kind: ClassVar[str]  # Its name in a stored model.
    encoder: TableEncoder  # With the column weights.
    n_neighbors: int
    weights: str  # The name of the weighting of the votes.
    tuning: dict[str, list[Any]]  # param_n_neighbors, param_weights and mean_test_score.

    @classmethod
    @abstractmethod
    def tune(cls, data: TrainingSet) -> tuple[Self, Rows, Prediction]:
        """Choose the settings under `data.validation`, which can hold out at least one row.

        Return the predictor over all the rows, some of those rows, and their predictions when
        each was held out.
        """

    @abstractmethod
    def refit(self, data: TrainingSet) -> Self:
        """Return a predictor with the same settings over other rows."""

    @abstractmethod
    def predict(self, parsed_table: ParsedTable) -> Prediction:
        """Answer for each row. `parsed_table` has at least the columns of `columns_used`."""

    @abstractmethod
    def explain(self, parsed_table: ParsedTable) -> pd.DataFrame:
        """Return a row for each query and neighbour.

        The columns are ``query``, ``neighbor``, ``distance``, ``vote``, any of the predictor's
        own, and last a ``share_<column>`` for each of the encoder's columns.
        """

    @property
    def column_weights(self) -> dict[str, float]:
        """How much each column counts, from 0 to 1."""
        return self.encoder.column_weights

    @property
    def findings(self) -> dict[str, Any]:
        """Any fields of the summary that only this kind of predictor has."""
        return {}

    @property
    def columns_used(self) -> list[str]:
        """The columns that can change a prediction."""
        return [name for name, weight in self.column_weights.items() if weight]

    @property
    @abstractmethod
    def estimator(self) -> Any:
        """The plain estimator over the encoded rows."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Return the settings as plain values. The encoder and the rows are stored apart."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any], data: TrainingSet) -> Self:
        """Undo `to_state`, given all the training rows and the weighted encoder."""

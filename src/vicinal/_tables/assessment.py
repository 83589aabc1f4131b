"""All that a fitted model can say about some new rows, each part worked out when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vicinal._io.names import Names, key
from vicinal._neighborhoods.conformal import check_confidence
from vicinal._tables.calibration import Calibration
from vicinal._tables.cells import raw_column
from vicinal._tables.copies import distinct
from vicinal._tables.encoder import ParsedTable
from vicinal._tables.fitted import FittedState
from vicinal._tables.flags import InputFlags, Marks
from vicinal._tables.missing import blanked
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Prediction
from vicinal._tables.shifts import Shift

_PROBABILITIES_AT_ONCE = 1 << 23


def assessments(state: FittedState, frame: pd.DataFrame, flagged: bool) -> Iterator[Assessment]:
    """Assess a table in blocks, whose probabilities fit in memory however many the classes."""
    kind = JackknifeAssessment if state.calibration is None else Assessment
    classes = state.targets.classes
    step = len(frame) if classes is None else max(1, _PROBABILITIES_AT_ONCE // len(classes))
    for start in range(0, len(frame), step):
        yield kind(state, frame if step >= len(frame) else frame[start : start + step], flagged)


class Assessment:
    """The answers for the rows of `frame`. Columns that are not used are read only if `flagged`."""

    def __init__(self, state: FittedState, frame: pd.DataFrame, flagged: bool) -> None:
        self._state, self._frame = state, frame
        only = None if flagged else set(state.predictor.columns_used)
        self.parsed_table: ParsedTable = state.predictor.encoder.read(
            frame, state.origin.missing, only
        )

    @cached_property
    def prediction(self) -> Prediction:
        return self._state.predictor.predict(self.parsed_table)

    def labels(self) -> np.ndarray:
        """Return the predictions as the user writes them."""
        return self._state.targets.labels(self.prediction.values)

    def probabilities(self) -> Floats:
        assert self.prediction.probabilities is not None
        return self.prediction.probabilities

    def confidence(self) -> Floats:
        """Return the chance that each predicted class is right."""
        factors = self._state.targets.class_weights
        return self._calibrated(lambda each, found: each.confidence(found, factors), np.minimum)

    def sets(self, confidence: float) -> Marks:
        check_confidence(confidence)
        return self._calibrated(lambda each, found: each.sets(found, confidence), np.logical_or)

    def intervals(self, confidence: float) -> Floats:
        check_confidence(confidence)
        margins = self._calibrated(lambda each, found: each.margins(found, confidence), np.maximum)
        return np.column_stack([self.prediction.values - margins, self.prediction.values + margins])

    def unusualness(self) -> Floats:
        return np.maximum(self._remoteness(), self._flags.far_out())

    def groundless(self) -> Marks:
        """Mark the rows for which the neighbours' agreement says nothing."""
        state = self._state
        return self._flags.groundless(set(state.predictor.columns_used), state.common_missing)

    def flags(self) -> np.ndarray:
        others = {}
        for shift, marks in self._shifted:
            parsed = self.parsed_table.get(shift.column)
            if shift.kind == "time":
                others[f"{shift.column}: after the training range"] = marks
            elif self._spelling(shift.column) is not None:
                # An unseen category has its flag already.
                marks = marks if parsed is None else marks & ~parsed.unread
                others[f"{shift.column}: unseen group"] = marks
        return self._flags.texts(others)

    def _remoteness(self) -> Floats:
        assert self._state.calibration is not None
        return self._state.calibration.unusualness(self.prediction)

    @cached_property
    def _flags(self) -> InputFlags:
        predictor, time_columns = self._state.predictor, self._state.time_columns
        return InputFlags(
            predictor.encoder, self.parsed_table, time_columns, predictor.column_weights
        )

    def _calibrated(self, answer: Callable[[Calibration, Prediction], Any], warier: Any) -> Any:
        """Apply the calibration; for a row of a shift, take the `warier` of that and its own."""
        assert self._state.calibration is not None
        result = answer(self._state.calibration, self.prediction)
        for shift, marks in self._shifted:
            own = answer(shift.calibration, self.prediction.take(marks))
            result[marks] = warier(result[marks], own)
        return result

    @cached_property
    def _shifted(self) -> list[tuple[Shift, Marks]]:
        """Each shift, and the rows that it applies to: all, if its column is not given."""
        found = []
        for shift in self._state.shifts:
            marks = np.ones(len(self._frame), dtype=bool)
            if (spelling := self._spelling(shift.column)) is not None:
                source, latest = self._state.seen[shift.column]
                cells = blanked(raw_column(self._frame[spelling]), self._state.origin.missing)
                values = source.read(cells).values
                marks = values > latest if shift.kind == "time" else np.isnan(values)
            found.append((shift, marks))
        return found

    def _spelling(self, name: str) -> str | None:
        given = self._frame.columns.tolist()
        return Names(given).find(name) if key(name) in map(key, given) else None


class JackknifeAssessment(Assessment):
    """The answers of a model that holds no calibration, as 0.2.0 stored them.

    Its plain estimator calibrates itself by leave-one-out, its confidence is the winning share of
    the vote, and a far value in any column voids an answer.
    """

    def confidence(self) -> Floats:
        return self.probabilities()[np.arange(len(self._frame)), self.prediction.values]

    def sets(self, confidence: float) -> Marks:
        return self._ask(self._state.predictor.estimator.predict_set, confidence)

    def intervals(self, confidence: float) -> Floats:
        return self._ask(self._state.predictor.estimator.predict_interval, confidence)

    def groundless(self) -> Marks:
        return self._flags.groundless(self.parsed_table, [])

    def _remoteness(self) -> Floats:
        return self._ask(self._state.predictor.estimator.unusualness)

    def _ask(self, method: Callable[..., np.ndarray], *options: Any) -> Any:
        points, places = distinct(self._state.predictor.encoder.points(self.parsed_table))
        return method(points, *options)[places]

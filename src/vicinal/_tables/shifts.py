"""Checking whether a model does worse on later rows, or on unseen groups, than its score says.

A random split lets each test row lean on rows of the same week or the same customer. New rows
often cannot, so a table with a date or a repeating identifier is also tried in those ways.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vicinal._tables.calibration import Calibration
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.scores import Estimate
from vicinal._tables.scoring import HeldOut
from vicinal._tables.training import N_FOLDS, Trial, can_train_on, regrouped
from vicinal._tables.validation import Rows, Validation

MAX_CANDIDATES = 2  # Of each kind. Each costs a refit.
_CLEARLY_WORSE = 1.15  # The least ratio of the losses; their margins of error must be met too.
_ENOUGH_TEST_ROWS = 500
_MAX_TEST_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Shift:
    """New rows of a kind on which the model was clearly worse, and what to expect of those."""

    kind: str  # "time" for rows dated after the training rows, or "group" for unseen groups
    column: str
    figures: dict[str, Any]  # As `HeldOut.figures` gives them.
    calibration: Calibration

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"calibration": self.calibration.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_classes: int) -> Shift:
        if state["kind"] not in ("time", "group"):
            raise ValueError("it has a score of no known kind")
        calibration = Calibration.from_state(state["calibration"], n_classes)
        return cls(**state | {"calibration": calibration})


@dataclass(frozen=True)
class ShiftCheck:
    """Tries a tuned predictor under other splits, against its `usual` loss."""

    predictor: Predictor
    data: TrainingSet
    usual: Estimate
    balanced: bool

    def over_time(self) -> list[Shift]:
        """Try the latest rows by the heaviest date columns, and report the first that is worse."""
        data, weights = self.data, self.predictor.column_weights
        dates = [column.name for column in data.encoder.columns if column.kind == "date"]
        for name in sorted(dates, key=lambda name: -weights[name])[:MAX_CANDIDATES]:
            times = np.nan_to_num(data.parsed_table[name].values, nan=-np.inf)
            validation = Validation(data.validation.groups, times)
            if found := self._check("time", name, validation, validation.folds(N_FOLDS)[:1]):
                return found
        return []

    def over_groups(self, candidates: dict[str, Rows]) -> list[Shift]:
        """Try unseen groups by each of some columns, and report the first that is worse."""
        for name, groups in candidates.items():
            validation = regrouped(self.data, groups)
            if found := self._check("group", name, validation, validation.folds(N_FOLDS)):
                return found
        return []

    def _check(
        self, kind: str, column: str, validation: Validation, folds: list[tuple[Rows, Rows]]
    ) -> list[Shift]:
        data, trials = replace(self.data, validation=validation), []
        for known, test in folds:
            if can_train_on(self.data, known):
                predictor = self.predictor.refit(self.data.take(known))
                trials.append(Trial.of(predictor, data, known, test[:_MAX_TEST_ROWS]))
                if sum(len(trial.test) for trial in trials) >= _ENOUGH_TEST_ROWS:
                    break
        if not trials:
            return []
        # The test asks whether these very rows did worse, so only copies count as one.
        loss = HeldOut(self.data, trials, self.balanced).loss()
        luck = np.hypot(loss.margin, self.usual.margin)
        if loss.mean <= max(_CLEARLY_WORSE * self.usual.mean, self.usual.mean + luck):
            return []
        held_out = HeldOut(data, trials, self.balanced)
        calibration = Calibration.of(data, held_out.y, held_out.prediction)
        return [Shift(kind, column, held_out.figures(), calibration)]

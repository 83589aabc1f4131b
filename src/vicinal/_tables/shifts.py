"""Checking whether a model does worse on later rows, or on unseen groups, than its score says.

A random split lets each test row lean on rows of the same week or the same customer. New rows
often cannot, so a table with a date or a repeating identifier is also tried in those ways.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vicinal._tables.calibration import Calibration
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.scoring import HeldOut
from vicinal._tables.training import N_FOLDS, Trial, can_train_on, regrouped
from vicinal._tables.validation import Fold, Rows, Validation

MAX_CANDIDATES = 2  # Of each kind. Each costs a refit.
_CLEARLY_WORSE = 1.15  # The least ratio of the losses; their margins of error must be met too.
_ENOUGH_TEST_ROWS = 500
_MAX_TEST_ROWS = 1_500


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
        return cls(state["kind"], state["column"], state["figures"], calibration)


@dataclass(frozen=True)
class ShiftCheck:
    """Tries a tuned predictor under other splits, against its `usual` trials."""

    predictor: Predictor
    data: TrainingSet
    usual: list[Trial]
    balanced: bool

    def over_time(self, time_columns: Callable[[Floats], list[str]]) -> list[Shift]:
        """Try the latest rows by the heaviest date columns, and report the first that is worse.

        `time_columns` names the columns that move with some times.
        """
        data, weights = self.data, self.predictor.column_weights
        dates = [column.name for column in data.encoder.columns if column.kind == "date"]
        for name in sorted(dates, key=lambda name: -weights[name])[:MAX_CANDIDATES]:
            times = np.nan_to_num(data.parsed_table[name].values, nan=-np.inf)
            validation = Validation(data.validation.groups, times)
            # Still earlier periods have so few rows to learn from that they would be worse anyway.
            if trials := self._if_worse(validation.folds(N_FOLDS)[:2]):
                # All later rows lean on the last few days, and the one trial may have been lucky
                # in those. Rows that are given random dates show how wrong such days can be.
                misdated = self._with_shuffled(time_columns(times))
                return [self._shift("time", name, validation, trials, misdated)]
        return []

    def over_groups(self, candidates: dict[str, Rows]) -> list[Shift]:
        """Try unseen groups by each of some columns, and report the first that is worse."""
        for name, groups in candidates.items():
            validation = regrouped(self.data, groups)
            if trials := self._if_worse(validation.folds(N_FOLDS)):
                return [self._shift("group", name, validation, trials, [])]
        return []

    def _if_worse(self, folds: list[Fold]) -> list[Trial]:
        """Return trials on as many of the folds as are needed, if they are clearly worse."""
        data, trials = self.data, []
        for known, test in folds:
            if can_train_on(data, known):
                predictor = self.predictor.refit(data.take(known))
                trials.append(Trial.of(predictor, data, known, test[:_MAX_TEST_ROWS]))
                if sum(len(trial.test) for trial in trials) >= _ENOUGH_TEST_ROWS:
                    break
        if not trials:
            return []
        loss, usual = (HeldOut(data, some, self.balanced).loss() for some in (trials, self.usual))
        luck = np.hypot(loss.margin, usual.margin)
        return trials if loss.mean > max(_CLEARLY_WORSE * usual.mean, usual.mean + luck) else []

    def _with_shuffled(self, names: list[str]) -> list[Trial]:
        """Return the usual trials, with these columns shuffled together among the rows."""
        donors = np.random.default_rng(0).permutation(len(self.data))
        table = self.data.parsed_table
        data = replace(self.data, parsed_table=table | {n: table[n].take(donors) for n in names})
        size = _MAX_TEST_ROWS // len(self.usual)
        return [Trial.of(each.predictor, data, each.train, each.test[:size]) for each in self.usual]

    def _shift(
        self, kind: str, column: str, validation: Validation, scored: list[Trial], more: list[Trial]
    ) -> Shift:
        """Score some trials, and calibrate on those and `more`."""
        data = replace(self.data, validation=validation)
        pooled = HeldOut(data, scored + more, self.balanced)
        calibration = Calibration.of(data, pooled.y, pooled.prediction)
        return Shift(kind, column, HeldOut(data, scored, self.balanced).figures(), calibration)

"""Tuning a predictor, and trying it on rows that took no part in the tuning."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from vicinal._tables.calibration import Calibration
from vicinal._tables.columns import NumericEncoder
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.predictor import Prediction, Predictor, TrainingSet, take_rows
from vicinal._tables.scores import prediction_losses
from vicinal._tables.validation import Rows, Validation

N_FOLDS = 5
_MAX_TEST_ROWS = 5_000
_MAX_PROBABILITIES = 5_000_000  # Test rows x classes.
_MIN_ROWS_FOR_A_SCORE = 25
# With fewer rows, or fewer groups, one fold's score is too much a matter of luck.
_MIN_ROWS_FOR_ONE_FOLD = 2_000
_MIN_GROUPS_FOR_ONE_FOLD = 500
_N_FOLDS_IN_TURN = 3  # Each fold is tuned anew, so more would make a small table slow to fit.
_CLEAR_GAIN = 0.8  # The ratio of losses below which recency is worth its risk.


class Trial(NamedTuple):
    """A predictor fitted on the rows `train`, and its answers for the rows `test`."""

    predictor: Predictor
    train: Rows
    test: Rows
    prediction: Prediction

    @classmethod
    def of(cls, predictor: Predictor, data: TrainingSet, train: Rows, test: Rows) -> Trial:
        """Predict the first of `test`, as many as a score needs."""
        test = test[: min(_MAX_TEST_ROWS, _MAX_PROBABILITIES // (data.n_classes or 1))]
        return cls(predictor, train, test, predictor.predict(take_rows(data.parsed_table, test)))


class Trained(NamedTuple):
    """The tuned settings, what to expect of them, and the trials to score them by."""

    predictor: Predictor  # It may hold only some of the rows, so refit it.
    calibration: Calibration
    trials: list[Trial]  # Empty where the table is too small.


def shuffled(data: TrainingSet, hashes: np.ndarray) -> tuple[TrainingSet, Rows]:
    """Put the rows in a random order that depends only on their `hashes`; return the order too.

    So the order of a file never matters. The groups are numbered class by class, which gives each
    fold its share of each class.
    """
    order = hashes.argsort(kind="stable")[np.random.default_rng(0).permutation(len(data))]
    data = data.take(order)
    return replace(data, validation=regrouped(data, data.validation.groups)), order


def regrouped(data: TrainingSet, groups: Rows) -> Validation:
    """Return the validation of `data` with other groups, numbered as `shuffled` describes."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort([firsts, data.y[firsts]] if data.n_classes else [firsts])
    return Validation(order.argsort()[places], data.validation.times)


def train(kind: type[Predictor], data: TrainingSet) -> Trained:
    """Tune on four fifths of the shuffled rows and test on the rest, or cross-validate if few."""
    folds = _folds(data)
    trials, truths, held_out = [], [], []
    for known, test in folds:
        predictor, rows, prediction = kind.tune(data.take(known))
        trials.append(trial := Trial.of(predictor, data, known, test))
        truths.append(data.y[trial.test])
        held_out.append(trial.prediction)
    if len(folds) == 1:
        # One fold has few rows of a rare class. In so long a table, the rows that were held out
        # during the tuning flatter it very little.
        truths.append(data.y[known[rows]])
        held_out.append(prediction)
    else:
        predictor, rows, prediction = kind.tune(data)
    if not folds:
        truths, held_out = [data.y[rows]], [prediction]
    calibration = Calibration.of(data, np.concatenate(truths), Prediction.joined(held_out))
    # Distances depend on the weights, on k and on the number of rows searched. So they come from
    # the final settings alone, and not from the sample that a long table is tuned on.
    distances = (trials[0].prediction if len(folds) == 1 else prediction).distance
    return Trained(predictor, replace(calibration, distances=np.sort(distances)), trials)


def train_for_later_rows(
    kind: type[Predictor], data: TrainingSet, time_columns: list[str]
) -> tuple[TrainingSet, Trained]:
    """Train, placing rows by the cycles of `time_columns` alone unless recency clearly helps.

    A weight on time itself makes the last training rows the neighbours of every later row, which
    fails badly when the season turns. Return the training set that was chosen, and the result.
    """
    trained = train(kind, data)
    if not time_columns:
        return data, trained
    columns = [
        column.without_position()
        if isinstance(column, NumericEncoder) and column.name in time_columns
        else column
        for column in data.encoder.columns
    ]
    timeless = replace(data, encoder=TableEncoder.unweighted(columns))
    safer = train(kind, timeless)
    if trained.trials and _loss(data, trained) < _CLEAR_GAIN * _loss(data, safer):
        return data, trained
    return timeless, safer


def _loss(data: TrainingSet, trained: Trained) -> float:
    losses = (prediction_losses(t.prediction, data.y[t.test]) for t in trained.trials)
    weights = (data.row_weights[trial.test] for trial in trained.trials)
    return float(sum((a * b).sum() for a, b in zip(losses, weights, strict=True)))


def can_train_on(data: TrainingSet, rows: Rows) -> bool:
    """Tell whether some of the rows are enough to tune on, and to give k neighbours."""
    enough = len(rows) >= (data.n_neighbors or 1)
    return enough and data.validation.take(rows).max_neighbors > 0


def _folds(data: TrainingSet) -> list[tuple[Rows, Rows]]:
    if len(data) < _MIN_ROWS_FOR_A_SCORE:
        return []
    validation = data.validation
    is_small = (
        len(data) < _MIN_ROWS_FOR_ONE_FOLD or validation.groups.max() < _MIN_GROUPS_FOR_ONE_FOLD
    )
    n_folds = _N_FOLDS_IN_TURN if is_small and validation.times is None else N_FOLDS
    usable = (fold for fold in validation.folds(n_folds) if can_train_on(data, fold[0]))
    return list(usable if is_small else islice(usable, 1))

"""What a model relies on: permutation importance, and columns that give the target away."""

from __future__ import annotations

import numpy as np

from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.scores import Estimate, prediction_losses
from vicinal._tables.training import Trial

_N_PREDICTIONS = 30_000  # Shared among the columns, so that the cost does not grow with them.
_PREDICTIONS_PER_ROW = 10  # Nor, in a short table, beyond what its tuning costs.
_MIN_PER_COLUMN, _MAX_PER_COLUMN = 200, 2_000
_MARGINS = 1.3  # Luck passes so many 95% margins in 1 useless column of 200.
_MAX_COLUMNS = 100
_CELLS_AT_ONCE = 4_000_000  # Shuffled rows x (columns + classes).

_GIVEAWAY_SAMPLE = 10_000
_MIN_ROWS_FOR_GIVEAWAY = 25
_GIVEAWAY_SHARE = 0.08  # Of the differences between random rows' targets.


def permutation_importance(
    final: Predictor, data: TrainingSet, trials: list[Trial]
) -> dict[str, float]:
    """Return how much each column's shuffling raises the loss on the trials' test rows.

    A rise that luck could explain is 0, so that no useless column is ranked by it. Of over
    `_MAX_COLUMNS` columns that the `final` predictor uses, the lighter ones are not tried, and
    get NaN.
    """
    used = sorted(final.columns_used, key=lambda name: -final.column_weights[name])
    tried = used[:_MAX_COLUMNS]
    budget = min(_N_PREDICTIONS, _PREDICTIONS_PER_ROW * len(data)) // len(tried)
    size = int(np.clip(budget, _MIN_PER_COLUMN, _MAX_PER_COLUMN)) // len(trials)

    places = [np.arange(size) % len(trial.test) for trial in trials]
    pairs = list(zip(trials, places, strict=True))
    rises = np.hstack([_rises(data, trial, some, tried) for trial, some in pairs])
    rows = np.concatenate([trial.test[some] for trial, some in pairs])
    importance = dict.fromkeys(data.parsed_table, 0.0) | dict.fromkeys(used[_MAX_COLUMNS:], np.nan)
    weights, groups = data.row_weights[rows], data.validation.groups[rows]
    for name, by_row in zip(tried, rises, strict=True):
        rise, margin = Estimate.of(by_row, weights, groups)
        importance[name] = rise if rise > (_MARGINS * margin if margin < np.inf else 0) else 0.0
    return importance


def _rises(data: TrainingSet, trial: Trial, places: np.ndarray, names: list[str]) -> Floats:
    """Return columns x rows: the rise in a test row's loss when it takes another row's cell."""
    rows, used = trial.test[places], trial.predictor.columns_used
    donors = np.random.default_rng(0).choice(trial.test, len(rows))
    before = prediction_losses(trial.prediction.take(places), data.y[rows])
    rises = np.zeros((len(names), len(rows)))
    wanted = np.flatnonzero(np.isin(names, used))
    step = max(1, _CELLS_AT_ONCE // (len(rows) * (len(used) + data.n_classes)))
    for start in range(0, len(wanted), step):
        # One query table holds a block of the rows for each of these columns.
        batch = wanted[start : start + step]
        shuffled = np.array(names, dtype=object)[batch]
        table = {
            name: data.parsed_table[name].take(
                np.where(shuffled[:, None] == name, donors, rows).ravel()
            )
            for name in used
        }
        after = prediction_losses(trial.predictor.predict(table), np.tile(data.y[rows], len(batch)))
        rises[batch] = after.reshape(len(batch), -1) - before
    return rises


def giveaways(data: TrainingSet, originals: np.ndarray) -> list[str]:
    """Return the columns that alone all but settle the target, among the rows `originals`.

    Sorted by such a column, each row has nearly the same target as the next.
    """
    rows = originals[:_GIVEAWAY_SAMPLE]
    y = data.y[rows]

    def difference(targets: np.ndarray) -> float:
        steps = np.abs(np.diff(targets))
        return float((steps.clip(max=1) if data.n_classes else steps).sum())

    by_chance = difference(y)  # The rows are shuffled.
    if len(rows) < _MIN_ROWS_FOR_GIVEAWAY or not by_chance:
        return []
    # Even a perfect order changes class a few times, and crosses the range of a number once.
    least = difference(np.sort(y))
    limit = least + _GIVEAWAY_SHARE * (by_chance - least)
    if by_chance < 3 * least:
        return []  # There are so few rows to a class that chance looks the same.
    return [
        name
        for name, parsed in data.parsed_table.items()
        if difference(y[parsed.values[rows].argsort(kind="stable")]) <= limit
    ]

"""From a raw table to a fitted state: read the columns, tune, score and look for trouble."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vicinal._tables.cells import RawColumn, raw_column
from vicinal._tables.copies import row_hashes
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.fitted import FittedState, Origin, Targets
from vicinal._tables.flags import common_missing_patterns
from vicinal._tables.free_text import without_useless_text
from vicinal._tables.groups import read_times
from vicinal._tables.importance import giveaways, permutation_importance
from vicinal._tables.missing import blanked
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.scoring import HeldOut
from vicinal._tables.selection import Selection
from vicinal._tables.shifts import MAX_CANDIDATES, Shift, ShiftCheck
from vicinal._tables.training import Trained, shuffled, train_for_later_rows
from vicinal._tables.validation import Rows, Validation


@dataclass(frozen=True)
class Options:
    """A model's parameters, with the columns that they name spelled as in the table."""

    predictor: type[Predictor]
    n_neighbors: int | None
    time: str | None
    group: str | None
    missing: list[str]
    balanced: bool
    n_jobs: int | None


def fit_table(
    frame: pd.DataFrame, named: bool, excluded: dict[str, str], targets: Targets, options: Options
) -> FittedState:
    """Fit the rows `targets.rows` of a table. `excluded` says why some columns are not kept."""
    frame = frame if len(targets.rows) == len(frame) else frame.take(targets.rows)
    selection = Selection.of(frame, targets.y, excluded, options.group, options.missing)
    data = TrainingSet(
        encoder=TableEncoder.unweighted([each.column for each in selection.used]),
        parsed_table={each.column.name: each.parsed for each in selection.used},
        y=targets.y,
        classes=targets.classes,
        class_weights=targets.class_weights,
        validation=_validation(frame, selection, options),
        n_neighbors=options.n_neighbors,
        n_jobs=options.n_jobs,
    )
    times = data.validation.times
    time_columns = [] if times is None else selection.time_columns(times)

    values = [parsed.values for parsed in data.parsed_table.values()]
    mixed, order = shuffled(data, row_hashes([*values, targets.y.astype(np.float64)]))
    mixed = without_useless_text(mixed)
    useless = {c.name: "says nothing of the target" for c in mixed.encoder.columns if not c.widths}
    mixed, trained = train_for_later_rows(options.predictor, mixed, time_columns)
    predictor = trained.predictor.refit(replace(data, encoder=mixed.encoder))
    report, shifts = _examine(
        trained._replace(predictor=predictor), mixed, order, selection, options
    )

    names, notes = frame.columns.tolist(), selection.notes | useless
    return FittedState(
        origin=Origin(names, named, notes, selection.table, options.missing),
        targets=targets,
        predictor=predictor,
        calibration=trained.calibration,
        shifts=shifts,
        report=report,
        time_columns=time_columns,
        common_missing=common_missing_patterns(data.encoder, data.parsed_table),
        n_jobs=options.n_jobs,
    )


def _validation(frame: pd.DataFrame, selection: Selection, options: Options) -> Validation:
    """Return the scheme that respects the copies, and the options `time` and `group`."""

    def cells(name: str) -> RawColumn:
        return blanked(raw_column(frame[name]), options.missing)  # It may be an ignored column.

    time, group = options.time, options.group
    groups = selection.copies if group is None else selection.groups_by(cells(group))
    validation = Validation(groups, None if time is None else read_times(time, cells(time)))
    if not validation.max_neighbors:
        raise ValueError(
            f'`group="{group}"` needs at least two groups'
            + (", one of them with rows later than the other's." if time else ".")
        )
    return validation


def _examine(
    trained: Trained, data: TrainingSet, order: Rows, selection: Selection, options: Options
) -> tuple[dict[str, Any], list[Shift]]:
    """Return the summary's figures, and any shifts. `data` has the table's rows in this `order`."""
    accuracy = "balanced accuracy" if options.balanced else "accuracy"
    report: dict[str, Any] = {
        "metric": accuracy if data.n_classes else "mean absolute error",
        "time": options.time,
        "group": options.group,
        "n_copies": len(data) - len(selection.originals),
    }
    predictor, _, trials = trained
    if not trials:
        return report | {"score": None, "baseline": None, "n_scored": 0}, []

    held_out = HeldOut(data, trials, options.balanced)
    report |= held_out.figures() | (held_out.class_figures() if data.n_classes else {})
    report["importance"] = importance = permutation_importance(predictor, data, trials)
    report["giveaways"] = giveaways(data, np.flatnonzero(selection.copies[order] == order))
    if options.time is not None:
        return report, []
    check = ShiftCheck(predictor, data, trials, options.balanced)
    names = [] if options.group else selection.likely_groups(importance)[:MAX_CANDIDATES]
    candidates = {name: selection.groups_by(selection.table[name])[order] for name in names}
    over_time = check.over_time(lambda times: selection.time_columns(times[order.argsort()]))
    return report, over_time + check.over_groups(candidates)

"""From a raw table to a fitted state: read the columns, tune, score and look for trouble."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vicinal._tables import groups
from vicinal._tables.cells import RawColumn, raw_column
from vicinal._tables.columns import NumericEncoder
from vicinal._tables.copies import find_copies, row_hashes
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.fitted import FittedState, Origin, Targets
from vicinal._tables.flags import common_missing_patterns
from vicinal._tables.free_text import without_useless_text
from vicinal._tables.importance import giveaways, permutation_importance
from vicinal._tables.inference import Used, infer, is_identifier
from vicinal._tables.missing import blanked, likely_code
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.scoring import HeldOut
from vicinal._tables.shifts import MAX_CANDIDATES, ShiftCheck
from vicinal._tables.training import shuffled, train_for_later_rows
from vicinal._tables.validation import Rows, Validation

_FOLLOWS_TIME = 0.99  # The correlation above which a column is the time in another form.
_USER_LEVEL = 4  # The stack level of the call of `fit`, for warnings.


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
    frame: pd.DataFrame, named: bool, notes: dict[str, str], targets: Targets, options: Options
) -> FittedState:
    """Fit the rows `targets.rows` of a table. `notes` has the columns that are not to be kept."""
    frame = frame if len(targets.rows) == len(frame) else frame.take(targets.rows)

    def cells_of(name: str) -> RawColumn:
        return blanked(raw_column(frame[name]), options.missing)

    table = {name: cells_of(name) for name in frame.columns if name not in notes}
    used = _infer_columns(table, frame, notes, options.group)
    copies = find_copies([each.parsed.values for each in used], targets.y)
    originals = np.flatnonzero(copies == np.arange(len(copies)))
    if len(originals) < len(copies):
        used = _without_copied_identifiers(used, table, originals, notes)
    _note_likely_codes(used, notes, warn=not options.missing)

    times = (
        None if options.time is None else groups.read_times(options.time, cells_of(options.time))
    )
    members = copies
    if options.group is not None:
        members = groups.joined(groups.group_numbers(cells_of(options.group)), copies)
    data = TrainingSet(
        encoder=TableEncoder.unweighted([each.column for each in used]),
        parsed_table={each.column.name: each.parsed for each in used},
        y=targets.y,
        classes=targets.classes,
        class_weights=targets.class_weights,
        validation=Validation(members, times),
        n_neighbors=options.n_neighbors,
        n_jobs=options.n_jobs,
    )
    if not data.validation.max_neighbors:
        raise ValueError(
            f'`group="{options.group}"` needs at least two groups'
            + (", one of them with rows later than the other's." if options.time else ".")
        )
    hashes = row_hashes([*(each.parsed.values for each in used), targets.y.astype(np.float64)])
    mixed, order = shuffled(data, hashes)
    mixed = without_useless_text(mixed)
    notes |= {c.name: "says nothing of the target" for c in mixed.encoder.columns if not c.widths}
    time_columns = [] if times is None else _time_columns(used, times)
    mixed, (predictor, calibration, trials) = train_for_later_rows(
        options.predictor, mixed, time_columns
    )

    metric = (
        "balanced " * options.balanced + "accuracy" if data.n_classes else "mean absolute error"
    )
    report: dict[str, Any] = {"metric": metric, "score": None, "baseline": None, "n_scored": 0}
    report |= {"time": options.time, "group": options.group}
    report["n_copies"] = len(copies) - len(originals)
    shifts = []
    if trials:
        held_out = HeldOut(mixed, trials, options.balanced)
        report |= held_out.figures() | (held_out.class_figures() if data.n_classes else {})
        report["importance"] = permutation_importance(predictor, mixed, trials)
        report["giveaways"] = giveaways(mixed, np.flatnonzero(copies[order] == order))
        check = ShiftCheck(predictor, mixed, held_out.loss(), options.balanced)
        if options.time is None:
            shifts += check.over_time()
        if options.time is None and options.group is None:
            names = _likely_groups(table, used, notes, originals, report["importance"])
            numbers = {
                name: groups.joined(groups.group_numbers(table[name]), copies) for name in names
            }
            shifts += check.over_groups({name: each[order] for name, each in numbers.items()})

    data = replace(data, encoder=mixed.encoder)
    predictor = predictor.refit(data)
    if trials:  # The refit may have dropped a column of little effect.
        unused = set(report["importance"]) - set(predictor.columns_used)
        report["importance"] |= dict.fromkeys(unused, 0.0)
    return FittedState(
        origin=Origin(frame.columns.tolist(), named, notes, table, options.missing),
        targets=targets,
        predictor=predictor,
        calibration=calibration,
        shifts=shifts,
        report=report,
        time_columns=time_columns,
        common_missing=common_missing_patterns(data.encoder, data.parsed_table),
        n_jobs=options.n_jobs,
    )


def _infer_columns(
    table: dict[str, RawColumn], given: pd.DataFrame, notes: dict[str, str], group: str | None
) -> list[Used]:
    """Return the usable columns, and add a note on every column to `notes`."""
    used, dtypes = [], given.dtypes.to_dict()
    for name, cells in table.items():
        if name == group:
            notes[name] = "the group"  # A new group's name says nothing about it.
            continue
        verdict = infer(name, cells, isinstance(dtypes[name], pd.CategoricalDtype))
        notes[name] = verdict.note
        if verdict.warn:
            warnings.warn(f"Column {name!r}: {verdict.note}.", stacklevel=_USER_LEVEL)
        if isinstance(verdict, Used):
            used.append(verdict)
    return _at_least_one(used, notes)


def _without_copied_identifiers(
    used: list[Used], table: dict[str, RawColumn], originals: Rows, notes: dict[str, str]
) -> list[Used]:
    """Leave out the row numbers that only repeat because whole rows do."""
    kept = []
    for each in used:
        name, values = each.column.name, each.parsed.values[originals]
        if each.column.kind == "number" and is_identifier(name, table[name], values):
            notes[name] = "identifier"
        else:
            kept.append(each)
    return _at_least_one(kept, notes)


def _at_least_one(used: list[Used], notes: dict[str, str]) -> list[Used]:
    if not used:
        reasons = ", ".join(f"{name!r}: {note}" for name, note in notes.items())
        raise ValueError(f"No column is left to predict from ({reasons or 'the table has none'}).")
    return used


def _note_likely_codes(used: list[Used], notes: dict[str, str], warn: bool) -> None:
    """Note each column that seems to hold a code for missing values, and warn once of each code."""
    columns_by_code: dict[str, list[str]] = {}
    for column, parsed, _, _ in used:
        if column.kind == "number" and (code := likely_code(parsed.values)):
            columns_by_code.setdefault(code, []).append(column.name)
            notes[column.name] = "; ".join(
                filter(None, [notes[column.name], f"{code} may mean missing"])
            )
    for code, names in columns_by_code.items() if warn else ():
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        warnings.warn(
            f"{code} lies far from the other values of column {names[0]!r}{others}. If it stands "
            f"for a missing value, say so with `missing={code}`.",
            stacklevel=_USER_LEVEL,
        )


def _likely_groups(
    table: dict[str, RawColumn],
    used: list[Used],
    notes: dict[str, str],
    originals: Rows,
    importance: dict[str, float],
) -> list[str]:
    """Return a few columns that look like repeating identifiers, the likeliest first."""
    kinds = {name: "identifier" for name in table if notes[name] == "identifier"}
    kinds |= {each.column.name: each.column.kind for each in used}
    names = [n for n, kind in kinds.items() if groups.may_name_groups(n, table[n], kind, originals)]
    names.sort(key=lambda name: (not groups.names_an_entity(name), -importance.get(name, 0)))
    return names[:MAX_CANDIDATES]


def _time_columns(used: list[Used], times: Floats) -> list[str]:
    """Return the columns that rise or fall with time, and so leave their range in new rows."""
    names = []
    for column, parsed, _, _ in used:
        known = np.isfinite(parsed.values) & np.isfinite(times)
        pair = np.array([parsed.values[known], times[known]])
        varies = isinstance(column, NumericEncoder) and known.any() and np.ptp(pair, axis=1).all()
        if varies and abs(np.corrcoef(pair)[0, 1]) > _FOLLOWS_TIME:
            names.append(column.name)
    return names

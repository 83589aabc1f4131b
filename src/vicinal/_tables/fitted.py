"""Everything that a fitted table model knows, as one immutable value, and as plain data."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vicinal._tables.adjusted import AdjustedVote
from vicinal._tables.calibration import Calibration
from vicinal._tables.cells import RawColumn, Text, as_text
from vicinal._tables.columns import CategoryEncoder, ColumnParser, NumericEncoder
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.free_text import WIDTH, TextEncoder
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Predictor, TrainingSet
from vicinal._tables.shifts import Shift
from vicinal._tables.validation import Rows, Validation
from vicinal._tables.vote import PlainVote

# The classes that a stored model can name.
_PREDICTORS: dict[str, type[Predictor]] = {each.kind: each for each in (PlainVote, AdjustedVote)}
_ENCODERS: dict[str, Any] = {"category": CategoryEncoder, "text": TextEncoder}
_ENCODERS |= dict.fromkeys(("number", "date", "boolean", "ordered"), NumericEncoder)


class Origin(NamedTuple):
    """The training table as it was given."""

    names: list[str]  # Of all the columns of X.
    named: bool  # False where X was a plain array.
    notes: dict[str, str]  # How each column was read, or why it was left out.
    table: dict[str, RawColumn]  # The rows that had a target, without the ignored columns.
    missing: list[str]  # The codes that stand for a missing value.


class Targets(NamedTuple):
    """What the model predicts."""

    name: str
    rows: Rows  # The positions in X of those that had a target.
    n_dropped: int
    y: np.ndarray  # Numbers, or each row's place in `classes`.
    classes: np.ndarray | None
    class_weights: Floats | None

    def labels(self, y: np.ndarray) -> np.ndarray:
        """Turn values like `y` into what the user gave."""
        return y if self.classes is None else self.classes[y]


@dataclass(frozen=True, eq=False)
class FittedState:
    """The training rows, and what was chosen and found out from them."""

    origin: Origin
    targets: Targets
    predictor: Predictor
    calibration: Calibration | None  # None in a model that 0.2.0 stored.
    shifts: list[Shift]
    report: dict[str, Any]  # The scores and findings that `Summary` shows.
    time_columns: list[str]  # Under `time=`, those that rise or fall with time.
    common_missing: list[list[str]]  # The sets of columns that were often missing together.
    n_jobs: int | None

    @cached_property
    def seen(self) -> dict[str, tuple[ColumnParser, float]]:
        """For the column of each shift: how to read it, and the greatest value in training."""
        seen = {}
        for shift in self.shifts:
            name, cells = shift.column, self.origin.table[shift.column]
            parser = ColumnParser(name, "date", [])
            if shift.kind == "group":
                text = cells if isinstance(cells, Text) else as_text(pd.Series(cells))
                parser = ColumnParser(name, "category", list(text.key_counts()))
            seen[name] = parser, float(np.nanmax(parser.read(cells).values))
        return seen

    def to_state(self) -> dict[str, Any]:
        """Return nested dicts and lists of strings, numbers and arrays."""
        origin, targets, encoder = self.origin, self.targets, self.predictor.encoder
        return origin._asdict() | {
            "table": {name: _pack(cells) for name, cells in origin.table.items()},
            "targets": targets._asdict(),
            "columns": [
                {field.name: getattr(column, field.name) for field in fields(column)}
                for column in encoder.columns
            ],
            "part_weights": encoder.weights,
            "predictor": {"kind": self.predictor.kind} | self.predictor.to_state(),
            "calibration": self.calibration and self.calibration.to_state(),
            "shifts": [shift.to_state() for shift in self.shifts],
            "report": self.report,
            "time_columns": self.time_columns,
            "common_missing": self.common_missing,
            "n_jobs": self.n_jobs,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> FittedState:
        """Undo `to_state`, and refuse parts that do not fit together."""
        targets = _checked(Targets(**state["targets"]))
        n_rows = len(targets.rows)
        table = {name: _unpack(cells, n_rows) for name, cells in state["table"].items()}
        origin = Origin._make(state[name] for name in Origin._fields)._replace(table=table)
        columns = [_ENCODERS[column["kind"]](**column) for column in state["columns"]]
        # Each coordinate takes memory for every row, however little room it took in the file.
        is_too_wide = any(sum(column.widths) > WIDTH for column in columns)
        if is_too_wide or not 0 < len(columns) == len({column.name for column in columns}):
            raise ValueError("its columns are missing, repeated or too wide")
        data = TrainingSet(
            encoder=TableEncoder(columns, state["part_weights"]),
            parsed_table={column.name: column.read(table[column.name]) for column in columns},
            y=targets.y,
            classes=targets.classes,
            class_weights=targets.class_weights,
            validation=Validation.leave_one_out(n_rows),
            n_neighbors=None,
            n_jobs=state["n_jobs"],
        )
        settings, calibration = dict(state["predictor"]), state["calibration"]
        return cls(
            origin=origin,
            targets=targets,
            predictor=_PREDICTORS[settings.pop("kind")].from_state(settings, data),
            calibration=calibration and Calibration.from_state(calibration, data.n_classes),
            shifts=[Shift.from_state(shift, data.n_classes) for shift in state["shifts"]],
            report=state["report"],
            time_columns=state["time_columns"],
            common_missing=state["common_missing"],
            n_jobs=state["n_jobs"],
        )


def _checked(targets: Targets) -> Targets:
    y, classes, factors = targets.y, targets.classes, targets.class_weights
    if y.shape != targets.rows.shape:
        raise ValueError("its columns differ in length")
    if classes is None:
        if y.dtype != np.float64 or not np.isfinite(y).all():
            raise ValueError("its targets are not finite numbers")
        return targets
    if classes.shape != (len(set(classes)),):
        raise ValueError("its classes are not a list of distinct labels")
    if y.dtype.kind != "i" or y.min() < 0 or y.max() >= len(classes):
        raise ValueError("a row's class is not among its classes")
    if factors is not None and (factors.shape != classes.shape or not (factors > 0).all()):
        raise ValueError("its class weights do not suit its classes")
    return targets._replace(y=y.astype(np.intp, copy=False))


def _pack(cells: RawColumn) -> Any:
    return {"texts": cells.texts, "codes": cells.codes} if isinstance(cells, Text) else cells


def _unpack(packed: Any, n_rows: int) -> RawColumn:
    values = packed["codes"] if isinstance(packed, dict) else packed
    if values.shape != (n_rows,):
        raise ValueError("its columns differ in length")
    if values is packed:
        return values
    if values.dtype.kind != "i" or values.min() < -1 or values.max() >= len(packed["texts"]):
        raise ValueError("a cell is not among its column's texts")
    return Text(packed["texts"], values)

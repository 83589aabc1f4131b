"""What the commands that apply a saved model to a file have in common."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from vicinal._cli import terminal
from vicinal._io.block import Block
from vicinal._io.file import TableFile
from vicinal._io.header import numbered_name
from vicinal._io.names import key
from vicinal._persistence.model_file import load
from vicinal._tables.models import TableClassifier, TableRegressor

DEFAULT_CONFIDENCE = 0.9

_VALUES_AT_ONCE = 1 << 22  # rows times neighbours or classes, which bounds the memory


class SavedModel:
    """A table model from a file, and the way to read other files for it."""

    def __init__(self, path: str) -> None:
        model = load(path)
        if not isinstance(model, TableClassifier | TableRegressor):
            raise ValueError(
                f"{path}: this holds a {type(model).__name__}, which takes arrays; the command "
                "line needs a model from 'vicinal fit', TableClassifier or TableRegressor"
            )
        self.model, self.summary = model, model.summary()
        read_as = self.summary.columns["read_as"]
        self._kinds = dict(zip(model.columns_, read_as[model.columns_], strict=True))

    def features(self, block: Block) -> pd.DataFrame:
        """Read the model's columns as in training, whatever this block happens to hold."""
        # A group's identifier is no feature, but it lets the model flag a group that is new.
        present = set(map(key, block.names))
        groups = [] if self.summary.shifts is None else self.summary.shifts.index.tolist()
        optional = {name: "text" for name in groups if key(name) in present}
        return block.frame_as(optional | self._kinds)

    def batches(self, file: TableFile, width: int = 1) -> Iterator[Block]:
        """Yield blocks small enough for the search, and for answers of ``width`` columns."""
        widest = max(self.summary.n_neighbors, width)
        for block in terminal.tracked(self._prepared(file), max(1, _VALUES_AT_ONCE // widest)):
            yield self._aligned(block) if file.options.header is False else block

    def _prepared(self, file: TableFile) -> TableFile:
        """Add the codes for missing values that the model was trained with."""
        codes = (*file.options.missing, *self.model.missing_)
        return replace(file, options=replace(file.options, missing=codes))

    def _aligned(self, block: Block) -> Block:
        """Number the columns of a file with no header as in training, with or without the target.

        Otherwise, leaving the target out would shift each later column into another's place.
        """
        features, target = self.summary.columns.index.tolist(), self.model.target_name_
        numbered = list(map(numbered_name, range(len(features) + 1)))
        if set(numbered) != {*features, target}:
            raise ValueError(
                f"{block.file}: the model's columns have names, so this file needs a header"
            )
        if len(block.names) not in (len(features), len(numbered)):
            raise ValueError(
                f"{block.file}: this has {len(block.names):,} columns and no header; it needs the "
                f"{len(numbered):,} of the training file, or all of those but {target}"
            )
        return block if len(block.names) == len(numbered) else block.renamed(features)


def read_threshold(option: str | None) -> float | dict[str, float] | None:
    """Read ``0.2`` or ``bad=0.2`` as a model's `threshold`."""
    if option is None:
        return None
    label, has_label, number = option.rpartition("=")
    try:
        return {label: float(number)} if has_label else float(number)
    except ValueError:
        raise ValueError(f"--threshold takes 0.2 or LABEL=0.2, not {option!r}") from None


class FlagCount:
    """Counts a file's flagged rows, to tell someone who would not have looked for them."""

    def __init__(self) -> None:
        self._n_rows = self._n_flagged = 0
        self._first = ""

    def add(self, flags: np.ndarray) -> None:
        """Count the flags of the next rows."""
        flagged = np.flatnonzero(flags != "")
        if len(flagged) and not self._n_flagged:
            self._first = f"row {self._n_rows + flagged[0]} ({flags[flagged[0]]})"
        self._n_rows += len(flags)
        self._n_flagged += len(flagged)

    def warn(self, file: TableFile) -> None:
        """Warn once, if any row was flagged."""
        if self._n_flagged:
            count = f"{self._n_flagged:,} of {self._n_rows:,}"
            message = f"{file}: rows flagged as doubtful: {count}, starting with {self._first}"
            warnings.warn(message, stacklevel=1)

"""Some rows of a file, and their columns as numbers, dates or text."""

from __future__ import annotations

import contextlib
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._io.cells import Cells
from vicinal._io.dates import LocalDates, are_local, as_iso
from vicinal._io.errors import naming
from vicinal._io.names import Names
from vicinal._io.numbers import (
    StrayCellError,
    as_labels,
    infer_numbers,
    may_depend_on_decimal_mark,
    read_numbers,
    spelled_as_numbers,
)
from vicinal._io.text_arrays import holds, without

_TOTALS = {"total", "totals", "grand total", "sum"}


@dataclass
class Notation:
    """How to type a file's values. All its blocks share one."""

    decimal: str | None  # if not given, settled by the first block that shows it
    date_order: str | None  # likewise
    missing: tuple[str, ...]
    dates_as_text: bool

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The codes for missing values that are numbers, so that -200 also matches -200.0."""
        values = []
        for code in self.missing:
            with contextlib.suppress(ValueError):
                values.append(float(code))
        return values


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file, whose columns are typed only when asked for."""

    file: str  # its name, for messages
    notation: Notation
    cells: Cells
    start: int  # the number of its first row, from 0
    share_read: float | None = None  # of the file, up to its last row, where that is known
    whole: Block | None = None  # the block that it was cut from, which may show the notation

    def __len__(self) -> int:
        return len(self.cells.table)

    @property
    def names(self) -> list[str]:
        """The column names, as the file spells them."""
        return self.cells.table.column_names

    def split(self, size: int) -> Iterator[Block]:
        """Yield the rows in blocks of at most ``size``."""
        for first in range(0, len(self), size):
            yield self.part(first, size)

    def part(self, first: int, size: int) -> Block:
        """Return at most ``size`` rows, from position ``first``."""
        cells = self.cells.slice(first, size)
        return Block(self.file, self.notation, cells, self.start + first, whole=self.whole or self)

    def renamed(self, names: list[str]) -> Block:
        """Return the same rows under other column names."""
        table, text = self.cells.table, self.cells.stored_as_text
        cells = self.cells._replace(
            table=table.rename_columns(names),
            stored_as_text=None if text is None else text.rename_columns(names),
        )
        return replace(self, cells=cells, whole=self.whole.renamed(names) if self.whole else None)

    def find(self, name: str) -> str:
        """Return the file's spelling of a column's name."""
        with naming(self.file):
            return self._names.find(name)

    def column(self, name: str) -> pa.Array:
        """Return a column as it is stored, but with null for the codes for missing values."""
        column = _as_array(self.cells.table[name])
        if not self.notation.missing:
            return column
        if _is_numeric(column):
            # Rounded as the column's own values were, -999.9 also matches in float32.
            values = column.to_numpy(zero_copy_only=False)
            exact = values.dtype if values.dtype.kind == "f" else np.float64
            coded = pa.array(np.isin(values, np.array(self.notation.missing_numbers, exact)))
        else:
            coded = pc.is_in(column.cast(pa.string()), pa.array(self.notation.missing))
        return pc.if_else(coded, pa.scalar(None, column.type), column)

    def frame(
        self,
        names: Iterable[str] | None = None,
        *,
        text: Iterable[str] = (),
        numbers: Iterable[str] = (),
        dates: Iterable[str] = (),
    ) -> pd.DataFrame:
        """Type the named columns, or all: as text, numbers or dates, or else by what they hold."""
        asked = (text, self._text), (numbers, self.numbers), (dates, self._dates)
        readers = {self.find(name): reader for group, reader in asked for name in group}
        spellings = self.names if names is None else map(self.find, names)
        columns: dict[str, Any] = {
            name: readers.get(name, self._inferred)(name) for name in spellings
        }
        frame = pd.DataFrame(columns, copy=False)
        frame.index = pd.RangeIndex(self.start, self.start + len(self))
        return frame

    def frame_as(self, kinds: Mapping[str, str]) -> pd.DataFrame:
        """Type some columns for the kinds that they were given, whatever this block holds."""
        numbers, dates = (
            [name for name in kinds if kinds[name] == kind] for kind in ("number", "date")
        )
        return self.frame(kinds, text=kinds, numbers=numbers, dates=dates)

    def typed(self) -> pa.Table:
        """Type every column by what it holds. One that is ambiguous or mixed stays as text."""
        columns = []
        for name in self.names:
            column = self.column(name)
            if column.type == pa.string():
                with contextlib.suppress(ValueError):
                    column = pa.array(self._inferred(name), from_pandas=True)
            columns.append(column)
        return pa.table(columns, self.names)

    def numbers(self, name: str) -> np.ndarray | pd.Series:
        """Read a column that must hold numbers."""
        column = self.column(name)
        if _is_numeric(column):
            return self._as_stored(name)
        try:
            return self._without_codes(read_numbers(*self._with_decimal(name, column)))
        except StrayCellError as error:
            raise self.error(
                name, error.position, f"{error}; correct it, or leave it empty"
            ) from None

    def labels(self, name: str) -> pd.Series:
        """Read a column of labels as they are written. ``NA`` is missing only among numbers."""
        labels = as_labels(self.column(name).cast(pa.string()))
        return labels.to_pandas().rename(name)

    def error(self, name: str, position: int, cause: str) -> ValueError:
        """Make an error that points at a cell."""
        line = "" if self.cells.lines is None else f" (line {self.cells.lines[position]})"
        return ValueError(
            f"{self.file}, column {name!r}, row {self.start + position}{line}: {cause}"
        )

    def refuse_total_row(self) -> None:
        """Raise if the last row sums up the others, as spreadsheets often end."""
        for name in self.names[:2]:
            column = self.column(name)
            last = column[-1].as_py()
            is_total = column.type == pa.string() and str(last).casefold().rstrip(":") in _TOTALS
            if is_total and pc.equal(column, last).true_count == 1:
                raise self.error(name, len(self) - 1, f"{last!r} marks a row of totals; remove it")

    @cached_property
    def _names(self) -> Names:
        return Names(self.names)

    def _as_stored(self, name: str) -> pd.Series:
        return self.column(name).to_pandas(date_as_object=False)

    def _text(self, name: str) -> pd.Series:
        column = self.column(name)
        return (
            column.cast(pa.string()).to_pandas() if _is_numeric(column) else self._as_stored(name)
        )

    def _without_codes(self, values: np.ndarray) -> np.ndarray:
        coded = np.isin(values, self.notation.missing_numbers)
        return np.where(coded, np.nan, values) if coded.any() else values

    def _inferred(self, name: str) -> np.ndarray | pd.Series:
        column = self.column(name)
        if column.type != pa.string():
            return self._as_stored(name)
        try:
            values = infer_numbers(*self._with_decimal(name, column))
        except StrayCellError as error:
            advice = (
                "correct it, leave it empty, declare it with `missing=CODE`, or read the column "
                f'as categories with `text="{name}"`'
            )
            raise self.error(name, error.position, f"{error}; {advice}") from None
        if values is not None:
            return self._without_codes(values)
        head = column.drop_null()[:64]
        is_dates = holds(head, string.digits) and 2 * are_local(head).true_count > len(head)
        return self._dates(name) if is_dates else self._as_stored(name)

    def _dates(self, name: str) -> pd.Series:
        column = self.column(name)
        if column.type != pa.string() or not are_local(column).true_count:
            return self._as_stored(name)
        dates = LocalDates(column)
        if self.notation.date_order is None:
            evidence = LocalDates(self.whole.column(name)) if self.whole else dates
            self.notation.date_order = evidence.shown_order()
        order = self.notation.date_order
        if (misfits := dates.misfits(order)).any():
            position, cause = int(misfits.argmax()), f"is not a {order} date, as the others are"
            if order is None:
                cause = 'can be read two ways; add `dates="day-first"` or `dates="month-first"`'
            raise self.error(name, position, f"{column[position].as_py()!r} {cause}")
        times = dates.parse(order)
        if not self.notation.dates_as_text and np.isnat(times).sum() == column.null_count:
            return pd.Series(times)
        # Other cells stay as they are written, so that a message can quote them.
        return pc.coalesce(as_iso(times), column).to_pandas()

    def _with_decimal(self, name: str, column: pa.Array) -> tuple[pa.Array, str]:
        """Return a column as text in which every number has one decimal mark, and that mark."""
        column = column.cast(pa.string())
        if self.cells.stored_as_text is None:
            return column, self._decimal(name, column)
        # A workbook's numeric cells say nothing about the mark, and must not depend on it.
        text = without(_as_array(self.cells.stored_as_text[name]), column.is_null())
        decimal = self._decimal(name, text)
        return pc.coalesce(text, pc.replace_substring(column, ".", decimal)), decimal

    def _decimal(self, name: str, column: pa.Array) -> str:
        """Return the decimal mark. If it is unknown, refuse any number that depends on it."""
        is_plain = self.cells.separator == "," and not holds(column, ",")
        if self.notation.decimal or is_plain or not may_depend_on_decimal_mark(column):
            return self.notation.decimal or "."
        if self._shown_decimal:
            self.notation.decimal = self._shown_decimal
            return self._shown_decimal
        # With nothing to show otherwise, a point is a decimal point, except between semicolons.
        ambiguous = pc.match_substring_regex(column, "[,.]" if self.cells.separator == ";" else ",")
        for mark in ".,":
            ambiguous = pc.and_(ambiguous, spelled_as_numbers(column, mark))
        if ambiguous.true_count:
            position = pc.index(ambiguous, True).as_py()
            cause = f"{column[position].as_py()!r} may hold a decimal mark or a thousands mark"
            advice = 'say which with `decimal="."` or `decimal=","`'
            raise self.error(name, position, f"{cause}; {advice}")
        return "."

    @cached_property
    def _shown_decimal(self) -> str | None:
        """Find the mark that most numbers need: 1,5 needs a comma, and 1,500 needs neither."""
        if self.whole:
            return self.whole._shown_decimal
        text = self.cells.table if self.cells.stored_as_text is None else self.cells.stored_as_text
        for batch in text.to_batches(max_chunksize=4096):
            lead = 0
            for column in batch.columns:
                if column.type == pa.string() and holds(column, ".,"):
                    point, comma = (spelled_as_numbers(column, mark) for mark in ".,")
                    lead += point.true_count - comma.true_count
            if lead:
                return "." if lead > 0 else ","
        return None


def _as_array(pieces: pa.ChunkedArray) -> pa.Array:
    return pieces.chunk(0) if pieces.num_chunks == 1 else pieces.combine_chunks()


def _is_numeric(column: pa.Array) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)

"""Read a table file, whole or block by block, into typed columns."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._tables import formats, local_dates, notation
from vicinal._tables.cells import find_column

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_TOTALS = {"total", "totals", "grand total", "sum"}


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or xlsx file as the command line does.

    The separator and the header are found, blank rows are dropped and cells are stripped. An
    empty cell or ``?`` is a gap in any column, and so is ``NA`` among numbers. A column becomes
    numbers only if nothing is lost: labels such as ``NA``, ``None`` and ``007`` stay as written.

    Parameters
    ----------
    path : str or path-like
        The file, whose extension gives its format, or ``"-"`` for text on standard input.
    encoding : str, default="utf-8"
        The encoding of a text file.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers do not show it.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024, for a file whose dates do not show it.
    sheet : str, optional
        The sheet to read, for a workbook with several tables.
    text : iterable of str, default=()
        Columns to keep as text, whatever they hold.

    Returns
    -------
    pandas.DataFrame
        Columns of int64, float64 or str. Dates are ISO 8601 text, and Parquet's types are kept.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous, or a column of numbers holds a stray word. The
        message names the file, the column and the row.
    """
    block = TableFile(path, encoding, decimal, dates, sheet).whole()
    return block.frame(text=[text] if isinstance(text, str) else text)


@dataclass
class TableFile:
    """A table file and how to read it. See `read_table` for the fields."""

    path: str | os.PathLike[str]
    encoding: str = "utf-8"
    decimal: str | None = None  # settled by the first block that shows it
    dates: str | None = None  # likewise
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, *local_dates.ORDERS):
            raise ValueError(f"dates must be one of {local_dates.ORDERS}, not {self.dates!r}")

    def __str__(self) -> str:
        return "standard input" if self.path == "-" else os.fspath(self.path)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in order, a few megabytes at a time."""
        block, start = None, 0
        with self._open() as stream, self.blamed():
            for part in self._cells(stream):
                if len(part.table):
                    block = Block(self, part, start, _share_read(stream, part))
                    start += len(block)
                    yield block
            if block is None:
                raise ValueError("there are no rows below the header")
        block.refuse_total_row()

    def whole(self) -> Block:
        """Return all the rows as one block."""
        parts = [block.cells for block in self.blocks()]
        numbered = [part.lines for part in parts if part.lines is not None]
        lines = np.concatenate(numbered) if numbered else None
        table = pa.concat_tables(part.table for part in parts)
        return Block(self, formats.Cells(table, lines, parts[0].separator), 0)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before the message of a `ValueError`."""
        try:
            yield
        except UnicodeError:
            raise ValueError(
                f"{self}: this is not {self.encoding} text; name its encoding, such as "
                "--encoding cp1252 or --encoding utf-16"
            ) from None
        except ValueError as error:
            if str(error).startswith((f"{self}:", f"{self},")):
                raise
            raise ValueError(f"{self}: {error}") from None

    def _open(self) -> IO[bytes]:
        if self.path == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return open(self.path, "rb")

    def _cells(self, stream: IO[bytes]) -> Iterator[formats.Cells]:
        extension = Path(self.path).suffix.lower()
        if extension in _PARQUET:
            return formats.parquet_cells(stream)
        if extension in _WORKBOOKS:
            return formats.sheet_cells(stream, self.sheet)
        try:
            return formats.text_cells(io.TextIOWrapper(stream, self.encoding))
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not the name of a text encoding") from None


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file, whose columns are typed only when asked for."""

    file: TableFile
    cells: formats.Cells
    start: int  # the number of its first row, from 0
    share_read: float | None = None  # of the file, up to its last row, where that is known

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
        table, lines, separator = self.cells
        lines = None if lines is None else lines[first : first + size]
        cells = formats.Cells(table.slice(first, size), lines, separator)
        return Block(self.file, cells, self.start + first)

    def find(self, name: str) -> str:
        """Return the file's spelling of a column's name."""
        if self.cells.table.schema.get_field_index(name) >= 0:
            return name
        with self.file.blamed():
            return find_column(name, self.names)

    def column(self, name: str) -> pa.Array:
        """Return a column as it is stored."""
        return self.cells.table[name].combine_chunks()

    def frame(
        self,
        names: Iterable[str] | None = None,
        *,
        text: Iterable[str] = (),
        numbers: Iterable[str] = (),
        dates: Iterable[str] = (),
    ) -> pd.DataFrame:
        """Type the named columns, or all: as text, numbers or dates, or else by what they hold."""
        readers: dict[str, Callable[[str], Any]] = {self.find(name): self._text for name in text}
        readers |= {self.find(name): self.numbers for name in numbers}
        readers |= {self.find(name): self._dates for name in dates}
        spellings = self.names if names is None else map(self.find, names)
        frame = pd.DataFrame(
            {name: readers.get(name, self._inferred)(name) for name in spellings}, copy=False
        )
        return frame.set_axis(pd.RangeIndex(self.start, self.start + len(self)))

    def numbers(self, name: str) -> np.ndarray | pd.Series:
        """Read a column that must hold numbers."""
        column = self.column(name)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return self._text(name)
        column = column.cast(pa.string())
        try:
            return notation.read_numbers(column, self._decimal(name, column))
        except notation.StrayCellError as error:
            raise self.error(
                name, error.position, f"{error}; correct it, or leave it empty"
            ) from None

    def labels(self, name: str) -> pd.Series:
        """Read a column of labels as they are written. ``NA`` is a gap only among numbers."""
        labels = notation.as_labels(self.column(name).cast(pa.string()))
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

    def _text(self, name: str) -> pd.Series:
        return self.column(name).to_pandas(date_as_object=False)

    def _inferred(self, name: str) -> np.ndarray | pd.Series:
        column = self.column(name)
        if column.type != pa.string():
            return self._text(name)
        try:
            values = notation.infer_numbers(column, self._decimal(name, column))
        except notation.StrayCellError as error:
            advice = "correct it, leave it empty, or read the column as categories with --text"
            raise self.error(name, error.position, f"{error}; {advice}") from None
        if values is not None:
            return values
        head = column.drop_null()[:64]
        is_dates = 2 * local_dates.are_local(head).true_count > len(head)
        return self._dates(name) if is_dates else self._text(name)

    def _dates(self, name: str) -> pd.Series:
        column = self.column(name)
        if column.type != pa.string() or not local_dates.are_local(column.unique()).true_count:
            return self._text(name)
        order = self.file.dates = self.file.dates or local_dates.shown_order(column.unique())
        if (position := pc.index(local_dates.misfits(column, order), True).as_py()) >= 0:
            cause = f"is not a {order} date, as the others are"
            if order is None:
                cause = "can be read two ways; add --dates day-first or --dates month-first"
            raise self.error(name, position, f"{column[position].as_py()!r} {cause}")
        return local_dates.as_iso(column, order).to_pandas()

    def _decimal(self, name: str, column: pa.Array) -> str:
        """Return the decimal mark, and refuse a number that hangs on it where it is unknown."""
        if self.file.decimal is None:
            doubtful = ",." if self.cells.separator == ";" else ","
            if not notation.holds(column, doubtful):
                return "."
            marked = rf"^\D{{0,2}}[\d. ]*[{doubtful}]\d"
            if not any(
                pc.match_substring_regex(c, marked).true_count for c in (column[:64], column)
            ):
                return "."
            self.file.decimal = self._shown_decimal()
        if self.file.decimal is None:
            both = pc.and_(*(notation.spelled_as_numbers(column, mark) for mark in ".,"))
            if (
                position := pc.index(
                    pc.and_(both, pc.match_substring_regex(column, marked)), True
                ).as_py()
            ) >= 0:
                cause = f"{column[position].as_py()!r} may hold a decimal mark or a thousands mark"
                raise self.error(
                    name, position, f"{cause}; say which with --decimal . or --decimal ,"
                )
        return self.file.decimal or "."

    def _shown_decimal(self) -> str | None:
        """Find the mark that most numbers need: 1,5 needs a comma, and 1,500 needs neither."""
        for batch in self.cells.table.to_batches(max_chunksize=4096):
            lead = 0
            for column in batch.columns:
                if column.type == pa.string():
                    point, comma = (notation.spelled_as_numbers(column, mark) for mark in ".,")
                    lead += point.true_count - comma.true_count
            if lead:
                return "." if lead > 0 else ","
        return None


def _share_read(stream: IO[bytes], part: formats.Cells) -> float | None:
    """Text is read from front to back, so the position in a file on disk shows the progress."""
    size = os.fstat(stream.fileno()).st_size
    return stream.tell() / size if part.separator and size and stream.seekable() else None

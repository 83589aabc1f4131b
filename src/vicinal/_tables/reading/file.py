"""A table file, read whole or block by block."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._tables.reading import delimited, local_dates, parquet, workbook
from vicinal._tables.reading.block import Block
from vicinal._tables.reading.layout import Cells

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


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
        table = pa.concat_tables(part.table for part in parts).combine_chunks()
        return Block(self, Cells(table, lines, parts[0].separator), 0)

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

    def _cells(self, stream: IO[bytes]) -> Iterator[Cells]:
        extension = Path(self.path).suffix.lower()
        if extension in _PARQUET:
            return parquet.cells(stream)
        if extension in _WORKBOOKS:
            return workbook.cells(stream, self.sheet)
        if extension in _COMPRESSED:
            raise ValueError("this is compressed; unpack it, or pipe its text in and name it -")
        try:
            return delimited.cells(io.TextIOWrapper(stream, self.encoding))
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not the name of a text encoding") from None


def _share_read(stream: IO[bytes], part: Cells) -> float | None:
    """Text is read from front to back, so the position in a file on disk shows the progress."""
    size = os.fstat(stream.fileno()).st_size
    return stream.tell() / size if part.separator and size and stream.seekable() else None

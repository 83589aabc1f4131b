"""A table file, read whole or block by block."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

import pandas as pd

from vicinal._io.block import Block, Notation
from vicinal._io.cells import Cells
from vicinal._io.compression import unpacked
from vicinal._io.errors import naming
from vicinal._io.formats import reader_for
from vicinal._io.options import ReadOptions


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    missing: float | str | Iterable[float | str] | None = None,
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, xlsx or ARFF file as the command line does.

    The separator and the header are found, blank rows are dropped and cells are stripped. An
    empty cell or ``?`` is missing in any column, and so is ``NA`` among numbers. A column becomes
    numbers only if nothing is lost: labels such as ``NA``, ``None`` and ``007`` stay as written.

    Parameters
    ----------
    path : str or path-like
        The file, or ``"-"`` for text on standard input. Its extension gives its format, and any
        compression: ``.gz``, ``.bz2``, ``.xz``, ``.zst`` or ``.zip``.
    encoding : str, default="utf-8"
        The encoding of a text file.
    decimal : {".", ","}, optional
        The decimal mark, for a file whose numbers do not show it.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024, for a file whose dates do not show it.
    sheet : str, optional
        The sheet to read, for a workbook with several tables.
    header : bool, optional
        False for a file with no header, whose columns are then ``column_1``, ``column_2`` and so
        on. By default a first row that looks like data is refused; True takes it as the header.
    missing : number, str or list of them, optional
        Codes that stand for a missing value in any column, such as -200. They are also listed
        in the result's ``attrs["missing"]``.
    text : iterable of str, default=()
        Columns to keep as text, whatever they hold.

    Returns
    -------
    pandas.DataFrame
        Columns of int64, float64 or str. Dates are ISO 8601 text. The types that a Parquet or
        ARFF file declares are kept.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous, or a column of numbers holds a stray word. The
        message names the file, the column and the row.
    """
    options = ReadOptions(encoding, decimal, dates, sheet, header, missing_codes(missing))
    block = TableFile(path, options, dates_as_text=True).whole()
    frame = block.frame(text=[text] if isinstance(text, str) else text)
    if options.missing:
        frame.attrs["missing"] = list(options.missing)
    return frame


def missing_codes(missing: float | str | Iterable[float | str] | None) -> tuple[str, ...]:
    """Return one code for missing values, several or none, as a tuple of text."""
    if missing is None:
        return ()
    codes = [missing] if isinstance(missing, str) or not isinstance(missing, Iterable) else missing
    return tuple(dict.fromkeys(str(code).strip() for code in codes))


@dataclass(frozen=True)
class TableFile:
    """A table file and how to read it."""

    path: str | os.PathLike[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    dates_as_text: bool = False  # whether local dates become ISO 8601 text, or else datetime64

    def __str__(self) -> str:
        return "standard input" if self.path == "-" else os.fspath(self.path)

    def blocks(self) -> Iterator[Block]:
        """Yield the rows in order, a few megabytes at a time."""
        options = self.options
        notation = Notation(options.decimal, options.dates, options.missing, self.dates_as_text)
        block, start = None, 0
        with self._open() as stream, naming(self):
            size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
            for cells in self._cells(stream):
                if len(cells.table):
                    # Only delimited text is read from front to back, so that its position in the
                    # file shows the progress.
                    share_read = stream.tell() / size if cells.separator and size else None
                    block = Block(str(self), notation, cells, start, share_read)
                    start += len(block)
                    yield block
            if block is None:
                raise ValueError("there are no rows below the header")
        block.refuse_total_row()

    def whole(self) -> Block:
        """Return all the rows as one block."""
        blocks = list(self.blocks())
        cells = Cells.concatenate([block.cells for block in blocks])
        return Block(str(self), blocks[0].notation, cells, 0)

    def _open(self) -> IO[bytes]:
        if self.path == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return open(self.path, "rb")

    def _cells(self, stream: IO[bytes]) -> Iterator[Cells]:
        try:
            with unpacked(stream, os.fspath(self.path)) as (content, name):
                yield from reader_for(name)(content, self.options)
        except UnicodeError:
            raise ValueError(
                f"this is not {self.options.encoding} text; name its encoding, such as "
                '`encoding="cp1252"` or `encoding="utf-16"`'
            ) from None

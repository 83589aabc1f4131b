"""A file's cells, in one form for every format."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._io.header import Header
from vicinal._io.missing import MISSING_MARKS
from vicinal._io.text_arrays import holds, utf8, without


class Cells(NamedTuple):
    """Consecutive rows of a table.

    Text is stripped, missing values are null, and blank rows are gone.
    """

    table: pa.Table
    lines: np.ndarray | None = None  # where each row is in the file or sheet, from 1
    separator: str | None = None  # of delimited text
    # A workbook mixes text and numbers in one column, and `table` spells both as text. This is
    # `table` with null for each cell that is stored as a number.
    stored_as_text: pa.Table | None = None

    def slice(self, first: int, size: int) -> Cells:
        """Return at most ``size`` rows, from position ``first``."""
        rows = slice(first, first + size)
        return Cells(
            self.table[rows],
            None if self.lines is None else self.lines[rows],
            self.separator,
            None if self.stored_as_text is None else self.stored_as_text[rows],
        )

    @staticmethod
    def concatenate(parts: list[Cells]) -> Cells:
        """Put the parts of one file end to end."""
        lines = [part.lines for part in parts if part.lines is not None]
        texts = [part.stored_as_text for part in parts if part.stored_as_text is not None]
        return Cells(
            pa.concat_tables(part.table for part in parts).combine_chunks(),
            np.concatenate(lines) if lines else None,
            parts[0].separator,
            pa.concat_tables(texts) if texts else None,
        )


def below_header(
    columns: list[pa.Array], lines: np.ndarray, header: Header, separator: str | None
) -> Cells:
    """Name and tidy columns of text, in which an empty cell is null."""
    columns = list(map(stripped, columns))
    for place, column in enumerate(columns):
        if place not in header.names and column.null_count < len(column):
            line = lines[pc.index(column.is_valid(), True).as_py()]
            raise ValueError(f"line {line} has a value in column {place + 1}, which has no name")
    table = pa.table({name: with_nulls(columns[place]) for place, name in header.names.items()})
    if all(column.null_count for column in columns):
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
        table, lines = table.filter(filled), lines[filled.to_numpy(zero_copy_only=False)]
    return Cells(table, lines, separator)


def tidy_text(column: pa.Array) -> pa.Array:
    """Strip a column of text, and make null its empty and missing cells."""
    return with_nulls(stripped(without(column, pc.equal(column, ""))))


def stripped(column: pa.Array) -> pa.Array:
    """Strip each cell, and make it null if that empties it."""
    # Read as signed, the bytes of all whitespace, ASCII or not, are at most a space's.
    if utf8(column).view(np.int8).min(initial=127) > ord(" "):
        return column
    column = pc.utf8_trim_whitespace(column)
    return without(column, pc.equal(column, ""))


def with_nulls(column: pa.Array) -> pa.Array:
    """Make null the cells that mean a missing value in any column."""
    if not holds(column, "".join(MISSING_MARKS)):
        return column
    return without(column, pc.is_in(column, pa.array(MISSING_MARKS)))

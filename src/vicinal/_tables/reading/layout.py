"""Where the table lies among a file's rows, and its cells in one form for every format."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._tables.cells import GAP_WORDS, GAPS
from vicinal._tables.names import key
from vicinal._tables.text_arrays import holds, utf8, without

SAMPLE_LINES = 200
"""The header and the separator are found from so many lines."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class Cells(NamedTuple):
    """Consecutive rows of a table. Text is stripped, gaps are null, and blank rows are gone."""

    table: pa.Table
    lines: np.ndarray | None = None  # where each row is in the file or sheet, from 1
    separator: str | None = None  # None where the file stores numbers as numbers


class Header(NamedTuple):
    """The row that names the columns."""

    position: int  # among the file's rows
    width: int
    names: dict[int, str]  # by position in a row


def extent(row: Sequence[str]) -> int:
    """Count a row's cells, up to the last that is not blank."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(rows: list[list[str]]) -> Header:
    """Take the first row that is as wide as the table: titles and notes are narrower."""
    extents = {position: size for position, size in enumerate(map(extent, rows)) if size}
    if not extents:
        raise ValueError("the file is empty")
    margin = min(len(rows[p]) - extent(rows[p][::-1]) for p in extents)
    usual = sorted(extents.values())[(len(extents) - 1) * 3 // 4 if len(extents) > 3 else -1]
    wide = [position for position in extents if extents[position] >= usual]
    half_full = (p for p in wide if 2 * sum(map(bool, _trimmed(rows[p]))) >= usual - margin)
    position = next(half_full, wide[0])
    header, body = _trimmed(rows[position]), [rows[p] for p in extents if p > position]
    if body and _looks_like_data(header, _trimmed(body[0])):
        raise ValueError(
            f"line {position + 1} looks like data, and no line above it names all {usual} columns"
        )
    names = {
        place: name or f"column_{place + 1}"
        for place, name in enumerate(header[: extents[position]])
        if name or any(extent(row[place : place + 1]) for row in body)
    }
    refuse_repeats(list(names.values()))
    return Header(position, extents[position], names)


def refuse_repeats(names: list[str]) -> None:
    """Raise if two names would match the same column."""
    counts = Counter(map(key, names))
    for name in names:
        if counts[key(name)] > 1:
            raise ValueError(f"two columns are named {name!r}; rename one")


def below_header(
    columns: list[pa.Array], lines: np.ndarray, header: Header, separator: str | None
) -> Cells:
    """Name and tidy columns of text, in which an empty cell is null."""
    columns = list(map(stripped, columns))
    for place, column in enumerate(columns):
        if place not in header.names and column.null_count < len(column):
            line = lines[pc.index(column.is_valid(), True).as_py()]
            raise ValueError(f"line {line} has a value in column {place + 1}, which has no name")
    table = pa.table({name: with_gaps(columns[place]) for place, name in header.names.items()})
    if all(column.null_count for column in columns):
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
        table, lines = table.filter(filled), lines[filled.to_numpy(zero_copy_only=False)]
    return Cells(table, lines, separator)


def stripped(column: pa.Array) -> pa.Array:
    """Strip each cell, and make it null if that empties it."""
    # Read as signed, the bytes of all whitespace, ASCII or not, are at most a space's.
    if utf8(column).view(np.int8).min(initial=127) > ord(" "):
        return column
    column = pc.utf8_trim_whitespace(column)
    return without(column, pc.equal(column, ""))


def with_gaps(column: pa.Array) -> pa.Array:
    """Make null the cells that stand for a gap in any column."""
    if not holds(column, "".join(GAPS)):
        return column
    return without(column, pc.is_in(column, pa.array(GAPS)))


def _trimmed(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _looks_like_data(header: list[str], below: list[str]) -> bool:
    """Tell a row of values from names, which may be a run of numbers: years, wavelengths."""
    numbers = [float(cell.replace(",", ".")) for cell in header if _NUMBER.fullmatch(cell)]
    if not numbers:
        return False
    for name, cell in zip(header, below, strict=False):
        is_word = not _NUMBER.fullmatch(name) and name.casefold() not in GAPS + GAP_WORDS
        if is_word and _NUMBER.fullmatch(cell):
            return False
    steps = np.diff(numbers)
    in_order = abs(np.sign(steps).sum()) == len(steps) > 0
    return not (in_order and (len(steps) >= 5 or set(steps) <= {1, 5, 10}))

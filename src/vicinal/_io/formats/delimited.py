"""Delimited text: CSV, TSV, columns between spaces, and the like.

Arrow splits each block whose rows are all alike. The `csv` module takes the others, since it can
allow for a ragged edge, or else name the line at fault.
"""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vicinal._io.cells import Cells, below_header
from vicinal._io.formats._separator import SPACES, find_separator, records
from vicinal._io.header import SAMPLE_LINES, extent, find_header
from vicinal._io.options import ReadOptions
from vicinal._io.text_arrays import holds

_BLOCK_CHARACTERS = 1 << 22
_PIECES = 4  # of a block, which Arrow's threads share
_LONGEST_CELL = 1 << 24


class _Split(NamedTuple):
    columns: list[pa.Array]
    lines: np.ndarray  # where each row starts
    last_line: int


def read(content: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    """Read the rows in blocks, whatever their separator and whatever stands above the header."""
    with options.decoded(content) as stream:
        yield from _blocks(stream, options.header)


def _blocks(stream: IO[str], has_header: bool | None) -> Iterator[Cells]:
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    sample = [stream.readline().removeprefix("\ufeff"), *itertools.islice(stream, SAMPLE_LINES - 1)]
    separator = find_separator(sample)
    sampled = list(records(sample, separator))
    header = find_header([row for *_, row in sampled], has_header, [r[0] for r in sampled])
    line = sampled[header.first_row - 1][1] if header.first_row else 0
    text = "".join(sample[line:])
    # Each column of a block has a fixed cost, so a wide table takes larger blocks.
    size = _BLOCK_CHARACTERS * min(1 + header.width // 128, 16)
    while text := _completed(text + stream.read(size), stream):
        split = _split_regular(text, separator, header.width, line)
        columns, lines, line = split or _split_ragged(text, stream, separator, header.width, line)
        yield below_header(columns, lines, header, separator)
        text = ""


def _completed(text: str, rest: IO[str]) -> str:
    """Read on to the end of a line, and a little further if that seems to be inside a cell."""
    text, more = text + rest.readline(), []
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(rest, SAMPLE_LINES):
            more.append(line)
            if line.count('"') % 2:
                break
    text += "".join(more)
    return text if text[-1:] in ("", "\n") else text + "\n"


def _split_regular(text: str, separator: str, width: int, line: int) -> _Split | None:
    """Split with Arrow, if the rows are equally wide and it reads their quotation marks right."""
    if separator == SPACES:
        return None
    data = text.encode()
    columns = _arrow_columns(data, separator, width)
    if columns is None and text[: text.index("\n")].rstrip().endswith(separator):
        columns = _arrow_columns(data, separator, width + 1)
    if columns is None:
        return None
    heights = np.ones(len(columns[0]), dtype=np.int64)
    if '"' in text:
        for column in columns:
            if holds(column, '"') and pc.match_substring_regex(column, '^ +"').true_count:
                return None  # Arrow takes a quotation mark after a space for part of the cell.
            if holds(column, "\n"):
                heights += pc.count_substring(column, "\n").fill_null(0).to_numpy()
        if heights.sum() != text.count("\n"):  # The last cell is open, and took in its line's end.
            return None
    ends = line + heights.cumsum()
    return _Split(columns, ends - heights + 1, int(ends[-1]))


def _arrow_columns(data: bytes, separator: str, width: int) -> list[pa.Array] | None:
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                block_size=max(len(data) // _PIECES + 1, 1 << 20), column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _split_ragged(text: str, rest: IO[str], separator: str, width: int, line: int) -> _Split:
    """Split row by row, reading on from ``rest`` if ``text`` ends inside a quoted cell."""
    block = io.StringIO(text).readlines()
    # Only an unclosed quotation mark can take in the line added after the end of the file.
    source = itertools.chain(block, iter(rest.readline, ""), ["\0"])
    rows, lines = [], []
    for first, last, row in records(source, separator, line):
        if last > first and row[-1].endswith("\0"):
            raise ValueError(f"line {first}: a quotation mark is not closed")
        if len(row) == width or (filled := extent(row)):
            if len(row) != width and not filled <= width <= len(row):
                count = f"{len(row)} cell{'s' * (len(row) > 1)}"
                raise ValueError(f"line {first} has {count}, but the table has {width}")
            rows.append(row)
            lines.append(first)
        if last >= line + len(block):
            break
    columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(width)]
    return _Split(columns, np.array(lines, dtype=np.int64), last)

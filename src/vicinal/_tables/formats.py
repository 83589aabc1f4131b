"""Find the table in a CSV, TSV, xlsx or Parquet file, and cut it into blocks of cells."""

from __future__ import annotations

import csv
import datetime
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vicinal._tables.cells import GAP_WORDS, GAPS
from vicinal._tables.notation import holds, utf8, without

_BLOCK_CHARACTERS = 1 << 21
_BLOCK_ROWS = 1 << 16
_SAMPLE_LINES = 200
# On a tie the first wins, since the rows of a semicolon file are often full of commas.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class Cells(NamedTuple):
    """Consecutive rows of a table. Text is stripped, gaps are null, and blank rows are gone."""

    table: pa.Table
    lines: np.ndarray | None = None  # where each row is in the file or sheet, from 1
    separator: str | None = None  # None where the file stores numbers as numbers


class _Header(NamedTuple):
    position: int  # among the file's rows
    width: int
    names: dict[int, str]  # by position in a row


def text_cells(stream: IO[str]) -> Iterator[Cells]:
    """Read delimited text, whatever its separator and whatever stands above its header."""
    sample = list(itertools.islice(stream, _SAMPLE_LINES))
    if not sample:
        raise ValueError("the file is empty")
    sample[0] = sample[0].removeprefix("\ufeff")
    if "\0" in sample[0]:
        raise ValueError("this is not UTF-8 text; name its encoding, such as --encoding utf-16")
    separator = max(_SEPARATORS, key=lambda each: _regularity(sample, each))
    records = list(_records(iter(sample), separator, 0))
    header = _find_header([row for _, _, row in records])
    line = records[header.position][1]
    text = "".join(sample[line:])
    # Each column of a block has a fixed cost, so a wide table takes larger blocks.
    size = _BLOCK_CHARACTERS * min(1 + header.width // 64, 32)
    while text := text + stream.read(size) + stream.readline():
        if (columns := _split_regular(text, separator, header.width)) is not None:
            lines = np.arange(len(columns[0])) + line + 1
            line += len(lines)
        else:
            columns, lines, line = _split_irregular(text, stream, separator, header.width, line)
        yield _tidy(columns, lines, header, separator)
        text = ""


def sheet_cells(stream: IO[bytes], sheet: str | None) -> Iterator[Cells]:
    """Read the named sheet of a workbook, or else the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"no sheet {sheet!r}; the sheets are {book.sheet_names}")
        wanted = [sheet] if sheet else book.sheet_names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except CalamineError as error:
        raise ValueError(f"this is not a readable workbook ({error})") from None
    sheets = [each for each in sheets if each.height > 1 and each.width > 1] or sheets[:1]
    if len(sheets) > 1:
        names = [each.name for each in sheets]
        raise ValueError(f"several sheets hold a table; choose one of {names} with --sheet")
    rows = [list(map(_spell, row)) for row in sheets[0].to_python(skip_empty_area=False)]
    header = _find_header(rows[:_SAMPLE_LINES])
    if body := rows[header.position + 1 :]:
        columns = [pa.array(column, pa.string()) for column in zip(*body, strict=True)]
        yield _tidy(columns, np.arange(len(body)) + header.position + 2, header, None)


def parquet_cells(stream: IO[bytes]) -> Iterator[Cells]:
    """Read a Parquet file, keeping the types that it declares."""
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        stripped = _distinct([name.strip() for name in names])
        for batch in file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
            yield Cells(pa.table(list(map(_tidy_typed, batch.columns)), stripped))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"this is not a readable Parquet file ({error})") from None


def _records(
    lines: Iterator[str], separator: str, line: int
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each row's first line, last line and cells. ``line`` lines came before."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last = line
    try:
        for row in reader:
            first, last = last + 1, line + reader.line_num
            yield first, last, row
    except csv.Error as error:
        raise ValueError(f"line {last + 1}: {error}; is a quotation mark not closed?") from None


def _regularity(sample: list[str], separator: str) -> int:
    """Count the rows that ``separator`` cuts into the commonest number of cells."""
    try:
        widths = Counter(len(row) for _, _, row in _records(iter(sample), separator, 0))
    except ValueError:  # With the wrong separator, a wide row is one overlong cell.
        return -1
    split = [count for width, count in widths.items() if width > 1]
    # A separator that most lines lack is punctuation in a one-column table.
    return max(split) if sum(split) >= max(1, widths[1] / 2) else 0


def _extent(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _find_header(rows: list[list[str]]) -> _Header:
    """Take the first row that is as wide as the table: titles and notes are narrower."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [position for position, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("the file is empty")
    margin = min(next(place for place, cell in enumerate(rows[p]) if cell) for p in filled)
    extents = sorted(_extent(rows[position]) for position in filled)
    usual = extents[(len(extents) - 1) * 3 // 4 if len(extents) > 3 else -1]
    wide = [position for position in filled if _extent(rows[position]) >= usual]
    position = next((p for p in wide if 2 * sum(map(bool, rows[p])) >= usual - margin), wide[0])
    header, body = rows[position], [rows[p] for p in filled if p > position]
    if body and _looks_like_data(header, body[0]):
        raise ValueError(
            f"line {position + 1} looks like data, and no line above it names all {usual} columns"
        )
    width = _extent(header)
    names = {
        place: name or f"column_{place + 1}"
        for place, name in enumerate(header[:width])
        if name or any(any(row[place : place + 1]) for row in body)
    }
    _distinct(list(names.values()))
    return _Header(position, width, names)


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


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(map(str.casefold, names))
    for name in names:
        if counts[name.casefold()] > 1:
            raise ValueError(f"two columns are named {name!r}; rename one")
    return names


def _split_regular(text: str, separator: str, width: int) -> list[pa.Array] | None:
    """Split at Arrow's speed where each line is one row and all are equally wide."""
    if '"' in text and (text.count('"') % 2 or f'{separator} "' in text):
        return None
    data = text.encode()
    spare = text.partition("\n")[0].rstrip().endswith(separator)
    for count in range(width, width + 1 + spare):
        names = list(map(str, range(count)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    strings_can_be_null=True,
                    null_values=[""],
                ),
            )
        except pa.ArrowInvalid:
            continue
        if '"' not in text or len(table) == text.count("\n") + (not text.endswith("\n")):
            return [column.chunk(0) for column in table.combine_chunks().columns]
    return None


def _split_irregular(
    text: str, rest: IO[str], separator: str, width: int, line: int
) -> tuple[list[pa.Array], np.ndarray, int]:
    """Split row by row, reading on from ``rest`` if ``text`` ends inside a quoted cell."""
    block = io.StringIO(text).readlines()
    # Only an unclosed quotation mark can take in the line added after the end of the file.
    source = itertools.chain(block, iter(rest.readline, ""), ["\0"])
    rows, lines = [], []
    for first, last, row in _records(source, separator, line):
        if last > first and row[-1].endswith("\0"):
            raise ValueError(f"line {first}: a quotation mark is not closed")
        if len(row) == width or (extent := _extent(row)):
            if len(row) != width and not extent <= width <= len(row):
                raise ValueError(f"line {first} has {len(row)} cells, but the header has {width}")
            rows.append(row[:width])
            lines.append(first)
        if last >= line + len(block):
            break
    columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
    return columns, np.array(lines, dtype=np.int64), last


def _tidy(
    columns: list[pa.Array], lines: np.ndarray, header: _Header, separator: str | None
) -> Cells:
    columns = list(map(_stripped, columns))
    for place, column in enumerate(columns):
        if place not in header.names and column.null_count < len(column):
            line = lines[pc.index(column.is_valid(), True).as_py()]
            raise ValueError(f"line {line} has a value in column {place + 1}, which has no name")
    table = pa.table({name: _mark_gaps(columns[place]) for place, name in header.names.items()})
    if all(column.null_count for column in columns):
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
        table, lines = table.filter(filled), lines[filled.to_numpy(zero_copy_only=False)]
    return Cells(table, lines, separator)


def _stripped(column: pa.Array) -> pa.Array:
    """Strip each cell, and make it null if nothing is left."""
    # Read as signed, the bytes of all whitespace, ASCII or not, are at most a space's.
    if utf8(column).view(np.int8).min(initial=127) <= ord(" "):
        column = pc.utf8_trim_whitespace(column)
    return without(column, pc.equal(pc.binary_length(column), 0))


def _mark_gaps(column: pa.Array) -> pa.Array:
    if not holds(column, "".join(GAPS)):
        return column
    return without(column, pc.is_in(column, pa.array(GAPS)))


def _tidy_typed(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind) and not kind.ordered:
        return _tidy_typed(column.dictionary_decode())
    if pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()):
        column = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return _mark_gaps(_stripped(column.cast(pa.string())))
    return column.cast(pa.float64()) if pa.types.is_decimal(kind) else column


def _spell(value: object) -> str:
    """Write a sheet's cell as a CSV file would hold it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    return str(value)

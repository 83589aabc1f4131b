"""Finding the row that names a table's columns, and telling it from a row of data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from operator import ne
from typing import NamedTuple

import numpy as np

from vicinal._io.missing import MISSING_MARKS, MISSING_WORDS
from vicinal._io.names import key

SAMPLE_LINES = 200
"""The header and the separator are found from so many lines."""

MAX_COLUMNS = 25_000
"""Wider tables are refused. One column for each human gene fits."""

NUMBER = re.compile(r"[-+\u2212]?[$€£]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?( ?[%€])?(?<!,)")
"""Roughly what a number looks like, whatever its decimal mark."""

_MISSING = frozenset(MISSING_MARKS + MISSING_WORDS)
_TARGET_NAMES = frozenset({"class", "label", "labels", "target", "y"})
_YEARS = range(1800, 2200)


class Header(NamedTuple):
    """The names of the columns, and where the rows below them start."""

    first_row: int  # the position of the first row of data, among the file's rows
    width: int
    names: dict[int, str]  # by position in a row


def extent(row: Sequence[str]) -> int:
    """Count a row's cells, up to the last that is not blank."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_header(
    rows: list[list[str]], has_header: bool | None, lines: Sequence[int] | np.ndarray
) -> Header:
    """Take the first row that is as wide as the table: titles and notes are narrower.

    ``lines`` gives each row's line in the file. Unless ``has_header`` says whether there is a
    header, a first row that looks like data is refused.
    """
    extents = {position: size for position, size in enumerate(map(extent, rows)) if size}
    if not extents:
        raise ValueError("the file is empty")
    usual = sorted(extents.values())[(len(extents) - 1) * 3 // 4 if len(extents) > 3 else -1]
    check_width(usual)
    if has_header is False:
        return _numbered(rows, extents, usual)
    margin = min(len(rows[p]) - extent(rows[p][::-1]) for p in extents)
    wide = [position for position in extents if extents[position] >= usual]
    half_full = (p for p in wide if 2 * sum(map(bool, _trimmed(rows[p]))) >= usual - margin)
    position = next(half_full, wide[0])
    header = _trimmed(rows[position])[: extents[position]]
    body = [rows[p] for p in extents if p > position]
    if has_header is None and _looks_like_data(header, body):
        raise ValueError(
            f"line {lines[position]} looks like data, and no line above it names all {usual} "
            "columns; add `header=False` if there is no header, or `header=True` if that is it"
        )
    names = {
        place: name or numbered_name(place)
        for place, name in enumerate(header)
        if name or any(extent(row[place : place + 1]) for row in body)
    }
    check_names(list(names.values()))
    return Header(position + 1, len(header), names)


def numbered_name(place: int) -> str:
    """Name a column that has no name after its position, from 0."""
    return f"column_{place + 1}"


def check_width(n_columns: int) -> None:
    """Raise if a table has too many columns."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"the table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}; if each "
            "column is a sample, transpose it"
        )


def check_names(names: list[str]) -> None:
    """Raise if there are too many names, or if two would match the same column."""
    check_width(len(names))
    counts = Counter(map(key, names))
    for name in names:
        if counts[key(name)] > 1:
            raise ValueError(f"two columns are named {name[:40]!r}; rename one")


def _numbered(rows: list[list[str]], extents: dict[int, int], usual: int) -> Header:
    """Number the columns. Only a line that is one cell can be a title: others may be data."""
    first_row = next(p for p in extents if len(rows[p]) > 1 or usual == 1)
    width = max(usual, min(len(rows[first_row]), max(extents.values())))
    check_width(width)
    return Header(first_row, width, {place: numbered_name(place) for place in range(width)})


def _trimmed(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _looks_like_data(first: list[str], body: list[list[str]]) -> bool:
    """Compare each cell of the first row with the cells below it."""
    # A row that recurs is data, unless the others show it to be a header, as where files were put
    # end to end.
    others = [row for row in body if any(map(ne, map(str.strip, row), first))]
    is_data, numbers = len(others) < len(body), []
    for place, cell in enumerate(first):
        below = [row[place].strip() for row in others if place < len(row)]
        below = [value for value in below if value.casefold() not in _MISSING]
        if not cell or not below:
            continue
        if NUMBER.fullmatch(cell):
            numbers.append((cell, below))
        elif cell == "?" or _is_one_of(cell, below):
            is_data = True
        elif cell.casefold() not in _MISSING and _is_name_above_values(cell, below):
            return False
    names_a_target = not _TARGET_NAMES.isdisjoint(map(str.casefold, first))
    return is_data or (bool(numbers) and not _are_numeric_names(numbers, names_a_target))


def _pattern(cell: str) -> str:
    """Reduce the digits to one, so that dates or codes of one kind come out alike."""
    return re.sub(r"\d+", "0", " ".join(cell.split()))


def _is_one_of(cell: str, below: list[str]) -> bool:
    """Tell whether a cell is one of its column's labels, or a date or code like the others."""
    # A long list of distinct words may hold the column's name by chance.
    if cell in below and (len(below) <= 20 or len(set(below)) < 0.9 * len(below)):
        return True
    pattern = _pattern(cell)
    return "0" in pattern and 2 * list(map(_pattern, below)).count(pattern) > len(below)


def _is_name_above_values(cell: str, below: list[str]) -> bool:
    """Tell whether a cell that is no number heads numbers, or a word heads dates or codes."""
    if sum(NUMBER.fullmatch(value) is not None for value in below) >= 0.95 * len(below):
        return True
    patterns = set(map(_pattern, below))
    return "0" not in _pattern(cell) and len(patterns) == 1 and "0" in patterns.pop()


def _are_numeric_names(columns: list[tuple[str, list[str]]], names_a_target: bool) -> bool:
    """Tell whether the numbers atop some columns count them, or are years or wavelengths."""
    cells = [cell for cell, _ in columns]
    if len(cells) < 2:
        return False
    if any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1)):
        # Zero and one are also the commonest values, so a short count needs a second sign.
        has_fractions = any("." in value for _, below in columns for value in below)
        return len(cells) >= 4 or names_a_target or (cells[0] == "0" and has_fractions)
    numbers = _as_floats(cells)
    steps = np.sign(np.diff(numbers))
    are_years = all(number in _YEARS for number in numbers.tolist())
    if abs(steps.sum()) != len(steps) or not (are_years or len(cells) >= 5):
        return False
    # A row of data may be in order too, but it lies among the rows below it.
    n_apart = 0
    for number, (_, below) in zip(numbers, columns, strict=True):
        values = _as_floats(below)
        values = values[~np.isnan(values)]
        if len(values):
            reach = max(np.ptp(values), 0.1 * abs(values.mean()))
            n_apart += not values.min() - reach <= number <= values.max() + reach
    return 2 * n_apart > len(cells)


def _as_floats(cells: list[str]) -> np.ndarray:
    plain = re.compile(r"-?\d{1,15}([.,]\d+)?")
    return np.array([float(c.replace(",", ".")) if plain.fullmatch(c) else np.nan for c in cells])

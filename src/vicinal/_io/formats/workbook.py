"""Spreadsheets: xlsx, xls and ods."""

from __future__ import annotations

import bisect
import datetime
import io
from collections.abc import Iterator
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._io.cells import Cells, below_header
from vicinal._io.compression import DAMAGE
from vicinal._io.formats._sheet_sizes import Range, check_xlsx, measure_ods
from vicinal._io.header import SAMPLE_LINES, Header, find_header
from vicinal._io.options import ReadOptions
from vicinal._io.text_arrays import without

_LARGEST_PLAIN = 1e9  # Arrow writes larger numbers with an exponent.


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    """Read the named sheet of a workbook, or else the only visible one that holds a table."""
    all_rows, merged = _load(stream.read(), options.sheet)
    # Blank rows go first, so that a record merged over two rows is not read twice.
    positions = [position for position, row in enumerate(all_rows) if not _is_blank(row)]
    rows, lines = [all_rows[position] for position in positions], np.array(positions) + 1
    merged = _renumbered(merged, positions)
    header = _find_header(rows, merged, options.header, lines)
    for (top, left), (bottom, right) in merged:
        for row in rows[max(top, header.first_row) : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    if not rows[header.first_row :]:
        return
    columns, numeric = zip(*map(_as_text, zip(*rows[header.first_row :], strict=True)), strict=True)
    cells = below_header(list(columns), lines[header.first_row :], header, None)
    texts = {name: without(cells.table[name], numeric[i]) for i, name in header.names.items()}
    yield cells._replace(stored_as_text=pa.table(texts))


def _load(content: bytes, name: str | None) -> tuple[list[list[Any]], list[Range]]:
    """Return the rows of the sheet from A1 on, and its merged ranges."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        # Calamine loads an ods file as it opens it, and the sheets of other formats on demand.
        shapes = measure_ods(content)
        is_ods = bool(shapes)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"no sheet {name!r}; the sheets are {book.sheet_names}")
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        if not (names := [name] if name else visible):
            raise ValueError('no sheet is visible; choose one with `sheet="NAME"`')
        check_xlsx(content, names)
        sheets = [book.get_sheet_by_name(each, load_merged_cells=not is_ods) for each in names]
        tables = [each for each in sheets if each.height > 1 and each.width > 1]
        if len(tables) > 1:
            raise ValueError(
                f"several sheets hold a table; choose one of {[each.name for each in tables]} "
                'with `sheet="NAME"`'
            )
        sheet = tables[0] if tables else max(sheets, key=lambda each: each.height)
        merged = shapes[sheet.name].merged if is_ods else sheet.merged_cell_ranges
        return sheet.to_python(skip_empty_area=False), merged
    except (CalamineError, ParseError, LookupError, *DAMAGE) as error:
        raise ValueError(f"this is not a readable workbook ({error})") from None


def _renumbered(merged: list[Range], positions: list[int]) -> list[Range]:
    """Number the ranges' rows by their place in ``positions``, the rows that are not blank."""
    ranges = []
    for (top, left), (bottom, right) in merged:
        first = bisect.bisect_left(positions, top)
        if positions[first : first + 1] == [top]:
            ranges.append(((first, left), (bisect.bisect_right(positions, bottom) - 1, right)))
    return ranges


def _find_header(
    rows: list[list[Any]], merged: list[Range], has_header: bool | None, lines: np.ndarray
) -> Header:
    """Find the header, which is the lower row of two where some names are merged over both."""
    # Merged cells are only filled downwards here. Filled across, a title would pass for a header.
    sample = [list(map(_spell, row)) for row in rows[:SAMPLE_LINES]]
    for (top, left), (bottom, _) in merged:
        for row in sample[top + 1 : bottom + 1]:
            row[left : left + 1] = sample[top][left : left + 1]
    if has_header is not False:
        first = find_header(sample, True, lines).first_row - 1
        last = max((end[0] for start, end in merged if start[0] == first), default=first)
        if first < last < len(sample) - 1:
            sample[:last] = [[]] * last
    return find_header(sample, has_header, lines)


def _is_blank(row: list[Any]) -> bool:
    return not any(str(value).strip() for value in row)


def _as_text(values: tuple[Any, ...]) -> tuple[pa.Array, pa.Array]:
    """Spell a column's cells as text, and mark those that the sheet stores as numbers."""
    kinds = set(map(type, values))
    if kinds == {float} and min(values) > -_LARGEST_PLAIN and max(values) < _LARGEST_PLAIN:
        return pa.array(values, pa.float64()).cast(pa.string()), pa.repeat(True, len(values))
    if kinds == {str}:
        text = pa.array(values, pa.string())
        return without(text, pc.equal(text, "")), pa.repeat(False, len(values))
    numeric = [isinstance(value, float | int | datetime.timedelta) for value in values]
    return pa.array([_spell(value) or None for value in values], pa.string()), pa.array(numeric)


def _spell(value: object) -> str:
    """Write a sheet's cell as a CSV file would hold it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    return str(value)

"""Spreadsheets: xlsx, xls and ods."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from vicinal._tables.reading.layout import SAMPLE_LINES, Cells, below_header, find_header


def cells(stream: IO[bytes], sheet: str | None) -> Iterator[Cells]:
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
    rows = sheets[0].to_python(skip_empty_area=False)
    header = find_header([list(map(_spell, row)) for row in rows[:SAMPLE_LINES]])
    if body := rows[header.position + 1 :]:
        columns = [
            pa.array([_spell(value) or None for value in column], pa.string())
            for column in zip(*body, strict=True)
        ]
        yield below_header(columns, np.arange(len(body)) + header.position + 2, header, None)


def _spell(value: object) -> str:
    """Write a sheet's cell as a CSV file would hold it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    return str(value)

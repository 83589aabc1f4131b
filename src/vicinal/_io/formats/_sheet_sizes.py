"""The size and the merged cells of a workbook's sheets, read from its XML.

Calamine, which reads the values, stores every cell of the rectangle that holds them. One stray
cell far from the table would make it ask for gigabytes, and abort the process if it did not get
them. So the rectangle is measured first.
"""

from __future__ import annotations

import io
import posixpath
import re
import string
import zipfile
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first cell and of the last, from 0."""

MAX_CELLS = 50_000_000
"""In a sheet's rectangle. Calamine takes 32 bytes for each."""

_ALWAYS_READ = 2_000_000  # cells in the rectangle, however few are filled
_MOST_CELLS_PER_VALUE = 100  # in a larger rectangle
_CHUNK_BYTES = 1 << 22
# A cell that has only a style is an empty element, <c .../>, and Calamine skips it.
_XLSX_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+\d{1,18})["'][^<>]*(?<!/)>(?!</)"""
)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class SheetShape:
    """The rectangle from A1 to a sheet's furthest values."""

    n_rows: int = 0
    n_columns: int = 0
    n_values: int = 0
    merged: list[Range] = field(default_factory=list)  # only for ods, where Calamine lacks them

    def check(self, name: str) -> None:
        """Raise if the sheet would take too much memory."""
        size = f"sheet {name!r} reaches row {self.n_rows:,} and column {self.n_columns:,}"
        n_cells = self.n_rows * self.n_columns
        if n_cells > max(_ALWAYS_READ, _MOST_CELLS_PER_VALUE * self.n_values):
            raise ValueError(
                f"{size}, but holds only {self.n_values:,} values; delete the cells that lie far "
                "from the table"
            )
        if n_cells > MAX_CELLS:
            raise ValueError(f"{size}, and the limit is {MAX_CELLS:,} cells; save it as CSV")


def measure_ods(content: bytes) -> dict[str, SheetShape]:
    """Measure and check the sheets of an ods file. Another format gives none."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" not in archive.namelist():
            return {}
        with archive.open("content.xml") as xml:
            return _measure_ods(xml)


def check_xlsx(content: bytes, names: list[str]) -> None:
    """Check the named sheets of an xlsx file. Those of the old xls format are always small."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        if "xl/workbook.xml" not in members:
            return
        links = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        book = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
        for sheet in book.iterfind(".//{*}sheet"):
            if (name := sheet.get("name", "")) in names:
                link = next((text for key, text in sheet.items() if key.endswith("}id")), None)
                path = posixpath.join("/xl", targets[link].removeprefix("xl/"))[1:].lower()
                with archive.open(members[path]) as xml:
                    _measure_xlsx(xml).check(name)


def _measure_xlsx(xml: IO[bytes]) -> SheetShape:
    shape, rest = SheetShape(), b""
    while chunk := xml.read(_CHUNK_BYTES):
        text, bracket, last_tag = (rest + chunk).rpartition(b"<")
        rest = bracket + last_tag[:1024]
        if cells := _XLSX_CELL.findall(text):
            places = pa.array(cells, pa.string())
            rows = pc.ascii_ltrim(places, string.ascii_letters).cast(pa.int64())
            columns = pc.ascii_rtrim(places, string.digits).unique().to_pylist()
            shape.n_rows = max(shape.n_rows, pc.max(rows).as_py())
            shape.n_columns = max(shape.n_columns, *map(_column_number, columns))
            shape.n_values += len(cells)
    return shape


def _column_number(letters: str) -> int:
    """Return 1 for A, 27 for AA, and so on."""
    digits = (ord(letter) - ord("A") + 1 for letter in letters.upper()[::-1][:9])
    return sum(digit * 26**power for power, digit in enumerate(digits))


def _measure_ods(xml: IO[bytes]) -> dict[str, SheetShape]:
    """Follow the rows and cells, each of which says how often it is repeated."""
    shapes, shape, row = {}, SheetShape(), 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{_TABLE}table":
            shape.check(name := element.get(f"{_TABLE}name", ""))
            shapes[name], shape, row = shape, SheetShape(), 0
        elif element.tag == f"{_TABLE}table-row":
            height, column = _count(element, "rows-repeated"), 0
            for cell in element:
                width = _count(cell, "columns-repeated")
                if any(name.endswith(("}value-type", "}formula")) for name in cell.attrib):
                    shape.n_rows = row + height
                    shape.n_columns = max(shape.n_columns, column + width)
                    shape.n_values += height * width
                    down, across = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
                    if down * across > 1:
                        shape.merged.append(((row, column), (row + down - 1, column + across - 1)))
                column += width
            row += height
            element.clear()
    return shapes


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))

"""The file formats, by extension.

A format is a module whose ``read(stream, options)`` yields the file's rows as `Cells`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO

from vicinal._tables.reading import arff, delimited, parquet, workbook
from vicinal._tables.reading.layout import Cells
from vicinal._tables.reading.options import ReadOptions

Reader = Callable[[IO[bytes], ReadOptions], Iterator[Cells]]

READERS: dict[str, Reader] = {
    ".arff": arff.read,
    **dict.fromkeys([".parquet", ".pq"], parquet.read),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], workbook.read),
}


def reader_for(name: str) -> Reader:
    """Return the reader for a file's name. Any other extension is taken for delimited text."""
    return READERS.get(PurePath(name).suffix.lower(), delimited.read)

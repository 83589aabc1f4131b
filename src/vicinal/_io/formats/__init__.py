"""The file formats, by extension.

A format is a module whose ``read(stream, options)`` yields the file's rows as `Cells`. To add
one, write that module and list it in `READERS`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO

from vicinal._io.cells import Cells
from vicinal._io.formats import arff, delimited, parquet, workbook
from vicinal._io.options import ReadOptions

Reader = Callable[[IO[bytes], ReadOptions], Iterator[Cells]]

READERS: dict[str, Reader] = {
    ".arff": arff.read,
    **dict.fromkeys(parquet.EXTENSIONS, parquet.read),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], workbook.read),
}


def reader_for(name: str) -> Reader:
    """Return the reader for a file's name. Any other extension is taken for delimited text."""
    return READERS.get(PurePath(name).suffix.lower(), delimited.read)

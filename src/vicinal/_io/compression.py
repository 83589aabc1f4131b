"""Compressed files, which are unpacked as they are read."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}
EXTENSIONS = (*_OPENERS, ".zip")

DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What the libraries raise for compressed data that is damaged or encrypted."""


@contextlib.contextmanager
def unpacked(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the content of a file and its name: that of ``a.csv.gz`` is ``a.csv``."""
    extension = PurePath(name).suffix.lower()
    if extension not in EXTENSIONS:
        yield stream, name
        return
    try:
        if extension == ".zip":
            archive = zipfile.ZipFile(stream)
            name = _only_member(archive)
            content = archive.open(name)
        else:
            content, name = _OPENERS[extension](stream), PurePath(name).stem
        if PurePath(name).suffix.lower() in (".tar", *EXTENSIONS):
            raise ValueError("this holds another archive; unpack it, and name the table's file")
        with content:
            yield content, name
    except DAMAGE as error:
        raise ValueError(f"this is not a readable {extension} file ({error})") from None


def _only_member(archive: zipfile.ZipFile) -> str:
    """Return the name of an archive's one file, not counting the hidden ones that macOS adds."""
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePath(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise ValueError(f"this holds {len(names):,} files; unpack it, and name the table's file")
    return names[0]

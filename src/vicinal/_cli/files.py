"""The files that commands read and write."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from vicinal._io import compression
from vicinal._io.atomic import replacing
from vicinal._io.block import Block
from vicinal._io.formats import READERS, parquet
from vicinal._io.writing import csv_writer, parquet_writer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str | os.PathLike]) -> None:
    """Raise if an output is an input or another output, under whatever name."""
    taken = {_identity(sys.stdin.fileno() if path == "-" else path) for path in inputs}
    for path in outputs:
        if path is None or path == "-" or Path(path).is_char_device():
            continue
        if _identity(path) in taken:
            raise ValueError(f"{path}: this command already uses that file; name another output")
        taken.add(_identity(path))


def is_parquet(path: str) -> bool:
    """Tell whether a file's name asks for Parquet."""
    return Path(path).suffix.lower() in parquet.EXTENSIONS


@contextlib.contextmanager
def table_output(path: str, *, only_csv: bool = False) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows to standard output for ``-``, or else to a file.

    The file appears only once it is complete.
    """
    is_other = Path(path).suffix.lower() in (*READERS, *compression.EXTENSIONS, ".tsv", ".json")
    if is_other and (only_csv or not is_parquet(path)):
        kinds = "CSV, so" if only_csv else "CSV or Parquet, so"
        endings = ".csv" if only_csv else ".csv or .parquet"
        raise ValueError(f"{path}: the output is {kinds} give it a name that ends in {endings}")
    with (
        contextlib.nullcontext(sys.stdout.buffer) if path == "-" else replacing(path) as stream,
        (parquet_writer if is_parquet(path) else csv_writer)(stream) as write,
    ):
        yield write


@contextlib.contextmanager
def picture_output(path: str | None) -> Iterator[Figure | None]:
    """Yield an empty figure if a picture is wanted, and save it if all goes well."""
    if path is None:
        yield None
        return
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    from matplotlib.figure import Figure  # slow to load, so only on need

    with replacing(path) as stream:
        figure = Figure(layout="constrained")
        yield figure
        figure.savefig(stream, format=kind, dpi=150)


def named_columns(block: Block, options: Iterable[str]) -> list[str]:
    """Find the columns in options such as ``A,B``, unless a comma is part of one's name."""
    names = {name.casefold() for name in block.names}
    parts = ([text] if text.casefold() in names else text.split(",") for text in options)
    return list(dict.fromkeys(block.find(name) for part in parts for name in part))


def _identity(file: str | os.PathLike | int) -> object:
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return os.path.realpath(str(file))
    return status.st_dev, status.st_ino

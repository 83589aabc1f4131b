"""Writing tables, as Parquet or as CSV that a spreadsheet will not run."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._io.names import printable
from vicinal._io.numbers import spelled_as_numbers
from vicinal._io.text_arrays import holds


@contextlib.contextmanager
def csv_writer(stream: IO[bytes]) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows, and writes the header before the first of them."""
    calls = itertools.count()
    yield lambda table: write_csv(table, stream, header=next(calls) == 0)


@contextlib.contextmanager
def parquet_writer(stream: IO[bytes]) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows. The first of them settle the columns' types."""
    from pyarrow.parquet import ParquetWriter

    with contextlib.ExitStack() as stack:
        writer = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            writer = writer or stack.enter_context(ParquetWriter(stream, table.schema))
            writer.write_table(table)

        yield write


def write_csv(table: pa.Table, stream: IO[bytes], *, header: bool) -> None:
    """Append rows as UTF-8 CSV, with quotation marks only where a cell needs them."""
    if stream.isatty():
        table = pa.table(
            list(map(_printable, table.columns)), list(map(printable, table.column_names))
        )
    if header:
        names = _as_cells(pa.array(table.column_names, pa.string()))
        stream.write((",".join(names.to_pylist()) + "\n").encode())
    for batch in table.to_batches(max_chunksize=1 << 16):
        lines = pc.binary_join_element_wise(*map(_as_cells, batch.columns), ",")
        if len(lines):
            joined = pc.binary_join(
                pa.ListArray.from_arrays(np.array([0, len(lines)]), lines), "\n"
            )
            stream.write(joined[0].as_buffer())
            stream.write(b"\n")


def _printable(column: pa.ChunkedArray) -> pa.Array:
    """Escape the characters that a terminal would act on."""
    cells = column.cast(pa.string()).to_pylist()
    return pa.array([cell and printable(cell) for cell in cells], pa.string())


def _as_cells(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    return _quoted(_without_formulas(text))


def _without_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not holds(text, "=+-@\t\r"):
        return text
    formulas = pc.match_substring_regex(text, r"^(?s:\s*([=@]|[-+].)|[\t\r])")
    if not formulas.true_count:
        return text
    numbers = pc.or_(spelled_as_numbers(text, "."), spelled_as_numbers(text, ","))
    marked = pc.binary_join_element_wise("'", text, "")
    return pc.if_else(pc.and_not(formulas, numbers), marked, text)


def _quoted(text: pa.Array) -> pa.Array:
    # A spreadsheet may also split at semicolons and tabs, and find a formula after one.
    special = ',;"\t\r\n'
    if not holds(text, special):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)

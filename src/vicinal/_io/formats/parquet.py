"""Parquet files, whose columns keep the types that they declare."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from vicinal._io.cells import Cells, tidy_text
from vicinal._io.header import check_names
from vicinal._io.options import ReadOptions

EXTENSIONS = (".parquet", ".pq")

_BLOCK_ROWS = 1 << 16


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    """Read the rows in blocks, without any index that pandas stored beside them."""
    from pyarrow.parquet import ParquetFile

    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        stream = io.BytesIO(stream.read())  # Parquet is read from its end, and compression is not.
    try:
        file = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_names(names)
        for batch in file.iter_batches(_BLOCK_ROWS, columns=names, use_threads=False):
            batch.validate(full=True)
            yield Cells(pa.table(list(map(_tidy, batch.columns)), list(map(str.strip, names))))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"this is not a readable Parquet file ({error})") from None


def _tidy(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind) and not kind.ordered:
        return _tidy(column.dictionary_decode())
    if pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()):
        column = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return tidy_text(column.cast(pa.string()))
    return column.cast(pa.float64()) if pa.types.is_decimal(kind) else column

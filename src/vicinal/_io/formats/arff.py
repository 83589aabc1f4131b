"""Weka's ARFF files, whose columns keep the types that they declare."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa

from vicinal._io.cells import Cells, tidy_text
from vicinal._io.header import check_names
from vicinal._io.options import ReadOptions

_BLOCK_CELLS = 1 << 20
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+("[^"]*"|'[^']*'|[^\s{]+)\s*(.*)""", re.IGNORECASE)


def read(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    """Read the rows, dense or sparse, in blocks. A nominal attribute becomes categories."""
    with options.decoded(stream) as text:
        yield from _blocks(text)


def _blocks(text: IO[str]) -> Iterator[Cells]:
    import arff

    counter = itertools.count(1)  # The library only knows the line of an error in the header.
    lines = (line for line, _ in zip(text, counter, strict=False))
    try:
        file = arff.load(_respelled(lines), return_type=arff.DENSE_GEN)
        names, kinds = zip(*file["attributes"], strict=True)
        check_names(list(names))
        while rows := list(itertools.islice(file["data"], _BLOCK_CELLS // len(names))):
            columns = map(_as_arrow, zip(*rows, strict=True), kinds)
            yield Cells(pa.table(list(columns), list(map(str.strip, names))))
    except (arff.ArffException, IndexError) as error:
        template = getattr(error, "message", "Malformed, at line %d.")
        cause = template.replace("%d", str(next(counter) - 1)).rstrip(".")[:200]
        raise ValueError(f"this is not a readable ARFF file ({cause})") from None


def _respelled(lines: Iterable[str]) -> Iterator[str]:
    """Declare each attribute in a way that the library reads as Weka does.

    The library has no dates, so they are read as text. It would cut the fractions off an
    ``integer`` attribute, which to Weka is just another name for ``numeric``.
    """
    for line in lines:
        line = line.removeprefix("\ufeff")
        if match := _ATTRIBUTE.match(line):
            kind = re.sub(r"(?i)^date\b.*", "string", match[2].strip())
            line = f"@attribute {match[1]} {re.sub(r'(?i)^integer$', 'numeric', kind)}"
        yield line


def _as_arrow(values: tuple[Any, ...], kind: str | list[str]) -> pa.Array:
    if kind in ("NUMERIC", "REAL"):
        return pa.array(values, pa.float64(), from_pandas=True)
    text = tidy_text(pa.array(values, pa.string()))
    return text if kind == "STRING" else text.dictionary_encode()

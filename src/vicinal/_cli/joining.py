"""``vicinal join``: each row of one table beside its nearest rows of another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from vicinal._cli import files, terminal
from vicinal._io.block import Block
from vicinal._io.errors import naming
from vicinal._io.file import TableFile
from vicinal._io.names import key
from vicinal._join.columns import CellError
from vicinal._join.criteria import Criteria, Pair
from vicinal._join.frames import leading_columns
from vicinal._join.joiner import Joiner

_ROWS_AT_ONCE = 1 << 16
_BYTES_AT_ONCE = 1 << 26


def join(
    left: TableFile,
    right: TableFile | None,
    *,
    on: Sequence[str],
    latlon: str | None,
    same: Sequence[str],
    k: int | None,
    every: bool,
    max_distance: float | None,
    raw: bool,
    text: Sequence[str],
    output: str,
) -> None:
    """Stream ``left`` past an index of ``right``. Without that, join ``left`` with itself."""
    if every and k:
        raise ValueError("give either -k or --all")
    if right and left.path == right.path == "-":
        raise ValueError("only one of LEFT and RIGHT can be standard input")
    files.refuse_overwriting([output], [left.path, (right or left).path])
    # A Parquet column has one type, which only the whole of a text file can settle.
    is_typed = files.is_parquet(output)
    with files.table_output(output) as write:
        with terminal.working("Indexing"):
            candidates = (right or left).whole()
            pairs = (_pairs(candidates, names) for names in (on, [latlon] if latlon else [], same))
            on_pairs, places, keys = pairs
            criteria = Criteria(
                on_pairs, places, keys, None if every else k or 1, max_distance, raw
            )
            joiner = _indexed(candidates, criteria, text, is_self_join=right is None)
            right_table = candidates.typed() if is_typed else candidates.cells.table
        blocks: Iterable[Block] = [candidates]
        if right:
            blocks = [left.whole()] if is_typed else terminal.tracked(left, _ROWS_AT_ONCE)
        for block in blocks:
            left_table = block.typed() if is_typed else block.cells.table
            names = joiner.output_names(block.names, candidates.names)
            with _locating(block):
                for matches in joiner.matches(block.frame_as(joiner.left_kinds()), block.start):
                    leading = leading_columns(matches, block.start)
                    for rows in _slices(len(matches.left), right_table):
                        own, theirs = (
                            left_table.take(matches.left[rows]),
                            right_table.take(leading[1][rows]),
                        )
                        columns = [*(each[rows] for each in leading), *own.columns, *theirs.columns]
                        write(pa.table(columns, names))
    joiner.warn(left, right or left)


def _slices(n_matches: int, right: pa.Table) -> Iterator[slice]:
    """Cut the matches into pieces: to take a row, Arrow reserves the mean size of a row."""
    size = max(1, _BYTES_AT_ONCE * len(right) // (right.nbytes + 1))
    return (slice(first, first + size) for first in range(0, n_matches, size))


def _pairs(right: Block, options: Iterable[str]) -> list[Pair]:
    """Read options such as ``A,B=C``, unless a comma or an equals sign is part of a name."""
    names = set(map(key, right.names))
    pairs = []
    for option in options:
        for part in [option] if key(option) in names else option.split(","):
            sides = [part] if key(part) in names else part.split("=", 1)
            pairs.append(Pair(sides[0], right.find(sides[-1])))
    return list(dict.fromkeys(pairs))


def _indexed(right: Block, criteria: Criteria, text: Sequence[str], is_self_join: bool) -> Joiner:
    compared = [pair.right for pair in criteria.compared]
    keys = [pair.right for pair in criteria.same if pair.right not in compared]
    categories = [name for name in files.named_columns(right, text) if name in compared]
    frame = right.frame(
        compared + keys,
        text=categories,
        numbers=compared if criteria.raw or criteria.latlon else (),
        dates=keys,  # Dates are parsed, and any other key stays as it is written.
    )
    with _locating(right):
        return Joiner(frame.astype(dict.fromkeys(categories, "category")), criteria, is_self_join)


@contextlib.contextmanager
def _locating(block: Block) -> Iterator[None]:
    """Give an error the file's name, and the line of any cell that it is about."""
    with naming(block.file):
        try:
            yield
        except CellError as error:
            raise block.error(error.column, error.position, error.cause) from None

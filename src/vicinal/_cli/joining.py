"""``vicinal join``: each row of one table beside its nearest rows of another."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._cli import files, terminal
from vicinal._estimators.neighbors import NearestNeighbors
from vicinal._io.block import Block
from vicinal._io.file import TableFile
from vicinal._io.names import set_apart
from vicinal._io.writing import write_csv
from vicinal._tables.cells import RawColumn, Text, raw_column
from vicinal._tables.columns import CategoryEncoder, ColumnParser
from vicinal._tables.inference import Used, infer

EARTH_RADIUS_KM = 6371.0088  # the mean radius
_MATCHES_AT_ONCE = 1 << 18


class _Places:
    """Latitude and longitude, in degrees."""

    metric, distance_name, unit = "haversine", "distance_km", EARTH_RADIUS_KM

    def __init__(self, right: Block, latlon: str) -> None:
        self.names = files.named_columns(right, [latlon])
        if len(self.names) != 2:
            raise ValueError("--latlon takes two columns: the latitude, then the longitude")

    def points(self, block: Block) -> np.ndarray:
        columns = []
        for name, limit in zip(map(block.find, self.names), (90, 360), strict=True):
            degrees = np.asarray(block.numbers(name), dtype=np.float64)
            if (beyond := np.flatnonzero(np.abs(degrees) > limit)).size:
                cause = f"{degrees[beyond[0]]:g} is beyond {limit} degrees"
                raise block.error(name, beyond[0], f"{cause}; --latlon takes the latitude first")
            columns.append(np.radians(degrees))
        return np.column_stack(columns)


class _Attributes:
    """Numbers and dates in standard deviations, and categories, which differ by 1 or by 0."""

    metric, distance_name, unit = "euclidean", "distance", 1.0

    def __init__(self, right: Block, on: Sequence[str], raw: bool) -> None:
        self.names = files.named_columns(right, on)
        frame = right.frame(self.names, numbers=self.names if raw else ())
        self.sources: list[ColumnParser] = []
        self.scales: dict[str, float] = {}
        for name in self.names:
            cells = raw_column(frame[name])
            self.sources.append(source := _source(name, cells))
            if source.kind != "category":
                spread = pd.Series(source.read(cells).values).std(ddof=0)
                self.scales[name] = spread if spread > 0 and not raw else 1.0

    def points(self, block: Block) -> np.ndarray:
        frame = block.frame_as({source.name: source.kind for source in self.sources})
        parts = []
        for source, spelling in zip(self.sources, frame.columns, strict=True):
            parsed = source.read(cells := raw_column(frame[spelling]))
            if isinstance(source, CategoryEncoder):
                parts.append(np.where(parsed.missing[:, None], np.nan, source.encode(parsed)))
            elif parsed.unread.any():
                position = int(parsed.unread.argmax())
                cause = f"{str(cells[position])!r} is not a {source.kind}"
                raise block.error(spelling, position, cause)
            else:
                parts.append(parsed.values / self.scales[source.name])
        return np.column_stack(parts)


def join(
    left: TableFile,
    right: TableFile,
    *,
    on: Sequence[str],
    latlon: str | None,
    k: int,
    raw: bool,
    output: str,
) -> None:
    """Stream ``left`` past an index of ``right``."""
    if bool(on) == bool(latlon):
        raise ValueError("say what to compare, with either --on or --latlon")
    if left.path == right.path == "-":
        raise ValueError("only one of LEFT and RIGHT can be standard input")
    files.refuse_overwriting([output], [left.path, right.path])
    with files.csv_output(output) as stream:
        with terminal.working("Indexing"):
            candidates = right.whole()
            space = _Places(candidates, latlon) if latlon else _Attributes(candidates, on, raw)
            points = space.points(candidates)
            usable = np.flatnonzero(_complete(points))
            if len(usable) < k:
                raise ValueError(
                    f"{right}: -k is {k}, but only {len(usable):,} rows can be matched"
                )
            index = NearestNeighbors(n_neighbors=k, metric=space.metric).fit(points[usable])
        unmatched = 0
        for block in terminal.tracked(left, max(1, _MATCHES_AT_ONCE // k)):
            queries = space.points(block)
            complete = _complete(queries)
            distances, rows = np.zeros((len(block), k)), np.full((len(block), k), -1)
            if complete.any():
                distances[complete], nearest = index.kneighbors(queries[complete])
                rows[complete] = usable[nearest]
            table = _pairs(block, candidates, rows, distances * space.unit, space.distance_name)
            write_csv(table, stream, header=block.start == 0)
            unmatched += int(np.count_nonzero(~complete))
    for file, count in ((left, unmatched), (right, len(points) - len(usable))):
        if count:
            warnings.warn(f"{file}: rows with a gap were not matched: {count:,}", stacklevel=1)


def _source(name: str, cells: RawColumn) -> ColumnParser:
    """Read a column as a model would, but keep one that it would leave out: it was asked for."""
    if not isinstance(cells, Text):
        return ColumnParser(name, "date" if cells.dtype.kind == "M" else "number", [])
    verdict = infer(name, cells)
    if isinstance(verdict, Used) and not verdict.column.levels:
        return verdict.column
    return CategoryEncoder.of(name, cells.key_counts(), has_missing=False)


def _complete(points: np.ndarray) -> np.ndarray:
    return ~np.isnan(points).any(axis=1)


def _pairs(
    left: Block, right: Block, rows: np.ndarray, distances: np.ndarray, distance_name: str
) -> pa.Table:
    """Lay out a row for each match, and one with an empty right side for a row with none."""
    listed = rows >= 0
    listed[:, 0] = True
    places, ranks = np.nonzero(listed)
    unmatched = rows[listed] < 0
    matches = pa.array(rows[listed], mask=unmatched)
    columns = {
        "left_row": pa.array(places + left.start),
        "right_row": matches,
        "rank": pa.array(ranks + 1, mask=unmatched),
        distance_name: pa.array(distances[listed], mask=unmatched),
    }
    for side, block, taken in (("left", left, places), ("right", right, matches)):
        names = set_apart(block.names, columns, f"_{side}")
        columns |= dict(zip(names, block.cells.table.take(taken).columns, strict=True))
    return pa.table(columns)

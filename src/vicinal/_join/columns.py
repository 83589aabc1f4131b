"""How the columns of a join become points and keys. The right table decides how each is read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from vicinal._io.missing import MISSING_MARKS
from vicinal._join.criteria import Criteria
from vicinal._join.spelling import Spelling
from vicinal._tables.cells import RawColumn, Text, as_text, raw_column
from vicinal._tables.columns import CategoryEncoder, ColumnParser
from vicinal._tables.inference import Used, infer

EARTH_RADIUS_KM = 6371.0088  # the mean radius


class CellError(ValueError):
    """A cell cannot be compared. The caller knows which table it is in."""

    def __init__(self, column: str, position: int, cause: str) -> None:
        super().__init__(f"column {column!r}, row {position}: {cause}")
        self.column, self.position, self.cause = column, position, cause


class Points(NamedTuple):
    """Rows of a table, ready to be searched."""

    numbers: NDArray[np.float64]  # the coordinates of numbers, dates, categories or places
    texts: list[sparse.csr_matrix]  # those of each column that is compared by its spelling
    keys: NDArray[np.intp] | None  # equal where the columns of `same` are
    is_missing: NDArray[np.bool_]  # the row has a missing value
    is_unseen: NDArray[np.bool_]  # it has a category or a key that the right table lacks

    def take(self, rows: NDArray[np.intp]) -> Points:
        """Return some of the rows."""
        return Points(
            self.numbers[rows],
            [text[rows] for text in self.texts],
            None if self.keys is None else self.keys[rows],
            self.is_missing[rows],
            self.is_unseen[rows],
        )


@dataclass(frozen=True)
class _Measure:
    """A column of numbers, dates or truth values."""

    source: ColumnParser
    unit: float = 1.0
    limit: float = np.inf  # of an angle, in degrees

    def read(self, column: pd.Series) -> NDArray[np.float64]:
        parsed = self.source.read(cells := raw_column(column))
        values, unread = parsed.values, parsed.unread
        if unread.any():
            position = int(unread.argmax())
            cause = f"{str(cells[position])[:40]!r} is not a {self.source.kind}"
            raise CellError(str(column.name), position, cause)
        if (beyond := np.flatnonzero(np.abs(values) > self.limit)).size:
            cause = f"{values[beyond[0]]:g} is beyond {self.limit} degrees"
            advice = "`latlon=` takes the latitude first"
            raise CellError(str(column.name), int(beyond[0]), f"{cause}; {advice}")
        return values / self.unit if self.limit == np.inf else np.radians(values)


class TableEncoder:
    """Reads the compared columns and the keys of either table, given in that order."""

    def __init__(self, compared: list[pd.Series], keys: list[pd.Series], criteria: Criteria):
        number = ColumnParser("", "number", [])
        self._columns: list[_Measure | CategoryEncoder | Spelling]
        if criteria.latlon:
            self._columns = [_Measure(number, limit=90), _Measure(number, limit=360)]
        elif criteria.raw:
            self._columns = [_Measure(number)] * len(compared)
        else:
            self._columns = [_reader_for(column, len(compared) == 1) for column in compared]
        self._key_dates = [_as_dates(column) for column in keys]
        self._keys = self._labels(keys).dropna().unique() if keys else None

    @property
    def kinds(self) -> list[str]:
        """What each column is read as: "number", "date", or something that is text in a file."""
        compared = [c.source.kind if isinstance(c, _Measure) else "text" for c in self._columns]
        return compared + ["text" if dates is None else "date" for dates in self._key_dates]

    def points(self, compared: list[pd.Series], keys: list[pd.Series]) -> Points:
        """Encode some rows of the left table, or the right table."""
        n_rows = len(compared[0])
        numbers, texts = [np.empty((n_rows, 0))], []
        is_missing, is_unseen = np.zeros(n_rows, bool), np.zeros(n_rows, bool)
        for reader, column in zip(self._columns, compared, strict=True):
            if isinstance(reader, _Measure):
                numbers.append(reader.read(column))
                is_missing |= np.isnan(numbers[-1])
            elif isinstance(reader, CategoryEncoder):
                parsed = reader.read(raw_column(column))
                numbers.append(reader.encode(parsed))
                is_missing, is_unseen = is_missing | parsed.missing, is_unseen | parsed.unread
            else:
                places, distinct = pd.factorize(_as_labels(column))
                texts.append(reader.points(distinct.tolist())[places])
                is_missing |= places < 0
        codes = None
        if self._keys is not None:
            labels = self._labels(keys)
            codes = self._keys.get_indexer(labels)
            is_missing |= labels.to_frame().isna().any(axis=1).to_numpy()
            is_unseen |= codes < 0
        return Points(np.column_stack(numbers), texts, codes, is_missing, is_unseen & ~is_missing)

    def _labels(self, keys: list[pd.Series]) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            [
                _as_labels(column) if dates is None else dates.read(column)
                for column, dates in zip(keys, self._key_dates, strict=True)
            ]
        )


def _reader_for(column: pd.Series, is_alone: bool) -> _Measure | CategoryEncoder | Spelling:
    """Read a column as a table model would, but keep one that it would leave out."""
    cells, is_declared = raw_column(column), isinstance(column.dtype, pd.CategoricalDtype)
    if not is_declared and (source := _measured(cells)):
        spread = pd.Series(_Measure(source).read(column)).std(ddof=0)
        return _Measure(source, spread if spread > 0 else 1.0)
    assert isinstance(cells, Text)
    counts = cells.key_counts()
    repeats = len(counts) < counts.total() and len(counts) <= max(20, counts.total() / 2)
    if is_declared or (repeats and not is_alone):
        return CategoryEncoder.of("", counts, False)
    return Spelling(_as_labels(column).dropna().unique().tolist())


def _measured(cells: RawColumn) -> ColumnParser | None:
    """Return how to read cells that lie along a line, or None for labels."""
    if not isinstance(cells, Text):
        return ColumnParser("", "date" if cells.dtype.kind == "M" else "number", [])
    verdict = infer("value", cells)
    is_line = isinstance(verdict, Used) and verdict.column.kind in ("number", "date", "boolean")
    return verdict.column if isinstance(verdict, Used) and is_line else None


def _as_dates(column: pd.Series) -> _Measure | None:
    """Return how to read a key that holds dates, which are equal however they are written."""
    source = _measured(raw_column(column))
    return _Measure(source) if source and source.kind == "date" else None


def _as_labels(column: pd.Series) -> pd.Series:
    """Return the cells in the form in which text is compared, with None where one is missing."""
    text = as_text(column)
    keys = np.array([None if key in MISSING_MARKS else key for key in text.keys], dtype=object)
    return pd.Series(text.spread(keys, None), dtype=object)

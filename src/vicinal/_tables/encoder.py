"""A whole table as points: its columns matched by name, encoded and weighted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal._tables.cells import find_columns, tidy
from vicinal._tables.columns import Column, Floats, read
from vicinal._tables.parsing import Reading

_UNREAD = {
    "number": "not a usable number",
    "date": "not a date",
    "boolean": "not true or false",
    "ordered": "unseen category",
    "category": "unseen category",
}


@dataclass(frozen=True)
class Encoder:
    """The columns that a model reads, and a weight for each of their parts, in order."""

    columns: list[Column]
    weights: Floats

    @classmethod
    def unweighted(cls, columns: list[Column]) -> Encoder:
        return cls(columns, np.ones(sum(len(column.widths) for column in columns)))

    def weighted(self, weights: Floats) -> Encoder:
        return replace(self, weights=weights)

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [width for column in self.columns for width in column.widths]

    @property
    def column_weights(self) -> dict[str, float]:
        """Each column's weight, its parts together, from 0 to 1.

        The scale is logarithmic: once a column must match closely, a larger factor changes little,
        and would only make the other columns look idle.
        """
        totals = np.log1p(np.sqrt(np.bincount(self._owners, self.weights**2)))
        names = [column.name for column in self.columns]
        return dict(zip(names, (totals / totals.max()).tolist(), strict=True))

    @property
    def coordinate_owners(self) -> NDArray[np.intp]:
        """For each coordinate of a point, the number of the column that it comes from."""
        return np.repeat(self._owners, np.where(self.weights > 0, self.widths, 0))

    @property
    def _owners(self) -> NDArray[np.intp]:
        return np.repeat(range(len(self.columns)), [len(c.widths) for c in self.columns])

    def read(self, table: pd.DataFrame) -> list[Reading]:
        """Find each column in `table` and read it as it was read in training."""
        names = find_columns([column.name for column in self.columns], table.columns.tolist())
        return [
            read(column.kind, tidy(table[name]), column.levels)
            for column, name in zip(self.columns, names, strict=True)
        ]

    def points(self, readings: list[Reading]) -> Floats:
        """Return the weighted coordinates, leaving out those that have no weight."""
        owners, weights = self.coordinate_owners, np.repeat(self.weights, self.widths)
        by_column = np.split(weights, np.cumsum([sum(c.widths) for c in self.columns])[:-1])
        points = np.empty((len(readings[0].values), len(owners)))
        start = 0
        for column, reading, scales in zip(self.columns, readings, by_column, strict=True):
            used = np.flatnonzero(scales)
            if len(used):
                points[:, start : start + len(used)] = (column.encode(reading) * scales)[:, used]
                start += len(used)
        return points

    def far_out(self, readings: list[Reading]) -> NDArray[np.bool_]:
        """Mark the rows with a value far out of range, even in a column that has no weight."""
        return np.any([c.far_out(r) for c, r in zip(self.columns, readings, strict=True)], axis=0)

    def flags(self, readings: list[Reading]) -> NDArray[np.object_]:
        """Return for each row what, in which column, makes its answer doubtful."""
        flags = np.full(len(readings[0].values), "", dtype=object)
        flagged = np.zeros(len(flags), dtype=bool)

        def add(rows: NDArray[np.bool_], text: str | NDArray[np.object_]) -> None:
            flags[rows & flagged] += "; "
            flagged[rows] = True
            flags[rows] += text

        gaps = [np.isnan(reading.values) & ~reading.unread for reading in readings]
        weights = np.array(list(self.column_weights.values()))
        shares = weights / weights.sum()
        lost = sum(gap * share for gap, share in zip(gaps, shares, strict=True))
        mostly_gaps = (np.mean(gaps, axis=0) > 0.5) | (lost > 0.5)

        for column, reading in zip(self.columns, readings, strict=True):
            add(reading.unread, f"{column.name}: {_UNREAD[column.kind]}")
            add(column.far_out(reading), f"{column.name}: far out of range")
        if mostly_gaps.any():
            names = np.array([column.name for column in self.columns])
            patterns, which = np.unique(np.array(gaps).T[mostly_gaps], axis=0, return_inverse=True)
            texts = [f"mostly gaps: {', '.join(names[pattern])}" for pattern in patterns]
            add(mostly_gaps, np.array(texts, dtype=object)[which.ravel()])
        return flags

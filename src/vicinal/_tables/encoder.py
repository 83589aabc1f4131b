"""A whole table as points: its columns matched by name, encoded and weighted."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from vicinal._io.names import Names
from vicinal._tables.cells import raw_column
from vicinal._tables.columns import ColumnEncoder
from vicinal._tables.missing import blanked
from vicinal._tables.parsing import Floats, ParsedColumn

ParsedTable = dict[str, ParsedColumn]
"""A table's columns, under the names that they had in training."""


@dataclass(frozen=True)
class TableEncoder:
    """The columns that a model reads, and a weight for each of their parts, in order."""

    columns: list[ColumnEncoder]
    weights: Floats

    @classmethod
    def unweighted(cls, columns: list[ColumnEncoder]) -> TableEncoder:
        return cls(columns, np.ones(sum(len(column.widths) for column in columns)))

    def weighted(self, weights: Floats) -> TableEncoder:
        return replace(self, weights=weights)

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [width for column in self.columns for width in column.widths]

    @cached_property
    def column_weights(self) -> dict[str, float]:
        """Each column's weight, its parts together, from 0 to 1.

        The scale is logarithmic: once a column must match closely, a larger factor changes little,
        and would only make the other columns look idle.
        """
        owners = np.repeat(range(len(self.columns)), [len(c.widths) for c in self.columns])
        totals = np.log1p(np.sqrt(np.bincount(owners, self.weights**2, len(self.columns))))
        names = [column.name for column in self.columns]
        return dict(zip(names, (totals / totals.max()).tolist(), strict=True))

    @cached_property
    def factors(self) -> list[tuple[ColumnEncoder, Floats]]:
        """Each column that has any weight, with the factor on each of its coordinates."""
        ends = np.cumsum([sum(column.widths) for column in self.columns])
        by_column = np.split(np.repeat(self.weights, self.widths), ends[:-1])
        return [pair for pair in zip(self.columns, by_column, strict=True) if pair[1].any()]

    def read(
        self, table: pd.DataFrame, missing: Sequence[str] = (), only: Container[str] | None = None
    ) -> ParsedTable:
        """Find every column in `table`, and read all of them, or `only` some, as in training."""
        names = Names(table.columns.tolist())
        spellings = {column.name: names.find(column.name) for column in self.columns}
        return {
            column.name: column.read(blanked(raw_column(table[spellings[column.name]]), missing))
            for column in self.columns
            if only is None or column.name in only
        }

    def points(self, parsed_table: ParsedTable) -> Floats:
        """Return the weighted coordinates of the rows, but none that has no weight."""
        n_rows = len(next(iter(parsed_table.values())).values)
        points = np.empty((n_rows, sum(np.count_nonzero(factors) for _, factors in self.factors)))
        start = 0
        for column, factors in self.factors:
            parsed = parsed_table[column.name]
            used = np.flatnonzero(factors)
            points[:, start : start + len(used)] = (column.encode(parsed) * factors)[:, used]
            start += len(used)
        return points

    def by_column(self, by_coordinate: Floats) -> Floats:
        """Add up figures for the coordinates of `points`, into one for each of `columns`."""
        counts = [np.count_nonzero(factors) for _, factors in self.factors]
        totals = np.zeros((len(by_coordinate), len(self.columns)))
        weighted = np.array(list(self.column_weights.values())) > 0
        totals[:, weighted] = np.add.reduceat(by_coordinate, np.cumsum([0, *counts[:-1]]), axis=1)
        return totals

"""The inputs of a trend: each column, and each cycle of a date, as a position on a short grid.

A number's grid is its knots and then one point for a missing value, and a position may lie between
two knots. A category's grid is its labels, a missing label and an unseen one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal._tables.columns import CategoryEncoder, ColumnEncoder, NumericEncoder, interpolate
from vicinal._tables.encoder import ParsedTable
from vicinal._tables.parsing import Floats

_TAIL_SHARES = np.array([0.004, 0.012])  # Extra knots, since tails are long and often steep.


class Feature(NamedTuple):
    """A column, or the phase of a date in a cycle of so many days."""

    column: ColumnEncoder
    cycle: float = 0.0
    knots: Floats | None = None  # None for a category.

    @property
    def size(self) -> int:
        """The number of points on the grid."""
        return len(self.column.levels) + 2 if self.knots is None else len(self.knots) + 1

    def positions(self, parsed_table: ParsedTable) -> Floats:
        """Return each row's position on the grid. Values beyond the knots go to the last one."""
        column, parsed = self.column, parsed_table[self.column.name]
        missing = np.isnan(parsed.values)
        if self.knots is None:
            return np.where(missing, len(column.levels) + parsed.unread, parsed.values)
        assert isinstance(column, NumericEncoder)
        values = np.where(missing, column.median, parsed.values)
        grid = np.arange(len(self.knots), dtype=np.float64)
        positions = interpolate(values % self.cycle if self.cycle else values, self.knots, grid)
        if column.has_missing:
            positions[missing] = len(self.knots)
        return positions


def features_of(
    columns: list[ColumnEncoder], parsed_table: ParsedTable, n_knots: int
) -> Iterator[Feature]:
    """Yield the features of some columns, with knots that suit the rows in `parsed_table`."""
    for column in columns:
        if isinstance(column, CategoryEncoder):
            yield Feature(column)
        elif isinstance(column, NumericEncoder):
            values = parsed_table[column.name].values
            known = values[~np.isnan(values)]
            # A column that places all its values together is to act through its cycles alone.
            whole = [0.0] if column.positions.any() or len(column.knots) == 1 else []
            for cycle in whole + column.cycles if len(known) else ():
                yield Feature(column, cycle, _knots(known % cycle if cycle else known, n_knots))


def _knots(values: Floats, count: int) -> Floats:
    """Return every distinct value if they are few, and otherwise about `count` quantiles."""
    ascending = np.sort(values)
    distinct = ascending[np.append(True, ascending[1:] > ascending[:-1])]
    if len(distinct) <= count:
        return distinct
    shares = np.concatenate([np.linspace(0, 1, count - 4), _TAIL_SHARES, 1 - _TAIL_SHARES])
    knots = np.unique(ascending[np.rint(shares * (len(values) - 1)).astype(np.intp)])
    # Where one value fills many quantiles, the knots that are left go among the other values.
    spare = np.linspace(1, len(distinct) - 1, count - len(knots), endpoint=False)
    return np.union1d(knots, distinct[spare.astype(np.intp)])


def positions_of(features: list[Feature], parsed_table: ParsedTable) -> Floats:
    """Return features x rows of positions."""
    n_rows = len(next(iter(parsed_table.values())).values)
    positions = np.empty((len(features), n_rows))
    for place, feature in enumerate(features):
        positions[place] = feature.positions(parsed_table)
    return positions

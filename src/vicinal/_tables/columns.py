"""How one column becomes coordinates.

A column gives one or more *parts*: blocks of coordinates that are weighted as one. Each is scaled
so that two rows typically differ by about 1 in it. No encoding looks at the target, so a row's own
label cannot leak into a leave-one-out score.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal._tables.parsing import Reading, as_days, as_numbers, as_positions, as_truths

Floats = NDArray[np.float64]

CODE_WIDTH = 16
"""The most coordinates that a category takes."""

_KNOTS = 65
_CYCLES_IN_DAYS = (1.0, 7.0, 365.2425)
_READERS = {"number": as_numbers, "date": as_days, "boolean": as_truths}


def read(kind: str, cells: pd.Series, levels: list[str]) -> Reading:
    """Read a tidy column as the given kind."""
    return _READERS[kind](cells) if kind in _READERS else as_positions(cells, levels)


@dataclass(frozen=True)
class Scale:
    """A column whose values lie along a line: numbers, dates, booleans or ordered categories.

    Values map to positions by a rising broken line through (`knots`, `positions`): the mean of
    the standardised value and the standardised rank. The rank spreads out a skewed column's
    crowded end and holds outliers in; the value keeps a wide gap wide.
    """

    name: str
    kind: str
    levels: list[str]
    knots: Floats
    positions: Floats
    median: float
    spread: float
    cycles: list[float]
    has_gaps: bool

    @classmethod
    def of(cls, name: str, kind: str, levels: list[str], values: Floats) -> Scale:
        """Fit a scale to values that are not all gaps."""
        known = np.sort(values[~np.isnan(values)])
        shares = np.union1d(np.linspace(0, 1, _KNOTS), [0.001, 0.999])
        knots = np.unique(np.quantile(known, shares, method="nearest"))
        low, median, high = np.quantile(known, [0.02, 0.5, 0.98], method="nearest")
        spread = float(high - low or np.ptp(known) or 1.0)

        ranks = np.searchsorted(known, knots, "left") + np.searchsorted(known, knots, "right")
        core = np.clip(knots, low, high)
        tamed = (core - median) / spread + _damp(knots - core, spread)
        # Each line is standardised, but spans at most 20 units however rare its far values.
        positions = sum(
            line / (max(np.interp(known, knots, line).std(), np.ptp(line) / 20) or 1.0)
            for line in (ranks, tamed)
        )

        cycles = [days for days in _CYCLES_IN_DAYS if kind == "date" and _shows(known, days)]
        has_gaps = len(known) < len(values)
        centred = (positions - np.mean(positions)) / np.sqrt(8)
        return cls(name, kind, levels, knots, centred, float(median), spread, cycles, has_gaps)

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [1] + [2] * len(self.cycles) + [1] * self.has_gaps

    def encode(self, reading: Reading) -> Floats:
        """Return the position, the phase in each cycle, and a mark for gaps."""
        gaps = np.isnan(reading.values)
        filled = np.where(gaps, self.median, reading.values)
        beyond = _damp(self._excess(filled), self.spread)
        coordinates = [np.interp(filled, self.knots, self.positions) + 2 * beyond]
        for days in self.cycles:
            angle = 2 * np.pi * (filled % days) / days
            coordinates += [~gaps * wave(angle) / np.sqrt(2) for wave in (np.cos, np.sin)]
        return np.column_stack(coordinates + [gaps] * self.has_gaps)

    def far_out(self, reading: Reading) -> NDArray[np.bool_]:
        """Mark values that leave the training range by over half the usual spread."""
        return np.abs(self._excess(reading.values)) > self.spread / 2

    def _excess(self, values: Floats) -> Floats:
        return values - np.clip(values, self.knots[0], self.knots[-1])


def _damp(excess: Floats, spread: float) -> Floats:
    """Return about excess / spread where that is small, growing only as its logarithm."""
    return np.sign(excess) * (np.log(np.abs(excess) + spread) - np.log(spread))


def _shows(days: Floats, cycle: float) -> bool:
    """Tell whether the dates go round a cycle twice, and differ in their phase."""
    return bool(np.ptp(days) >= 2 * cycle and np.ptp(days % cycle) > 1e-6)


@dataclass(frozen=True)
class Category:
    """A column of unordered labels, each with a code about 1 from every other.

    `codes` has a row for each level, one for a gap, and one for an unseen label: the origin,
    equally far from all. Few levels get an axis each. Many get random directions in `CODE_WIDTH`
    axes, which are nearly at right angles.
    """

    name: str
    kind: str
    levels: list[str]
    codes: Floats

    @classmethod
    def of(cls, name: str, levels: list[str], has_gaps: bool) -> Category:
        """Give each level a code, and a gap too where the column has any."""
        count = len(levels) + has_gaps
        if count <= CODE_WIDTH:
            directions = np.eye(count)
        else:
            directions = np.random.default_rng(0).standard_normal((count, CODE_WIDTH))
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        codes = np.zeros((len(levels) + 2, directions.shape[1]))
        codes[:count] = directions / np.sqrt(2)
        return cls(name, "category", levels, codes)

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [self.codes.shape[1]]

    def encode(self, reading: Reading) -> Floats:
        """Return each cell's code."""
        gap = len(self.levels)
        return self.codes[np.nan_to_num(reading.values, nan=gap).astype(np.intp) + reading.unread]

    def far_out(self, reading: Reading) -> NDArray[np.bool_]:
        """Mark nothing: labels have no range."""
        return np.zeros_like(reading.unread)


Column = Scale | Category

"""How one column becomes coordinates.

A column gives one or more *parts*: blocks of coordinates that are weighted as one. Each is scaled
so that two rows typically differ by about 1 in it. No encoding looks at the target, so a row's own
label cannot leak into a leave-one-out score.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._tables import parsing
from vicinal._tables.cells import RawColumn
from vicinal._tables.parsing import Floats, ParsedColumn

CODE_WIDTH = 16
"""The most coordinates that a category takes."""

_KNOT_SHARES = np.union1d(np.linspace(0, 1, 65), [0.001, 0.999])
_SUBNORMAL_SCALE = 2.0**200  # Lifts 5e-324 far from 0, and leaves 1e150 far from overflow.
_CYCLES_IN_DAYS = (1.0, 7.0, 365.2425)
_PARSERS = {"number": parsing.as_numbers, "date": parsing.as_days, "boolean": parsing.as_truths}


@dataclass(frozen=True)
class ColumnParser:
    """A column of the table, and what to read it as."""

    name: str
    kind: str  # number, date, boolean, ordered, category or text
    levels: list[str]  # the keys of an ordered column or a category

    def read(self, cells: RawColumn) -> ParsedColumn:
        """Read the cells as this kind, whatever they hold."""
        if self.kind in _PARSERS:
            return _PARSERS[self.kind](cells)
        return parsing.as_positions(cells, self._positions)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}


@dataclass(frozen=True)
class ColumnEncoder(ColumnParser, ABC):
    """A column that can be turned into coordinates."""

    @property
    @abstractmethod
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""

    @abstractmethod
    def encode(self, parsed: ParsedColumn) -> Floats:
        """Return each cell's coordinates."""

    def far_out(self, parsed: ParsedColumn) -> NDArray[np.bool_]:
        """Mark the values that are far out of the training range. Labels and texts have none."""
        return np.zeros_like(parsed.unread)


@dataclass(frozen=True)
class NumericEncoder(ColumnEncoder):
    """A column whose values lie along a line: numbers, dates, booleans or ordered categories.

    Values map to positions by a rising broken line through (`knots`, `positions`): the mean of
    the standardised value and the standardised rank. The rank spreads out a skewed column's
    crowded end and holds outliers in; the value keeps far values far apart.
    """

    knots: Floats
    positions: Floats
    median: float
    spread: float
    cycles: list[float]
    has_missing: bool

    @classmethod
    def of(cls, source: ColumnParser, values: Floats) -> NumericEncoder:
        """Fit an encoder to values that are not all missing."""
        name, kind, levels = source.name, source.kind, source.levels
        known = np.sort(values[~np.isnan(values)])
        knots = np.unique(_quantiles(known, _KNOT_SHARES))
        low, median, high = _quantiles(known, np.array([0.02, 0.5, 0.98]))
        spread = float(high - low or np.ptp(known) or 1.0)

        ranks = np.searchsorted(known, knots, "left") + np.searchsorted(known, knots, "right")
        core = np.clip(knots, low, high)
        tamed = (core - median) / spread + _damp(knots - core, spread)
        # Each line is standardised, but spans at most 20 units however rare its far values.
        lines: list[Any] = [ranks, tamed]
        positions = sum(
            line / (max(interpolate(known, knots, line).std(), np.ptp(line) / 20) or 1.0)
            for line in lines
        )

        cycles = [days for days in _CYCLES_IN_DAYS if kind == "date" and _shows(known, days)]
        has_missing = len(known) < len(values)
        centred = (positions - np.mean(positions)) / np.sqrt(8)
        return cls(name, kind, levels, knots, centred, float(median), spread, cycles, has_missing)

    def without_position(self) -> NumericEncoder:
        """Return an encoder that puts every value at 0, so that only its cycles tell it apart."""
        knots = np.array([-parsing.LARGEST_NUMBER, parsing.LARGEST_NUMBER])
        return replace(self, knots=knots, positions=np.zeros(2))

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [1] + [2] * len(self.cycles) + [1] * bool(self.has_missing)

    def encode(self, parsed: ParsedColumn) -> Floats:
        """Return the position, the phase in each cycle, and a mark for missing values."""
        missing = np.isnan(parsed.values)
        filled = np.where(missing, self.median, parsed.values)
        beyond = _damp(self._excess(filled), self.spread)
        coordinates = [interpolate(filled, self.knots, self.positions) + 2 * beyond]
        for days in self.cycles:
            angle = 2 * np.pi * (filled % days) / days
            coordinates += [~missing * wave(angle) / np.sqrt(2) for wave in (np.cos, np.sin)]
        return np.column_stack(coordinates + [missing] * bool(self.has_missing))

    def far_out(self, parsed: ParsedColumn) -> NDArray[np.bool_]:
        """Mark values that leave the training range by over half the usual spread."""
        return np.abs(self._excess(parsed.values)) > self.spread / 2

    def _excess(self, values: Floats) -> Floats:
        return values - values.clip(self.knots[0], self.knots[-1])


def interpolate(values: Floats, knots: Floats, positions: Floats) -> Floats:
    """Return `np.interp`, even between knots so close that the slope would overflow.

    Scaling by a power of two changes no bit of any other result.
    """
    return np.interp(values * _SUBNORMAL_SCALE, knots * _SUBNORMAL_SCALE, positions)


def _quantiles(ascending: Floats, shares: Floats) -> Floats:
    return ascending[np.rint(shares * (len(ascending) - 1)).astype(np.intp)]


def _damp(excess: Floats, spread: float) -> Floats:
    """Return about excess / spread where that is small, growing only as its logarithm."""
    return np.sign(excess) * (np.log(np.abs(excess) + spread) - np.log(spread))


def _shows(days: Floats, cycle: float) -> bool:
    """Tell whether the dates go round a cycle twice, and differ in their phase."""
    return bool(np.ptp(days) >= 2 * cycle and np.ptp(days % cycle) > 1e-6)


@dataclass(frozen=True)
class CategoryEncoder(ColumnEncoder):
    """A column of unordered labels, each with a code about 1 from every other.

    `codes` has a row for each level, one for a missing cell, and one for an unseen label: the
    origin, equally far from all. Few levels get an axis each. Many get random directions in
    `CODE_WIDTH` axes, which are nearly at right angles.
    """

    codes: Floats

    def __post_init__(self) -> None:
        if self.codes.ndim != 2 or len(self.codes) != len(self.levels) + 2:
            raise ValueError("a column's levels and codes differ in number")

    @classmethod
    def of(cls, name: str, counts: Counter[str], has_missing: bool) -> CategoryEncoder:
        """Give each of the counted keys a code, and missing cells too if there are any."""
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        count = len(levels) + has_missing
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

    def encode(self, parsed: ParsedColumn) -> Floats:
        """Return each cell's code."""
        after_levels = len(self.levels)
        return self.codes[
            np.nan_to_num(parsed.values, nan=after_levels).astype(np.intp) + parsed.unread
        ]

"""Rows of float16, which kernels take as their bits."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import subroutine
from vicinal._jit.halves import from_half, stack_array
from vicinal._metrics.formulas import Lanes


class OfHalves(NamedTuple):
    """A formula whose rows, but not its queries, are the bits of float16 values."""

    inner: Any

    def start(self, zero: Lanes) -> tuple:
        return self.inner.start(zero)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return self.inner.step(sums, from_half(value), target, axis)

    def finish(self, sums: tuple) -> Lanes:
        return self.inner.finish(sums)

    def is_sound(self, sums: tuple) -> Lanes:
        return self.inner.is_sound(sums)

    @subroutine
    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        values = stack_array(len(row))  # `storage` keeps only rows that are short enough for this
        for axis in range(uint64(len(row))):
            values[axis] = from_half(np.float64(row[axis]))
        return self.inner.distance(values, query)


def as_bits(rows: np.ndarray) -> np.ndarray:
    """The rows in a type that kernels take."""
    return rows.view(np.uint16) if rows.dtype == np.float16 else rows


def for_kernels(formula: Any, rows: np.ndarray) -> tuple[Any, np.ndarray]:
    """The rows in a type that kernels take, and the formula that measures those."""
    return OfHalves(formula) if rows.dtype == np.float16 else formula, as_bits(rows)

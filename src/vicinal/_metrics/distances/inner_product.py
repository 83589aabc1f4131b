"""Minus the inner product, for which the nearest row is the one with the largest product."""

from typing import NamedTuple

import numpy as np

from vicinal._blas import matmul
from vicinal._metrics.formulas import Lanes, Summed
from vicinal._metrics.metric import Bounds, Metric
from vicinal._metrics.transforms import UNDERFLOW, rounding


class NegativeProduct(NamedTuple):
    zero: float = 0.0

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        return (sums[0] + value * target,)

    def finish(self, sums: tuple) -> Lanes:
        return self.zero - sums[0]  # unlike a negation, this never gives -0.0


class InnerProductMetric(Metric):
    """Not a true distance: it may be negative, and a row need not be the nearest to itself."""

    formula = Summed(NegativeProduct())
    is_inner_product = True
    zero_at_self = False
    splits_by_column = False

    def bounds(self, rows: np.ndarray) -> Bounds:
        """In any order of summation, a product is off by a small part of the lengths' product."""
        errors = rounding(rows.shape[1]) * lengths(rows) + UNDERFLOW

        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            estimates = matmul(-queries.astype(np.float64), rows.astype(np.float64, copy=False).T)
            margins = lengths(queries)[:, None] * errors
            return estimates - margins, np.add(estimates, margins, out=estimates)

        return bounds


def lengths(rows: np.ndarray) -> np.ndarray:
    """Each row's Euclidean length, in float64."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))

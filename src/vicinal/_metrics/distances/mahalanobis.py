"""Mahalanobis distance: Euclidean distance after multiplying by a factor of the matrix."""

from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms
from vicinal._metrics.formulas import Whole
from vicinal._metrics.metric import Metric
from vicinal._metrics.pairs import Pairs, ordered_sum
from vicinal._metrics.transforms import (
    EPSILON,
    UNDERFLOW,
    Transform,
    Transformed,
    middle,
    rounding,
)

# The part of a point's length that the transform sets aside for that point's rounding error.
_ERROR_PER_LENGTH = 2.0**-30


class Whitened(NamedTuple):
    """The length of ``factor @ differences``, a sum that cannot go negative."""

    norm: norms.Euclidean
    factor: np.ndarray

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        total = 0.0
        for component in range(len(self.factor)):
            along = 0.0
            for axis in range(len(row)):
                difference = np.float64(row[axis]) - np.float64(query[axis])
                along = along + self.factor[component, axis] * difference
            total = self.norm.fold(total, along)
        return self.norm.finish(total)


class MahalanobisMetric(Metric):
    """The distance whose matrix VI is ``factor.T @ factor``."""

    norm = norms.Euclidean()

    def __init__(self, name: str, params: dict[str, Any], factor: np.ndarray) -> None:
        super().__init__(name, params)
        self._factor = np.ascontiguousarray(factor)
        self.formula = Whole(Whitened(self.norm, self._factor))
        self.gain = float(np.abs(factor).sum(axis=1).max()) or 1.0
        self.column_cost = 1 + len(factor) / 2

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"coefficients": self._factor}

    def transform(self, rows: np.ndarray) -> Transform:
        """Rows multiplied by the factor F.

        In any order of summation, F @ v is off by at most (d + 1) u |F| @ |v|, whose length is at
        most ``(d + 1) u |v| @ lengths`` for the lengths of F's columns. That is paid for the row,
        for the query, and in the formula for their difference, which is no larger than both.

        A far row has a large error, but only needs it allowed for by queries that are as far. So
        a row's error is counted as a small part of |p| <= |q| + |p - q|. Only what is left over,
        where F nearly cancels a row, goes into the slack of every query.
        """
        factor, origin = self._factor, middle(rows)
        lengths = np.linalg.norm(factor, axis=0) * rounding(len(origin))

        def errors_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            centred = rows - origin
            return centred, np.abs(centred) @ lengths

        def allowance(points: np.ndarray) -> np.ndarray:
            return _ERROR_PER_LENGTH * np.sqrt(np.einsum("ij,ij->i", points, points))

        centred, errors = errors_of(rows)
        usual = 1024 * float(np.median(errors[:: 1 + len(errors) // 64]))
        far = errors > usual
        left_over = (errors[far] - allowance(centred[far] @ factor.T) / 2).max(
            initial=min(usual, errors.max())
        )

        def apply(rows: np.ndarray) -> Transformed:
            centred, errors = errors_of(rows)
            points = centred @ factor.T
            return points, 2 * (errors + left_over) + allowance(points) + UNDERFLOW

        return Transform(apply, 1 + rounding(len(origin)) + _ERROR_PER_LENGTH, 1.0)

    def _measure(self, pairs: Pairs) -> np.ndarray:
        along: Any = 0.0
        for entries, differences in zip(self._factor.T, pairs.values - pairs.targets, strict=True):
            along += entries[pairs.columns()] * differences
        return self.norm.finish(pairs.total(self.norm.fold(0.0, along)))

    def _terms(self, pairs: Pairs) -> np.ndarray:
        """A term is negative where a column's difference makes the others' less surprising."""
        factor, differences = self._factor, pairs.values - pairs.targets
        return differences * (factor.T @ (factor @ differences))


def factor_of(matrix: np.ndarray, is_covariance: bool) -> np.ndarray:
    """Check a covariance V or its inverse VI, and return F such that F.T @ F is VI."""
    # With its diagonal scaled to 1, the columns' units cost the decomposition no accuracy.
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    matrix = (matrix + matrix.T) / 2 / scales / scales[:, None]
    values = np.linalg.eigvalsh(matrix)
    noise = len(matrix) * EPSILON * np.abs(values).max()
    if is_covariance:
        if values[0] <= noise:
            raise ValueError(
                "V must be positive definite. Drop constant or dependent columns, "
                "or pass VI=numpy.linalg.pinv(V)."
            )
        return _cholesky(np.hstack([matrix, np.eye(len(matrix))]))[:, len(matrix) :] / scales
    # An inverse is seldom computed to full precision, so a zero may come out just below 0.
    if values[0] < -np.sqrt(noise):
        raise ValueError("VI must be positive semi-definite, as an inverse covariance is.")
    return _cholesky(matrix) * scales


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Pivoted Cholesky: from [A | B], return [R | inv(R.T) @ B], where R.T @ R is the square A.

    LAPACK's last bits depend on the CPU, and would reorder rows at nearly equal distances. This
    takes only single additions, products, quotients and roots, which are the same everywhere.
    """
    size = len(matrix)
    result, remaining = np.zeros(matrix.shape), matrix.diagonal().copy()
    done = np.zeros(size, bool)
    for step in range(size):
        pivot = np.where(done, -np.inf, remaining).argmax()
        if remaining[pivot] <= EPSILON:
            break
        row, root = matrix[pivot].copy(), np.sqrt(remaining[pivot])
        earlier = np.flatnonzero(result[:step, pivot])
        if len(earlier):
            row -= ordered_sum(result[earlier] * result[earlier, pivot, None])
        row /= root
        # In a semi-definite matrix no entry exceeds the pivot. One that does is rounding noise.
        row[:size] = np.where(done, 0, row[:size].clip(-root, root))
        row[pivot], done[pivot] = root, True
        result[step] = row
        remaining -= row[:size] * row[:size]
    return result

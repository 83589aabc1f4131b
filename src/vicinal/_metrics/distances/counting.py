"""Distances that count columns: Hamming, and those between the sets of columns that are not 0."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from vicinal._blas import matmul
from vicinal._jit import jittable
from vicinal._metrics import norms, transforms
from vicinal._metrics.formulas import Lanes, Summed, Whole
from vicinal._metrics.metric import Bounds, Metric, exactly, from_scipy
from vicinal._metrics.pairs import Pairs, ordered_sum
from vicinal._metrics.transforms import Transform

# With more distinct values than this, a product of one-hot rows is slower than comparing them.
_MOST_ONE_HOT = 6


class Mismatches(NamedTuple):
    """The weight of the columns that differ, over the weight of all."""

    weights: np.ndarray
    total_weight: float

    def start(self, zero: Lanes) -> tuple:
        return (zero,)

    def step(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        # Adding it to zero turns the comparison into a number, in SIMD lanes as well.
        return (sums[0] + (value * 0.0 + (value != target)) * self.weights[axis],)

    def finish(self, sums: tuple) -> Lanes:
        return sums[0] / self.total_weight


# Each distance that counts columns is a ratio of whole numbers. Its `parts` are the numerator and
# the denominator, given how many columns differ, and how many are not 0 in the row and the query.
# The sets then have (row_size + query_size - differ) / 2 columns in common.


class Fraction(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return differ, self.n_columns


class Jaccard(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return differ * 2.0, row_size + query_size + differ


class Dice(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return differ, row_size + query_size


class SokalSneath(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return differ * 4.0, row_size + query_size + differ * 3.0


class RogersTanimoto(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return differ * 2.0, differ + self.n_columns


class RussellRao(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        return self.n_columns - (row_size + query_size - differ) * 0.5, self.n_columns


class Yule(NamedTuple):
    n_columns: float

    def parts(self, differ: Lanes, row_size: Lanes, query_size: Lanes) -> tuple:
        both = (row_size + query_size - differ) * 0.5
        crossed = (row_size - both) * (query_size - both)
        return crossed * 2.0, both * (self.n_columns - both - differ) + crossed


RATIOS: dict[str, Any] = {
    "jaccard": Jaccard,
    "dice": Dice,
    "sokalsneath": SokalSneath,
    "rogerstanimoto": RogersTanimoto,
    "sokalmichener": RogersTanimoto,  # two names for one formula
    "russellrao": RussellRao,
    "yule": Yule,
}


@jittable
def quotient(parts: tuple) -> Lanes:
    """The value of a ratio's parts, where 0 / 0 is 0."""
    return parts[0] / np.maximum(parts[1], 1.0)


class SetDistance(NamedTuple):
    """One of the `RATIOS`."""

    ratio: Any

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        differ = row_size = query_size = 0.0
        for axis in range(len(row)):
            in_row, in_query = row[axis] != 0, query[axis] != 0
            differ, row_size = differ + (in_row ^ in_query), row_size + in_row
            query_size = query_size + in_query
        return quotient(self.ratio.parts(differ, row_size, query_size))


class CountingMetric(Metric):
    """A distance that is a `ratio` of counts, of the values themselves or of them `as_sets`."""

    survives_underflow = True
    counts_columns = True
    ratio: Any
    as_sets: bool


class HammingMetric(CountingMetric):
    """The fraction of the columns that differ."""

    as_sets = False

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self.formula = Summed(Mismatches(weights, float(ordered_sum(weights)) or 1.0))
        self.ratio, self.counts_columns = Fraction(float(len(weights))), not params
        self.norm = None if params else norms.Hamming()

    def transform(self, rows: np.ndarray) -> Transform:
        return transforms.unchanged(rows.shape[1], stretch=rows.shape[1], power=1.0)

    def bounds(self, rows: np.ndarray) -> Bounds:
        n_columns, values = rows.shape[1], np.unique(rows[:: 1 + len(rows) // 64])
        if self.params:
            if not self.params["w"].any():
                return super().bounds(rows)
            return self._bounds_from_scipy(rows, "hamming")

        def one_hot(rows: np.ndarray) -> np.ndarray:
            return np.hstack([rows == value for value in values], dtype=_counting_type(n_columns))

        if len(values) <= _MOST_ONE_HOT and np.count_nonzero(marks := one_hot(rows)) == rows.size:
            return lambda queries: exactly(
                np.divide(
                    n_columns - matmul(one_hot(queries), marks.T), n_columns, dtype=np.float64
                )
            )
        plain = from_scipy(rows, "hamming")
        return lambda queries: exactly(plain(queries))


class SetMetric(CountingMetric):
    """A distance between the sets of columns that are not zero."""

    as_sets = True

    def __init__(self, name: str, params: dict[str, Any], n_columns: int) -> None:
        super().__init__(name, params)
        self.ratio = RATIOS[name](float(n_columns))
        self.formula = Whole(SetDistance(self.ratio))
        self.zero_at_self = name != "russellrao"
        self.splits_by_column = name not in ("russellrao", "yule")
        self.norm = norms.Euclidean() if name == "jaccard" else None

    def check(self, rows: Any) -> None:
        if rows.dtype != bool and np.count_nonzero(rows) != np.count_nonzero(rows == 1):
            from sklearn.exceptions import DataConversionWarning

            message = (
                f"Data was converted to boolean for metric {self.name}: every value other than 0 "
                "counts as true. Pass X != 0 if that is meant, or choose a metric for numbers."
            )
            warnings.warn(message, DataConversionWarning, stacklevel=2)

    def transform(self, rows: np.ndarray) -> Transform:
        """The sets' cosine, |A & B| / sqrt(|A| |B|), is at least Jaccard's |A & B| / |A | B|."""
        return transforms.directions(rows.shape[1], lambda rows: rows != 0)

    def bounds(self, rows: np.ndarray) -> Bounds:
        members = (rows != 0).astype(_counting_type(rows.shape[1]))
        sizes = members.sum(axis=1, dtype=np.float64)

        def bounds(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            asked = (queries != 0).astype(members.dtype)
            asked_sizes = asked.sum(axis=1, dtype=np.float64, keepdims=True)
            distances = matmul(-2 * asked, members.T).astype(np.float64)
            # A few queries at a time, so that the formula's temporary arrays stay in the cache.
            for start in range(0, len(asked), step := 1 + 2**14 // len(sizes)):
                differ, some_sizes = (
                    distances[start : start + step],
                    asked_sizes[start : start + step],
                )
                differ += sizes
                differ += some_sizes
                differ[:] = quotient(self.ratio.parts(differ, sizes, some_sizes))
            return exactly(distances)

        return bounds

    def _measure(self, pairs: Pairs) -> np.ndarray:
        in_row, in_query = pairs.values != 0, pairs.targets != 0
        counts = (x.sum(axis=0, dtype=np.float64) for x in (in_row ^ in_query, in_row, in_query))
        return quotient(self.ratio.parts(*counts))

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return (pairs.values != 0) != (pairs.targets != 0)


def _counting_type(n_columns: int) -> type:
    """The quickest type for a matrix product in which every count is exact."""
    return np.float32 if n_columns <= 2**23 else np.float64

"""Distances that count columns: Hamming, and those between the sets of columns that are not 0."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from vicinal._metrics import norms, transforms
from vicinal._metrics.metric import Bounds, Metric, exactly, from_scipy, to_rounding
from vicinal._metrics.norms import Lanes, sums_of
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

    def add(self, sums: tuple, value: Lanes, target: float, axis: int) -> tuple:
        # Adding it to zero turns the comparison into a number, in SIMD lanes as well.
        return (sums[0] + (value * 0.0 + (value != target)) * self.weights[axis],)

    def finish(self, sums: tuple) -> Lanes:
        return sums[0] / self.total_weight

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        return self.finish(sums_of(self, row, query))


# Each distance between sets is a ratio. Its `parts` are the numerator and the denominator, given
# the number of columns in both sets, in the row's alone, and in the query's alone.


class Jaccard(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        differ = row_only + query_only
        return differ, both + differ


class Dice(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        differ = row_only + query_only
        return differ, both * 2.0 + differ


class SokalSneath(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        twice = (row_only + query_only) * 2.0
        return twice, both + twice


class RogersTanimoto(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        differ = row_only + query_only
        return differ * 2.0, differ + self.n_columns


class RussellRao(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        absent = self.n_columns - both
        return absent, absent + both


class Yule(NamedTuple):
    n_columns: float

    def parts(self, both: Lanes, row_only: Lanes, query_only: Lanes) -> tuple:
        crossed, neither = row_only * query_only, self.n_columns - both - row_only - query_only
        return crossed * 2.0, both * neither + crossed


RATIOS: dict[str, Any] = {
    "jaccard": Jaccard,
    "dice": Dice,
    "sokalsneath": SokalSneath,
    "rogerstanimoto": RogersTanimoto,
    "sokalmichener": RogersTanimoto,  # two names for one formula
    "russellrao": RussellRao,
    "yule": Yule,
}


class SetDistance(NamedTuple):
    """One of the `RATIOS`, in which 0 / 0 is 0."""

    ratio: Any

    def of_counts(self, both: Lanes, row_size: Lanes, query_size: Lanes) -> Lanes:
        numerator, denominator = self.ratio.parts(both, row_size - both, query_size - both)
        return numerator / np.maximum(denominator, 1.0)

    def distance(self, row: np.ndarray, query: np.ndarray) -> float:
        both = row_size = query_size = 0.0
        for axis in range(len(row)):
            in_row, in_query = row[axis] != 0, query[axis] != 0
            both, row_size = both + (in_row & in_query), row_size + in_row
            query_size = query_size + in_query
        return self.of_counts(both, row_size, query_size)


class HammingMetric(Metric):
    """The fraction of the columns that differ."""

    survives_underflow = True

    def __init__(self, name: str, params: dict[str, Any], weights: np.ndarray) -> None:
        super().__init__(name, params)
        self._formula = Mismatches(weights, float(ordered_sum(weights)) or 1.0)
        if not params:
            self.norm, self.counts_columns = norms.Hamming(), True

    def transform(self, rows: np.ndarray) -> Transform:
        return transforms.unchanged(rows.shape[1], stretch=rows.shape[1], power=1.0)

    def bounds(self, rows: np.ndarray) -> Bounds:
        n_columns, values = rows.shape[1], np.unique(rows[:: 1 + len(rows) // 64])
        if self.params:
            if not self.params["w"].any():
                return super().bounds(rows)
            weighted = from_scipy(rows, "hamming", **self.params)
            return lambda queries: to_rounding(weighted(queries), n_columns)

        def one_hot(rows: np.ndarray) -> np.ndarray:
            return np.hstack([rows == value for value in values], dtype=_counting_type(n_columns))

        if len(values) <= _MOST_ONE_HOT and np.count_nonzero(marks := one_hot(rows)) == rows.size:
            return lambda queries: exactly(
                np.divide(n_columns - one_hot(queries) @ marks.T, n_columns, dtype=np.float64)
            )
        plain = from_scipy(rows, "hamming")
        return lambda queries: exactly(plain(queries))


class SetMetric(Metric):
    """A distance between the sets of columns that are not zero."""

    survives_underflow = True

    def __init__(self, name: str, params: dict[str, Any], n_columns: int) -> None:
        super().__init__(name, params)
        self._formula = SetDistance(RATIOS[name](float(n_columns)))
        self.zero_at_self = name != "russellrao"
        self.splits_by_column = name not in ("russellrao", "yule")
        if name == "jaccard":
            self.norm, self.counts_columns = norms.Euclidean(), True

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
            distances = (asked @ members.T).astype(np.float64)
            # A few queries at a time, so that the formula's temporary arrays stay in the cache.
            step = 1 + 2**14 // len(sizes)
            for start in range(0, len(asked), step):
                both = distances[start : start + step]
                asked_sizes = asked[start : start + step].sum(axis=1, dtype=np.float64)
                both[:] = self._formula.of_counts(both, sizes, asked_sizes[:, None])
            return exactly(distances)

        return bounds

    def _measure(self, pairs: Pairs) -> np.ndarray:
        in_row, in_query = pairs.values != 0, pairs.targets != 0
        counts = (x.sum(axis=0, dtype=np.float64) for x in (in_row & in_query, in_row, in_query))
        return self._formula.of_counts(*counts)

    def _terms(self, pairs: Pairs) -> np.ndarray:
        return (pairs.values != 0) != (pairs.targets != 0)


def _counting_type(n_columns: int) -> type:
    """The quickest type for a matrix product in which every count is exact."""
    return np.float32 if n_columns <= 2**24 else np.float64

"""How rows and queries are held: their types, who owns them, and which values are admitted."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from vicinal._metrics import Metric
from vicinal._search.points import widened
from vicinal._search.threads import pieces, run

# Values copied and checked in one go, so that the check reads them from the processor's cache.
_BLOCK = 2**17
_FEW = 64
# Within these, squares of values and of the differences between them neither overflow nor vanish.
_LARGEST = 1e150
_SMALLEST = 1e-130

_KEPT = ("float64", "float32", "float16", "int8", "uint8", "int16", "uint16")
_STORED_AS: dict[np.dtype, np.dtype] = {np.dtype(name): np.dtype(name) for name in _KEPT} | {
    np.dtype("bool"): np.dtype("uint8"),
}
# A kernel may put one row of float16 on its stack, so wider rows are stored in float32.
_WIDEST_FLOAT16 = 2**16
_FLOAT64 = np.dtype("float64")
_highest, _lowest = np.maximum.reduce, np.minimum.reduce


def own(rows: Any, metric: Metric, threads: int) -> Any:
    """Check rows, and return them in a form that nobody else can edit."""
    if sparse.issparse(rows):
        return _checked_sparse(rows, metric)
    metric.check(rows)
    dtype = _STORED_AS.get(rows.dtype, _FLOAT64)
    if dtype == np.float16 and rows.shape[1] > _WIDEST_FLOAT16:
        dtype = np.dtype(np.float32)
    if is_mapped(rows) and rows.flags.c_contiguous and rows.dtype == dtype:
        kept = np.asarray(rows)
        _check_blocks(kept, metric, threads)
        return kept
    kept = np.empty(rows.shape, dtype)
    _check_blocks(kept, metric, threads, source=rows)
    kept.flags.writeable = False
    return kept


def borrow(queries: Any, metric: Metric, threads: int) -> Any:
    """Check queries, and return them as engines take them, copied only where they must be."""
    if not isinstance(queries, np.ndarray):
        return _checked_sparse(queries, metric)
    metric.check(queries)
    queries = widened(np.ascontiguousarray(queries, _STORED_AS.get(queries.dtype, _FLOAT64)))
    if queries.size <= _BLOCK:
        _check_values(queries, metric)
    else:
        _check_blocks(queries, metric, threads)
    return queries


def join(parts: list[Any]) -> Any:
    """Stack owned rows, in a type that holds them all."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    dtype = _STORED_AS.get(np.result_type(*{part.dtype for part in parts}), _FLOAT64)
    rows = np.concatenate(parts, dtype=dtype)
    rows.flags.writeable = False
    return rows


def is_mapped(rows: Any) -> bool:
    """Tell whether rows are a read-only memory map, or a view of one."""
    while isinstance(rows, np.ndarray):
        if isinstance(rows, np.memmap) and rows.mode == "r":
            return True
        rows = rows.base
    return False


def _check_blocks(
    rows: np.ndarray, metric: Metric, threads: int, source: np.ndarray | None = None
) -> None:
    """Check every value, filling each block from `source` first if there is one."""

    def check(block: slice) -> None:
        if source is not None:
            rows[block] = source[block]
        _check_values(rows[block], metric)

    run(check, pieces(len(rows), _BLOCK // rows.shape[1]), threads)


def _checked_sparse(rows: Any, metric: Metric) -> sparse.csr_matrix:
    if not metric.takes_sparse:
        raise ValueError(
            f"Metric {metric.name!r} not valid for sparse input. Use 'euclidean', 'manhattan' "
            "or 'cosine', or make the data dense with X.toarray()."
        )
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    rows = sparse.csr_matrix(rows, dtype=dtype, copy=True)
    rows.check_format()
    rows.sum_duplicates()
    metric.check(rows)
    _check_values(rows, metric)
    return rows


def _check_values(rows: Any, metric: Metric) -> None:
    values = rows if isinstance(rows, np.ndarray) else rows.data
    if not values.size or (values.dtype.kind != "f" and metric.gain == 1):
        return
    if values.dtype == np.float16:
        # NumPy compares these slowly. Their sizes are in the order of their bits, NaN last.
        sizes = values.view(np.uint16) & 0x7FFF
        values = widened(values if metric.takes_nan else sizes.max(keepdims=True).view(np.float16))
    if metric.takes_nan:
        values = np.where(np.isnan(values), 0, values)
    if values.size <= _FEW and metric.survives_underflow and _length(values) <= _LARGEST:
        return
    # A NaN comes out of both.
    largest = max(float(_highest(values, None)), -float(_lowest(values, None)))
    if not largest * metric.gain <= _LARGEST:
        raise ValueError(_too_large(largest, metric))
    if not metric.survives_underflow:
        _check_not_tiny(np.abs(values, dtype=np.float64), _SMALLEST / metric.gain)


def _length(values: np.ndarray) -> float:
    """A bound on a few values, which Python finds in less time than NumPy takes to start."""
    return math.hypot(*values.ravel().tolist())


def _check_not_tiny(sizes: np.ndarray, smallest: float) -> None:
    """Refuse a row of nothing but tiny values. Beside ordinary ones they do no harm."""
    tiny = (sizes < smallest) & (sizes > 0)
    if tiny.any() and (sizes[tiny.any(axis=1)].max(axis=1) < smallest).any():
        raise ValueError(
            f"Input X has a row whose values are all below {smallest:.0e} in magnitude, too small "
            "for this metric: their squares underflow. Rescale the data, or round them to 0."
        )


def _too_large(largest: float, metric: Metric) -> str:
    if math.isnan(largest):
        return (
            "Input X contains NaN. Drop those rows, fill in the missing values (for example with "
            "vicinal.KNNImputer), or use metric='nan_euclidean'."
        )
    if math.isinf(largest):
        return "Input X contains infinity. Drop those rows, or clip the values."
    return (
        f"Input X contains a value of magnitude {largest:.3g}, too large to measure: beyond "
        f"{_LARGEST / metric.gain:.0e}, squares overflow. Rescale the data."
    )

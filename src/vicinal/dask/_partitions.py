"""Dask collections as lists of lazy partitions, and back again."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy.sparse import issparse

from vicinal._estimators.validation import check_rows
from vicinal._search.threads import pieces
from vicinal.dask._tasks import each, tasks


class Partition(NamedTuple):
    """Consecutive rows. Their number is NaN where only computing them would tell."""

    rows: Delayed
    length: float


def header(X: Any) -> Any:
    """Return an empty stand-in for X, from which scikit-learn can read the columns."""
    if hasattr(X, "columns"):
        return pd.DataFrame(columns=X.columns)
    shape = np.shape(X)
    if len(shape) != 2:
        raise ValueError("X must be a 2-D array or a DataFrame, with a row for each sample.")
    if math.isnan(shape[1]):
        raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes().")
    return np.empty((0, shape[1]))


def split(collection: Any, most_rows: int | None = None) -> list[Partition]:
    """Return the partitions, whole rows each; those of known length are cut to `most_rows`.

    Data held in memory counts as one partition.
    """
    if issparse(collection):
        collection = da.from_array(collection.tocsr(), chunks=-1, name=False, asarray=False)
    elif not dask.is_dask_collection(collection):
        collection = da.from_array(np.asarray(collection), chunks=-1, name=False)
    # Optimised apart, X and y would each repeat a shuffle, and might order their rows differently.
    if not isinstance(collection, da.Array):
        return [Partition(rows, math.nan) for rows in collection.to_delayed(optimize_graph=False)]
    chunks: dict[int, Any] = dict.fromkeys(range(1, collection.ndim), -1)
    if most_rows and collection.shape[0] > 0:
        lengths = filter(None, collection.chunks[0])
        chunks[0] = tuple(cut.stop - cut.start for n in lengths for cut in pieces(n, most_rows))
    collection = collection.rechunk(chunks)
    blocks = collection.to_delayed(optimize_graph=False).ravel()
    return list(map(Partition, blocks, collection.chunks[0]))


def join(
    function: Callable[[Any], np.ndarray], partitions: Sequence[Partition], blank: np.ndarray
) -> da.Array:
    """Return `function` of each partition as one Dask array, whose rows are like `blank`'s."""
    calls = ((function, rows) for rows, _ in partitions)
    first, *_ = tasks("rows", calls, key_suffix=(0,) * (blank.ndim - 1))
    chunks = tuple(length for _, length in partitions), *((size,) for size in blank.shape[1:])
    return da.Array(first.dask, first.key[0], chunks, meta=blank)


def as_arrays(collection: Any) -> list[Delayed]:
    """Return each partition as a lazy NumPy array."""
    return each("asarray", np.asarray, (rows for rows, _ in split(collection)))


def as_rows(partitions: Sequence[Partition]) -> list[Delayed]:
    """Return each partition as a lazy array of numbers, which may be empty."""
    return each("check", _checked_rows, (rows for rows, _ in partitions))


def _checked_rows(rows: Any) -> Any:
    return check_rows(rows) if rows.shape[0] else np.empty(rows.shape)

"""Dask collections as lists of lazy partitions, and back again."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from scipy.sparse import issparse

from vicinal._estimators.validation import check_rows
from vicinal._search.threads import pieces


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


def join(partitions: Sequence[Partition], row_shape: tuple[int, ...], dtype: Any) -> da.Array:
    """Return lazy arrays, one below another, as one Dask array."""
    arrays = [da.from_delayed(rows, (length, *row_shape), dtype) for rows, length in partitions]
    return da.concatenate(arrays)


def as_arrays(collection: Any) -> list[Delayed]:
    """Return each partition as a lazy NumPy array."""
    return [delayed(np.asarray)(rows) for rows, _ in split(collection)]


def as_rows(partition: Partition) -> Delayed:
    """Return a partition as a lazy array of numbers, which may be empty."""
    return delayed(_checked_rows)(partition.rows)


def _checked_rows(rows: Any) -> Any:
    return check_rows(rows) if rows.shape[0] else np.empty(rows.shape)

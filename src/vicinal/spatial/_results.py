"""Pairs of points, in the forms that SciPy's methods return."""

import gc
from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from vicinal.spatial._space import Pairs

Function = TypeVar("Function", bound=Callable)

_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")


def _without_collecting(function: Function) -> Function:
    """Hold off the garbage collector, which would search the growing result again and again."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            return function(*arguments)
        finally:
            if was_enabled:
                gc.enable()

    return cast(Function, call)


def _sorted_keys(first: np.ndarray, second: np.ndarray, n_second: int) -> tuple[np.ndarray, int]:
    """Each pair as one number, in order; and how far the first of the pair is shifted in it."""
    shift = n_second.bit_length()
    keys = first << shift
    keys |= second
    keys.sort()
    return keys, shift


def _integers(indices: np.ndarray, n_rows: int) -> list[int]:
    """`tolist`, but an index that comes many times is made into a Python object only once."""
    if len(indices) < 4 * n_rows:
        return indices.tolist()
    return np.arange(n_rows).astype(object).take(indices).tolist()


@_without_collecting
def as_lists(pairs: Pairs, n_queries: int, n_rows: int) -> list[list[int]]:
    """For each query, a list of its rows in ascending order."""
    keys, shift = _sorted_keys(pairs.queries, pairs.rows, n_rows)
    ends = keys.searchsorted(np.arange(n_queries + 1) << shift).tolist()
    keys &= (1 << shift) - 1
    rows = _integers(keys, n_rows)
    return [rows[start:stop] for start, stop in pairwise(ends)]


@_without_collecting
def as_pairs(lower: np.ndarray, higher: np.ndarray, n_rows: int, output_type: str) -> Any:
    """A set of tuples, or an array of shape (pairs, 2) in ascending order."""
    if output_type == "set":
        return set(zip(_integers(lower, n_rows), _integers(higher, n_rows), strict=True))
    keys, shift = _sorted_keys(lower, higher, n_rows)
    both = np.empty((len(keys), 2), np.intp)
    np.right_shift(keys, shift, out=both[:, 0])
    np.bitwise_and(keys, (1 << shift) - 1, out=both[:, 1])
    return both


@_without_collecting
def as_matrix(pairs: Pairs, shape: tuple[int, int], output_type: str) -> Any:
    """One of the `MATRIX_TYPES`, which keeps distances of 0 as entries."""
    if output_type == "ndarray":
        entries = np.empty(len(pairs.rows), _ENTRY)
        entries["i"], entries["j"], entries["v"] = pairs
        return entries
    if output_type == "dict":
        keys = zip(pairs.queries.tolist(), pairs.rows.tolist(), strict=True)
        return dict(zip(keys, pairs.distances.tolist(), strict=True))
    kind = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
    matrix = kind((pairs.distances, (pairs.queries, pairs.rows)), shape)
    if output_type.startswith("coo"):
        return matrix
    # No pair comes twice, and the order does not matter to a dictionary, so this spares a sort.
    matrix.has_canonical_format = True
    return matrix.todok()

"""The keywords that restrict which rows may answer a search, checked and made a `Selector`."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal._neighborhoods.targets import as_labels
from vicinal._search import Index, Selector

KeyPair = tuple[ArrayLike, ArrayLike]  # a key for each training row, and one for each query

_NO_QUERY = -1  # the code of a row whose key no query has


def selector_of(
    index: Index, queries: Any, among: Any, same: Any, different: Any
) -> Selector | None:
    """Return the selector that the keywords ask for, or None if they are all None."""
    if among is None and same is None and different is None:
        return None
    n_rows, n_queries = len(index), queries.shape[0]
    return Selector.of(
        None if among is None else _mask(among, n_rows),
        None if same is None else _codes("same", same, n_rows, n_queries),
        None if different is None else _codes("different", different, n_rows, n_queries),
    )


def check_max_distance(max_distance: Any, queries: Any) -> np.ndarray:
    """Return one distance, or one for each query, as an array."""
    limits, n_queries = np.asarray(max_distance), queries.shape[0]
    if limits.dtype.kind not in "iuf":
        raise TypeError(f"max_distance must be a number; got {max_distance!r}.")
    if limits.shape not in ((), (n_queries,)) or not (limits >= 0).all():
        raise ValueError(
            f"max_distance must be a number that is 0 or more, or one for each of the {n_queries} "
            f"queries; got {limits!r}."
        )
    return limits


def _mask(among: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(among)
    if mask.dtype != bool:
        raise TypeError(
            f"among must be a mask of booleans, not of {mask.dtype}. For row numbers, pass "
            f"numpy.isin(range({n_rows}), numbers)."
        )
    if mask.shape != (n_rows,):
        raise ValueError(
            f"among must have a mark for each of the {n_rows} training rows; got shape "
            f"{mask.shape}."
        )
    return mask


def _codes(name: str, pair: Any, n_rows: int, n_queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an integer for each row and each query, equal where their keys are."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(
            f"{name} must be a pair, (row_keys, query_keys): a key for each training row, and one "
            "for each query."
        )
    rows = _keys(name, pair[0], n_rows, "training rows")
    queries = _keys(name, pair[1], n_queries, "queries")
    if all(np.can_cast(keys.dtype, np.int64) for keys in (rows, queries)):
        return rows, queries
    if rows.dtype.kind != queries.dtype.kind or rows.dtype == object:
        return _codes_by_hashing(name, _as_objects(rows), _as_objects(queries))
    distinct, of_queries = np.unique(queries, return_inverse=True)
    places = distinct.searchsorted(rows)
    return np.where(distinct.take(places, mode="clip") == rows, places, _NO_QUERY), of_queries


def _keys(name: str, given: Any, length: int, owners: str) -> np.ndarray:
    holds_tuples = isinstance(given, list | tuple) and given and isinstance(given[0], tuple)
    keys = np.fromiter(given, object) if holds_tuples else as_labels(given)
    if keys.shape != (length,):
        raise ValueError(
            f"{name} must have a key for each of the {length} {owners}; got shape {keys.shape}."
        )
    if np.ma.is_masked(given) or (keys.dtype.kind in "fcmM" and np.isnan(keys).any()):
        raise ValueError(_missing(name))
    return keys


def _as_objects(keys: np.ndarray) -> list[Any]:
    """Return Python's own values, which compare exactly across types."""
    if keys.dtype.kind in "mM" and np.datetime_data(keys.dtype)[0] == "ns":
        keys = keys.astype(f"{keys.dtype.kind}8[us]")  # nanoseconds would become plain integers
    return keys.tolist()


def _codes_by_hashing(
    name: str, rows: list[Any], queries: list[Any]
) -> tuple[np.ndarray, np.ndarray]:
    try:
        of_rows, of_queries = set(rows), set(queries)
    except TypeError as error:
        raise TypeError(
            f"The keys of {name} must be values such as numbers, text, dates or tuples: {error}."
        ) from None
    distinct = of_rows | of_queries
    if any(map(_is_missing, distinct)):
        raise ValueError(_missing(name))
    row_types, query_types = ({_type_of(key) for key in keys} for keys in (of_rows, of_queries))
    if not any(issubclass(a, b) or issubclass(b, a) for a in row_types for b in query_types):
        raise TypeError(
            f"The keys of {name} can never be equal: the rows have keys such as {rows[0]!r}, and "
            f"the queries such as {queries[0]!r}. Give both sides one type."
        )
    code = {key: place for place, key in enumerate(distinct)}.__getitem__
    return np.fromiter(map(code, rows), np.int64), np.fromiter(map(code, queries), np.int64)


def _is_missing(key: Any) -> bool:
    """Whether a key is None, or is not equal to itself, as NaN, NaT and pandas' NA are not."""
    equal = key == key
    return key is None or not (equal is True or equal is np.True_)


def _type_of(key: Any) -> type:
    return Number if isinstance(key, Number | np.bool_) else type(key)


def _missing(name: str) -> str:
    return f"{name} has missing keys (None or NaN). Fill them with a key of their own."

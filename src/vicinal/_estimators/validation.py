"""Turn what callers pass into arrays, or say why that cannot be done.

Only shapes, types and names are checked here. The corpus checks the values of the rows.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

_AS_GIVEN = {"accept_sparse": "csr", "ensure_all_finite": False}


def check_rows(X: Any, estimator: BaseEstimator | None = None, *, reset: bool = False) -> Any:
    """Return `X` as a 2-D array or CSR matrix of numbers.

    With an `estimator`, the number and names of the columns are compared with those that it was
    fitted on or, if `reset`, recorded on it. A plain array skips scikit-learn's validation, which
    takes several times as long as a search for one row.
    """
    if _is_plain(X):
        if estimator is None:
            return X
        if reset:
            return validate_data(estimator, X, skip_check_array=True)
        if X.shape[1] == estimator.n_features_in_ and not hasattr(estimator, "feature_names_in_"):
            return X
    if issparse(X) and getattr(estimator, "metric", None) == "precomputed":
        check_graph_format(X.format)
    try:
        if estimator is None:
            return check_array(X, input_name="X", **_AS_GIVEN)
        return validate_data(estimator, X, reset=reset, **_AS_GIVEN)
    except ValueError as error:
        if "string" not in str(error):
            raise
        raise ValueError(
            f"X holds text ({str(error).rstrip('.')}). Encode it as numbers, or use "
            "vicinal.TableClassifier or vicinal.TableRegressor, which take text columns."
        ) from error


def check_targets(y: Any, n_rows: int, estimator: BaseEstimator) -> np.ndarray:
    """Return `y` as a 1-D or 2-D array with a target for each of `n_rows` rows."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    targets = y.toarray() if issparse(y) else np.asarray(y)
    if targets.ndim not in (1, 2) or len(targets) != n_rows or not targets.size:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows, and y has shape "
            f"{targets.shape}. Give one target in y for each row of X."
        )
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give each part a column of its own.")
    if targets.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy turns the numbers and NaNs in a list of text into text, which would hide them.
        objects = np.asarray(y, dtype=object)
        if (objects != targets).any():
            return objects
    return targets


def check_k(n_neighbors: Any) -> int:
    """Return a positive number of neighbours. The corpus checks that it has that many."""
    if type(n_neighbors) is not int and not isinstance(n_neighbors, Integral):
        raise TypeError(f"n_neighbors does not take {type(n_neighbors)} value, enter integer value")
    if n_neighbors < 1:
        raise ValueError(f"Expected n_neighbors > 0. Got {n_neighbors}")
    return int(n_neighbors)


def check_row_numbers(rows: ArrayLike | slice, n_rows: int) -> np.ndarray:
    """Return the distinct row numbers, ascending, that `np.delete` would take `rows` to mean."""
    numbers = rows if isinstance(rows, slice) else np.asarray(rows)
    if isinstance(numbers, np.ndarray) and numbers.size == 0:
        return np.empty(0, dtype=np.intp)
    chosen = np.zeros(n_rows, dtype=bool)
    try:
        chosen[numbers] = True
    except IndexError as error:
        raise ValueError(
            f"rows must be row numbers below {n_rows}, a slice, or a mask of that length: {error}."
        ) from None
    return np.flatnonzero(chosen)


def _is_plain(X: Any) -> bool:
    is_array = type(X) in (np.ndarray, np.memmap)
    return is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"


def check_graph_format(name: str) -> None:
    if name not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {name!r} format is not supported due to its handling of explicit "
            "zeros. Build the matrix of distances in CSR format."
        )

"""Turn what callers pass into arrays, or say why that cannot be done.

Only shapes, types and names are checked here. The index checks the values of the rows.
"""

import sys
from numbers import Integral
from typing import Any

import numpy as np
from numpy.exceptions import DTypePromotionError
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from vicinal._neighborhoods.targets import Groups, as_labels

_AS_GIVEN = {"accept_sparse": "csr", "ensure_all_finite": False}
_ARRAYS = (np.ndarray, np.memmap)
_SHORT = 100  # rows: so few that converting them in vain costs nothing


def check_rows(X: Any, estimator: BaseEstimator | None = None, *, reset: bool = False) -> Any:
    """Return `X` as a 2-D array or CSR matrix of numbers.

    With an `estimator`, the number and names of the columns are compared with those that it was
    fitted on or, if `reset`, recorded on it. Plain numbers under the expected names skip
    scikit-learn's validation, which takes many times as long as a search for one row.
    """
    rows, names = (X, None) if type(X) in _ARRAYS or reset else _unwrapped(X)
    if type(rows) in _ARRAYS and rows.ndim == 2 and rows.size and rows.dtype.kind in "fiub":
        if estimator is None:
            return rows
        if reset:
            return validate_data(estimator, X, skip_check_array=True)
        fitted = getattr(estimator, "feature_names_in_", None)
        named_alike = names == (None if fitted is None else fitted.tolist())
        if named_alike and rows.shape[1] == estimator.n_features_in_:
            return rows
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        if estimator is None:
            rows = check_array(X, input_name="X", **_AS_GIVEN)
        else:
            rows = validate_data(estimator, X, reset=reset, **_AS_GIVEN)
        return rows.astype(np.float64) if rows.dtype == object else rows
    except (ValueError, DTypePromotionError) as error:
        if isinstance(error, ValueError) and "string" not in str(error):
            raise
        found = f"text ({error})" if isinstance(error, ValueError) else "dates beside numbers"
        raise ValueError(
            f"X holds {found}. Encode it as numbers, or use vicinal.TableClassifier or "
            "vicinal.TableRegressor, which take such columns."
        ) from error


def check_targets(y: Any, n_rows: int, estimator: BaseEstimator) -> np.ndarray:
    """Return `y` as a 1-D or 2-D array with a target for each of `n_rows` rows."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    targets = y.toarray() if issparse(y) else as_labels(y)
    if targets.ndim not in (1, 2) or len(targets) != n_rows or not targets.size:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows, and y has shape "
            f"{targets.shape}. Give one target in y for each row of X."
        )
    if np.ma.is_masked(y):
        raise ValueError("y has masked values. Drop the rows that have no target.")
    if targets.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give each part a column of its own.")
    return targets


def check_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return `groups` as a 1-D array with a key for each of `n_rows` rows."""
    keys = as_labels(groups)
    if keys.shape != (n_rows,):
        raise ValueError(
            f"groups must name a group for each of the {n_rows} rows of X; got shape {keys.shape}."
        )
    try:
        Groups.of(keys)
    except ValueError:
        raise ValueError(
            "groups must be numbers, text or dates, of one type and with none missing."
        ) from None
    return keys


def check_k(n_neighbors: Any) -> int:
    """Return a positive number of neighbours. The index checks that it has that many."""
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


def _unwrapped(X: Any) -> tuple[Any, list[Any] | None]:
    """Return the values and column names of a short list or DataFrame; anything else as it is."""
    if type(X) is list and len(X) <= _SHORT:
        return np.asarray(X), None
    pandas = sys.modules.get("pandas")
    if pandas and type(X) is pandas.DataFrame and len(X) <= _SHORT:
        return X.to_numpy(), X.columns.tolist()
    return X, None


def check_graph_format(name: str) -> None:
    if name not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {name!r} format is not supported due to its handling of explicit "
            "zeros. Build the matrix of distances in CSR format."
        )

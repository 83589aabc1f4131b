"""Fill in missing values from the nearest rows that have them."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, MissingValues, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal._metrics import resolve_metric
from vicinal._neighborhoods.imputing import imputed_values
from vicinal._search import storage, thread_count
from vicinal._state import State, Stateful, public


@public("vicinal")
class KNNImputer(Stateful, TransformerMixin, BaseEstimator):
    """Fill each missing value with the mean of the nearest rows that have a value in its column.

    It takes the place of ``sklearn.impute.KNNImputer``, and gives the same values wherever no
    distances tie. Of rows at equal distances, the first is taken. A row that shares no column with
    any such row gets the column's mean.

    Parameters
    ----------
    missing_values : int, float, NaN, None or pandas.NA, default=NaN
        What marks a missing value.
    n_neighbors : int, default=5
        How many rows each value is taken from.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Whether those rows count equally, or by the inverse of their distance. A function takes an
        array of distances and returns weights of the same shape.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        Euclidean distance over the columns that both rows have, or a function
        ``metric(x, y, missing_values=...)`` of two rows, which returns NaN if it cannot tell.
    copy : bool, default=True
        If False, `transform` fills a floating-point array in place.
    add_indicator : bool, default=False
        Whether to append a 0/1 column for each column that had missing values in `fit`.
    keep_empty_features : bool, default=False
        Whether a column with no value in `fit` is filled with 0, rather than dropped.
    n_jobs : int, default=None
        The number of threads. None is every core that the process may use.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        What makes the appended columns.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The columns' names, if `X` had them.

    Examples
    --------
    >>> import numpy as np
    >>> from vicinal import KNNImputer
    >>> rows = [[1, 10], [2, 20], [9, 90], [1.2, np.nan]]
    >>> KNNImputer(n_neighbors=2).fit_transform(rows)[-1].tolist()
    [1.2, 15.0]
    """

    _fitted_attributes = (
        "_rows",
        "n_samples_fit_",
        "indicator_",
        "n_features_in_",
        "feature_names_in_",
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "missing_values": [MissingValues(numeric_only=True), None],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "metric": [StrOptions({"nan_euclidean"}), callable],
        "copy": ["boolean"],
        "add_indicator": ["boolean"],
        "keep_empty_features": ["boolean"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: str | Callable | None = "uniform",
        metric: str | Callable = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Keep a copy of the rows to take values from.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, which may have missing values themselves.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        rows = self._validated(X, reset=True, copy=False)
        self._keep(_with_nan(rows, self.missing_values), self.add_indicator)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Fill in the missing values.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to complete.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            The rows, in float32 if they came so and otherwise in float64.
        """
        check_is_fitted(self)
        rows = self._validated(X, reset=False, copy=self.copy)
        queries = _with_nan(rows, self.missing_values)
        missing, empty = np.isnan(queries), np.isnan(self._rows).all(axis=0)
        metric = None
        if callable(self.metric):
            metric = partial(_call_metric, self.metric, self.missing_values)
        rows[missing & ~empty] = imputed_values(
            self._rows,
            queries,
            int(self.n_neighbors),
            self.weights,
            metric,
            thread_count(self.n_jobs),
        )
        if self.keep_empty_features:
            rows[:, empty] = 0
        elif empty.any():
            rows = rows[:, ~empty]
        if self.indicator_ is None:
            return rows
        return np.hstack([rows, missing[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of `X`. By default those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of str
        """
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = given[self.keep_empty_features | ~np.isnan(self._rows).all(axis=0)]
        if self.indicator_ is None:
            return names
        return np.concatenate([names, self.indicator_.get_feature_names_out(given)])

    def __sklearn_is_fitted__(self) -> bool:
        return "_rows" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = _is_nan(self.missing_values)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validated(self, X: ArrayLike, *, reset: bool, copy: bool) -> np.ndarray:
        if np.ma.is_masked(X):
            marker = np.nan if _is_nan(self.missing_values) else self.missing_values
            X = np.ma.asarray(X, dtype=np.float64).filled(marker)
        return validate_data(
            self,
            X,
            reset=reset,
            copy=copy,
            dtype=[np.float64, np.float32, np.float16],
            force_writeable=not reset,
            ensure_all_finite="allow-nan" if _is_nan(self.missing_values) else True,
        )

    def _keep(self, rows: np.ndarray, add_indicator: bool) -> None:
        rows = storage.own(rows, resolve_metric("nan_euclidean", None, None, rows), 1)
        self.indicator_ = None
        if add_indicator:
            from sklearn.impute import MissingIndicator

            marker = np.nan if _is_nan(self.missing_values) else self.missing_values
            indicator = MissingIndicator(missing_values=marker, error_on_new=False)
            self.indicator_ = indicator.fit(_with_marker(rows, self.missing_values))
        self._rows, self.n_samples_fit_ = rows, len(rows)

    def _fitted_state(self) -> State | None:
        if not self.__sklearn_is_fitted__():
            return None
        names = getattr(self, "feature_names_in_", None)
        return {
            "rows": self._rows,
            "has_indicator": self.indicator_ is not None,
            "feature_names": None if names is None else names.tolist(),
        }

    def _restore(self, fitted: State) -> None:
        rows, names = fitted["rows"], fitted["feature_names"]
        if np.ndim(rows) != 2 or not rows.size or rows.dtype.kind != "f":
            raise ValueError("its rows are not a table of numbers")
        self._keep(rows, fitted["has_indicator"])
        self.n_features_in_ = rows.shape[1]
        if names is not None:
            if len(names) != rows.shape[1]:
                raise ValueError("its columns and their names differ in number")
            self.feature_names_in_ = np.array(names, dtype=object)


def _is_nan(marker: Any) -> bool:
    """Whether the marker is NaN, or is None or pandas.NA, which become NaN among floats."""
    return not isinstance(marker, Real) or marker != marker


def _with_nan(rows: np.ndarray, marker: Any) -> np.ndarray:
    return rows if _is_nan(marker) else np.where(rows == marker, np.nan, rows)


def _with_marker(rows: np.ndarray, marker: Any) -> np.ndarray:
    return rows if _is_nan(marker) else np.where(np.isnan(rows), marker, rows)


def _call_metric(
    metric: Callable, marker: Any, rows: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """A user's distances, of shape (queries, rows), from rows marked as the user marked them."""
    rows, queries = _with_marker(rows, marker), _with_marker(queries, marker)
    table = [[metric(query, row, missing_values=marker) for row in rows] for query in queries]
    return np.array(table, dtype=np.float64)

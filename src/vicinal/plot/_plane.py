"""The plane through the data on which a picture is drawn."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal._tables.inputs import is_frame

Points = NDArray[np.float64]

_LAST_TRUE_LATITUDE = 80  # Nearer a pole, a map of true shape would be a sliver.


class Plane(NamedTuple):
    """Two axes: their names, the rows' places on them, and the row that each place stands for."""

    names: Sequence[object]
    points: Points
    rows_at: Callable[[Points], pd.DataFrame]
    is_map: bool = False


def as_table(X: Any) -> pd.DataFrame:
    """Return rows as a table, naming an array's columns by their numbers."""
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return X.to_pandas()
    return pd.DataFrame(X).add_prefix("column ")


def like(X: Any, table: pd.DataFrame) -> Any:
    """Return a table in the form that a model fitted on X expects."""
    return table if is_frame(X) else table.to_numpy()


def plane_of(table: pd.DataFrame, features: Sequence[int | str] | None) -> Plane:
    """Return the plane of the chosen or only pair of columns, or else the principal plane."""
    if table.shape[1] < 2:
        raise ValueError(f"A picture needs two or more columns, but X has {table.shape[1]}.")
    if features is not None:
        return _slice(table, [_column_name(table, feature) for feature in features])
    if table.shape[1] == 2:
        return _slice(table, list(table.columns))
    return _projection(table)


def map_of(table: pd.DataFrame) -> Plane:
    """Return rows of (latitude, longitude) in radians as a map: degrees, with longitude across."""

    def rows_at(places: Points) -> pd.DataFrame:
        longitudes, latitudes = places.T
        degrees = [latitudes.clip(-90, 90), (longitudes + 180) % 360 - 180]
        return pd.DataFrame(np.radians(degrees).T, columns=table.columns)

    if table.shape[1] != 2:
        raise ValueError(f"A map needs a latitude and a longitude, not {table.shape[1]} columns.")
    return Plane(("longitude (°)", "latitude (°)"), on_map(_numbers(table)), rows_at, is_map=True)


def on_map(rows: Points) -> Points:
    """Turn (latitude, longitude) in radians into (longitude, latitude) in degrees."""
    return np.degrees(rows[..., ::-1])


def is_haversine(model: Any) -> bool:
    """Tell whether a fitted estimator measures along the globe."""
    return getattr(model, "effective_metric_", None) == "haversine"


def map_aspect(latitude: float) -> float:
    """Return how much taller a degree of latitude is than one of longitude is wide."""
    return 1 / np.cos(np.radians(min(abs(latitude), _LAST_TRUE_LATITUDE)))


def bounds(points: Points) -> tuple[Points, Points]:
    """Return the low and the high corner of a box that holds the points with a margin."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1.0)
    return low - margin, high + margin


def grid(low: Points, high: Points, resolution: int) -> Points:
    """Return a square grid of places in a box, as an array of shape (y, x, 2)."""
    return np.stack(np.meshgrid(*np.linspace(low, high, resolution).T), axis=-1)


def _column_name(table: pd.DataFrame, feature: int | str) -> object:
    if feature in table.columns:
        return feature
    if feature in range(table.shape[1]):
        return table.columns[int(feature)]
    raise ValueError(f"X has no column {feature!r}; its columns are {list(table.columns)}.")


def _slice(table: pd.DataFrame, pair: list[object]) -> Plane:
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"features must name two different columns; got {pair}.")
    points = _numbers(table[pair])
    typical = {name: _typical(column) for name, column in table.items()}

    def rows_at(places: Points) -> pd.DataFrame:
        return pd.DataFrame(typical | dict(zip(pair, places.T, strict=True)))

    return Plane(pair, points, rows_at)


def _projection(table: pd.DataFrame) -> Plane:
    numbers = _numbers(table)
    if np.isnan(numbers).any():
        raise ValueError("Rows with gaps cannot be projected: choose two columns with features=.")
    projection = make_pipeline(StandardScaler(), PCA(2, random_state=0))
    points = projection.fit_transform(numbers)
    shares = projection[-1].explained_variance_ratio_
    names = [f"component {i} ({share:.0%} of variance)" for i, share in enumerate(shares, 1)]

    def rows_at(places: Points) -> pd.DataFrame:
        return pd.DataFrame(projection.inverse_transform(places), columns=table.columns)

    return Plane(names, points, rows_at)


def _numbers(table: pd.DataFrame) -> Points:
    for name, column in table.items():
        if not is_numeric_dtype(column):
            raise ValueError(f"Column {name!r} is not numeric: choose two that are with features=.")
    return table.to_numpy(np.float64, na_value=np.nan)


def _typical(column: pd.Series) -> object:
    """Return the median of a column of numbers, or the commonest value of any other."""
    if column.dtype.kind in "iuf":
        return column.median()
    return next(iter(column.mode()), None)

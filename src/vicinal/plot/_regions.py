"""The regions that a classifier gives to each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from vicinal.plot import _plane, _style

_RESOLUTIONS = range(2, 2001)
_CELLS_AT_ONCE = 1 << 22


def decision_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    features: Sequence[int | str] | None = None,
    resolution: int = 250,
    ax: Axes | None = None,
) -> Axes:
    """Shade the region of each class, under the data.

    With more than two columns the shading is a flat slice through the model's space, so a point
    that lies off the slice may be classified otherwise than the shade beneath it. Under
    haversine distance the picture is a map, in degrees with longitude across.

    Parameters
    ----------
    model : classifier
        A fitted classifier, or a pipeline that ends in one.
    X : array-like or DataFrame of shape (n_rows, n_columns)
        The rows to draw, with the columns that the model was fitted on.
    y : array-like of shape (n_rows,)
        Their labels, of at most 56 classes.
    features : pair of int or str, optional
        Two numeric columns to draw; the rest are held at their median or commonest value.
        By default, more than two columns are standardised and projected on their first two
        principal components.
    resolution : int, default=250
        The number of predictions along each axis, from 2 to 2,000.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vicinal import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.decision_regions(KNeighborsClassifier().fit(X, y), X, y, features=(2, 3))
    """
    if not is_classifier(model):
        raise ValueError(f"decision_regions needs a classifier; got {type(model).__name__}.")
    if resolution not in _RESOLUTIONS:
        raise ValueError(f"resolution must be a whole number from 2 to 2,000; got {resolution!r}.")
    table = _plane.as_table(X)
    plane = _plane.map_of(table) if _plane.is_haversine(model) else _plane.plane_of(table, features)
    check_is_fitted(model)
    codes, classes = _style.class_codes(y, len(plane.points), model.classes_)
    places = _plane.grid(*_plane.bounds(plane.points), resolution)
    n_batches = min(resolution, -(-(resolution**2) * table.shape[1] // _CELLS_AT_ONCE))
    predicted = [
        model.predict(_plane.like(X, plane.rows_at(batch)))
        for batch in np.array_split(places.reshape(-1, 2), n_batches)
    ]
    winners = classes.get_indexer(pd.Index(np.concatenate(predicted))).reshape(resolution, -1)

    # The last shade is for an answer that is no class, such as an outlier label.
    shades = to_rgba_array([*map(_style.color, range(len(classes))), "white"], alpha=0.25)
    ax = _style.axes_or_new(ax)
    ax.pcolormesh(places[..., 0], places[..., 1], shades[winners], rasterized=True)
    _style.draw_classes(ax, plane.points, codes, classes)
    if plane.is_map:
        ax.set_aspect(_plane.map_aspect(places[..., 1].mean()))
    return _style.label(ax, *plane.names)

"""A query and the neighbours that decide it."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.base import is_classifier

from vicinal._estimators.base import index_of
from vicinal._estimators.neighbors import KNeighborsMixin
from vicinal._search import Index
from vicinal.plot import _plane, _style
from vicinal.plot._plane import Plane, Points

_RESOLUTION = 200
_MAX_ZOOMS = 8
_MAX_POINTS = 500


def neighbors(model: Any, X: Any, y: Any, query: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a query among the labelled points, with its neighbours and the circle that holds them.

    The circle is that of the model's metric: a diamond under Manhattan distance, for example.
    A classifier's prediction is the title. Of over 500 rows, only those around the query are drawn.
    Under haversine distance the picture is a map, in degrees with longitude across.

    Parameters
    ----------
    model : KNeighborsClassifier or NearestNeighbors
        A model fitted on two columns.
    X : array-like or DataFrame of shape (n_rows, 2)
        The rows that it was fitted on.
    y : array-like of shape (n_rows,)
        Their labels, of at most 56 classes.
    query : pair of float
        In the model's own units.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier, plot
    >>> X, y = [[0, 0], [1, 0], [3, 2], [4, 4]], ["a", "a", "b", "b"]
    >>> plot.neighbors(KNeighborsClassifier(3).fit(X, y), X, y, (1, 1)).get_title()
    'k=3 predicts a'
    """
    if not isinstance(model, KNeighborsMixin):
        raise ValueError(
            "neighbors needs one of vicinal's k-neighbour estimators (of a pipeline, pass the "
            f"last step and the transformed rows); got {type(model).__name__}."
        )
    index, table = index_of(model), _plane.as_table(X)
    centre = np.ravel(query).astype(float)
    if index.n_columns != 2 or centre.shape != (2,):
        raise ValueError(
            f"neighbors draws two columns, but the model has {index.n_columns} and the query "
            f"{len(centre)}. Fit a model on the pair to draw."
        )
    plane = _plane.plane_of(table, None)
    if not np.array_equal(plane.points, index.rows):
        raise ValueError("X must be the rows that the model was fitted on, in the same order.")
    codes, classes = _style.class_codes(y, len(table))
    asked = _plane.like(X, plane.rows_at(centre[None]))
    (distances,), (rows,) = model.kneighbors(asked)
    own_row = centre
    if _plane.is_haversine(model):
        plane, centre = _plane.map_of(table), _plane.on_map(centre)
        # Centre the map on the query, so that neighbours across the 180th meridian lie beside it.
        plane.points[:, 0] -= 360 * np.round((plane.points[:, 0] - centre[0]) / 360)
    near = plane.points[rows]

    ax = _style.axes_or_new(ax)
    spokes = [(centre, point) for point in near]
    ax.add_collection(LineCollection(spokes, colors="0.6", linewidths=0.8, zorder=0))
    shown = _surroundings(plane.points, centre, near)
    _style.draw_classes(ax, plane.points[shown], codes[shown], classes)
    ax.scatter(near[:, 0], near[:, 1], 150, "none", edgecolors="k", label=f"{len(rows)} nearest")
    _draw_circle(ax, Index.of(own_row[None], index.metric), plane, centre, near, distances[-1])
    ax.plot(*centre, "k*", markersize=12, label="query")
    ax.set_aspect(_plane.map_aspect(centre[1]) if plane.is_map else "equal", adjustable="datalim")
    if is_classifier(model):
        ax.set_title(f"k={len(rows)} predicts {_style.literal(model.predict(asked)[0])}")
    return _style.label(ax, *plane.names)


def _surroundings(points: Points, centre: Points, near: Points) -> np.ndarray:
    """Mark the points to draw: all, unless there are so many that they would hide the circle."""
    if len(points) <= _MAX_POINTS:
        return np.ones(len(points), dtype=bool)
    offsets = np.abs(points - centre).max(axis=1)
    edge = np.partition(offsets, _MAX_POINTS - 1)[_MAX_POINTS - 1]
    return offsets <= max(edge, 2 * np.abs(near - centre).max())


def _draw_circle(
    ax: Axes, from_centre: Index, plane: Plane, centre: Points, near: Points, radius: float
) -> None:
    """Trace the places that are `radius` from the centre, which is the one row of the index."""
    if radius == 0:
        return
    reach = 1.05 * np.abs(near - centre).max()
    # Widen the view until the circle closes; under some metrics, such as cosine, it never does.
    for _ in range(_MAX_ZOOMS):
        places = _plane.grid(centre - reach, centre + reach, _RESOLUTION)
        found = from_centre.nearest(plane.rows_at(places.reshape(-1, 2)).to_numpy(), 1, threads=1)
        distances = found.distances.reshape(_RESOLUTION, _RESOLUTION)
        if min(distances[[0, -1]].min(), distances[:, [0, -1]].min()) > radius:
            break
        reach *= 1.5
    outline: Any = contour_generator(places[..., 0], places[..., 1], distances).lines(radius)
    style: dict[str, Any] = {"colors": "black", "linewidths": 1, "linestyles": "--"}
    size = f"{np.degrees(radius):.3g}°" if plane.is_map else f"{radius:.3g}"
    ax.add_collection(LineCollection(outline, label=f"radius {size}", **style))

"""A search of the textbook kd-tree."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Rectangle

from vicinal.plot import _plane, _style
from vicinal.plot._plane import Points
from vicinal.textbook import KDTree, Node, Search

Box = tuple[Points, Points]
_MAX_NAMED_POINTS = 20
_BELOW: dict[str, Any] = {"xytext": (0, -15), "textcoords": "offset points", "ha": "center"}


def tree_search(tree: KDTree, query: Sequence[float], *, ax: Axes | None = None) -> Axes:
    """Draw a kd-tree's cuts, and a query's first descent, shrinking circle and skipped sides.

    Parameters
    ----------
    tree : vicinal.textbook.KDTree
        A tree of two-dimensional points.
    query : pair of float
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from vicinal import plot, textbook
    >>> tree = textbook.KDTree([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])
    >>> ax = plot.tree_search(tree, (2, 4.5))
    """
    if not isinstance(tree, KDTree) or len(tree.root.point) != 2:
        raise ValueError("tree_search needs a vicinal.textbook.KDTree of two-dimensional points.")
    search = tree.nearest(query)
    points, centre = np.array(tree.points), np.array(query, dtype=float)
    radii = [step.radius for step in search.steps if step.action == "improve"]
    low, high = _plane.bounds(np.vstack([points, centre - radii[0], centre + radii[0]]))
    cells = list(_cells(tree.root, (low, high)))

    ax = _style.axes_or_new(ax)
    cuts = [_cut(node, box) for node, box in cells if not node.is_leaf]
    ax.add_collection(LineCollection(cuts, colors="0.45", linewidths=1, label="cuts"))
    _shade_skipped(ax, search, centre, {node.row: box for node, box in cells})
    ax.plot(*np.transpose(search.path), color=_style.ORANGE, linewidth=2, label="first descent")
    _draw_circles(ax, centre, radii)
    _style.scatter(ax, points, len(points), color=_style.BLUE, zorder=2.5, label="points")
    ax.plot(*search.point, "D", color=_style.RED, markersize=5, zorder=3, label="nearest")
    if len(points) <= _MAX_NAMED_POINTS:
        for x, y in points:
            ax.annotate(f"({x:g}, {y:g})", (x, y), **_BELOW)
    ax.plot(*centre, "k+", zorder=4, label="query")  # a star would hide a small circle
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    return _style.label(ax, "x", "y")


def _halves(node: Node, box: Box) -> tuple[Box, Box]:
    """Return the parts of a node's box to the left and to the right of its cut."""
    low, high = box
    is_cut = np.arange(2) == node.axis
    return (low, np.where(is_cut, node.point, high)), (np.where(is_cut, node.point, low), high)


def _cut(node: Node, box: Box) -> Points:
    """Return the two ends of a node's cut."""
    (_, end), (start, _) = _halves(node, box)
    return np.array([start, end])


def _cells(node: Node, box: Box) -> Iterator[tuple[Node, Box]]:
    """Yield each node with the box that it divides."""
    yield node, box
    for child, half in zip((node.left, node.right), _halves(node, box), strict=True):
        if child is not None:
            yield from _cells(child, half)


def _shade_skipped(ax: Axes, search: Search, centre: Points, boxes: dict[int, Box]) -> None:
    skipped = [step.node for step in search.steps if step.action == "skip"]
    for index, node in enumerate(skipped):
        left, right = _halves(node, boxes[node.row])
        low, high = right if centre[node.axis] < node.point[node.axis] else left
        label = "skipped" if index == 0 else None
        ax.add_patch(Rectangle(tuple(low), *(high - low), color="0.9", zorder=0, label=label))


def _draw_circles(ax: Axes, centre: Points, radii: list[float]) -> None:
    for index, radius in enumerate(radii[:-1]):
        label = "earlier circles" if index == 0 else None
        ax.add_patch(Circle(tuple(centre), radius, fill=False, ec=_style.RED, ls=":", label=label))
    label = f"last circle, {radii[-1]:.3f}"
    ax.add_patch(Circle(tuple(centre), radii[-1], fill=False, ec=_style.RED, lw=1.5, label=label))

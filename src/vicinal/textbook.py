"""The kd-tree as the textbooks give it, for reading and for stepping through.

This is plain Python with one point at each node, and it explains each move that it makes.
For real work use `vicinal.KDTree`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import pvariance
from typing import Literal

__all__ = ["KDTree", "Node", "Search", "Step"]

Point = tuple[float, ...]
Action = Literal["descend", "reach", "improve", "keep", "cross", "skip"]


@dataclass(frozen=True)
class Node:
    """One point, and the cut through it that divides the points below.

    Attributes
    ----------
    point : tuple of float
    row : int
        The point's place in the input.
    axis : int
        The axis that is cut.
    left, right : Node or None
        The points on the low and on the high side. One on the cut may be in either.
    """

    point: Point
    row: int
    axis: int
    left: Node | None
    right: Node | None

    @property
    def is_leaf(self) -> bool:
        """Whether the node has no points below it."""
        return self.left is None and self.right is None

    @property
    def cut(self) -> str:
        """The cut as an equation, such as ``x=7``."""
        name = "xyz"[self.axis] if len(self.point) <= 3 else f"x{self.axis}"
        return f"{name}={self.point[self.axis]:g}"


@dataclass(frozen=True, repr=False)
class Step:
    """One move of a search, which prints as a sentence.

    Attributes
    ----------
    action : {"descend", "reach", "improve", "keep", "cross", "skip"}
        On the way down, pass a node or reach the end of a branch. On the way back, improve on
        the best point or keep it; then cross the node's cut or skip its far side.
    node : Node
        Where the move is made.
    radius : float
        The distance to the best point after the move; infinite until there is one.
    sentence : str
    """

    action: Action
    node: Node
    radius: float
    sentence: str

    def __repr__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class Search:
    """A query's answer and how it was found. It prints as its steps, one to a line.

    Attributes
    ----------
    point : tuple of float
        The nearest point; of several equally near, the first in the input.
    distance : float
        Its Euclidean distance from the query.
    path : list of tuple
        The points of the first descent, from the root.
    steps : list of Step
    """

    point: Point
    distance: float
    path: list[Point]
    steps: list[Step]

    def __str__(self) -> str:
        answer = f"The nearest point is {_show(self.point)}, at {self.distance:.3f}."
        return "\n".join([*map(str, self.steps), answer])


class KDTree:
    """A kd-tree cut on the axis of most variance, at the (upper) median.

    Parameters
    ----------
    points : iterable of sequences of float
        One or more points, all of one length.

    Attributes
    ----------
    root : Node
    points : list of tuple

    Examples
    --------
    >>> from vicinal.textbook import KDTree
    >>> tree = KDTree([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])
    >>> found = tree.nearest((2, 4.5))
    >>> found.point, found.distance
    ((2.0, 3.0), 1.5)
    """

    def __init__(self, points: Iterable[Iterable[float]]) -> None:
        self.points = [_as_point(point) for point in points]
        if len({len(point) for point in self.points}) != 1:
            raise ValueError("A tree needs one or more points, all of the same length.")
        self.root = self._build(list(range(len(self.points))))

    def _build(self, rows: list[int]) -> Node:
        columns = zip(*(self.points[row] for row in rows), strict=True)
        variances = [pvariance(column) for column in columns]
        axis = variances.index(max(variances))
        rows = sorted(rows, key=lambda row: self.points[row][axis])
        middle = len(rows) // 2
        below, median, above = rows[:middle], rows[middle], rows[middle + 1 :]
        left = self._build(below) if below else None
        right = self._build(above) if above else None
        return Node(self.points[median], median, axis, left, right)

    def nearest(self, query: Iterable[float]) -> Search:
        """Find the point nearest to a query.

        Parameters
        ----------
        query : sequence of float

        Returns
        -------
        Search
        """
        target = _as_point(query)
        if len(target) != len(self.root.point):
            raise ValueError(
                f"The query has {len(target)} coordinates, "
                f"but the points have {len(self.root.point)}."
            )
        best, radius = self.root, math.inf
        steps: list[Step] = []

        def note(action: Action, node: Node, sentence: str) -> None:
            steps.append(Step(action, node, radius, sentence))

        def visit(node: Node) -> None:
            nonlocal best, radius
            here = _show(node.point)
            offset = target[node.axis] - node.point[node.axis]
            sides = [("left", node.left), ("right", node.right)]
            (near_side, near), (far_side, far) = sides if offset <= 0 else reversed(sides)

            if near is None:
                note("reach", node, f"Reach {here}, the end of this branch.")
            else:
                note("descend", node, f"At {here}, go {near_side} of {node.cut}, with the query.")
                visit(near)

            distance = math.dist(target, node.point)
            measured = f"{'It is' if near is None else f'Back up to {here},'} {distance:.3f} away"
            if (distance, node.row) < (radius, best.row):
                best, radius = node, distance
                note("improve", node, f"{measured}: the best so far.")
            else:
                note("keep", node, f"{measured}: no better than {radius:.3f}.")

            if far is None:
                return
            # Whatever lies beyond the cut is at least as far away as the cut itself.
            reason = f"the {far_side} of {node.cut}: the cut is {abs(offset):.3f} away"
            if abs(offset) <= radius:
                note("cross", node, f"Cross to {reason}, within {radius:.3f}.")
                visit(far)
            else:
                note("skip", node, f"Skip {reason}, beyond {radius:.3f}.")

        visit(self.root)
        first_descent = [step.action for step in steps].index("reach") + 1
        path = [step.node.point for step in steps[:first_descent]]
        return Search(best.point, radius, path, steps)

    def __repr__(self) -> str:
        return "\n".join(_outline(self.root))


def _outline(node: Node) -> Iterator[str]:
    """Yield the lines that draw a node and all below it."""
    yield _show(node.point) + ("" if node.is_leaf else f" cuts {node.cut}")
    for side, child in (("left", node.left), ("right", node.right)):
        if child is not None:
            is_last = side == "right" or node.right is None
            branch, indent = ("└── ", "    ") if is_last else ("├── ", "│   ")
            first, *rest = _outline(child)
            yield f"{branch}{side}: {first}"
            yield from (indent + line for line in rest)


def _as_point(coordinates: Iterable[float]) -> Point:
    point = tuple(map(float, coordinates))
    # NaN fails the comparison too. Much larger coordinates would overflow the variance.
    if not point or not all(abs(value) < 1e150 for value in point):
        raise ValueError(
            f"A point needs one or more finite coordinates, below 1e150 in size; got {point}."
        )
    return point


def _show(point: Point) -> str:
    return f"({', '.join(f'{value:g}' for value in point)})"

"""Building a tree.

One thread takes a region from its rows to its packed leaves, while they are in its cache. Only the
few nodes above the regions, and numbering the wide nodes, are left to a single thread.
"""

from typing import NamedTuple

import numpy as np

from vicinal._metrics.norms import Norm
from vicinal._search.engines.tree import layout
from vicinal._search.engines.tree.bounds import Balls, Boxes
from vicinal._search.engines.tree.frame import MOST_BLURRED, Frame
from vicinal._search.engines.tree.layout import LEAF_ROWS, WIDE, Layout
from vicinal._search.kernels.partition import building
from vicinal._search.kernels.partition.boxes import fit_boxes, join_boxes
from vicinal._search.kernels.partition.nodes import Partition
from vicinal._search.threads import pieces, run

_PACKED_VALUES = 1 << 18  # for one task


class Tree(NamedTuple):
    layout: Layout
    bounds: Boxes | Balls
    depth: int
    partition: Partition


def build(
    points: np.ndarray, rows: np.ndarray, norm: Norm, balls: bool, leaf_size: int, threads: int
) -> Tree:
    # As in scikit-learn, a leaf may hold twice `leaf_size`. It must also fit in one vector.
    most, axes = min(2 * leaf_size + 2, LEAF_ROWS), points.shape[1]
    top, frame = building.split_top(points, rows, most, threads), Frame.about(points)
    values, order = _padded(points.size, np.float32), _padded(len(points), np.uint32)
    blurred = []

    def finish(span: slice) -> tuple:
        copy, part = building.grow_copy(points, top.order[span], rows, most)
        top.order[span].take(part.order, out=order[span], mode="clip")
        boxes = fit_boxes(copy, part, 1)
        layout.pack(copy, part, frame, values[span.start * axes :])
        blurred.append(frame.count_blurred(part.nodes, boxes, norm))
        shape = len(part.nodes), WIDE + 1
        costs, shares = np.empty(shape, np.float32), np.empty(shape, np.int8)
        layout.plan(part.nodes, costs, shares)
        return part, boxes, costs, shares

    subtrees = run(finish, building.spans_of(top), threads)
    part, boxes, costs, shares = building.graft(top._replace(order=order), subtrees, threads)
    join_boxes(part.nodes[: len(top.nodes)], boxes)
    layout.plan(part.nodes[: len(top.nodes)], costs, shares)
    if sum(blurred) > MOST_BLURRED:
        frame, values = Frame.exact(axes), _padded(points.size, np.float64)
        blocks = pieces(len(part.nodes), len(part.nodes) * _PACKED_VALUES // points.size)
        leaves = [part._replace(nodes=part.nodes[block]) for block in blocks]
        run(lambda some: layout.pack(points, some, frame, values), leaves, threads)

    children, members, depth = layout.collapse(part.nodes, shares)
    bounds = (
        Balls.around(points, part, members, norm, threads)
        if balls
        else Boxes.around(boxes, members, frame, threads)
    )
    return Tree(Layout(children, values, order.view(np.int32), frame), bounds, depth, part)


def _padded(size: int, dtype: type) -> np.ndarray:
    """An empty array, with zeros after it so that a whole vector can be read from anywhere."""
    array: np.ndarray = np.empty(size + LEAF_ROWS, dtype)
    array[size:] = 0
    return array

"""Bounding boxes, fitted to the rows of each node."""

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import fetch_row, greater, lesser
from vicinal._search.kernels.partition.nodes import FLAT, Partition
from vicinal._search.threads import pieces, run


def fit_boxes(points: np.ndarray, part: Partition, threads: int) -> np.ndarray:
    """The least and greatest value of each node's rows on each axis: (nodes, 2, axes)."""
    boxes = np.empty((len(part.nodes), 2, points.shape[1]), points.dtype)
    blocks = pieces(
        len(boxes),
        1 + len(boxes) * (1 << 22) // points.size,
        threads,
        1 + len(boxes) * (1 << 17) // points.size,
    )
    run(
        lambda some: _fit_leaves(points, part.order, part.nodes[some], boxes[some]), blocks, threads
    )
    join_boxes(part.nodes, boxes)
    return boxes


@kernel
def _fit_leaves(
    points: np.ndarray, order: np.ndarray, nodes: np.ndarray, boxes: np.ndarray
) -> None:
    for node in range(len(nodes)):
        start, stop, kind, _ = nodes[node]
        if kind < 0:
            low, high = boxes[node, 0], boxes[node, 1]
            for axis in range(len(low)):
                low[axis] = high[axis] = points[order[start], axis]
            # Two rows at a time. For one, LLVM would use masked stores, which are very slow.
            for i in range(start, start if kind == FLAT else stop, 2):
                fetch_row(points, order[uint64(lesser(i + 16, len(points) - 1))])
                fetch_row(points, order[uint64(lesser(i + 17, len(points) - 1))])
                one, other = (
                    points[order[uint64(i)]],
                    points[order[uint64(lesser(i + 1, stop - 1))]],
                )
                for axis in range(len(low)):
                    low[axis] = lesser(lesser(low[axis], one[axis]), other[axis])
                    high[axis] = greater(greater(high[axis], one[axis]), other[axis])


@kernel
def join_boxes(nodes: np.ndarray, boxes: np.ndarray) -> None:
    """Fit the boxes of the inner ones among these first nodes to their children's."""
    for node in range(len(nodes) - 1, -1, -1):
        _, _, kind, left = nodes[node]
        for axis in range(boxes.shape[2] if kind >= 0 else 0):
            boxes[node, 0, axis] = lesser(boxes[left, 0, axis], boxes[left + 1, 0, axis])
            boxes[node, 1, axis] = greater(boxes[left, 1, axis], boxes[left + 1, 1, axis])

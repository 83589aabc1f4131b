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
    run(lambda b: _fit_boxes(points, part, boxes, b.start, b.stop, True), blocks, threads)
    _fit_boxes(points, part, boxes, 0, len(boxes), False)
    return boxes


@kernel
def _fit_boxes(
    points: np.ndarray, part: Partition, boxes: np.ndarray, first: int, last: int, leaves: bool
) -> None:
    """Fit either the leaves' boxes to their rows, or the other nodes' to their children."""
    for step in range(last - first):
        node = first + step if leaves else last - 1 - step
        start, stop, kind, left = part.nodes[node]
        low, high = boxes[node, 0], boxes[node, 1]
        if leaves and kind < 0:
            for axis in range(len(low)):
                low[axis] = high[axis] = points[part.order[start], axis]
            for i in range(uint64(start), uint64(start if kind == FLAT else stop)):
                fetch_row(points, part.order[lesser(i + uint64(16), uint64(len(points) - 1))])
                row = points[part.order[i]]
                for axis in range(len(low)):
                    low[axis], high[axis] = (
                        lesser(low[axis], row[axis]),
                        greater(high[axis], row[axis]),
                    )
        elif not leaves and kind >= 0:
            for axis in range(len(low)):
                low[axis] = lesser(boxes[left, 0, axis], boxes[left + 1, 0, axis])
                high[axis] = greater(boxes[left, 1, axis], boxes[left + 1, 1, axis])

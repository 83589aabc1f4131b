"""A partition, as arrays."""

from typing import NamedTuple

import numpy as np

START, STOP, AXIS, LEFT = range(4)  # a node's fields; its right child follows its left
LEAF, FLAT = -1, -2  # in place of an axis


class Partition(NamedTuple):
    order: np.ndarray  # (rows,): row numbers, each node's in order[START:STOP]
    nodes: np.ndarray  # (nodes, 4): a child always comes after its parent
    cuts: np.ndarray  # (nodes,): the left child holds the values below this

    def depth(self) -> int:
        """The number of levels."""
        level, depth = np.zeros(1, np.intp), 0
        while len(level):
            left = self.nodes[level[self.nodes[level, AXIS] >= 0], LEFT]
            level, depth = np.concatenate([left, left + 1]), depth + 1
        return depth

    def leaves(self) -> np.ndarray:
        """The leaves, from left to right."""
        leaves = np.flatnonzero(self.nodes[:, AXIS] < 0)
        return leaves[np.argsort(self.nodes[leaves, START])]

"""How a tree lies in memory.

A node has up to WIDE children, so that one vector operation bounds them all. A leaf's points are
stored together, axis by axis, so that one vector operation measures LEAF_ROWS of them:

    values:  | x x x x  y y y y  z z z z | x x x  y y y  z z z | ... | padding |
    order:   | 7 9 31 40                 | 2 5 11              | ... | padding |

A leaf that starts at place s in `order` starts at s * axes in `values`. A vector may run past the
end of a column; those lanes are masked.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import int64, uint64
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import like, load, splat
from vicinal._metrics.norms import Lanes, Norm
from vicinal._search.engines.tree.frame import Frame
from vicinal._search.kernels.partition.nodes import AXIS, LEAF, LEFT, Partition
from vicinal._search.memory import aligned_empty

WIDE = 8
LEAF_ROWS = 64
LEAF_SECONDS = 1e-8  # for each axis, if the leaf has to come from memory

# What a node holds of each child. FIRST and SIZE are a leaf's start and size, with a negative size
# where it is flat; another node's number and 0; or -1 and 0 in an unused lane. START and STOP are
# the places in `order` of all the rows below the child.
FIRST, SIZE, START, STOP = range(FIELDS := 4)

_FRINGE = 12  # about how many rows wide the band is from which queries reach into a node


class Layout(NamedTuple):
    children: np.ndarray  # (nodes, FIELDS, WIDE)
    values: np.ndarray
    order: np.ndarray
    frame: Frame

    def leaf_totals(self, norm: Norm, point: np.ndarray, start: int, size: int) -> Lanes:
        """The total from a point to each of a leaf's, and rubbish in the lanes past its size."""
        totals, at = splat(like(point, 0), LEAF_ROWS), start * len(point)
        for value in point:
            totals, at = norm.fold(totals, load(self.values, at, LEAF_ROWS) - value), at + size
        return totals


def collapse(nodes: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The wide nodes' children; each child's node in the partition, or -1; and the depth."""
    members = np.empty((len(nodes) // 2 + 1, WIDE), np.int32)
    size, depth = _choose_members(nodes, shares, members)
    children = aligned_empty((size, FIELDS, WIDE), np.int32)
    _describe_children(nodes, members, children)
    return children, members[:size], depth


@kernel
def plan(nodes: np.ndarray, costs: np.ndarray, shares: np.ndarray) -> None:
    """Choose which binary nodes become wide ones, so that searches enter the fewest.

    `costs[node, n]` is the least cost of a subtree that may take n lanes of a wide node. Its left
    child then takes `shares[node, n]` of them, or 0 if the subtree is a wide node of its own.
    """
    for node in range(len(nodes) - 1, -1, -1):
        start, stop, kind, left = nodes[node]
        for lanes in range(WIDE, 0, -1):
            least, share = 0.0, 0
            if kind >= 0:
                # A node is entered by the queries inside it, and by those within a fringe.
                least = np.inf
                if lanes < WIDE:
                    least = costs[node, WIDE] + (np.sqrt(stop - start) + _FRINGE) ** 2
                for some in range(1, lanes):
                    cost = costs[left, some] + costs[left + 1, lanes - some]
                    least, share = (cost, some) if cost < least else (least, share)
            costs[node, lanes], shares[node, lanes] = least, share


@kernel
def _choose_members(nodes: np.ndarray, shares: np.ndarray, members: np.ndarray) -> tuple[int, int]:
    """Number the wide nodes breadth first, and return how many there are and the depth."""
    # Until its turn comes, a node's first lane holds its binary node.
    members[0, 0], wide, size, depth, level_end = 0, 0, 1, 0, 0
    while wide < size:
        if wide == level_end:
            depth, level_end = depth + 1, size
        top = members[wide, 0]
        for lane in range(WIDE):
            member, lanes, place = top, WIDE, lane
            while shares[member, lanes]:
                share = int64(shares[member, lanes])
                right = place >= share
                member = nodes[member, LEFT] + right
                lanes, place = (lanes - share, place - share) if right else (share, place)
            if not place and nodes[member, AXIS] >= 0:
                members[size, 0], size = member, size + 1
            members[wide, lane] = -1 if place else member
        wide += 1
    return size, depth


@kernel
def _describe_children(nodes: np.ndarray, members: np.ndarray, children: np.ndarray) -> None:
    number = 0
    for wide in range(len(children)):
        for lane in range(WIDE):
            start, stop, kind, _ = nodes[members[wide, lane]]
            first, size = start, (stop - start if kind == LEAF else start - stop)
            if members[wide, lane] < 0:
                first, size = -1, 0
            elif kind >= 0:
                number += 1
                first, size = number, 0
            children[wide, FIRST, lane], children[wide, SIZE, lane] = first, size
            children[wide, START, lane], children[wide, STOP, lane] = start, stop


@kernel
def pack(points: np.ndarray, part: Partition, frame: Frame, values: np.ndarray) -> None:
    """Store the points of the partition's leaves."""
    axes = uint64(points.shape[1])
    for node in range(len(part.nodes)):
        start, stop, kind, _ = part.nodes[node]
        if kind < 0:
            first, size = uint64(start), uint64(stop - start)
            for axis in range(axes):
                for i in range(size):
                    value = points[part.order[first + i], axis]
                    values[first * axes + axis * size + i] = frame.hold(value, axis)

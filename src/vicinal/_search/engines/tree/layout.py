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
from vicinal._search.engines.tree.frame import Frame
from vicinal._search.kernels.partition.nodes import LEAF, LEFT, Partition
from vicinal._search.threads import pieces, run

WIDE = 8
LEAF_ROWS = 64

_FRINGE = 12


class Layout(NamedTuple):
    # (nodes, 2, WIDE). A leaf is (start, size), with a negative size where it is flat; another
    # node is (number, 0); and an unused lane is (-1, 0).
    children: np.ndarray
    values: np.ndarray
    order: np.ndarray
    frame: Frame


def lay_out(
    points: np.ndarray, part: Partition, frame: Frame, threads: int
) -> tuple[Layout, np.ndarray, int]:
    """Lay out points that are in the partition's order.

    Also returns each child's node in the partition, or -1; and the depth.
    """
    n_nodes = len(part.nodes)
    shares = np.empty((n_nodes, WIDE + 1), np.int8)
    _plan(part.nodes, np.empty(shares.shape, np.float32), shares)
    members = np.empty((n_nodes // 2 + 1, WIDE), np.int32)
    children = np.empty((len(members), 2, WIDE), np.int32)
    size, depth = _collapse(part.nodes, shares, members, children)

    values: np.ndarray = np.empty(points.size + LEAF_ROWS, frame.dtype)
    values[points.size :] = 0
    blocks = pieces(n_nodes, 1 + n_nodes * (1 << 19) // points.size)
    run(lambda block: _pack(points, part.nodes[block], frame, values), blocks, threads)
    order = np.pad(part.order, (0, LEAF_ROWS)).view(np.int32)
    return Layout(children[:size].copy(), values, order, frame), members[:size], depth


@kernel
def _plan(nodes: np.ndarray, costs: np.ndarray, shares: np.ndarray) -> None:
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
def _collapse(
    nodes: np.ndarray, shares: np.ndarray, members: np.ndarray, children: np.ndarray
) -> tuple[int, int]:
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
            start, stop, kind, _ = nodes[member]
            if place:
                member, first, second = -1, -1, 0
            elif kind < 0:
                first, second = start, (stop - start if kind == LEAF else start - stop)
            else:
                first, second, members[size, 0] = size, 0, member
                size += 1
            members[wide, lane] = member
            children[wide, 0, lane], children[wide, 1, lane] = first, second
        wide += 1
    return size, depth


@kernel
def _pack(points: np.ndarray, nodes: np.ndarray, frame: Frame, values: np.ndarray) -> None:
    axes = uint64(points.shape[1])
    for node in range(len(nodes)):
        start, stop, kind, _ = nodes[node]
        if kind < 0:
            first, size = uint64(start), uint64(stop - start)
            for axis in range(axes):
                for i in range(size):
                    values[first * axes + axis * size + i] = frame.hold(
                        points[first + i, axis], axis
                    )

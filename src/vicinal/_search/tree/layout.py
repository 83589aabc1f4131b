"""How a tree lies in memory.

A node has up to WIDE children, so that one vector operation bounds them all. A leaf's points are
stored together, axis by axis, so that one vector operation measures LANES of them:

    values:  | x x x x  y y y y  z z z z | x x x  y y y  z z z | ... | padding |
    order:   | 7 9 31 40                 | 2 5 11              | ... | padding |

A leaf that starts at place s in `order` starts at s * axes in `values`. A vector may run past the
end of a column; those lanes are masked.
"""

from typing import NamedTuple

import numpy as np

from vicinal._jit import uint64
from vicinal._jit.compiler import kernel
from vicinal._search.partition.nodes import AXIS, LEAF, LEFT, Partition
from vicinal._search.threads import pieces, run
from vicinal._search.tree.frame import Frame

WIDE = 8
LANES = 64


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
    groups, counts = np.empty((n_nodes, WIDE), np.int32), np.empty(n_nodes, np.int32)
    members = np.empty((n_nodes // 2 + 1, WIDE), np.int32)
    children = np.empty((len(members), 2, WIDE), np.int32)
    size, depth = _collapse(part.nodes, groups, counts, members, children)

    values: np.ndarray = np.empty(points.size + LANES, frame.dtype)
    values[points.size :] = 0
    blocks = pieces(n_nodes, 1 + n_nodes * (1 << 19) // points.size)
    run(lambda block: _pack(points, part.nodes[block], frame, values), blocks, threads)
    order = np.pad(part.order, (0, LANES)).view(np.int32)
    return Layout(children[:size].copy(), values, order, frame), members[:size], depth


@kernel
def _collapse(
    nodes: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
    members: np.ndarray,
    children: np.ndarray,
) -> tuple[int, int]:
    """Gather binary nodes into wide ones, and return their number and the depth.

    This works from the leaves up, so that the many nodes at the bottom are the full ones. A node's
    group joins its children's groups; a child whose group does not fit stands for it instead.
    """
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, AXIS] < 0:
            groups[node, 0], counts[node] = node, 1
            continue
        left, size = nodes[node, LEFT], 0
        larger = left + (counts[left + 1] > counts[left])
        for child in range(left, left + 2):
            other = 2 * left + 1 - child
            if counts[child] + (counts[other] if child == larger else 1) > WIDE:
                groups[node, size] = child
                size += 1
            else:
                for i in range(counts[child]):
                    groups[node, size] = groups[child, i]
                    size += 1
        counts[node] = size

    # Number them breadth first. Until its turn comes, a node's first lane holds its binary node.
    members[0, 0], wide, size, depth, level_end = 0, 0, 1, 0, 0
    while wide < size:
        if wide == level_end:
            depth, level_end = depth + 1, size
        node = members[wide, 0]
        for lane in range(WIDE):
            member, first, second = -1, -1, 0
            if lane < counts[node]:
                member = groups[node, lane]
                start, stop, kind, _ = nodes[member]
                if kind < 0:
                    first, second = start, (stop - start if kind == LEAF else start - stop)
                else:
                    first, members[size, 0] = size, member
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

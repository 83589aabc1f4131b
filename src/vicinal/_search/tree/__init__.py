"""The kd-tree and the ball tree: one layout and one traversal, with boxes or balls as bounds.

- `layout`: a binary partition collapsed into nodes of eight children, over column-major leaves.
- `bounds`: the boxes and the balls.
- `traversal`: the search, and the engine that runs it.
"""

from vicinal._search.tree.traversal import TreeEngine

__all__ = ["TreeEngine"]

"""The kd-tree and the ball tree: one layout and one traversal, with boxes or balls as bounds.

- `layout`: a binary partition collapsed into nodes of eight children, over column-major leaves.
- `frame`: the precision that points are held in.
- `bounds`: the boxes and the balls.
- `candidates`: the rows that leaves let through, on their way to the result set.
- `traversal`: the search for the k nearest.
- `precise`: the search in float64, for the queries that float32 cannot serve.
- `ranges`: the search within a radius.
- `building`: from rows to a tree.
- `engine`: running searches on it.
"""

from vicinal._search.engines.tree.engine import TreeEngine

__all__ = ["TreeEngine"]

"""The binary partition that the trees and the quantised scan are built on.

Each node cuts the axis of most variance near its median, both judged from a small sample. Only
row numbers move, and they keep their order, so the rows of every leaf ascend. Equal rows always
stay together, and many of them end in one *flat* leaf, which a search treats as a single point.

- `nodes`: what a partition is.
- `splitting`: growing one subtree.
- `regions`: sending many points down the top of a partition.
- `building`: the two together, on several threads.
- `boxes`: each node's bounding box.
"""

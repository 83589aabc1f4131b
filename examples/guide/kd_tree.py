"""Draw kd_tree.png: a search that never crosses a cut, and one that must."""

import matplotlib.pyplot as plt

from vicinal import plot, textbook

tree = textbook.KDTree([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])

figure, axes = plt.subplots(1, 2, figsize=(12, 3.6), layout="constrained")
for query, ax in zip([(2.1, 3.1), (2, 4.5)], axes, strict=True):
    plot.tree_search(tree, query, ax=ax).set_title(f"Query {query}")
figure.savefig("kd_tree.png")

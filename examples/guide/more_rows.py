"""Draw more_rows.png: the distances that a scan and a tree measure as the rows grow."""

import matplotlib.pyplot as plt
import numpy as np

from vicinal import textbook

rng = np.random.default_rng(0)
rows, queries = rng.random((10_000, 3)), rng.random((200, 3))
sizes = [10, 100, 1000, 10_000]


def distances_per_query(n_rows):
    tree = textbook.KDTree(rows[:n_rows])
    steps = [step for query in queries for step in tree.nearest(query).steps]
    return sum(step.action in ("improve", "keep") for step in steps) / len(queries)


plt.style.use("tableau-colorblind10")
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.loglog(sizes, sizes, "o-", label="scan")
ax.loglog(sizes, [distances_per_query(n_rows) for n_rows in sizes], "s-", label="textbook kd-tree")
ax.set(xlabel="rows", ylabel="distances measured for each query")
ax.legend()
figure.savefig("more_rows.png")

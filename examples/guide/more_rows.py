"""Draw more_rows.png: what a scan and a tree cost as the rows grow, counted and timed."""

from functools import partial
from timeit import repeat

import matplotlib.pyplot as plt
import numpy as np

from vicinal import NearestNeighbors, textbook

rng = np.random.default_rng(0)
points, queries = rng.random((10**6, 3)), rng.random((2000, 3))


def distances_per_query(n_rows):
    tree = textbook.KDTree(points[:n_rows])
    steps = [step for query in queries[:200] for step in tree.nearest(query).steps]
    return sum(step.action in ("improve", "keep") for step in steps) / 200


def microseconds_per_query(n_rows, algorithm):
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm, n_jobs=1).fit(points[:n_rows])
    return 1e6 * min(repeat(partial(model.kneighbors, queries), number=1, repeat=3)) / len(queries)


plt.style.use("tableau-colorblind10")
figure, (counted, timed) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")

sizes = [10, 100, 1000, 10_000]
counted.loglog(sizes, sizes, "o-", label="scan")
counted.loglog(sizes, [distances_per_query(n) for n in sizes], "s-", label="textbook kd-tree")
counted.set(xlabel="rows", ylabel="distances for each query")
counted.legend()

sizes = [1000, 10_000, 100_000, 1_000_000]
for algorithm, style in [("brute", "o-"), ("kd_tree", "s-")]:
    times = [microseconds_per_query(n, algorithm) for n in sizes]
    timed.loglog(sizes, times, style, label=f'algorithm="{algorithm}"')
timed.set(xlabel="rows", ylabel="µs for each query")
timed.legend()
figure.savefig("more_rows.png")

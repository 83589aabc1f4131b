"""Draw more_columns.png: accuracy and pruning both decay as columns are added."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import PercentFormatter

from vicinal import KNeighborsClassifier, textbook

rng = np.random.default_rng(0)
rows, queries = rng.uniform(-1, 1, (2, 1000, 128))
widths = [2, 4, 8, 16, 32, 64, 128]


def label(points):
    """Only the first two columns matter."""
    return points[:, 0] * points[:, 1] > 0


def accuracy(width):
    model = KNeighborsClassifier().fit(rows[:, :width], label(rows))
    return model.score(queries[:, :width], label(queries))


def share_skipped(width):
    tree = textbook.KDTree(rows[:, :width])
    steps = [step for query in queries[:20, :width] for step in tree.nearest(query).steps]
    return 1 - sum(step.action in ("improve", "keep") for step in steps) / (20 * len(rows))


plt.style.use("tableau-colorblind10")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.plot(widths, [accuracy(width) for width in widths], "o-", label="k=5")
left.axhline(0.5, color="grey", linestyle=":", label="guessing")
left.set(xlabel="columns, of which two matter", ylabel="accuracy")
right.plot(widths, [share_skipped(width) for width in widths], "s-", label="textbook kd-tree")
right.set(xlabel="columns", ylabel="rows skipped")
for ax in (left, right):
    ax.set_xscale("log")
    ax.set_xticks(widths, map(str, widths))
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
figure.savefig("more_columns.png")

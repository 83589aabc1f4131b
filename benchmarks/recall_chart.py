"""Draw docs/images/recall.png, from the curves that the case features/approximate/batches saved.

Run it as ``python -m benchmarks.recall_chart``.
"""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks import large

TITLES = {
    "fashion": "Fashion-MNIST, 784 columns",
    "sift": "SIFT, 128 columns",
    "tokens": "Token embeddings, 384 columns",
}
COLOURS = {"faiss IVF": "#2a78b8", "faiss HNSW": "#3a9a5c", "ScaNN": "#8a62b0", "LoRANN": "0.45"}
OURS = "#c8500a"
LOWEST, EXACT = 0.85, 0.9995  # An exact search is drawn at the right edge.


def frontier(points: list[list[float]]) -> np.ndarray:
    """Keep the settings that no other beats in both recall and speed."""
    kept: list[list[float]] = []
    for recall, speed in sorted(points, reverse=True):
        if not kept or speed > kept[-1][1]:
            kept.append([min(recall, EXACT), speed])
    return np.array(kept).T


def draw(path: Path) -> None:
    picture = Figure(figsize=(11, 4), layout="constrained")
    for axes, name in zip(picture.subplots(1, 3), large.NAMES, strict=True):
        curves = json.loads((large.folder() / "indexes" / f"{name}-curves.json").read_text())
        axes.plot(*frontier(curves["vicinal"]), "o-", color=OURS, linewidth=2.5, label="vicinal")
        axes.plot(
            *frontier(curves["vicinal, exact"]),
            "*",
            ms=12,
            color=OURS,
            label="vicinal, exact",
            clip_on=False,
        )
        for label, colour in COLOURS.items():
            axes.plot(*frontier(curves[label]), ".-", color=colour, label=label)
        axes.set(xscale="logit", yscale="log", xlim=(LOWEST, EXACT), title=TITLES[name])
        axes.set_xticks([0.9, 0.95, 0.99, 0.998, EXACT], ["0.9", "0.95", "0.99", "0.998", "1"])
        axes.set_xticks([], minor=True)
        axes.set_xlabel("Recall of the 10 nearest")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    picture.axes[0].set_ylabel("Queries a second, on one thread")
    picture.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    picture.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path(__file__).parents[1] / "docs" / "images" / "recall.png")

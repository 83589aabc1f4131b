"""What the repository keeps of a run: every result, and the manual's short table and chart."""

import re
import statistics
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks import report
from benchmarks.harness import Pool
from benchmarks.report import Row

ROOT = Path(__file__).parents[1]
START, END = "<!-- benchmarks: table -->", "<!-- benchmarks: end -->"
NOTICE = "<!-- Written by `python -m benchmarks --publish`. Do not edit. -->"


def publish(rows: list[Row]) -> None:
    """Write benchmarks/results.md, the chart, and the marked table in docs/performance.md."""
    full = f"{NOTICE}\n\n# Benchmark results\n\n{report.markdown(rows)}"
    (ROOT / "benchmarks" / "results.md").write_text(full, "utf-8")
    chart(rows, ROOT / "docs" / "images" / "speed.png")
    page = ROOT / "docs" / "performance.md"
    table = f"{START}\n\n{report.summary(rows)}\n\n{END}"
    text, found = re.subn(f"{START}.*{END}", lambda _: table, page.read_text("utf-8"), flags=re.S)
    if not found:
        raise ValueError(f"{page} needs the lines {START} and {END}, to put the table between.")
    page.write_text(text, "utf-8")


def chart(rows: list[Row], path: Path) -> None:
    """Draw a dot for each pooled result, wins and losses alike, and each pool's geometric mean."""
    pools = {}
    for pool, columns in report.pooled(rows).items():
        # The first column has the fewest threads, and all of the CPU's features.
        pools[pool] = [result.value for result in columns[min(columns)]]
    picture = Figure(figsize=(9, 1.3 + 0.5 * len(pools)), layout="constrained")
    axes, rng = picture.subplots(), np.random.default_rng(0)
    for place, values in enumerate(pools.values()):
        mean, heights = statistics.geometric_mean(values), rng.uniform(-0.18, 0.18, len(values))
        dots = axes.scatter(values, place + heights, 18, "#2a78b8", alpha=0.55, linewidths=0)
        (bar,) = axes.plot([mean, mean], [place - 0.26, place + 0.26], "#c8500a", linewidth=2.5)
        label = axes.text(mean, place - 0.33, f"{mean:.3g}x", ha="center", weight="bold")
        label.set(color="#c8500a", bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(pools)), [f"{pool}\nagainst {Pool(pool).peer}" for pool in pools])
    axes.set(xscale="log", ylim=(len(pools) - 0.5, -0.7), xlabel="Times faster (1 is a tie)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.grid(axis="x", alpha=0.3)
    axes.legend([dots, bar], ["One case", "Geometric mean"], loc="lower right")
    picture.suptitle("How much faster vicinal is than other libraries")
    picture.savefig(path, dpi=110)

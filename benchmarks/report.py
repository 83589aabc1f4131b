"""Results as Markdown, and as the README's chart."""

import platform
import statistics
from collections import defaultdict
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.harness import Result
from benchmarks.workload import QUERY_POOL

LIBRARIES = (
    "vicinal numba numpy scikit-learn scikit-learn-intelex scipy pykdtree flannrust faiss-cpu"
)
METHOD = """\
Unless a row says otherwise, its figure is the fastest peer's time over vicinal's: higher is better.
Each time is the best of up to five interleaved rounds, and fewer where a round is slow. In the
batch cases, peers first run on a sample of the rows, and only those that could win go on to all of
them. "From 512 of 10,000" marks a slow peer that was timed on that many queries, and charged for
the rest at its marginal rate. A figure that misses its target is in bold. The times shown are
those at the highest thread count."""


class Row(NamedTuple):
    """A result, and where it came from."""

    case: str
    threads: int
    result: Result


def figure(result: Result) -> str:
    """Return the figure with its unit, in bold if it misses its target."""
    digits = 3 if result.unit else 4
    text = f"{float(f'{result.value:.{digits}g}'):,g}{result.unit}"
    return f"**{text}**" if result.missed else text


def target(result: Result) -> str:
    """Return the target, such as ``≥ 2x``."""
    limits = (("≥", result.at_least), ("≤", result.at_most))
    return ", ".join(f"{sign} {at:g}{result.unit}" for sign, at in limits if at is not None)


def summary(rows: list[Row]) -> list[Row]:
    """Return the geometric mean and the lowest of each pool, at each thread count."""
    pools = defaultdict(list)
    for _, threads, result in rows:
        if result.pool:
            pools[result.pool, threads].append(result)
    lines = []
    for (pool, threads), results in pools.items():
        mean = statistics.geometric_mean(result.value for result in results)
        lowest = min(results, key=lambda result: result.value)
        met = f"{sum(result.value >= 2 for result in results)} of {len(results)} reach 2x"
        goal = 5 if pool == QUERY_POOL else None
        for result in (
            Result(f"{pool}: geometric mean", mean, met, at_least=goal),
            Result(f"{pool}: lowest", lowest.value, lowest.label, at_least=2),
        ):
            lines.append(Row("summary", threads, result))
    return lines


def _thread_names(rows: list[Row]) -> dict[int, str]:
    return {n: f"{n} thread{'s' * (n > 1)}" for n in sorted({row.threads for row in rows})}


def _table(rows: list[Row]) -> str:
    columns = _thread_names(rows)
    by_label: dict[str, dict[int, Result]] = defaultdict(dict)
    for _, threads, result in rows:
        by_label[result.label][threads] = result
    lines = [["Work", *columns.values(), "Target", "Measured"]]
    lines.append(["---", *["--:"] * len(columns), "--:", "---"])
    for label, results in by_label.items():
        figures = [figure(results[n]) if n in results else "" for n in columns]
        goal = max(map(target, results.values()))
        lines.append([label, *figures, goal, results[max(results)].detail])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    """Return the CPU, and the version of each library that was timed."""
    installed = {found.name: found.version for found in distributions()}
    versions = [f"{name} {installed[name]}" for name in LIBRARIES.split() if name in installed]
    cpu = f"{platform.machine()} ({llvmlite.binding.get_host_cpu_name()})"
    return (
        f"{platform.system()} on {cpu}, Python {platform.python_version()}; {', '.join(versions)}"
    )


def markdown(rows: list[Row]) -> str:
    """Return a table for each topic, after the method and a summary."""
    topics = defaultdict(list)
    for row in summary(rows) + rows:
        topics[row.case.rsplit("/", 1)[0]].append(row)
    tables = [f"### {topic.capitalize()}\n\n{_table(group)}" for topic, group in topics.items()]
    return "\n\n".join([f"{machine()}.", METHOD, *tables]) + "\n"


def chart(rows: list[Row], path: Path) -> None:
    """Draw every batch query case, wins and losses, as a ratio to its fastest peer."""
    pooled = {row.result.label for row in rows if row.result.pool == QUERY_POOL}
    rows = [row for row in rows if row.result.label in pooled]
    rows.sort(key=lambda row: (row.threads, row.result.value))
    labels = list(dict.fromkeys(row.result.label for row in rows))
    picture = Figure(figsize=(9, 1.2 + 0.17 * len(labels)), layout="constrained")
    axes = picture.subplots()
    for (threads, name), marker in zip(_thread_names(rows).items(), "oxs^vD", strict=False):
        results = [row.result for row in rows if row.threads == threads]
        places = [labels.index(result.label) for result in results]
        axes.plot([result.value for result in results], places, marker, label=name, markersize=5)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(labels)), [label.rpartition(":")[0] for label in labels], fontsize=8)
    axes.set(xscale="log", ylim=(-1, len(labels)), xlabel="Times faster than the fastest peer")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    picture.suptitle("Exact batch queries: vicinal against the fastest other library for each case")
    picture.savefig(path, dpi=110)

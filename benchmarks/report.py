"""Results as Markdown."""

import platform
import statistics
from collections import defaultdict
from importlib.metadata import distributions
from typing import NamedTuple

import llvmlite.binding

from benchmarks.harness import Pool, Result

LIBRARIES = (
    "vicinal numba numpy scikit-learn scikit-learn-intelex scipy pykdtree flannrust faiss-cpu"
)
METHOD = """\
Unless a row says otherwise, its figure is the fastest peer's time over vicinal's: higher is better.
Each time is the best of a few interleaved rounds, and fewer where a round is slow. In the
batch cases, peers first run on a sample of the rows, and only those that could win go on to all of
them. "From 512 of 10,000" marks a slow peer that was timed on that many queries, and charged for
the rest at its marginal rate. A figure that misses its target is in bold. The times shown are
those of a row's first figure."""
SUMMARY = "Each figure is a geometric mean, with the lowest case in brackets."

Column = tuple[bool, int]  # whether under AVX2 alone, and the threads


class Row(NamedTuple):
    """A result, and where it came from."""

    case: str
    threads: int
    result: Result
    avx2: bool = False

    @property
    def column(self) -> Column:
        """The column of a table that this goes in."""
        return self.avx2, self.threads


def figure(result: Result) -> str:
    """Return the figure with its unit, in bold if it misses its target."""
    digits = 3 if result.unit else 4
    text = f"{float(f'{result.value:.{digits}g}'):,g}{result.unit}"
    return f"**{text}**" if result.missed else text


def target(result: Result) -> str:
    """Return the target, such as ``≥ 2x``."""
    limits = (("≥", result.at_least), ("≤", result.at_most))
    return ", ".join(f"{sign} {at:g}{result.unit}" for sign, at in limits if at is not None)


def pooled(rows: list[Row]) -> dict[str, dict[Column, list[Result]]]:
    """Return the results of each pool that has any, by column."""
    pools: dict[str, dict[Column, list[Result]]] = {pool: defaultdict(list) for pool in Pool}
    for row in rows:
        if row.result.pool:
            pools[row.result.pool][row.column].append(row.result)
    return {pool: columns for pool, columns in pools.items() if columns}


def summary(rows: list[Row]) -> str:
    """Return a table of each pool's geometric mean, with its lowest figure in brackets."""
    pools = pooled(rows)
    headings = _headings([row for row in rows if row.result.pool])
    lines = [["Work", "Against", "Cases", *headings.values()]]
    lines.append(["---", "---", *["--:"] * (len(headings) + 1)])
    for pool, columns in pools.items():
        cells = dict.fromkeys(headings, "")
        for column, results in columns.items():
            values = [result.value for result in results]
            cells[column] = f"{statistics.geometric_mean(values):.3g}x ({min(values):.3g}x)"
        lines.append([pool, Pool(pool).peer, str(len(columns[min(columns)])), *cells.values()])
    return _markdown_table(lines)


def _headings(rows: list[Row]) -> dict[Column, str]:
    columns = sorted({row.column for row in rows})
    return {(avx2, n): f"{n} thread{'s' * (n > 1)}{', AVX2' * avx2}" for avx2, n in columns}


def _markdown_table(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _table(rows: list[Row]) -> str:
    headings = _headings(rows)
    by_label: dict[str, dict[Column, Result]] = defaultdict(dict)
    for row in rows:
        by_label[row.result.label][row.column] = row.result
    lines = [["Work", *headings.values(), "Target", "Measured"]]
    lines.append(["---", *["--:"] * len(headings), "--:", "---"])
    for label, results in by_label.items():
        figures = [figure(results[column]) if column in results else "" for column in headings]
        goal = max(map(target, results.values()))
        lines.append([label, *figures, goal, results[min(results)].detail])
    return _markdown_table(lines)


def tables(rows: list[Row]) -> str:
    """Return a table for each group of cases."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.case.rsplit("/", 1)[0]].append(row)
    return "\n\n".join(f"## {name.capitalize()}\n\n{_table(g)}" for name, g in groups.items())


def machine() -> str:
    """Return the CPU, and the version of each library that was timed."""
    installed = {found.name: found.version for found in distributions()}
    versions = [f"{name} {installed[name]}" for name in LIBRARIES.split() if name in installed]
    cpu = f"{platform.machine()} ({llvmlite.binding.get_host_cpu_name()})"
    return (
        f"{platform.system()} on {cpu}, Python {platform.python_version()}; {', '.join(versions)}"
    )


def markdown(rows: list[Row]) -> str:
    """Return a table for each group, after the method and a summary."""
    pools = ["## Summary", SUMMARY, summary(rows)] if pooled(rows) else []
    return "\n\n".join([f"{machine()}.", METHOD, *pools, tables(rows)]) + "\n"

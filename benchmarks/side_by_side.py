"""The same cases on this checkout and on another, in two processes that take turns."""

import os
import pickle
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks.harness import Case, Result, Run, describe

TURNS = 2  # for each side; the first also loads the kernels
ALLOWED = 1.05

_cases: dict[str, Case] = {}


def _start(source: Path, choice: bytes, older_release: bool) -> None:
    """Set a worker up. The choice is unpickled only now, since that imports vicinal."""
    sys.path.insert(0, str(source))
    os.environ["PYTHONPATH"] = str(source)
    import vicinal

    if not Path(vicinal.__file__).is_relative_to(source):
        raise RuntimeError(f"vicinal came from {vicinal.__file__}, not from {source}")
    _cases.update((case.name, case) for case in pickle.loads(choice).cases(older_release))


def _seconds(name: str, run: Run) -> dict[str, float]:
    from benchmarks.running import measure

    results = [row.result for row in measure(_cases[name], run, quiet=True)]
    times = {r.label: r.value if r.unit == " s" else r.seconds for r in results}
    return {label: taken for label, taken in times.items() if taken is not None and taken > 0}


def _worker(checkout: Path, choice: object, older_release: bool) -> ProcessPoolExecutor:
    setup = (checkout / "src").resolve(), pickle.dumps(choice), older_release
    return ProcessPoolExecutor(1, get_context("spawn"), _start, setup)


def compare_checkouts(
    other: Path, choice: object, runs: list[tuple[Case, Run]]
) -> list[tuple[str, int, Result]]:
    """Return our time over the other checkout's: each group's geometric mean, then each result."""
    rows, groups = [], defaultdict(list)
    here = Path(__file__).parents[1]
    with _worker(other, choice, True) as theirs, _worker(here, choice, False) as ours:
        for case, run in runs:
            best: dict[str, dict[str, float]] = defaultdict(dict)
            try:
                for side, worker in [("other", theirs), ("this", ours)] * TURNS:
                    for label, taken in worker.submit(_seconds, case.name, run).result().items():
                        best[label][side] = min(taken, best[label].get(side, taken))
            except Exception as error:
                click.echo(f"{case.name}: not run on {side} checkout: {error!r}", err=True)
            for label, times in best.items():
                if len(times) == 2:
                    result = Result(label, times["this"] / times["other"], describe(times))
                    click.echo(f"  {run.threads}t {result.value:5.2f}x  {label}", err=True)
                    rows.append((case.name, run.threads, result))
                    groups[case.name.rsplit("/", 1)[0], run.threads].append(result.value)
    means = []
    for (group, threads), ratios in groups.items():
        detail = f"{len(ratios)} times, from {min(ratios):.2f}x to {max(ratios):.2f}x"
        mean = Result(group, statistics.geometric_mean(ratios), detail, at_most=ALLOWED)
        means.append(("geometric means", threads, mean))
    return means + rows

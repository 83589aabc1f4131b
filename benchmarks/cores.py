"""How much of fit + predict more cores cannot speed up, measured without needing them.

The job is cut up for 16 threads, but runs on one while each task is timed. Whatever falls outside
the tasks is serial. Dealing the tasks to 16 imagined workers then gives the most that they could
gain; real cores also share memory bandwidth and Python's lock.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from benchmarks import data, internals
from benchmarks.harness import Result, Run, case, duration, seconds
from benchmarks.shapes import NARROW, WIDE
from benchmarks.workload import Workload

WORKERS = 16


def dealt(tasks: list[float]) -> float:
    """Return the seconds until the last task ends, if each goes to the first free worker."""
    free_at = [0.0] * WORKERS
    for task in tasks:
        heapq.heapreplace(free_at, free_at[0] + task)
    return max(free_at)


def shares(label: str, workload: Workload, at_most: float | None) -> Iterator[Result]:
    """Yield the serial share of fit + predict, and the gain that it leaves room for."""
    workload.labels = np.arange(len(workload.rows)) % 10
    workload.check(workload.fit(1))
    trials = []
    for _ in range(4):
        with internals.timing_tasks() as steps:
            whole = seconds(lambda: workload.ask(workload.fit(WORKERS)))
        trials.append((whole, whole - sum(map(sum, steps)), sum(map(dealt, steps))))
    whole, serial, parallel = min(trials)
    share, detail = 100 * serial / whole, f"{duration(serial)} of {duration(whole)}"
    yield Result(f"Serial share of fit + predict, {label}", share, detail, "%", at_most=at_most)
    yield Result(f"Most that {WORKERS} cores could gain, {label}", whole / (serial + parallel))


@case(once=True)
def synthetic(run: Run) -> Iterator[Result]:
    yield from shares(NARROW.label, NARROW.workload(), 5)
    yield from shares(WIDE.label, WIDE.workload(), None)


@case(once=True)
def cities(run: Run) -> Iterator[Result]:
    yield from shares("cities", Workload(*data.real("cities", run)), 5)

"""All that the benchmarks know of vicinal's insides."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from vicinal._search import planner, threads


def use_kernels(compiled: bool) -> None:
    """Search as a process does once it has loaded its kernels, or as one with no compiler."""
    seconds = 3e-4 if compiled else float("inf")  # only the smallest jobs scan in NumPy
    if "compiling" in vars(planner):
        planner.compiling.LOAD_SECONDS = seconds
    else:  # 0.2.0, for a run beside that release
        planner.PATIENCE = seconds


def reread_thread_settings() -> None:
    """Make the default number of threads follow the environment as it is now."""
    # The first name is 0.2.0's, for a run beside that release.
    (vars(threads).get("_default_threads") or threads._threads_at_start).cache_clear()


@contextmanager
def timing_tasks() -> Iterator[list[list[float]]]:
    """Run each parallel step on one thread, and list the seconds that each of its tasks takes."""
    steps: list[list[float]] = []
    real, depth = threads.run, 0

    def run(function: Callable, tasks: Iterable, n_threads: int) -> list:
        nonlocal depth
        tasks = list(tasks)
        if depth or n_threads == 1 or len(tasks) < 2:
            return real(function, tasks, 1)
        results, depth = [], 1
        steps.append([])
        for task in tasks:
            start = time.perf_counter()
            results.append(function(task))
            steps[-1].append(time.perf_counter() - start)
        depth = 0
        return results

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("vicinal.") and vars(module).get("run") is real:
                patches.enter_context(mock.patch.object(module, "run", run))
        yield steps

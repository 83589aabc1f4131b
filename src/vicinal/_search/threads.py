"""How many threads to use, and the pool that runs them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from joblib import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# For each `run` that the current task is part of, the event that its failure sets.
_failures: ContextVar[tuple[threading.Event, ...]] = ContextVar("failures", default=())


@cache
def _cores() -> int:
    """The cores that affinity and cgroup quota allow."""
    return cpu_count()


@cache
def _default_threads() -> int:
    # OpenMP allows a list, with a count for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), _cores()) if asked.isdecimal() and int(asked) else _cores()


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None is all allowed, -1 every core, -2 all but one."""
    if n_jobs is None:
        return _default_threads()
    if n_jobs == 0:
        raise ValueError("n_jobs=0 means nothing: give a number of threads, or None for all.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(8, 2 * _cores()), thread_name_prefix="vicinal")


if hasattr(os, "register_at_fork"):
    for _forgotten in (_pool, _cores, _default_threads):
        os.register_at_fork(after_in_child=_forgotten.cache_clear)


def run(function: Callable[[Task], Result], tasks: Iterable[Task], threads: int) -> list[Result]:
    """`function` of each task, in order, on up to `threads` threads.

    The caller is one of the threads, so nested and concurrent calls cannot deadlock. An error or
    Ctrl-C stops the work as soon as the tasks in hand are done.
    """
    tasks = list(tasks)
    if threads == 1 or len(tasks) < 2:
        return [function(task) for task in tasks]
    results: dict[int, Result] = {}
    waiting, failed = enumerate(tasks), threading.Event()
    lock, failures = threading.Lock(), (*_failures.get(), failed)

    def work() -> None:
        outer = _failures.set(failures)
        try:
            while not failed.is_set():
                with lock:
                    entry = next(waiting, None)
                if entry is None:
                    return
                results[entry[0]] = function(entry[1])
        except BaseException:
            failed.set()
            raise
        finally:
            _failures.reset(outer)

    helpers = [_pool().submit(work) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        try:
            wait(started)
        finally:
            failed.set()  # in case Ctrl-C ended the wait
    for helper in started:
        helper.result()
    return [results[place] for place in range(len(tasks))]


def stopping() -> bool:
    """Whether the current task may as well return, because its `run` is going to raise."""
    return any(failed.is_set() for failed in _failures.get())


def pieces(count: int, largest: int, threads: int = 1, smallest: int = 1) -> list[slice]:
    """Cut range(count) into even slices: a multiple of `threads`, where they stay large enough."""
    number = -(-count // max(1, largest))
    number = max(number, min(-(-number // threads) * threads, count // max(1, smallest)))
    return [slice(count * i // number, count * (i + 1) // number) for i in range(number)]

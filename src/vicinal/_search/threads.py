"""How many threads to use, and the pool that runs them."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Generic, TypeVar

from threadpoolctl import LibController, ThreadpoolController

from vicinal._search.resources import core_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# For each `run` that the current task is part of, the event that is set when it fails or ends.
_endings: ContextVar[tuple[threading.Event, ...]] = ContextVar("endings", default=())


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None is all allowed, -1 every core, -2 all but one."""
    if n_jobs is None:
        return _allowed_threads()
    if n_jobs == 0:
        raise ValueError("n_jobs=0 means nothing: give a number of threads, or None for all.")
    return int(n_jobs) if n_jobs > 0 else max(1, core_count() + 1 + int(n_jobs))


def _allowed_threads() -> int:
    """Follow OpenMP's limit, as scikit-learn does, so that `threadpool_limits` applies."""
    threads = _threads_at_start()
    if threads == 1:
        return 1
    # `threadpool_limits` lowers every library's limit. A package that lowers only its own, as
    # PyTorch does, is not speaking for the process.
    highest = 0
    for library in _openmp_libraries("sklearn" in sys.modules):
        highest = max(highest, library.get_num_threads() or 0)
    return min(threads, highest or threads)


@cache
def _threads_at_start() -> int:
    # OpenMP allows a list, with a count for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(asked), core_count()) if asked.isdecimal() and int(asked) else core_count()


@cache
def _openmp_libraries(with_scikit_learn: bool) -> list[LibController]:
    """Finding them takes milliseconds, so it is done again only once scikit-learn adds its own."""
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def run(function: Callable[[Task], Result], tasks: Iterable[Task], threads: int) -> list[Result]:
    """`function` of each task, in order, on up to `threads` threads.

    The caller is one of the threads, so nested and concurrent calls cannot deadlock. An error or
    Ctrl-C stops the work as soon as the tasks in hand are done.
    """
    tasks = list(tasks)
    if threads == 1 or len(tasks) < 2:
        return [function(task) for task in tasks]
    job = _Job(function, tasks)
    try:
        _pool().submit(job.help, min(threads, len(tasks)) - 1)
        job.work()
        job.wait()
    finally:
        results, errors = job.end()
    if errors:
        raise errors.pop()
    return [results[place] for place in range(len(tasks))]


def stopping() -> bool:
    """Whether the current task may as well return, because its `run` is going to raise."""
    return any(ended.is_set() for ended in _endings.get())


class _Job(Generic[Task, Result]):
    """Tasks that the calling thread and the pool's threads take one at a time."""

    def __init__(self, function: Callable[[Task], Result], tasks: list[Task]) -> None:
        self._waiting = [(place, function, task) for place, task in enumerate(tasks)][::-1]
        self._results: dict[int, Result] = {}
        self._errors: list[BaseException] = []
        self._helpers, self._changed = 0, threading.Condition()
        self._endings = (*_endings.get(), threading.Event())

    def work(self) -> None:
        outer = _endings.set(self._endings)
        try:
            while entry := self._next():
                place, function, task = entry
                self._results[place] = function(task)
        finally:
            _endings.reset(outer)

    def help(self) -> None:
        """Work on one of the pool's threads, and keep any error for the caller."""
        with self._changed:
            self._helpers += 1
        try:
            self.work()
        except BaseException as error:
            self._stop()
            self._errors.append(error)
        with self._changed:
            self._helpers -= 1
            self._changed.notify()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._helpers)

    def end(self) -> tuple[dict[int, Result], list[BaseException]]:
        """Stop, and hand over the results and errors. The pool may hold the job a while longer."""
        self._stop()
        self.wait()
        outcome, self._results, self._errors = (self._results, self._errors), {}, []
        return outcome

    def _next(self) -> tuple[int, Callable[[Task], Result], Task] | None:
        with self._changed:
            return self._waiting.pop() if self._waiting else None

    def _stop(self) -> None:
        self._endings[-1].set()
        with self._changed:
            self._waiting.clear()


class _Pool:
    """Daemon threads, because a `ThreadPoolExecutor` refuses work once the main thread returns."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size, self._lock = 0, threading.Lock()

    def submit(self, work: Callable[[], None], copies: int) -> None:
        """Have up to `copies` threads call `work`, as each becomes free."""
        # Where the system refuses another thread, those that there are do the work.
        with self._lock, suppress(RuntimeError):
            while self._size < max(core_count(), min(copies, 2 * core_count() + 8)):
                threading.Thread(target=self._serve, name="vicinal", daemon=True).start()
                self._size += 1
        for _ in range(min(copies, self._size)):
            self._queue.put(work)

    def _serve(self) -> None:
        while True:
            self._queue.get()()


_pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    for _forgotten in (_pool, _threads_at_start):
        os.register_at_fork(after_in_child=_forgotten.cache_clear)


def pieces(count: int, largest: int, threads: int = 1, smallest: int = 1) -> list[slice]:
    """Cut range(count) into even slices: a multiple of `threads`, where they stay large enough."""
    number = -(-count // max(1, largest))
    number = max(number, min(-(-number // threads) * threads, count // max(1, smallest)))
    return [slice(count * i // number, count * (i + 1) // number) for i in range(number)]

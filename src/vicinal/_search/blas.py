"""Keeping BLAS to the thread that calls it.

Its own threads are more than `n_jobs` allowed. They also spin for a tenth of a second after each
product, on the cores that a search is about to need.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


class _Limit:
    """The limit belongs to the process, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.held = threading.Lock(), 0, ExitStack()


_limit = _Limit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    limit = _limit
    with limit.lock:
        if not limit.users:
            limit.held.enter_context(_libraries().limit(limits=1, user_api="blas"))
        limit.users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.users -= 1
            if not limit.users:
                limit.held.close()


def _lift() -> None:
    """The threads that held the limit are not in a forked child."""
    global _limit
    _limit.held.close()
    _limit = _Limit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lift)

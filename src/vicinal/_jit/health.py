"""Whether the compiler works, and keeping it in working order across a fork."""

import gc
import logging  # noqa: F401  Its fork hook takes a lock that Numba needs, so must run after ours.
import os
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class CompilerError(RuntimeError):
    """A kernel could not be compiled or loaded. The search must be done without kernels."""


class CompilerWarning(RuntimeWarning):
    """Numba cannot compile here, so searches are slower. Their answers are the same."""


_given_up = threading.Lock()  # taken once and never released, so that only one thread warns


def is_available() -> bool:
    """False once Numba is known not to work. Asking does not import it."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        give_up("NUMBA_DISABLE_JIT is set")
    return not has_given_up()


def has_given_up() -> bool:
    return _given_up.locked()


def give_up(reason: str) -> None:
    """Use no more kernels in this process, and warn of it once."""
    if _given_up.acquire(blocking=False):
        warnings.warn(
            "vicinal cannot compile its kernels, so large searches will be slower. Their answers "
            f"are the same. The cause: {textwrap.shorten(reason, 300)}",
            CompilerWarning,
            stacklevel=2,
        )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Numba makes so many objects that the collector would go through the process many times."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


# Held while kernels and their modules are being loaded.
loading = threading.RLock()
# A forked child has only the thread that forked, so a lock that another thread held would stay
# held for ever. A fork therefore waits for these, in this order. `internals` adds Numba's own.
FORK_LOCKS: list[AbstractContextManager] = [loading]
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = ExitStack()
    for lock in FORK_LOCKS:
        _forking.held.enter_context(lock)


def _after_fork() -> None:
    _forking.held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )

"""A child process that compiles kernels into the cache.

A thread would not do: Numba is written in Python, so it would take the GIL from the search. The
child runs at the lowest priority, and stores each kernel as soon as it is compiled. It never
outlives its parent, because it ends when its standard input closes, which the system sees to
however the parent ends.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

from vicinal._jit import cache

# It watches its parent before it imports anything slow. Children of several processes that have the
# same key take turns, so that only the first of them compiles.
_CHILD = """
import os, pickle, signal, sys, threading

signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:], lock_path, note_path, job = pickle.load(sys.stdin.buffer)
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
if os.name == "posix":
    import fcntl

    os.nice(19)
    lock = open(lock_path)
    fcntl.flock(lock, fcntl.LOCK_EX)
if not os.path.exists(note_path):
    from vicinal._jit.readiness import compile_now

    compile_now(*pickle.loads(job))
os._exit(0)
"""

_lock = threading.Lock()
_running: dict[Hashable, subprocess.Popen] = {}  # at most one
_tried: set[Hashable] = set()


def start(key: Hashable, exercise: Callable[[], object]) -> bool:
    """Start a child for `key` unless one is at work. Return False if `key` has been tried."""
    with _lock:
        if any(child.poll() is None for child in _running.values()):
            return key in _running or key not in _tried
        _stop_all()
        if key in _tried:
            return cache.note(key, "compiled").is_file()
        _tried.add(key)
        # In a frozen or embedded program, `sys.executable` is the program itself.
        if Path(sys.executable or "").name.lower().startswith("python"):
            with suppress(OSError):
                _spawn(key, exercise)
        return key in _running


def stop(key: Hashable) -> None:
    """End the child if it is working on `key`. The kernels that it has finished stay cached."""
    with _lock:
        if key in _running:
            _stop_all()


def _spawn(key: Hashable, exercise: Callable[[], object]) -> None:
    lock_path, note_path = cache.note(key, "lock"), cache.note(key, "compiled")
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock_path.touch()
    message = sys.path, str(lock_path), str(note_path), pickle.dumps((key, exercise))
    child = _running[key] = subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
    )
    pickle.dump(message, child.stdin)  # type: ignore[arg-type]


@atexit.register
def _stop_all() -> None:
    while _running:
        with _running.popitem()[1] as child:  # which closes its input and waits for it
            child.kill()


def _disown() -> None:
    """A forked process must not keep the child's input open, nor end it on exit."""
    global _lock
    _lock = threading.Lock()
    while _running:
        key, child = _running.popitem()
        _tried.discard(key)
        child.stdin.close()  # type: ignore[union-attr]
        child.returncode = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)

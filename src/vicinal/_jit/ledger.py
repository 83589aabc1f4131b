"""How long earlier runs spent searching without kernels, for each kind of search.

A script may end before its kernels are compiled in the background. With this record, a later run
can tell that waiting for the compiler will pay.
"""

import os
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from functools import cache

from vicinal._jit.cache import note

_WORTH_WRITING = 0.25  # seconds; shorter runs leave no record
_LONGEST_FILE = 1 << 16  # bytes; by then there are thousands of entries, and more change nothing

_unwritten: dict[Hashable, float] = defaultdict(float)


def record(key: Hashable, seconds: float) -> None:
    """Add to this run's time. It is written as it adds up, so even a killed run counts."""
    _unwritten[key] += seconds
    if _unwritten[key] >= _WORTH_WRITING:
        path, entry = note(key, "seconds"), f"{_this_run()} {_unwritten.pop(key, 0.0):.3f}\n"
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                if file.tell() < _LONGEST_FILE:
                    file.write(entry)


@cache
def earlier_runs(key: Hashable) -> tuple[float, ...]:
    """The seconds that each other run had recorded, when this one first asked."""
    totals: dict[str, float] = defaultdict(float)
    with suppress(OSError, ValueError):
        for line in note(key, "seconds").read_text().splitlines():
            run, seconds = line.split()
            totals[run] += float(seconds)
    return tuple(seconds for run, seconds in totals.items() if run != _this_run())


@cache
def _this_run() -> str:
    """A random name, since every run in a container may have the same process id."""
    return os.urandom(4).hex()

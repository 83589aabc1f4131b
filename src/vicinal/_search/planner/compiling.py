"""When to stop searching without kernels.

The engines with no compiler are about as fast as scikit-learn or faster, so waiting for kernels is
the only way for a program to be slower than with it. A search waits only where the rest of it will
repay that, or where the time spent without kernels has become so long that the wait hardly counts.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable

from vicinal._jit import ledger, readiness

LOAD_SECONDS = 0.5  # to import Numba and read cached kernels; the figures below are in this unit

_RELOADING = 0.2  # to read more kernels, once Numba is imported
_COMPILING = 16
_REPAID = 1.3  # times its wait, since the kernels take time too
_LOAD_HARDLY_COUNTS, _COMPILING_HARDLY_COUNTS = 4, 2  # times the wait, spent so far
_WORTH_A_CHILD = 0.5  # from here on, an idle core compiles in the background
# A program whose last run searched for this long, on up to two cores, will probably run again.
_RUNS_AGAIN = 4

# The seconds that this process has searched without kernels, for each kind of search.
_spent: dict[Hashable, float] = defaultdict(float)


def may_pay(kind: Hashable, ahead: float) -> bool:
    """A quick first test, which saves small jobs from working out which kernels they would need."""
    if float("inf") == LOAD_SECONDS:
        return False
    return "numba" in sys.modules or _spent[kind] + ahead >= _RELOADING * LOAD_SECONDS


def pays(key: Hashable, kind: Hashable, ahead: float) -> bool:
    """Whether to get the kernels for `key` now, with `ahead` seconds of a search still to do."""
    if (
        readiness.is_ready(key)
        or max(ledger.earlier_runs(_program(kind)), default=0) > _RUNS_AGAIN * LOAD_SECONDS
    ):
        return True
    wait, hardly_counts = _COMPILING * LOAD_SECONDS, _COMPILING_HARDLY_COUNTS
    if readiness.is_cached(key):
        wait = LOAD_SECONDS * (_RELOADING if "numba" in sys.modules else 1)
        hardly_counts = _LOAD_HARDLY_COUNTS
    return ahead >= _REPAID * wait or _spent[kind] + ahead >= hardly_counts * wait


def rare_kernel_pays(key: Hashable, seconds: float) -> bool:
    """Whether to get a kernel that few searches need, after `seconds` more of doing without it."""
    _spent[key] += seconds
    return readiness.is_ready(key) or _spent[key] >= LOAD_SECONDS or readiness.is_cached(key)


def prepare(
    key: Hashable, kind: Hashable, ahead: float, threads: int, exercise: Callable[[], Callable]
) -> None:
    """Compile in the background, if there is a core to spare and the searches are long enough."""
    is_long = _spent[kind] + ahead >= _WORTH_A_CHILD * LOAD_SECONDS
    if threads > 1 and is_long and not readiness.is_cached(key):
        readiness.compile_in_background(key, exercise())


def record(kind: Hashable, seconds: float, threads: int) -> None:
    """Note time that was spent searching without kernels."""
    _spent[kind] += seconds
    ledger.record(_program(kind), seconds * min(threads, 2))


def _program(kind: Hashable) -> Hashable:
    """A kind of search in this script, module or command. Only a hash of it is stored."""
    return kind, *sys.orig_argv[1:3]

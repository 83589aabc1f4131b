"""Whether a kind of search has its kernels yet, and ways to get them.

A *key* names a kind of search. It is any hashable value whose `repr` is the same in every process.
Its *exercise* is a function that runs a tiny search of that kind, and so compiles every kernel that
it needs or reads it from the cache.
"""

import importlib
from collections.abc import Callable, Hashable

from vicinal._jit import background, cache, health

Exercise = Callable[[], object]

_ready: set[Hashable] = set()


def is_ready(key: Hashable) -> bool:
    """Whether this process has loaded the kernels, and may use them."""
    return key in _ready and not health.has_given_up()


def any_ready() -> bool:
    """Whether this process has loaded the kernels of any kind of search."""
    return bool(_ready) and not health.has_given_up()


def is_cached(key: Hashable) -> bool:
    """Whether some process has left the kernels in the cache, so that `compile_now` is quick.

    This only looks for a note in the cache. If the note is wrong, `compile_now` takes longer.
    """
    return cache.note(key, "compiled").is_file()


def compile_now(key: Hashable, exercise: Exercise) -> bool:
    """Compile or load the kernels, and say whether they can be used. If not, warn once."""
    with health.loading:
        if key not in _ready and health.is_available():
            background.stop(key)
            try:
                with health.collector_paused():
                    importlib.import_module("vicinal._jit.vector")
            except Exception as error:  # a changed or broken Numba can raise anything
                health.give_up(f"{type(error).__name__}: {error}")
                return False
            try:
                exercise()
            except health.CompilerError as error:
                health.give_up(str(error))
                return False
            _ready.add(key)
            if not is_cached(key):
                cache.write(cache.note(key, "compiled"), b"")
    return is_ready(key)


def compile_in_background(key: Hashable, exercise: Exercise) -> bool:
    """Have an idle core fill the cache, and say whether `is_cached(key)` should become true.

    One kind is compiled at a time, so call this again at each search until the key is cached. The
    answer is False where the cache cannot be written or no Python can be started. Another process
    receives `key` and `exercise` as pickles.
    """
    return health.is_available() and (is_cached(key) or background.start(key, exercise))

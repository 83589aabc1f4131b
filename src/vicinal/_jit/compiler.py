"""The decorators that turn plain functions into kernels.

Kernels release the GIL and run on ordinary threads, because Numba's own thread pools abort under
concurrent callers or after a fork. They allocate nothing, so they need no reference counts.

A function passed to a kernel would defeat the cache, but a NamedTuple does not. So kernels take
their metric, tree and result set as NamedTuples, and call those tuples' methods.
Numba tells such classes apart by their name and fields alone, so no two may share both.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from vicinal._jit import Function, jittable
from vicinal._jit.internals import Kernel


def kernel(function: Callable) -> Any:
    """Compile `function` on its first call with each set of types, and cache the result.

    A call raises `CompilerError` where that cannot be done.
    """
    return Kernel(function)


def bound(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel's call on these arguments, without the microseconds that typing them takes."""
    return partial(compiled.compile(tuple(map(numba.typeof, arguments))), *arguments)


def subroutine(function: Function) -> Function:
    """Like `jittable`, for a function too large or too rarely run to inline."""
    function.inline = False  # type: ignore[attr-defined]
    return jittable(function)

"""All compile policy.

Kernels release the GIL and run on ordinary threads, because Numba's own thread pools abort under
concurrent callers or after a fork. They allocate nothing, so they need no reference counts.

A function passed to a kernel would defeat the cache, but a NamedTuple does not. So kernels take
their metric, tree and collector as NamedTuples, and call those tuples' methods.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import config, njit, types
from numba.extending import overload, overload_method

from vicinal._jit import JITTABLE, Function
from vicinal._jit.cache import KernelCache

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}


def kernel(function: Callable) -> Any:
    """Compile `function` on its first call with each set of types, and cache the result."""
    if config.DISABLE_JIT:
        raise RuntimeError("vicinal's kernels need Numba's compiler: unset NUMBA_DISABLE_JIT.")
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function, _prepare)
    return dispatcher


def subroutine(function: Function) -> Function:
    """Let kernels call a function that is too large or too rarely run to inline."""
    overload(function, jit_options=_OPTIONS, strict=False)(lambda *args: function)
    return function


def _prepare(argument_types: Any) -> None:
    """Tell Numba of the functions and methods that a kernel with these arguments may call."""
    while JITTABLE:
        _expose_function(JITTABLE.pop())
    for kind in argument_types:
        if isinstance(kind, types.BaseNamedTuple):
            for name, member in vars(kind.instance_class).items():
                if inspect.isfunction(member) and member.__module__ != "collections":
                    _expose_method(name)
        if isinstance(kind, types.BaseTuple):
            _prepare(kind)


def _expose_function(function: Callable) -> None:
    overload(function, jit_options=_INLINED, strict=False)(lambda *args: function)


@cache
def _expose_method(name: str) -> None:
    @overload_method(types.BaseNamedTuple, name, jit_options=_INLINED, strict=False)
    def find(self: Any, *args: Any) -> Callable | None:
        return getattr(self.instance_class, name, None)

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
from numba.core.typing import templates
from numba.extending import lower_builtin, overload

from vicinal._jit import JITTABLE, Function
from vicinal._jit.cache import KernelCache

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable) -> Any:
    """Compile `function` on its first call with each set of types, and cache the result."""
    if config.DISABLE_JIT:
        raise RuntimeError("vicinal's kernels need Numba's compiler: unset NUMBA_DISABLE_JIT.")
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function, _prepare)
    return dispatcher


def subroutine(function: Function) -> Function:
    """Let kernels call a function that is too large or too rarely run to inline."""
    _expose(function, inline=False)
    return function


def _prepare(argument_types: Any) -> None:
    """Tell Numba of the functions and methods that a kernel with these arguments may call."""
    for function in JITTABLE:
        _expose(function)
    for kind in argument_types:
        if isinstance(kind, types.BaseNamedTuple):
            for name, member in vars(kind.instance_class).items():
                if inspect.isfunction(member) and not name.startswith("_"):
                    _expose(member)
                    _expose_method(name)
        if isinstance(kind, types.BaseTuple):
            _prepare(kind)


@cache
def _expose(function: Callable, inline: bool = True) -> None:
    options = {**_OPTIONS, "forceinline": inline}
    overload(function, jit_options=options, strict=False)(lambda *args: function)


@cache
def _expose_method(name: str) -> None:
    """Make `tuple.name(...)` a call of the function of that name in the tuple's class."""

    def function_type(typing: Any, owner: Any) -> Any:
        return typing.resolve_value_type(getattr(owner.instance_class, name))

    class Call(templates.AbstractTemplate):
        key = types.BaseNamedTuple, name

        def generic(self, args: tuple, keywords: dict) -> Any:
            args = self.this, *map(types.unliteral, args)
            found = function_type(self.context, self.this).get_call_type(self.context, args, {})
            return found.as_method()

    @templates.infer_getattr
    class Attribute(templates.AttributeTemplate):
        key = types.BaseNamedTuple

        def generic_resolve(self, owner: Any, attribute: str) -> Any:
            if attribute == name and inspect.isfunction(getattr(owner.instance_class, name, None)):
                return types.BoundFunction(Call, owner)
            return None

    @lower_builtin(Call.key, types.BaseNamedTuple, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typing = context.typing_context
        kind = function_type(typing, signature.args[0])
        compiled = context.get_function(kind, kind.get_call_type(typing, signature.args, {}))
        context.add_linking_libs(getattr(compiled, "libs", ()))
        return compiled(builder, args)

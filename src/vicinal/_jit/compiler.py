"""How functions become kernels, and how kernels call functions.

Kernels release the GIL and run on ordinary threads, because Numba's own thread pools abort under
concurrent callers or after a fork. They allocate nothing, so they need no reference counts.

A function passed to a kernel would defeat the cache, but a NamedTuple does not. So kernels take
their metric, tree and collector as NamedTuples, and call those tuples' methods.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import config, njit, types
from numba.core.compiler import Flags
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from vicinal._jit import JITTABLE, Function
from vicinal._jit.cache import KernelCache
from vicinal._jit.pipeline import KernelCompiler, PartCompiler
from vicinal._jit.reference import Reference

_subroutines: set[Callable] = set()


def kernel(function: Callable) -> Any:
    """Compile `function` on its first call with each set of types, and cache the result."""
    if config.DISABLE_JIT:
        raise RuntimeError("vicinal's kernels need Numba's compiler: unset NUMBA_DISABLE_JIT.")
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    dispatcher = njit(pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = KernelCache(function, _prepare)
    return dispatcher


def bound(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel's call on these arguments, without the microseconds that typing them takes."""
    return partial(compiled.compile(tuple(map(compiled.typeof_pyval, arguments))), *arguments)


def subroutine(function: Function) -> Function:
    """Like `jittable`, for a function too large or too rarely run to inline."""
    _subroutines.add(function)
    JITTABLE.append(function)
    return function


@cache
def _compile_part(function: Callable, argument_types: tuple) -> Any:
    flags = Flags()
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, function not in _subroutines
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return PartCompiler(*contexts, None, argument_types, None, flags, {}).compile_extra(function)


def _signature(function: Callable, argument_types: tuple) -> Any:
    return _compile_part(function, tuple(map(types.unliteral, argument_types))).signature


def _call(function: Callable, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    part = _compile_part(function, signature.args)
    context.add_linking_libs([part.library])
    return context.call_internal(builder, part.fndesc, signature, args)


def _prepare() -> None:
    for function in JITTABLE:
        _expose(function)


@cache
def _expose(function: Callable) -> None:
    templates.infer_global(function, types.Function(_template(function)))


@cache
def _template(function: Callable) -> type:
    """Tell Numba how to call a function, or a method of the tuple that it names `this`."""

    class Call(templates.AbstractTemplate):
        key, this = function, None

        def generic(self, args: tuple, keywords: dict) -> Any:
            if self.this is None:
                return _signature(function, args)
            whole = _signature(function, (self.this, *args))
            return templates.signature(whole.return_type, *whole.args[1:], recvr=self.this)

    lower_builtin(function, types.VarArg(types.Any))(lambda *lowering: _call(function, *lowering))
    return Call


@templates.infer_getattr
class _Member(templates.AttributeTemplate):
    key = Reference

    def generic_resolve(self, owner: Reference, name: str) -> Any:
        if name in owner.target.fields:
            return owner.field(name)
        return types.BoundFunction(_template(getattr(owner.target.instance_class, name)), owner)

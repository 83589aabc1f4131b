"""All compile policy.

Kernels release the GIL and run on ordinary threads, because Numba's own thread pools abort under
concurrent callers or after a fork. They allocate nothing, so they need no reference counts.

A function passed to a kernel would defeat the cache, but a NamedTuple does not. So kernels take
their metric, tree and collector as NamedTuples, and call those tuples' methods.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import config, njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from vicinal._jit import JITTABLE, Function
from vicinal._jit.cache import KernelCache

_subroutines: set[Callable] = set()


def kernel(function: Callable) -> Any:
    """Compile `function` on its first call with each set of types, and cache the result."""
    if config.DISABLE_JIT:
        raise RuntimeError("vicinal's kernels need Numba's compiler: unset NUMBA_DISABLE_JIT.")
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    dispatcher = njit(no_rewrites=True, **options)(function)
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


class _LinkOnly(JITCodeLibrary):
    """Code that only ever runs linked into a kernel.

    Numba would optimise it and make machine code of it, and again at each level of calls above
    it. Leaving both to the kernel halves the time spent in LLVM.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _compile_part(function: Callable, argument_types: tuple) -> Any:
    flags = Flags()
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, function not in _subroutines
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _LinkOnly(target.codegen(), function.__qualname__)
    return compile_extra(typing, target, function, argument_types, None, flags, {}, library)


def _signature(function: Callable, argument_types: tuple) -> Any:
    return _compile_part(function, tuple(map(types.unliteral, argument_types))).signature


def _call(function: Callable, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    part = _compile_part(function, signature.args)
    context.add_linking_libs([part.library])
    return context.call_internal(builder, part.fndesc, signature, args)


def _prepare(argument_types: Any) -> None:
    """Tell Numba of the functions and methods that a kernel with these arguments may call."""
    for function in JITTABLE:
        _expose_function(function)
    for kind in argument_types:
        if isinstance(kind, types.BaseNamedTuple):
            for name, member in vars(kind.instance_class).items():
                if inspect.isfunction(member) and not name.startswith("_"):
                    _expose_method(name)
        if isinstance(kind, types.BaseTuple):
            _prepare(kind)


@cache
def _expose_function(function: Callable) -> None:
    @templates.infer_global(function)
    class Call(templates.AbstractTemplate):
        def generic(self, args: tuple, keywords: dict) -> Any:
            return _signature(function, args)

    lower_builtin(function, types.VarArg(types.Any))(lambda *lowering: _call(function, *lowering))


@cache
def _expose_method(name: str) -> None:
    """Make `tuple.name(...)` a call of the function of that name in the tuple's class."""

    class Call(templates.AbstractTemplate):
        key = types.BaseNamedTuple, name

        def generic(self, args: tuple, keywords: dict) -> Any:
            method = getattr(self.this.instance_class, name)
            whole = _signature(method, (self.this, *args))
            return templates.signature(whole.return_type, *whole.args[1:], recvr=self.this)

    @templates.infer_getattr
    class Attribute(templates.AttributeTemplate):
        key = types.BaseNamedTuple

        def generic_resolve(self, owner: Any, attribute: str) -> Any:
            if attribute == name and inspect.isfunction(getattr(owner.instance_class, name, None)):
                return types.BoundFunction(Call, owner)
            return None

    @lower_builtin(Call.key, types.BaseNamedTuple, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        method = getattr(signature.args[0].instance_class, name)
        return _call(method, context, builder, signature, args)

"""Every use of Numba's private names.

With Numba's public decorators alone, a search takes several times as long to compile, and its
cache can go stale. Each section below says what it gains. A release of Numba may break any of
them, so this module compiles and runs a small kernel when it is loaded. If that or any later kernel
fails, searches go on without kernels.
"""

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba import config, types
from numba.core import cgutils, codegen, serialize, typed_passes, untyped_passes
from numba.core.compiler import CompilerBase, CompileResult, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing import templates
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from vicinal._jit import JITTABLE, health
from vicinal._jit import cache as disk
from vicinal._jit.fingerprint import UnknownValue, fingerprint

__all__ = ["COMPILER_CODE", "FEATURES", "Kernel", "assembly_for", "cgutils"]

health.FORK_LOCKS.append(global_compiler_lock)

_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(_features.split(","))

# The modules that teach Numba new types and operators. Kernels depend on them without naming them.
COMPILER_CODE = [inspect.currentframe().f_code]  # type: ignore[union-attr]


def assembly_for(source: str) -> str:
    """What LLVM makes of some IR, for the CPU that kernels are compiled for."""
    return cpu_target.target_context.codegen()._tm.emit_assembly(llvm.parse_assembly(source))


# NamedTuples are held by their address. Numba would copy every field of every array in a tuple at
# each mention of it, and pass each as an argument of its own. Removing those copies again would be
# much of the cost of compiling.


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"&{target}")

    @property
    def key(self) -> Any:
        """Two classes may have the same name and fields, and different methods."""
        return self.target

    def field(self, name: str) -> Any:
        """The type of a field."""
        return _by_reference(self.target[self.target.fields.index(name)])


def _by_reference(kind: Any) -> Any:
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        whole = manager.lookup(kind.target).get_value_type()
        super().__init__(manager, kind, whole.as_pointer())
        self._size = cpu_target.target_context.get_abi_sizeof(whole)

    def from_argument(self, builder: Any, value: Any) -> Any:
        if "alwaysinline" not in builder.function.attributes:
            # No store changes a field, so each may be read ahead of the loops that use it.
            value.add_attribute("noalias")
            value.attributes.dereferenceable = self._size
        return value


@unbox(Reference)
def _unbox(kind: Reference, python_object: Any, unboxer: Any) -> NativeValue:
    whole = unboxer.unbox(kind.target, python_object)
    address = cgutils.alloca_once_value(unboxer.builder, whole.value)
    return NativeValue(address, whole.is_error, whole.cleanup)


@lower_getattr_generic(Reference)
def _get_field(context: Any, builder: Any, kind: Reference, value: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, value, 0, kind.target.fields.index(name))
    return address if isinstance(kind.field(name), Reference) else builder.load(address)


@templates.infer_getattr
class _Member(templates.AttributeTemplate):
    key = Reference

    def generic_resolve(self, owner: Reference, name: str) -> Any:
        if name in owner.target.fields:
            return owner.field(name)
        return types.BoundFunction(_template(getattr(owner.target.instance_class, name)), owner)


# A function that kernels call is only lowered, and is optimised as part of each kernel. Numba would
# also optimise it on its own and make machine code for it, at every level of calls.

_PASSES = [
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
]


class _CalleeCode(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(CompilerBase):
    """Numba's own passes, less those that no kernel needs."""

    code: type = _CalleeCode

    def define_pipelines(self) -> list[PassManager]:
        self.state.library = self.code(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        manager = PassManager("vicinal")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


@cache
def _compile_callee(function: Callable, argument_types: tuple) -> Any:
    flags = Flags()
    flags.error_model, flags.nrt = "numpy", False
    flags.forceinline = getattr(function, "inline", True)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return _CalleeCompiler(*contexts, None, argument_types, None, flags, {}).compile_extra(function)


def _signature(function: Callable, argument_types: tuple) -> Any:
    return _compile_callee(function, tuple(map(types.unliteral, argument_types))).signature


def _call(function: Callable, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    callee = _compile_callee(function, signature.args)
    context.add_linking_libs([callee.library])
    return context.call_internal(builder, callee.fndesc, signature, args)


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


@cache
def _expose(function: Callable) -> None:
    templates.infer_global(function, types.Function(_template(function)))


# A kernel is optimised once, where Numba would take three turns so as to prune reference counts.
# It is stored as machine code alone, where Numba would also store its bitcode and parse it again.


class _KernelCode(codegen.JITCodeLibrary):
    _optimize_functions = _CalleeCode._optimize_functions

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if not function.name.startswith("_ZN7cpython"):  # all but the entry from Python
                function.linkage = "internal"
        passes = llvm.create_pass_builder(self._codegen._tm, llvm.PipelineTuningOptions(3))
        passes.getModulePassManager().run(self._final_module, passes)

    def _get_module_for_linking(self) -> Any:
        """No code is linked to a kernel, so a stored one needs only the name of its entry."""
        names = (f.name for f in self.get_defined_functions() if f.linkage.name == "external")
        return llvm.parse_assembly("".join(f'define void @"{n}"() {{ret void}}\n' for n in names))


class _KernelCompiler(_CalleeCompiler):
    code = _KernelCode

    def __init__(self, *settings: Any) -> None:
        for callee in JITTABLE:
            _expose(callee)
        super().__init__(*settings)

    def define_pipelines(self) -> list[PassManager]:
        # Kernels from several processes are loaded side by side, so their symbols must not clash.
        self.state.func_id.func_qualname += _symbol_suffix.get()
        return super().define_pipelines()

    def compile_extra(self, function: Callable) -> Any:
        given = self.state.args
        self.state.args = tuple(map(_by_reference, given))
        result = super().compile_extra(function)
        return result._replace(signature=result.signature.replace(args=given))


_symbol_suffix = ContextVar("symbol_suffix", default="")


class _KernelCache:
    """The files of one kernel, each named for all that it was compiled from."""

    def __init__(self, function: Callable) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        path = self._path(signature, context)
        if content := path and disk.read(path):
            return CompileResult._rebuild(context, *pickle.loads(content))
        _symbol_suffix.set(path.name.rpartition("-")[2] if path else "")
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        path = self._path(signature, result.target_context)
        if path and not result.library.has_dynamic_globals:  # those are addresses in this process
            stored = result._replace(type_annotation="")._reduce()
            disk.write(path, serialize.dumps(stored))

    def _path(self, signature: Any, context: Any) -> Path | None:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        target = context.codegen().magic_tuple(), config.BOUNDSCHECK
        roots = self._function, *_classes(signature), *COMPILER_CODE
        try:
            digest = fingerprint([repr((versions, target, signature)), *roots])
        except UnknownValue:
            return None
        return disk.folder() / "kernels" / f"{self._function.__name__}-{digest[:32]}"


def _classes(kinds: Any) -> Iterator[type]:
    """The NamedTuple classes among some types, at any depth. Kernels call their methods."""
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, types.BaseTuple):
            yield from _classes(kind)


class Kernel(CPUDispatcher):
    """A function that is compiled, or read from the cache, when first called with some types."""

    def __init__(self, function: Callable) -> None:
        options = {"nopython": True, "nogil": True, "error_model": "numpy"}
        options |= {"_nrt": False, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_KernelCompiler)
        self._cache = _KernelCache(function)

    @property
    def _numba_type_(self) -> Any:
        """Another kernel takes this one in as it would any other function."""
        return types.Function(_template(self.py_func))

    def compile(self, signature: tuple) -> Callable:
        try:
            with global_compiler_lock, health.collector_paused():
                return super().compile(signature)
        except Exception as error:
            reason = f"{self.py_func.__name__} failed under Numba {numba.__version__}: {error!r}"
            raise health.CompilerError(reason) from error


class _Sample(NamedTuple):
    values: np.ndarray

    def scaled(self, place: int, factor: float) -> float:
        return self.values[place] * factor


def _weighted_sum(sample: _Sample) -> float:
    return sample.scaled(0, 10.0) + sample.scaled(1, 0.5)


def _check() -> None:
    """Compile or load a kernel that goes through every section above, and check its answer."""
    if config.DISABLE_JIT:
        raise health.CompilerError("Numba's DISABLE_JIT is set")
    if Kernel(_weighted_sum)(_Sample(np.array([4.0, 5.0]))) != 42.5:
        raise health.CompilerError(f"Numba {numba.__version__} compiled a kernel wrongly")


_check()

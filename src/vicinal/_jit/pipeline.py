"""The steps from a function to machine code: Numba's own, less those that no kernel needs."""

import gc
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager

from vicinal._jit.reference import by_reference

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


class _KernelCode(JITCodeLibrary):
    """Optimised once, where Numba would take three turns so as to prune reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = llvm.create_pass_builder(self._codegen._tm, llvm.PipelineTuningOptions(3))
        passes.getModulePassManager().run(self._final_module, passes)


class _PartCode(_KernelCode):
    """Code that only ever runs linked into a kernel, and is optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class PartCompiler(CompilerBase):
    """For a function that kernels call."""

    code: type = _PartCode

    def define_pipelines(self) -> list[PassManager]:
        self.state.library = self.code(self.state.targetctx.codegen(), self.state.func_id.func_name)
        self.state.library.enable_object_caching()
        manager = PassManager("vicinal")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class KernelCompiler(PartCompiler):
    """For a function that Python calls."""

    code = _KernelCode

    def compile_extra(self, function: Callable) -> Any:
        given, collecting = self.state.args, gc.isenabled()
        self.state.args = tuple(map(by_reference, given))
        gc.disable()  # it would go through every object in the process, many times over
        try:
            result = super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
        return result._replace(signature=result.signature.replace(args=given))

"""A vector type for Numba, so that kernels and metrics stay plain Python.

Vectors take the arithmetic and comparison operators, `abs`, `np.sqrt`, `np.minimum` and
`np.maximum`; a scalar operand is spread over the lanes. LLVM splits a vector of any length into
the registers that the CPU has, so nothing here names an instruction set.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from vicinal._jit.internals import COMPILER_CODE, cgutils

COMPILER_CODE.append(inspect.currentframe().f_code)  # type: ignore[union-attr]

I32, I64 = ir.IntType(32), ir.IntType(64)
HAS_NEON = binding.get_process_triple().startswith(("aarch64", "arm64"))


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def primitive(define: Callable) -> Any:
    """An intrinsic: `define` maps argument types to (signature, code generator)."""
    return intrinsic(prefer_literal=True)(define)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def intrinsic_suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def join(builder: Any, vectors: list) -> Any:
    """Two, four, eight... vectors, end to end."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, x, y, range(2 * x.type.count)) for x, y in pairs]
    return vectors[0]


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any) -> Any:
    """A pointer to a value of the LLVM type `target` at `offset` in `array`."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        items = context.get_abi_sizeof(target) * 8 // kind.dtype.bitwidth
        for edge in (offset, builder.add(offset, I64(items - 1))):
            cgutils.do_boundscheck(context, builder, edge, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [offset]), target.as_pointer())


def cast(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    """A scalar or a vector, as a vector of the type `target`."""
    if not isinstance(source, Vector):
        return spread(builder, context.cast(builder, value, source, target.dtype), target.lanes)
    old, new, kind = source.dtype, target.dtype, context.get_value_type(target)
    if old == new:
        return value
    if old == types.boolean:
        return builder.select(value, kind([1] * target.lanes), kind(None))
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, kind)
    if isinstance(old, types.Float):
        whole = builder.fptosi(value, ir.VectorType(I32, target.lanes))
        return builder.trunc(whole, kind)
    if isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, kind)
    if new.bitwidth < old.bitwidth:
        return builder.trunc(value, kind)
    return (builder.sext if old.signed else builder.zext)(value, kind)


Emitter = Callable[[Any, Any, Any, Any], Any]


def arithmetic(floating: str, whole: str) -> Emitter:
    def emit(builder: Any, kind: Any, x: Any, y: Any) -> Any:
        # No distance is worked in float32, so there a multiply may fuse with an add.
        flags = ["contract"] if kind == types.float32 else []
        return getattr(builder, floating if kind in types.real_domain else whole)(x, y, flags=flags)

    return emit


def comparison(sign: str) -> Emitter:
    def emit(builder: Any, kind: Any, x: Any, y: Any) -> Any:
        if kind in types.real_domain:
            return builder.fcmp_ordered(sign, x, y)
        return (builder.icmp_signed if kind.signed else builder.icmp_unsigned)(sign, x, y)

    return emit


def extreme(sign: str) -> Emitter:
    """One instruction on most CPUs. Where either lane is NaN, it gives the second."""
    return lambda b, kind, x, y: b.select(comparison(sign)(b, kind, x, y), x, y)


def _binary(function: Any, emit: Emitter, compares: bool = False) -> None:
    """Give `function` a meaning on vectors. The first vector operand sets the lanes' type."""

    def operand(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    @type_callable(function)
    def result(_: Any) -> Callable:
        def typer(x: Any, y: Any) -> Any:
            kind = operand(x, y)
            return Vector(types.boolean, kind.lanes) if kind and compares else kind

        return typer

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = operand(*signature.args)
        x, y = (cast(context, builder, args[i], signature.args[i], kind) for i in (0, 1))
        return emit(builder, kind.dtype, x, y)


def _unary(function: Any, name: str) -> None:
    type_callable(function)(lambda _: lambda x: x if isinstance(x, Vector) else None)
    lower_builtin(function, Vector)(
        lambda c, b, s, a: call(b, f"llvm.{name}.{intrinsic_suffix(a[0].type)}", a[0].type, a[0])
    )


_binary(operator.add, arithmetic("fadd", "add"))
_binary(operator.sub, arithmetic("fsub", "sub"))
_binary(operator.mul, arithmetic("fmul", "mul"))
_binary(operator.truediv, arithmetic("fdiv", "sdiv"))
_binary(operator.and_, lambda b, kind, x, y: b.and_(x, y))
_binary(operator.or_, lambda b, kind, x, y: b.or_(x, y))
_binary(operator.xor, lambda b, kind, x, y: b.xor(x, y))
_binary(
    np.float_power,
    lambda b, kind, x, y: call(b, f"llvm.pow.{intrinsic_suffix(x.type)}", x.type, x, y),
)
_binary(np.minimum, extreme("<"))
_binary(np.maximum, extreme(">"))
_binary(np.fmax, extreme(">"))  # only the first operand may be NaN
for _sign, _function in {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}.items():
    _binary(_function, comparison(_sign), compares=True)
_unary(abs, "fabs")
_unary(np.sqrt, "sqrt")
_unary(np.rint, "rint")
_unary(np.bitwise_count, "ctpop")

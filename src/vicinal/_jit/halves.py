"""Reading float16 values, which Numba lacks, from their bits in an array of uint16."""

from typing import Any

from llvmlite import ir
from numba import types

from vicinal._jit.vector import I32, I64, Vector, primitive


@primitive
def from_half(_: Any, number: Any) -> Any:
    """The finite float16 whose bits spell this whole number. Takes a float64 or a vector of them.

    Its value is a significand times 2**(exponent - 25). Working that out takes no instruction that
    some CPUs lack, and meets no subnormal number, which would be slow.
    """

    def shaped(lane: Any) -> Any:
        return ir.VectorType(lane, number.lanes) if isinstance(number, Vector) else lane

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole, single = shaped(I32), shaped(ir.FloatType())
        bits = builder.fptosi(args[0], whole)
        size = builder.and_(bits, whole(0x7FFF))
        exponent = builder.lshr(size, whole(10))
        # The exponent 0 stands for 1, in a value that has no leading bit.
        steps = builder.sub(
            exponent, builder.zext(builder.icmp_signed("!=", exponent, whole(0)), whole)
        )
        significand = builder.sub(size, builder.shl(steps, whole(10)))
        sign = builder.shl(builder.and_(bits, whole(0x8000)), whole(16))
        unit = builder.or_(sign, builder.shl(builder.add(steps, whole(127 - 24)), whole(23)))
        value = builder.fmul(builder.sitofp(significand, single), builder.bitcast(unit, single))
        return builder.fpext(value, args[0].type)

    return number(number), emit


@primitive
def stack_array(_: Any, length: Any) -> Any:
    """An array of float32 that lasts until the calling `subroutine` returns."""
    result = types.Array(types.float32, 1, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(result)(context, builder)
        data = builder.alloca(ir.FloatType(), args[0])
        context.populate_array(
            array, data=data, shape=[args[0]], strides=[I64(4)], itemsize=I64(4), meminfo=None
        )
        return array._getvalue()

    return result(types.intp), emit

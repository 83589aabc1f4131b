"""Rough powers of float64 vectors, for bounds. The C library's `pow` takes one lane at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from vicinal._jit import jittable
from vicinal._jit.simd import multiply_add, where
from vicinal._jit.vector import I32, I64, primitive

ERROR = 2e-5
"""`rough_power` to the power p is too high by a factor of at most exp(ERROR * (p + 1))."""

_FRACTION_BITS, _BIAS = 52, 1023
_EXTREME = 1000.0  # binary exponents beyond this are near the ends of float64


@jittable
def rough_power(values: Any, p: float) -> Any:
    """About each lane to the power p, for lanes that are not negative, as 2**(p log2(lane)).

    The polynomials are Chebyshev interpolants: of log2(1 + x) on [0, 1], to within 1.7e-5, and of
    2**x on [-1/2, 1/2], to within 2.8e-6. A result beyond 2**-1000 or 2**1000 is too low instead.
    """
    exponent, x = _exponent_and_fraction(values)
    series = _horner(x, 0.04300496, -0.1874886, 0.4094703, -0.70648645, 1.44149241)
    logarithm = np.minimum((multiply_add(series, x, exponent) + 1.651e-5) * p, _EXTREME)
    whole = np.rint(np.maximum(logarithm, -_EXTREME))
    series = _horner(logarithm - whole, 0.00966637, 0.05592198, 0.24022349, 0.69312105, 1.0)
    is_tiny = np.minimum(logarithm, exponent) < -_EXTREME
    return where(is_tiny, 0.0, series * _power_of_two(whole))


@jittable
def _horner(x: Any, a: float, b: float, c: float, d: float, e: float) -> Any:
    return (((x * a + b) * x + c) * x + d) * x + e


@primitive
def _exponent_and_fraction(_: Any, vector: Any) -> Any:
    """The whole e and the f in [0, 1) for which a positive lane is (1 + f) 2**e."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, wide, narrow = args[0].type, *(ir.VectorType(n, vector.lanes) for n in (I64, I32))
        bits = builder.bitcast(args[0], wide)
        biased = builder.trunc(builder.lshr(bits, wide(_FRACTION_BITS)), narrow)
        exponent = builder.sitofp(builder.sub(biased, narrow(_BIAS)), kind)
        fraction = builder.and_(bits, wide(2**_FRACTION_BITS - 1))
        with_one = builder.bitcast(builder.or_(fraction, wide(_BIAS << _FRACTION_BITS)), kind)
        parts = exponent, builder.fsub(with_one, kind(1.0))
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


@primitive
def _power_of_two(_: Any, vector: Any) -> Any:
    """2 to the power of each lane, which is a whole number within the range of float64."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, wide = args[0].type, ir.VectorType(I64, vector.lanes)
        # Adding 2**52 leaves a small whole number in the lowest bits.
        biased = builder.fadd(args[0], kind(float(2**_FRACTION_BITS + _BIAS)))
        return builder.bitcast(
            builder.shl(builder.bitcast(biased, wide), wide(_FRACTION_BITS)), kind
        )

    return vector(vector), emit

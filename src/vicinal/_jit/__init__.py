"""The only code that knows Numba, LLVM or the CPU.

These modules do not import Numba:

- `readiness`: whether a kind of search has its kernels, and getting them now or in the background.
- `background`: the process that compiles in the background.
- `ledger`: how long earlier runs searched without kernels.
- `health`: what happens when the compiler fails, or the process forks.
- `user_functions`: calling a metric function that its author compiled.
- `cache`: the files of compiled kernels, and `fingerprint`: the digest that names each.

These do:

- `compiler`: the `kernel` decorator.
- `internals`: every use of Numba's private names.
- `vector`: a vector type with the usual operators, so that kernels stay plain Python.
- `simd`: the functions that load, store, rearrange and reduce vectors.
- `halves`: reading float16 values, and `powers`: rough powers of vectors.
- `arranging`: sorting a vector's lanes, and storing only some of them.
- `bytewise`: sums over 8-bit codes, for each instruction set.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable)

# Integer casts, which type checkers may take for plain ints. Kernels index with unsigned numbers
# where it matters, because Numba tests every signed index for counting from the end.
uint64: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
uint32: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

JITTABLE: list[Callable] = []


def jittable(function: Function) -> Function:
    """Let kernels call a plain function, into which it is inlined."""
    JITTABLE.append(function)
    return function

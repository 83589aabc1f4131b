"""The only code that knows LLVM, the CPU or Numba's options.

Importing this package does not import Numba; importing any of its modules does.

- `compiler`: the `kernel` decorator, and how kernels call plain functions and methods.
- `pipeline`: the compiler's steps.
- `reference`: how kernels hold a NamedTuple.
- `cache`: compiled kernels on disk.
- `vector`: a vector type with the usual operators, so that kernels stay plain Python.
- `simd`: the functions that load, store, rearrange and reduce vectors.
- `arranging`: sorting a vector's lanes, and storing only some of them.
- `bytewise`: sums over 8-bit codes.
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

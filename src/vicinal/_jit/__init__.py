"""The only code that knows LLVM, the CPU or Numba's options.

Importing this package does not import Numba; importing any of its modules does.

- `compiler`: the `kernel` decorator, and how kernels call plain functions and methods.
- `cache`: compiled kernels on disk.
- `simd`: a vector type, so that kernels stay plain Python.
- `bytewise`: sums over 8-bit codes, the one part written per instruction set.
"""

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable)

JITTABLE: list[Callable] = []


def jittable(function: Function) -> Function:
    """Let kernels call a plain function, into which it is inlined."""
    JITTABLE.append(function)
    return function

"""Calling a user's Numba function from a compiled loop, in place of once for each pair from Python.

This module imports Numba only for such a function, whose author has imported it already.
"""

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

# Calling a function this many times from Python takes about as long as compiling the loop.
_CALLS_BEFORE_COMPILING = 200_000


def is_compiled(function: Callable) -> bool:
    """Whether Numba compiles this function."""
    extending = sys.modules.get("numba.extending")
    return extending is not None and extending.is_jitted(function)


def fill(function: partial, rows: np.ndarray, queries: np.ndarray, out: np.ndarray) -> bool:
    """Set ``out[i, j] = function(queries[i], rows[j])``, or return False to leave it to Python."""
    if not is_compiled(function.func):
        return False
    return _loop_of(function.func).fill(rows, queries, out, function.keywords)


class _Loop:
    def __init__(self, function: Any) -> None:
        import numba

        def loop(rows: np.ndarray, queries: np.ndarray, out: np.ndarray, more: tuple) -> None:
            for i in range(len(queries)):
                for j in range(len(rows)):
                    out[i, j] = function(queries[i], rows[j], *more)

        self._loop = numba.njit(nogil=True)(loop)
        self._signature = inspect.signature(function.py_func)
        self._calls = 0
        self._failed_types: set[np.dtype] = set()

    def fill(self, rows: np.ndarray, queries: np.ndarray, out: np.ndarray, keywords: dict) -> bool:
        self._calls += out.size
        if rows.dtype in self._failed_types or self._calls < _CALLS_BEFORE_COMPILING:
            return False
        try:
            arguments = self._signature.bind(None, None, **keywords)
            arguments.apply_defaults()
            self._loop(rows, queries, out, arguments.args[2:])
        except Exception:
            # If the function itself is at fault, Python will meet the same error and report it.
            self._failed_types.add(rows.dtype)
            return False
        return True


# A later model with the same function finds its loop compiled.
_loop_of = lru_cache(maxsize=16)(_Loop)

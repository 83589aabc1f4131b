"""A digest of the code that a kernel is compiled from, as this process holds it in memory.

Files on disk would not do: a package can be upgraded while a process runs, and may be installed
with no sources. The digest covers a kernel's bytecode, and the value of every global, default and
closure variable that it names, and so on through the functions that it calls. So a change to one
function invalidates only the kernels that use it.
"""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Their versions are part of the cache's key, so their code is not read.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite"}


class UnknownValue(Exception):
    """The code uses a value that cannot be recognised again in another process."""


def fingerprint(roots: Iterable[Any]) -> str:
    """A digest of these functions, classes and values, and of all that they can reach."""
    walk = _Walk()
    for root in roots:
        walk.add(root)
    walk.add_members()
    return walk.digest.hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[Any, int] = {}
        self._names: set[str] = set()  # every name that the code so far mentions
        self._owners: list[dict[str, Any]] = []  # the members of classes and modules, not yet added

    def add(self, value: Any) -> None:
        self._write(type(value).__name__)
        if isinstance(value, FunctionType | type | ModuleType):
            self._add_named(value)
        elif isinstance(value, CodeType):
            self._write(_summary(value)[0])
        elif isinstance(value, tuple | list):
            self._write(len(value))
            for item in (type(value), *value):
                self.add(item)
        elif isinstance(value, dict):
            self.add(list(value.items()))
        elif isinstance(value, set | frozenset):
            self._write(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray):
            self._write(value.dtype, value.shape, value.tobytes())
        elif isinstance(value, partial):
            self.add((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            self.add(value.fget)
        elif hasattr(value, "__wrapped__"):  # a kernel, an intrinsic or a cached function
            self.add((value.__wrapped__, getattr(value, "targetoptions", None)))
        elif " at 0x" in repr(value):
            raise UnknownValue(repr(value))
        else:
            self._write(value)

    def add_members(self) -> None:
        """Add the members of classes and modules that some code mentions, which may mention more.

        The other members only ever run in Python.
        """
        while used := [
            members.pop(name)
            for members in self._owners
            for name in sorted(members.keys() & self._names)
        ]:
            self.add(used)

    def _add_named(self, value: Any) -> None:
        if value in self._seen:
            return self._write(self._seen[value])
        self._seen[value] = len(self._seen)
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
        self._write(module, getattr(value, "__qualname__", None), getattr(value, "_fields", None))
        if module.partition(".")[0] in _LIBRARIES:
            return
        if isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, ModuleType):
            self._owners.append(dict(vars(value)))
        else:
            self.add(value.__bases__)
            fields = getattr(value, "_fields", ())
            self._owners.append({k: v for k, v in vars(value).items() if k not in fields})

    def _add_function(self, function: FunctionType) -> None:
        digest, names = _summary(function.__code__)
        self._write(digest)
        self._names.update(names)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        for name, value in used.items():
            self._write(name)
            self.add(value)
        for extra in (cells, function.__defaults__, function.__kwdefaults__, vars(function)):
            if extra:
                self.add(extra)

    def _write(self, *plain: Any) -> None:
        self.digest.update(repr(plain).encode())


@cache
def _summary(code: CodeType) -> tuple[bytes, tuple[str, ...]]:
    """A digest of some code that ignores its place in a file, and the names that it mentions."""
    names, constants = set(code.co_names), []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, inner_names = _summary(constant)
            names.update(inner_names)
        constants.append(sorted(map(repr, constant)) if type(constant) is frozenset else constant)
    parts = code.co_code, code.co_exceptiontable, code.co_names, code.co_argcount, constants
    return hashlib.sha256(repr(parts).encode()).digest(), tuple(sorted(names))

"""Compiled kernels on disk.

Numba's own cache ignores edits to callees in other files, shares one index between racing
processes, and raises where it cannot write. Here each kernel is one checksummed file, named for
everything that it depends on, and a file that cannot be read or written is only a miss.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]
_DIGEST_SIZE = hashlib.sha256().digest_size


@cache
def _folder() -> Path:
    """The folder for these sources under these compilers."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr(versions).encode())
    for layer in ("_jit", "_metrics", "_search"):
        for source in sorted((_PACKAGE / layer).rglob("*.py")):
            digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or user_cache_dir("numba", appauthor=False)
    return Path(root, "vicinal", digest.hexdigest()[:24])


class KernelCache(NullCache):
    """The cache of one kernel. On a miss, it calls `prepare`."""

    def __init__(self, function: Callable, prepare: Callable[[], None]) -> None:
        self._function, self._prepare = function, prepare

    def _path(self, signature: Any, context: Any) -> Path:
        target = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
        key = hashlib.sha256(repr((self._function.__module__, signature, target)).encode())
        return _folder() / f"{self._function.__name__}-{key.hexdigest()[:24]}"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        with contextlib.suppress(OSError):
            stored = self._path(signature, context).read_bytes()
            checksum, payload = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        self._prepare()
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        path = self._path(signature, result.target_context)
        payload = serialize.dumps(result._reduce())
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)

"""The folder of compiled kernels, and its files.

Numba's own cache ignores edits to callees in other files, shares one index between racing
processes, and raises where it cannot write. Here each entry is one checksummed file, and a file
that cannot be read or written is only a miss.

    kernels/   one file for each kernel, named for the code that it was compiled from
    notes/     for each kind of search: that it has been compiled, and the time spent without
"""

import contextlib
import hashlib
import os
import platform
import sys
from collections.abc import Hashable, Iterator
from functools import cache
from importlib import resources, util
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_TARGET_SETTINGS = "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "BOUNDSCHECK"


def folder() -> Path:
    """Where the cache is: under NUMBA_CACHE_DIR if that is set, or in the user's cache folder."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "vicinal").absolute()
    from platformdirs import user_cache_path

    return user_cache_path("vicinal", appauthor=False)


def note(key: Hashable, topic: str) -> Path:
    """The file for a note about a kind of search, under this installation on this CPU."""
    return _note(key, topic, os.environ.get("NUMBA_CACHE_DIR"))


@cache
def _note(key: Hashable, topic: str, chosen_folder: str | None) -> Path:
    name = hashlib.sha256(repr((_installation(), key)).encode()).hexdigest()[:32]
    return folder() / "notes" / f"{name}.{topic}"


@cache
def _installation() -> str:
    """A digest that changes with the sources, the compiler or the CPU, found without Numba.

    It names only notes. If it misses a change, that costs time, but no stale code runs.
    """
    settings = [os.environ.get(f"NUMBA_{name}") for name in _TARGET_SETTINGS]
    cpu = platform.machine(), np.show_config(mode="dicts").get("SIMD Extensions")
    digest = hashlib.sha256(repr((sys.version, np.__version__, settings, cpu)).encode())
    with contextlib.suppress(Exception):  # a file that has gone, or an archive that has changed
        for layer in ("_jit", "_metrics", "_search"):
            for module in _modules(resources.files("vicinal") / layer):
                digest.update(module.read_bytes())
        for library in ("numba", "llvmlite"):
            origin = util.find_spec(library).origin  # type: ignore[union-attr]
            digest.update(Path(str(origin)).with_name("_version.py").read_bytes())
    return digest.hexdigest()


def _modules(package: Traversable) -> Iterator[Traversable]:
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry)


def read(path: Path) -> bytes | None:
    """What was written to `path`, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if hashlib.sha256(content).digest() == checksum:
            return content
    return None


def write(path: Path, content: bytes) -> bool:
    """Replace the file at `path` in one step, and say whether that could be done."""
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(temporary, path)
            return True
        finally:
            temporary.unlink(missing_ok=True)
    return False

"""Errors that say which file is at fault."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before the message of a `ValueError`, unless it is there already."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith((f"{file}:", f"{file},")):
            raise
        raise ValueError(f"{file}: {' '.join(str(error).splitlines())}") from None

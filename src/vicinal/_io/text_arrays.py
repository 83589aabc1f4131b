"""Fast checks on Arrow arrays of text, made directly on their bytes."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NO_TEXT = pa.scalar(None, pa.string())


def without(cells: pa.Array, missing: pa.Array) -> pa.Array:
    """Make null the cells where ``missing`` is true."""
    return pc.if_else(missing, _NO_TEXT, cells) if missing.true_count else cells


def holds(cells: pa.Array, characters: str) -> bool:
    """Tell whether any cell holds one of some ASCII characters, at the speed of a byte search."""
    text = utf8(cells).tobytes()
    return any(character in text for character in characters.encode())


def any_starts_with(cells: pa.Array, initials: np.ndarray) -> bool:
    """Tell whether some cell's first byte is marked in ``initials``, a table of 256 booleans."""
    if not len(text := utf8(cells)):
        return False
    starts = _bounds(cells)[:-1]
    return bool(initials.take(text.take(starts - starts[0], mode="clip")).any())


def utf8(cells: pa.Array) -> np.ndarray:
    """View the bytes of all the cells, end to end."""
    text = cells.buffers()[2]
    if not len(cells) or not text:
        return np.empty(0, np.uint8)
    bounds = _bounds(cells)
    return np.frombuffer(text, np.uint8)[bounds[0] : bounds[-1]]


def _bounds(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)

"""Numbers as files spell them: decimal commas, thousands marks, symbols and gaps."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._tables.cells import GAP_WORDS

_NO_TEXT = pa.scalar(None, pa.string())
_SPACES = " \u00a0\u202f"
_CURRENCIES = "$€£¥"
# (12.5), 12.5-, <0.1, 12 kg, and 1,5 beside 1.5: amounts that we will not guess at.
_NEARLY_A_NUMBER = (
    r"^([(<>~] ?)?-?\d[\d,]*(\.\d+)?([-)*]| [\pL°][\pL/²³]{0,5})?$|^-?\d+[.,]\d+[\pL°]{1,3}$"
)


class StrayCellError(ValueError):
    """A column of numbers holds something else at ``position``."""

    def __init__(self, position: int, text: str) -> None:
        super().__init__(f"{text[:40]!r} is not a plain, finite number")
        self.position = position


def without(cells: pa.Array, gaps: pa.Array) -> pa.Array:
    """Blank the cells where ``gaps`` is true."""
    return pc.if_else(gaps, _NO_TEXT, cells) if gaps.true_count else cells


def spelled_as_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Tell which cells are numbers as people write them, given the decimal mark."""
    groups = f"[{_thousands_marks(decimal)}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    money = f"[{_CURRENCIES}]"
    pattern = f"^[-+\u2212]?({money}[{_SPACES}]?)?{number}([{_SPACES}]?({money}|%))?$"
    return pc.match_substring_regex(cells, pattern)


def read_numbers(cells: pa.Array, decimal: str = ".") -> np.ndarray:
    """Read stripped text as float64, with NaN for gaps, or raise `StrayCellError`."""
    return _finished(cells, decimal, _plain_numbers(cells, decimal))


def infer_numbers(cells: pa.Array, decimal: str = ".") -> np.ndarray | None:
    """Read stripped text as numbers if that is what the column holds, or return None.

    A column that is numbers but for a few cells raises `StrayCellError`: read as categories, it
    would spoil a model without a sign.
    """
    plain = _plain_numbers(cells, decimal)
    if plain is None and not _mostly_numbers(cells, decimal):
        return None
    try:
        values = _finished(cells, decimal, plain)
    except StrayCellError:
        if _holds_codes(cells):
            return None
        raise
    if np.any(values > np.floor(values)):
        return values
    only_words = cells.null_count < len(cells) and np.isnan(values).all()
    if only_words or _holds_codes(cells):
        return None
    fits_integers = np.all(np.abs(values) < 2**53) and not holds(cells, decimal)
    return values.astype(np.int64) if fits_integers else values


def as_labels(cells: pa.Array) -> pa.Array:
    """Blank ``NA`` and its like if every other label is a number. ``None`` is always a label."""
    gaps = pc.and_(_numeric_gaps(cells), pc.not_equal(pc.ascii_lower(cells), "none"))
    if not gaps.true_count:
        return cells
    others = without(cells, gaps).drop_null().unique()
    numbered = len(others) > 1 and not spelled_as_numbers(others, ".").false_count
    return without(cells, gaps) if numbered and not _holds_codes(others) else cells


def holds(cells: pa.Array, characters: str) -> bool:
    """Tell whether any cell holds one of some ASCII characters, at the speed of a byte search."""
    text = utf8(cells).tobytes()
    return any(character in text for character in characters.encode())


def utf8(cells: pa.Array) -> np.ndarray:
    """View the bytes of all the cells, end to end."""
    _, offsets, text = cells.buffers()
    if not len(cells) or not text:
        return np.empty(0, np.uint8)
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return np.frombuffer(text, np.uint8)[start:stop]


def _finished(cells: pa.Array, decimal: str, numbers: pa.Array | None) -> np.ndarray:
    """Return the plain reading if there was one, or else the slower one; refuse strays."""
    if numbers is None:
        distinct = cells.dictionary_encode()
        numbers = dressed_numbers(distinct.dictionary, decimal).take(distinct.indices)
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    if (strays := np.flatnonzero(np.isinf(values))).size:
        raise StrayCellError(int(strays[0]), cells[strays[0]].as_py())
    return values


def _thousands_marks(decimal: str) -> str:
    return ("," if decimal == "." else ".") + "'" + _SPACES


def _numeric_gaps(cells: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(cells), pa.array(GAP_WORDS))


def _plain_numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """Convert a column of bare numbers and gaps, the usual case, with no regular expression."""
    if decimal == "," and holds(cells, "."):
        return None
    try:
        # Arrow spends long on each cell that it cannot cast, so let a few cells fail first.
        head = _with_points(cells[:64], decimal)
        without(head, _numeric_gaps(head)).cast(pa.float64())
        cells = _with_points(cells, decimal)
        if holds(cells, "Nn") or "-" in head.to_pylist():
            cells = without(cells, _numeric_gaps(cells))
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _with_points(cells: pa.Array, decimal: str) -> pa.Array:
    """Turn decimal commas into points. No cell changes length, so only the bytes are copied."""
    if decimal == "." or not holds(cells, ","):
        return cells
    valid, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().replace(b",", b"."))
    return pa.StringArray.from_buffers(len(cells), offsets, swapped, valid, offset=cells.offset)


def dressed_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Convert numbers with thousands marks or symbols. Words become infinity."""
    symbols = f"[{_thousands_marks(decimal)}{_CURRENCIES}]"
    bare = pc.replace_substring_regex(cells, symbols, "")
    for written, meant in ((",", "."), ("\u2212", "-"), ("%", "e-2")):
        bare = pc.replace_substring(bare, written, meant)
    readable = pc.and_(
        spelled_as_numbers(cells, decimal),
        pc.invert(pc.match_substring_regex(cells, "[eE].*%")),
    )
    return without(pc.if_else(readable, bare, "inf"), _numeric_gaps(cells)).cast(pa.float64())


def _mostly_numbers(cells: pa.Array, decimal: str) -> bool:
    """Tell measurements with some words among them from categories with some numbers."""
    distinct, counts = pc.value_counts(cells.drop_null()).flatten()
    kept = pc.invert(_numeric_gaps(distinct))
    distinct, counts = distinct.filter(kept), counts.filter(kept).to_numpy()
    is_number = spelled_as_numbers(distinct, decimal).to_numpy(zero_copy_only=False)
    numbers, words = counts[is_number].sum(), counts[~is_number].sum()
    nearly = pc.match_substring_regex(distinct, _NEARLY_A_NUMBER).to_numpy(zero_copy_only=False)
    if len(distinct) > 10 and (is_number | nearly).mean() > 0.9:
        return True
    few_words = words <= max(1, numbers // 20)
    few_spellings = is_number.sum() > 10 * (~is_number).sum()
    return bool(numbers and (few_words or few_spellings))


def _holds_codes(cells: pa.Array) -> bool:
    """Tell whether reading the cells as numbers would lose digits: 007, or a 20-digit ID."""
    padded = cells.filter(
        pc.or_(
            pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1)),
            pc.greater(pc.binary_length(cells), 15),
        )
    )
    return bool(pc.ascii_is_decimal(padded).true_count)

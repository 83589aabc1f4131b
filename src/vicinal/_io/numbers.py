"""Numbers as files spell them: decimal commas, thousands marks, symbols and missing values."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._io.missing import MISSING_WORDS
from vicinal._io.text_arrays import any_starts_with, holds, without

_MISSING_WORDS = pa.array(MISSING_WORDS)
_SPACES = " \u00a0\u202f"
_CURRENCY = r"\p{Sc}"
_SIGN = "[-+\u2212]"
# Amounts that we will not guess at: USD 1.50 and R$ 1,50; (1.5), 1.5-, <1 and 1 kg; and 1.5mm.
_NAMED_MONEY = r"(?i:^([a-z]{3} |[a-z]{1,2}\$ ?)-?\d[\d.,']*[.,]\d\d$)"
_NEARLY_A_NUMBER = (
    rf"{_NAMED_MONEY}|^([(<>~] ?)?-?\$?\d[\d,]*(\.\d+)?([-)*]| [\pL°][\pL/²³]{{0,5}})?$"
    r"|^-?\d+[.,]\d+[\pL°]{1,3}$"
)
# The first bytes of what may be a number. Those from 128 begin the signs that ASCII lacks.
_INITIALS = np.isin(np.arange(256), [*b"0123456789+-.,($<>~", *range(128, 256)])


class StrayCellError(ValueError):
    """A column of numbers holds something else at ``position``."""

    def __init__(self, position: int, text: str) -> None:
        super().__init__(f"{text[:40]!r} is not a plain, finite number")
        self.position = position


def spelled_as_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Tell which cells are numbers as people write them, given the decimal mark."""
    groups = f"[{_thousands_marks(decimal)}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    money = f"{_CURRENCY}[{_SPACES}]?"
    before, after = f"({_SIGN}?({money})?|{money}{_SIGN})", f"([{_SPACES}]?[{_CURRENCY}%])?"
    return pc.match_substring_regex(cells, f"^{before}{number}{after}$")


def may_depend_on_decimal_mark(cells: pa.Array) -> bool:
    """Tell whether the decimal mark must be known first: for 1,5 or 1.500, but not for 1.5."""
    if holds(cells, ","):
        return _any_match(cells, r"^\D{0,3}[\d.' ]*,\d")
    if not holds(cells, ".") or _any_match(cells, r"\.(\d\d?|\d{4,})$|^-?0\."):
        return False
    return _any_match(cells, r"^\D{0,3}\d+\.\d")


def read_numbers(cells: pa.Array, decimal: str = ".") -> np.ndarray:
    """Read stripped text as float64, with NaN where missing, or raise `StrayCellError`."""
    return _as_floats(cells, decimal, _plain_numbers(cells, decimal))


def infer_numbers(cells: pa.Array, decimal: str = ".") -> np.ndarray | None:
    """Read stripped text as numbers if that is what the column holds, or return None.

    A column that is numbers but for a few cells raises `StrayCellError`: read as categories, it
    would spoil a model without a sign.
    """
    if _are_words(cells):
        return None
    plain = _plain_numbers(cells, decimal)
    if plain is None and not _mostly_numbers(cells, decimal):
        return None
    try:
        values = _as_floats(cells, decimal, plain)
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
    missing = pc.and_(_are_missing_words(cells), pc.not_equal(pc.ascii_lower(cells), "none"))
    if not missing.true_count:
        return cells
    others = without(cells, missing).drop_null().unique()
    numbered = len(others) > 1 and not spelled_as_numbers(others, ".").false_count
    return without(cells, missing) if numbered and not _holds_codes(others) else cells


def _any_match(cells: pa.Array, pattern: str) -> bool:
    """Search a few cells first, since they nearly always settle it."""
    return any(pc.match_substring_regex(part, pattern).true_count for part in (cells[:64], cells))


def _are_words(cells: pa.Array) -> bool:
    """Tell quickly that a column holds no numbers, from the first byte of each cell."""
    if cells.null_count == len(cells) or any_starts_with(cells, _INITIALS):
        return False
    return not pc.match_substring_regex(cells[:64], _NAMED_MONEY).true_count


def _as_floats(cells: pa.Array, decimal: str, numbers: pa.Array | None) -> np.ndarray:
    """Return ``numbers``, or parse the cells the slow way if it is None. Refuse stray words."""
    if numbers is None:
        distinct = cells.dictionary_encode()
        numbers = formatted_numbers(distinct.dictionary, decimal).take(distinct.indices)
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    if (strays := np.flatnonzero(np.isinf(values))).size:
        raise StrayCellError(int(strays[0]), cells[strays[0]].as_py())
    return values


def _thousands_marks(decimal: str) -> str:
    return ("," if decimal == "." else ".") + "'" + _SPACES


def _are_missing_words(cells: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(cells), _MISSING_WORDS)


def _plain_numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """Convert a column of bare or missing numbers, the usual case, with no regular expression."""
    if decimal == "," and holds(cells, "."):
        return None
    try:
        # Arrow spends long on each cell that it cannot cast, so let a few cells fail first.
        cells = _with_points(cells, decimal)
        missing = _are_missing_words(head := cells[:64])
        without(head, missing).cast(pa.float64())
        if missing.true_count or holds(cells, "Nn"):
            cells = without(cells, _are_missing_words(cells))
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


def formatted_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    """Convert numbers with thousands marks or symbols. Words become infinity."""
    symbols = f"[{_thousands_marks(decimal)}{_CURRENCY}]"
    bare = pc.replace_substring_regex(cells, symbols, "")
    for written, meant in ((",", "."), ("\u2212", "-"), ("%", "e-2")):
        bare = pc.replace_substring(bare, written, meant)
    readable = pc.and_(
        spelled_as_numbers(cells, decimal),
        pc.invert(pc.match_substring_regex(cells, "[eE].*%")),
    )
    return without(pc.if_else(readable, bare, "inf"), _are_missing_words(cells)).cast(pa.float64())


def _mostly_numbers(cells: pa.Array, decimal: str) -> bool:
    """Tell measurements with some words among them from categories with some numbers."""
    distinct, counts = pc.value_counts(cells.drop_null()).flatten()
    kept = pc.invert(_are_missing_words(distinct))
    distinct, counts = distinct.filter(kept), counts.filter(kept).to_numpy()
    is_number = spelled_as_numbers(distinct, decimal).to_numpy(zero_copy_only=False)
    numbers, words = counts[is_number].sum(), counts[~is_number].sum()
    if len(distinct) > 10:
        nearly = pc.match_substring_regex(distinct, _NEARLY_A_NUMBER)
        if (is_number | nearly.to_numpy(zero_copy_only=False)).mean() > 0.9:
            return True
    few_words = words <= max(1, numbers // 20)
    few_spellings = is_number.sum() > 10 * (~is_number).sum()
    return bool(numbers and (few_words or few_spellings))


def _holds_codes(cells: pa.Array) -> bool:
    """Tell whether reading the cells as numbers would lose digits: 007, or a 20-digit ID."""
    lengths = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    suspects = cells.filter(pc.or_(padded, pc.greater(lengths, 15)))
    return bool(pc.ascii_is_decimal(suspects).true_count)

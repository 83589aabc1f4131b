"""Numbers as files spell them: decimal commas, thousands marks, symbols and gaps."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal._tables.cells import GAP_WORDS
from vicinal._tables.text_arrays import any_starts_with, holds, without

_GAP_WORDS = pa.array(GAP_WORDS)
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


def may_hang_on_mark(cells: pa.Array) -> bool:
    """Tell whether a point cannot just be taken for the decimal mark: 1,5 or 1.500, but not 1.5."""
    if holds(cells, ","):
        return _any_match(cells, r"^\D{0,3}[\d.' ]*,\d")
    if not holds(cells, ".") or _any_match(cells, r"\.(\d\d?|\d{4,})$|^-?0\."):
        return False
    return _any_match(cells, r"^\D{0,3}\d+\.\d")


def read_numbers(cells: pa.Array, decimal: str = ".") -> np.ndarray:
    """Read stripped text as float64, with NaN for gaps, or raise `StrayCellError`."""
    return _finished(cells, decimal, _plain_numbers(cells, decimal))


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


def _any_match(cells: pa.Array, pattern: str) -> bool:
    """Search a few cells first, since they nearly always settle it."""
    return any(pc.match_substring_regex(part, pattern).true_count for part in (cells[:64], cells))


def _are_words(cells: pa.Array) -> bool:
    """Rule numbers out at a glance, as most columns of text allow."""
    if cells.null_count == len(cells) or any_starts_with(cells, _INITIALS):
        return False
    return not pc.match_substring_regex(cells[:64], _NAMED_MONEY).true_count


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
    return pc.is_in(pc.ascii_lower(cells), _GAP_WORDS)


def _plain_numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """Convert a column of bare numbers and gaps, the usual case, with no regular expression."""
    if decimal == "," and holds(cells, "."):
        return None
    try:
        # Arrow spends long on each cell that it cannot cast, so let a few cells fail first.
        cells = _with_points(cells, decimal)
        gaps = _numeric_gaps(head := cells[:64])
        without(head, gaps).cast(pa.float64())
        if gaps.true_count or holds(cells, "Nn"):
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
    symbols = f"[{_thousands_marks(decimal)}{_CURRENCY}]"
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

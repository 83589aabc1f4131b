"""Finding what separates the cells of a text file, from its first lines."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Iterator

from vicinal._io.header import NUMBER, check_width

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""

# On a tie the first wins, since the rows of a semicolon file are often full of commas.
_CHARACTERS = "\t;|,"


def records(
    lines: Iterable[str], separator: str, line: int = 0
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each row's first line, last line and cells. ``line`` lines came before."""
    if separator == SPACES:
        lines = (text.replace("\t", " ").rstrip() + "\n" * text.endswith("\n") for text in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    last = line
    try:
        for row in reader:
            first, last = last + 1, line + reader.line_num
            yield first, last, row
    except csv.Error as error:
        raise ValueError(f"line {last + 1}: {error}; is a quotation mark not closed?") from None


def find_separator(sample: list[str]) -> str:
    """Return the separator that cuts the most lines into the same number of cells."""
    # Refuse a table that is far too wide before the work of cutting all its lines.
    for character in _CHARACTERS:
        check_width(min(len(row) for row in _rows([sample[0], sample[-1]], character) or [[]]))
    cuts = {each: _rows(sample, each) for each in _CHARACTERS if each in "".join(sample)}
    best = max(_CHARACTERS, key=lambda each: _regularity(cuts.get(each, [])))
    return SPACES if _spaces_are_better(sample, cuts.get(best, [])) else best


def _rows(sample: list[str], separator: str) -> list[list[str]]:
    return [row for _, _, row in records(sample, separator) if row]


def _regularity(rows: list[list[str]]) -> int:
    """Count the rows that have the commonest number of cells."""
    widths = Counter(map(len, rows))
    split = [count for width, count in widths.items() if width > 1]
    # A separator that most lines lack is punctuation in a one-column table.
    return max(split) if sum(split) >= max(1, widths[1] / 2) else 0


def _spaces_are_better(sample: list[str], rival: list[list[str]]) -> bool:
    """Tell whether spaces separate columns, and not just the words within a cell.

    ``rival`` is the sample as the best other separator cuts it.
    """
    rows = _rows(sample, SPACES)
    regularity, to_beat = _regularity(rows), _regularity(rival)
    if regularity < max(to_beat, 1):
        return False
    cells = [cell for row in rows for cell in row]
    n_numbers = sum(NUMBER.fullmatch(cell) is not None for cell in cells)
    # Two words on each line may be one column of names, but names would not repeat much.
    may_be_names = not n_numbers and len(rows[0]) == 2 and 2 * len(set(cells)) > len(rows)
    is_even = regularity == len(rows) and not may_be_names
    if not is_even and 2 * n_numbers <= len(cells):
        return False
    if not to_beat:
        return True
    # The rival loses if its rows are ragged, or if it leaves several numbers in one cell.
    is_ragged = to_beat < min(regularity, len(rival))
    has_title = len(rival[0]) == 1 and to_beat == len(rival) - 1
    is_padded = any(cell[-1:] in tuple(_CHARACTERS) for cell in cells)  # as in 1, 2, 3
    n_packed = sum(any(map(_holds_several_numbers, row)) for row in rival)
    return (is_ragged and not is_padded and not has_title) or 2 * n_packed > len(rival)


def _holds_several_numbers(cell: str) -> bool:
    """Tell ``18.0  8  307`` from words, and from one number in thousands such as ``1 234,5``."""
    parts = cell.split()
    if len(parts) < 2 or not all(part == "?" or NUMBER.fullmatch(part) for part in parts):
        return False
    groups = [part.replace(",", ".").partition(".")[0] for part in parts[1:]]
    return "  " in cell.strip() or "." in parts[0] or any(len(group) != 3 for group in groups)

"""Reading a table's cells: names, gaps and text.

`tidy` brings any column to one of three forms (numbers, naive UTC times, or categorical text),
so that the rest of the package meets no other dtype and parses each distinct text only once.
"""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

GAPS = ("", "?")
"""Text that is a gap in any column."""

GAP_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".")
"""Text that is a gap among numbers, dates or truth values, but a label among labels."""


def key(value: object) -> str:
    """Return the form under which names and categories are compared."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    # A column of whole numbers turns to floats when it gains a gap; 3.0 is still category 3.
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def printable(text: object) -> str:
    """Escape the characters that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def find_column(name: object, names: Iterable[Any]) -> Any:
    """Return the one of `names` that is `name`, whatever its case or surrounding spaces."""
    return find_columns([name], names)[0]


def find_columns(wanted: Iterable[object], names: Iterable[Any]) -> list[Any]:
    """Do `find_column` for each of `wanted`."""
    by_key: dict[str, list[Any]] = {}
    for name in names:
        by_key.setdefault(key(name), []).append(name)
    found = []
    for name in wanted:
        matches = by_key.get(key(name), [])
        if len(matches) > 1:
            raise ValueError(f"The columns {matches} have the same name: rename or drop one.")
        if not matches:
            close = difflib.get_close_matches(key(name), by_key, n=1)
            hint = f" Did you mean {by_key[close[0]][0]!r}?" if close else ""
            raise ValueError(f"The table has no column {name!r}.{hint}")
        found.append(matches[0])
    return found


def is_text(cells: pd.Series) -> bool:
    """Tell whether a tidy column holds text."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def tidy(cells: pd.Series) -> pd.Series:
    """Return a column as NumPy numbers, naive UTC times, or categorical text."""
    cells = cells.reset_index(drop=True).infer_objects()
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {cells.name!r}.")
    if kind == "m":
        return cells.dt.total_seconds().astype(np.float64)
    if kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    if kind in "iuf":
        numbers = cells.to_numpy(np.float64, na_value=np.nan) if cells.hasnans else cells.to_numpy()
        return pd.Series(numbers, name=cells.name)
    return as_text(cells)


def as_text(cells: pd.Series) -> pd.Series:
    """Return a column as categorical text, keeping the order of ordered categories."""
    ordered = is_text(cells) and bool(cells.cat.ordered)
    if ordered:
        codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories
    else:
        try:
            codes, distinct = pd.factorize(cells)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"Column {cells.name!r} holds lists or the like, but a cell argument must be a "
                "string, a date or a number. Leave it out with `ignore`."
            ) from error
    merged, texts = pd.factorize(np.array([str(v) for v in distinct.tolist()], dtype=object))
    text = pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(texts), ordered)
    return pd.Series(text, name=cells.name)


def keys_of(text: pd.Series) -> pd.Series:
    """Return the key of each distinct text."""
    return pd.Series([key(value) for value in text.cat.categories.tolist()], dtype=object)


def count_keys(text: pd.Series) -> pd.Series:
    """Count the cells under each key, gaps aside: commonest first, then alphabetically."""
    counts = pd.Series(text.value_counts(sort=False).to_numpy()).groupby(keys_of(text)).sum()
    counts = counts[(counts > 0) & ~counts.index.isin(GAPS)]
    return counts.sort_values(ascending=False, kind="stable")

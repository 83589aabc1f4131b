"""The three forms of a column: numbers, naive UTC times, and `Text`.

`raw_column` brings any pandas column to one of them, so that the rest of the package meets no other
dtype and parses each distinct text only once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vicinal._io.missing import MISSING_MARKS
from vicinal._io.names import key


@dataclass(frozen=True, eq=False)
class Text:
    """A column as its distinct texts, and each cell's place among them: -1 where it is missing."""

    texts: list[str]
    codes: np.ndarray
    ordered: bool = False  # whether the order of `texts` means something

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str | None:
        return self.texts[self.codes[row]] if self.codes[row] >= 0 else None

    @cached_property
    def keys(self) -> list[str]:
        """The key of each text."""
        return list(map(key, self.texts))

    def counts(self) -> np.ndarray:
        """Count the cells that hold each text."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    def key_counts(self) -> Counter[str]:
        """Count the cells under each key, missing ones aside."""
        counts: Counter[str] = Counter()
        for name, count in zip(self.keys, self.counts().tolist(), strict=True):
            if count and name not in MISSING_MARKS:
                counts[name] = counts.get(name, 0) + count
        return counts

    def spread(self, by_text: np.ndarray, missing: object) -> np.ndarray:
        """Turn a value for each text into one for each cell."""
        return np.append(by_text, np.array(missing, by_text.dtype))[self.codes]

    def take(self, rows: np.ndarray) -> pd.Categorical[str]:
        """Return some of the cells, at a cost that does not grow with the rest."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        texts = [self.texts[code] for code in used if code >= 0]
        return pd.Categorical.from_codes(codes - (len(used) - len(texts)), pd.Index(texts))


RawColumn = np.ndarray | Text


def raw_column(cells: pd.Series) -> RawColumn:
    """Return a copy of a column as NumPy numbers, naive UTC times, or text."""
    if cells.dtype == object:
        cells = cells.infer_objects()
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {cells.name!r}.")
    if kind == "m":
        return cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    if kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy("M8[us]", copy=True)
    if kind not in "iuf":
        return as_text(cells)
    if not isinstance(cells.dtype, np.dtype) and cells.hasnans:
        return cells.to_numpy(np.float64, na_value=np.nan)
    return cells.to_numpy(copy=True)


def as_text(cells: pd.Series) -> Text:
    """Return a column as text, keeping the order of ordered categories."""
    ordered = isinstance(cells.dtype, pd.CategoricalDtype) and bool(cells.dtype.ordered)
    if ordered:
        codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories.array
    else:
        try:
            codes, distinct = cells.array.factorize()
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"Column {cells.name!r} holds lists or the like, but a cell argument must be a "
                "string, a date or a number. Leave it out with `ignore`."
            ) from error
    texts = list(map(str, distinct.tolist()))
    if not isinstance(cells.dtype, pd.StringDtype):  # 1 and "1" are one text.
        merged, unique = pd.factorize(np.array(texts, dtype=object))
        codes, texts = np.append(merged, -1)[codes], unique.tolist()
    return Text(texts, codes.astype(np.min_scalar_type(-1 - len(texts))), ordered)

"""Finding the rows of a table that are copies of one another."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal._tables.parsing import Floats

Rows = NDArray[np.intp]

_MAX_EXPECTED_MATCHES = 0.5  # A row that chance would match more often is not taken for a copy.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying loses nothing.


def distinct(rows: np.ndarray) -> tuple[np.ndarray, Rows]:
    """Return the distinct rows of a 2-D array, and each row's place among them."""
    if len(rows) == 1:
        return rows, np.zeros(1, np.intp)
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, first, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[first], places


def row_hashes(columns: Iterable[Floats]) -> NDArray[np.uint64]:
    """Return 64 bits for each row, which are equal where the rows are."""
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        # Adding 0 turns -0.0 into 0.0, and NaN has many bit patterns.
        values = np.where(np.isnan(values), np.inf, values + 0.0)
        hashes = hashes * _HASH_MULTIPLIER + pd.util.hash_array(values)
    return hashes


def find_copies(
    columns: list[Floats], y: np.ndarray, max_matches: float = _MAX_EXPECTED_MATCHES
) -> Rows:
    """Return, for each row, the first row of which it is a copy: itself, if it is no copy.

    Equal rows need not be copies. Where a table has few possible rows, new rows will match old
    ones too, and a model should use that. So equal rows count as copies only if chance would
    rarely have made them equal, and if such rows mostly have equal targets as well.
    """
    rows = np.arange(len(y))
    _, firsts, places = np.unique(row_hashes(columns), return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[places] != rows)
    if not len(repeats):
        return rows

    log_chance = np.zeros(len(firsts))
    for values in columns:
        codes = pd.factorize(values[firsts], use_na_sentinel=False)[0]
        log_chance += np.log(np.bincount(codes)[codes] / len(firsts))
    unlikely = log_chance + np.log(len(firsts)) < np.log(max_matches)
    repeats = repeats[unlikely[places[repeats]]]
    originals = firsts[places[repeats]]

    shares = np.unique(y, return_counts=True)[1] / len(y)
    chance_of_differing = 1 - (shares**2).sum()
    if np.count_nonzero(y[repeats] != y[originals]) <= len(repeats) * chance_of_differing / 2:
        rows[repeats] = originals
    return rows

"""Keeping tables of few distinct rows cheap.

Every row tied with the k-th votes, so a point that is repeated c times costs c votes to each
query beside it, and c * c to leave-one-out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._tables.parsing import Floats

_MOST_TIED_VOTES = 1_000_000


def distinct(rows: np.ndarray) -> tuple[np.ndarray, NDArray[np.intp]]:
    """Return the distinct rows of a 2-D array, and each row's place among them."""
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, first, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[first], places


def ask_once(method: Callable[..., np.ndarray], points: Floats, *options: Any) -> np.ndarray:
    """Return ``method(points, *options)``, asking about each distinct point only once."""
    unique, places = distinct(points)
    return method(unique, *options)[places]


def affordable(points: Floats) -> int:
    """Return how many of the shuffled points leave-one-out can take, given their repeats."""
    tied_votes = (np.bincount(distinct(points)[1]) ** 2).sum()
    return int(len(points) * min(1, np.sqrt(_MOST_TIED_VOTES / tied_votes)))

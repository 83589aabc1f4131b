"""The columns that say when a row happened or whose it is, as times and as group numbers."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vicinal._io.missing import MISSING_MARKS
from vicinal._tables.cells import RawColumn, Text
from vicinal._tables.columns import ColumnParser
from vicinal._tables.inference import Used, infer
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows

_NAMES_AN_ENTITY = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|name|subject|patient|participant|person|customer|client|user|"
    r"account|household|student|player|speaker|shop|store|site|school|firm|company|device|"
    r"machine|session|batch)\W*$)|[a-z]I[dD]$"
)
_MIN_NAMED_GROUPS = 5
_MIN_UNNAMED_GROUPS = 20  # Fewer values are far more often a plain category.
_MAX_SHARE_OF_ONE_GROUP = 0.25  # A commoner value is more likely a default, such as "none".
_MIN_SHARE_REPEATED = 0.1  # Where fewer rows repeat a value, a random split is near enough.


def read_times(name: str, cells: RawColumn) -> Floats:
    """Read the column `time`. A row with no time comes first, so it is never tested on."""
    source = ColumnParser(name, "number", [])
    if isinstance(cells, Text):
        if isinstance(verdict := infer(name, cells), Used) and verdict.column.kind not in (
            "category",
            "text",
        ):
            source = verdict.column
    elif cells.dtype.kind == "M":
        source = ColumnParser(name, "date", [])
    parsed = source.read(cells)
    times, unread = parsed.values, parsed.unread
    if unread.any():
        raise ValueError(
            f'`time="{name}"` needs dates, numbers or ordered categories, but the column holds '
            f"{str(cells[int(unread.argmax())])[:40]!r}. Write dates year first, as 2024-03-01."
        )
    if np.isnan(times).all() or np.nanmin(times) == np.nanmax(times):
        raise ValueError(f'`time="{name}"` needs at least two different times.')
    return np.nan_to_num(times, nan=-np.inf)


def group_numbers(cells: RawColumn) -> Rows:
    """Give equal cells one number, and each missing cell a number of its own."""
    if isinstance(cells, Text):
        keys = np.array([None if key in MISSING_MARKS else key for key in cells.keys], dtype=object)
        groups = cells.spread(pd.factorize(keys)[0], -1)
    else:
        groups = pd.factorize(cells)[0]
    groups[groups < 0] = groups.max() + 1 + np.arange(np.count_nonzero(groups < 0))
    return groups


def joined(groups: Rows, copies: Rows) -> Rows:
    """Join the groups that share a copied row, unless that would put most rows in one."""
    links = coo_array((np.ones(len(groups)), (groups, groups[copies])), (groups.max() + 1,) * 2)
    merged = connected_components(links, directed=False)[1][groups]
    return merged if np.bincount(merged).max() <= len(groups) / 2 else groups


def names_an_entity(name: str) -> bool:
    """Tell whether a column is named for someone or something that may have many rows."""
    return _NAMES_AN_ENTITY.search(name) is not None


def may_name_groups(name: str, cells: RawColumn, kind: str, originals: Rows) -> bool:
    """Tell whether a column looks like a repeating identifier, among rows that are no copies.

    `kind` is how the column was read, or "identifier". Whole numbers need a telling name, or to
    come in runs, as the rows of one subject do.
    """
    if kind not in ("number", "category", "identifier"):
        return False
    if kind == "number" and not isinstance(cells, Text) and (cells % 1 > 0).any():
        return False
    groups = group_numbers(cells)[originals]
    shares = np.bincount(groups) / len(groups)
    n_groups = int(np.count_nonzero(shares))
    if n_groups > (1 - _MIN_SHARE_REPEATED) * len(groups):
        return False
    if shares.max() > max(_MAX_SHARE_OF_ONE_GROUP, 2 / n_groups):
        return False
    if names_an_entity(name):
        return n_groups >= _MIN_NAMED_GROUPS
    in_runs = np.count_nonzero(np.diff(groups)) + 1 == n_groups
    return n_groups >= _MIN_UNNAMED_GROUPS and (kind != "number" or in_runs)

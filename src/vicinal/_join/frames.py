"""`vicinal.join`, on pandas and Polars DataFrames."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vicinal._io.errors import naming
from vicinal._io.names import Names
from vicinal._join.criteria import Columns, Criteria, as_pairs
from vicinal._join.joiner import Joiner, Matches
from vicinal._tables.inputs import as_frame, collected, is_frame


def join(
    left: Any,
    right: Any = None,
    *,
    on: Columns = None,
    latlon: Columns = None,
    same: Columns = None,
    k: int | None = 1,
    max_distance: float | None = None,
    raw: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Put each row of a table beside its nearest rows of another.

    Each of `on`, `latlon` and `same` is a name, a list of names, or, for columns that are named
    differently on the two sides, a dict from left names to right names.

    Parameters
    ----------
    left : pandas or Polars DataFrame
        The rows to find matches for.
    right : pandas or Polars DataFrame, optional
        The rows to choose from. Without it, each row of `left` is matched with its other rows.
    on : str, list or dict, optional
        The columns to compare. Numbers and dates are divided by their standard deviation in
        `right`, two categories are about 1 apart, and names are compared by their spelling. Text
        that is unlike any in `right` has no match.
    latlon : list or dict, optional
        In place of `on`, the latitude and the longitude in degrees. Distances are then in km.
    same : str, list or dict, optional
        Columns in which a match must have the same value.
    k : int or None, default=1
        The most matches for a row. None gives all those within `max_distance`.
    max_distance : float, optional
        The greatest distance of a match.
    raw : bool, default=False
        Whether to compare the numbers of `on` in their own units.
    n_jobs : int, optional
        The number of threads: by default, every core. It never changes a result.

    Returns
    -------
    DataFrame, from the same library as `left`
        A row for each match: ``left_row`` and ``right_row`` (positions, from 0), ``rank`` (from
        1), ``distance`` or ``distance_km``, and the columns of both tables. A name that is taken
        gains ``_left`` or ``_right``. A left row with no match appears once, with its right side
        missing.

    Examples
    --------
    >>> import pandas as pd
    >>> from vicinal import join
    >>> homes = pd.DataFrame({"lat": [51.50, 48.86], "lon": [-0.13, 2.35]})
    >>> stops = pd.DataFrame({"stop": ["Bank", "Oval"], "y": [51.51, 51.48], "x": [-0.09, -0.11]})
    >>> pairs = join(homes, stops, latlon={"lat": "y", "lon": "x"}, max_distance=5)
    >>> pairs["stop"].fillna("none").tolist()
    ['Oval', 'none']
    """
    criteria = Criteria(as_pairs(on), as_pairs(latlon), as_pairs(same), k, max_distance, raw)
    is_self_join = right is None
    left = _checked(left, "left")
    right = left if is_self_join else _checked(right, "right")
    pairs = criteria.compared + criteria.same
    with naming("left" if is_self_join else "right"):
        joiner = Joiner(
            _only(right, [pair.right for pair in pairs]), criteria, is_self_join, n_jobs
        )
    with naming("left"):
        parts = list(joiner.matches(_only(left, [pair.left for pair in pairs])))
    joiner.warn("left", "left" if is_self_join else "right")

    nothing = Matches(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
    matches = Matches(*map(np.concatenate, zip(nothing, *parts, strict=True)))
    names = joiner.output_names(list(map(str, left.columns)), list(map(str, right.columns)))
    lay_out = _as_pandas if isinstance(left, pd.DataFrame) else _as_polars
    return lay_out(left, right, matches, names)


def leading_columns(matches: Matches, start: int = 0) -> list[pa.Array]:
    """Return the left row, the right row, the rank and the distance, with null for no match."""
    figures = matches.right, matches.ranks(), matches.distance
    return [pa.array(matches.left + start), *(pa.array(x, mask=matches.right < 0) for x in figures)]


def _checked(table: Any, side: str) -> Any:
    table = collected(table)
    if not is_frame(table) or isinstance(table, pa.Table):
        raise TypeError(f"{side} must be a pandas or Polars DataFrame, not {type(table).__name__}")
    return table


def _only(table: Any, wanted: list[str]) -> pd.DataFrame:
    """Return some columns as a pandas DataFrame, without converting the rest."""
    labels = {str(label): label for label in table.columns}
    names = Names(map(str, table.columns))
    return as_frame(table[list(dict.fromkeys(labels[names.find(name)] for name in wanted))])


def _as_pandas(left: pd.DataFrame, right: Any, matches: Matches, names: list[str]) -> pd.DataFrame:
    leading = pa.table(leading_columns(matches), names[:4])
    right = as_frame(right).reset_index(drop=True)
    if (matches.right < 0).any():
        # With NaN for a missing value, integers would become floats, and long ones lose digits.
        exact = right.select_dtypes(["integer", "bool"], exclude="timedelta")
        right = right.astype(exact.convert_dtypes().dtypes.to_dict())
    parts = [
        leading.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
        left.take(matches.left).reset_index(drop=True),
        right.reindex(matches.right).reset_index(drop=True),
    ]
    joined = pd.concat(parts, axis=1).set_axis(names, axis="columns")
    return joined.astype({"left_row": np.int64})


def _as_polars(left: Any, right: Any, matches: Matches, names: list[str]) -> Any:
    import polars

    right = polars.from_pandas(right) if isinstance(right, pd.DataFrame) else right
    leading = [polars.Series(column) for column in leading_columns(matches)]
    columns = [
        *leading,
        *(column.gather(leading[0]) for column in left),
        *(column.gather(leading[1]) for column in right),
    ]
    return polars.DataFrame(dict(zip(names, columns, strict=True)))

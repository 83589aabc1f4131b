"""What callers pass to a table model: the table, and its targets as labels or numbers."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d

from vicinal._io.missing import MISSING_MARKS
from vicinal._io.names import key
from vicinal._neighborhoods.targets import Labels
from vicinal._tables.cells import as_text, raw_column
from vicinal._tables.missing import is_missing
from vicinal._tables.parsing import Floats, as_numbers

KnownTargets = tuple[NDArray[np.bool_], np.ndarray]
"""Which rows have a target, and the targets of those rows."""


def is_frame(table: object) -> bool:
    """Tell a pandas or Polars DataFrame from a plain array."""
    return hasattr(type(table), "columns") or hasattr(table, "columns")


def collected(table: Any) -> Any:
    """Run a Polars LazyFrame's query. Anything else is returned as it is."""
    polars = sys.modules.get("polars")  # Only a program that has imported Polars can hold one.
    return table.collect() if polars and isinstance(table, polars.LazyFrame) else table


def as_frame(table: Any) -> pd.DataFrame:
    """Return `table` as a pandas DataFrame named by strings: x0, x1, ... for a plain array."""
    if not is_frame(table):
        array = check_array(table, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(array).add_prefix("x")
    frame = table if isinstance(table, pd.DataFrame) else collected(table).to_pandas()
    if frame.columns.inferred_type == "string":
        return frame
    return frame.set_axis([str(name) for name in frame.columns], axis="columns")


def as_series(y: Any) -> pd.Series:
    """Return a list, array, Series or one-column table as a pandas Series."""
    y = collected(y)
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if is_frame(y) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, pd.Series | list) and np.ndim(y) == 1:
        return pd.Series(y).reset_index(drop=True)
    return pd.Series(column_or_1d(y, warn=True))


def without_codes(y: pd.Series, missing: Sequence[str]) -> pd.Series:
    """Return targets with a missing value in place of each code. The rest keep their type."""
    if not missing or not (coded := is_missing(raw_column(y), missing)).any():
        return y
    return y.astype(object).mask(coded)


def read_values(y: pd.Series) -> KnownTargets:
    """Read a regressor's targets."""
    parsed = as_numbers(raw_column(y))
    values, unread = parsed.values, parsed.unread
    if unread.any():
        row = int(unread.argmax())
        raise ValueError(
            f"A regressor needs finite numbers to predict, but row {row} of the target holds "
            f"{str(y.iloc[row])[:40]!r}. Mend it, or use a classifier for labels."
        )
    known = ~np.isnan(values)
    return known, values[known]


def read_labels(y: pd.Series, classes: np.ndarray | None = None) -> KnownTargets:
    """Read a classifier's targets.

    Spellings that differ only in case or surrounding spaces are one label. It is spelled as in
    `classes` if it is among them, and otherwise in its commonest way.
    """
    known = y.notna().to_numpy()
    if classes is None:
        plain = np.asarray(y[known])
        plain = pd.Series(plain).infer_objects().to_numpy() if plain.dtype == object else plain
        if plain.dtype.kind in "biuf":
            return known, plain
        classes = np.array([])

    text = as_text(y)
    commonest_last = np.argsort(-text.counts(), kind="stable")[::-1]
    spellings: dict[str, Any] = {text.keys[place]: text.texts[place] for place in commonest_last}
    spellings |= {key(label): label for label in classes.tolist()}

    known = text.spread(
        np.array([name not in MISSING_MARKS for name in text.keys], dtype=bool), False
    )
    labels = pd.Series([spellings[name] for name in text.keys], dtype=object)
    return known, labels.take(text.codes[known]).infer_objects().to_numpy()


def class_factors(labels: Labels, class_weight: Any) -> Floats | None:
    """Return the factor on each class's votes. A dict may spell the labels in any case."""
    if not isinstance(class_weight, dict):
        return None if class_weight is None else labels.weights(class_weight)
    spelled = {key(label): label for label in labels.classes.tolist()}
    return labels.weights({spelled.get(key(label), label): x for label, x in class_weight.items()})

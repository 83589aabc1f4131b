"""The neighbours behind each prediction, and each feature's part in their distances."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from vicinal._neighborhoods.neighborhoods import Neighborhoods
from vicinal._neighborhoods.targets import columns_of
from vicinal._neighborhoods.voting import Voting
from vicinal._search import Index

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 1 << 27  # a gibibyte of numbers
_CELLS_PER_STEP = 1 << 16  # few enough to stay in the processor's cache

Columns = dict[str, np.ndarray]


def explain(voting: Voting, queries: Any, features: Sequence[str]) -> "pd.DataFrame":
    """Return a row for each query and neighbour that votes on it.

    If the metric is a sum over the features, each of `features` gets a column for its
    contribution to the distance.
    """
    import pandas as pd

    index = voting.state.index
    n_features = len(features) if index.metric.splits_by_column else 0
    columns = _neighbor_columns(voting, queries, n_features)
    table = pd.DataFrame(columns, copy=False)
    if not n_features:
        return table
    parts = _contributions(index, index.rows if queries.ndim == 1 else queries, columns)
    names = [f"share_{name}" for name in features]
    return pd.concat([table, pd.DataFrame(parts, columns=names, copy=False)], axis=1)


def _neighbor_columns(voting: Voting, queries: Any, n_features: int) -> Columns:
    """Return the columns that come before the features', in order of query."""
    numbers = np.arange(queries.shape[0])
    n_columns = 3 + 2 * voting.state.n_outputs + n_features
    if voting.k is not None:
        _check_size(len(numbers) * min(voting.k, len(voting.state.index)), n_columns)
    parts, n_rows = [], 0
    for places, neighbors in voting.neighbors(queries):
        n_rows += len(neighbors.rows)
        _check_size(n_rows, n_columns)
        parts.append(_describe(voting, numbers[places], neighbors.weighted(voting.weights)))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if not voting.include_ties:
        return columns
    order = columns["query"].argsort(kind="stable")  # queries with long ties are found last
    return {name: column[order] for name, column in columns.items()}


def _describe(voting: Voting, numbers: np.ndarray, neighbors: Neighborhoods) -> Columns:
    labels: Columns = {}
    votes: Columns = {}
    for output, aggregator in zip(voting.state.outputs, voting.aggregators, strict=True):
        weights = aggregator.weighted(neighbors).normalized_weights()
        for column in columns_of(output.take(neighbors.rows)):
            suffix = f"_{len(labels)}" if voting.state.outputs_2d else ""
            labels[f"label{suffix}"], votes[f"vote{suffix}"] = column, weights
    pairs = {"query": numbers[neighbors.owners], "neighbor": neighbors.rows}
    return pairs | labels | {"distance": neighbors.distances} | votes


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MOST_CELLS:
        raise ValueError(
            f"The explanation would have over {MOST_CELLS:,} cells: {n_rows:,} voters or more, "
            f"by {n_columns:,} columns. Explain fewer queries at a time, or leave out the "
            "features' columns with shares=False."
        )


def _contributions(index: Index, queries: Any, columns: Columns) -> np.ndarray:
    """Return each feature's fraction of the distance, for each query and neighbour."""
    table = np.empty((len(columns["query"]), index.n_columns))
    step = max(1, _CELLS_PER_STEP // index.n_columns)
    for start in range(0, len(table), step):
        some = slice(start, start + step)
        pair = index.take(columns["neighbor"][some]), queries[columns["query"][some]]
        dense = (rows.toarray() if issparse(rows) else rows for rows in pair)
        table[some] = index.metric.contributions(*dense)
    table[columns["distance"] == 0] = 0  # under cosine, parallel rows may differ by rounding
    return table

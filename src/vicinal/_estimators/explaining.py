"""The neighbours behind each prediction, as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from vicinal._estimators.base import Predictor
from vicinal._estimators.snapshot import Snapshot
from vicinal._estimators.voting import Ballot
from vicinal._metrics.shares import distance_shares, splits_by_column
from vicinal._search import Corpus

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 1 << 27  # a gibibyte of numbers
_CELLS_PER_STEP = 1 << 16  # few enough to stay in the processor's cache


class ExplainMixin(Predictor):
    """Gives a predictor `explain`."""

    def explain(self, X: Any, *, shares: bool = True) -> "pd.DataFrame":
        """Return who voted on each query, for what, and which features set them apart.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.
        shares : bool, default=True
            Whether to split each distance among the features. A metric that is no sum over the
            features, such as a callable or "precomputed", is never split.

        Returns
        -------
        DataFrame
            A row for each query and voter, nearest first, and at most 2**27 cells:

            - ``query``, ``neighbor``: row numbers in `X` and in the training data.
            - ``label``: the neighbour's target.
            - ``distance``
            - ``vote``: its share of the query's votes, after `weights` and `class_weight`.
            - ``share_<feature>``: the feature's share of the sum inside the distance (of the
              squares, for Euclidean distance). They add up to 1, or are all 0 at distance 0.

            With several outputs there are ``label_0``, ``vote_0``, ``label_1`` and so on.

        Examples
        --------
        >>> from vicinal import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[0, 1], [3, 4], [9, 9]], ["a", "b", "b"])
        >>> model.explain([[0, 0]])
           query  neighbor label  distance  vote  share_x0  share_x1
        0      0         0     a       1.0   0.5      0.00      1.00
        1      0         1     b       5.0   0.5      0.36      0.64
        """
        import pandas as pd

        snapshot = self._fitted()
        corpus, queries = snapshot.corpus, self._asked(X, snapshot.corpus)
        n_shares = corpus.n_columns if shares and splits_by_column(corpus.metric) else 0
        voters = self._voters(snapshot, queries, n_shares)
        if not n_shares:
            return pd.DataFrame(voters, copy=False)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(n_shares)])
        table = _shares(corpus, corpus.rows if X is None else queries, voters)
        split = pd.DataFrame(table, columns=[f"share_{name}" for name in names], copy=False)
        return pd.concat([pd.DataFrame(voters, copy=False), split], axis=1)

    def _voters(self, snapshot: Snapshot, queries: Any, n_shares: int) -> dict[str, np.ndarray]:
        """Return the columns before the shares, in order of query."""
        numbers = np.arange(queries.shape[0])
        n_columns = 3 + 2 * len(snapshot.outputs) + n_shares
        if hasattr(self, "_k"):
            _check_size(len(numbers) * min(self._k(), len(snapshot.corpus)), n_columns)
        parts, n_voters = [], 0
        for places, ballot in self._electorate(snapshot, queries):
            part = self._describe(snapshot, numbers[places], ballot.weighed(self._weights()))
            n_voters += len(ballot.rows)
            _check_size(n_voters, n_columns)
            parts.append(part)
        voters = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not self.include_ties:
            return voters
        order = voters["query"].argsort(kind="stable")  # those with long ties come late
        return {name: column[order] for name, column in voters.items()}

    def _describe(
        self, snapshot: Snapshot, places: np.ndarray, ballot: Ballot
    ) -> dict[str, np.ndarray]:
        labels, votes = {}, {}
        for output, count in enumerate(self._counts(snapshot)):
            suffix = f"_{output}" if snapshot.outputs_2d else ""
            labels[f"label{suffix}"] = snapshot.outputs[output].take(ballot.rows)
            votes[f"vote{suffix}"] = count.weighed(ballot).shares()
        voters = {"query": places[ballot.owners], "neighbor": ballot.rows}
        return voters | labels | {"distance": ballot.distances} | votes


def _check_size(n_voters: int, n_columns: int) -> None:
    if n_voters * n_columns > MOST_CELLS:
        raise ValueError(
            f"The explanation would have over {MOST_CELLS:,} cells: {n_voters:,} voters or more, "
            f"by {n_columns:,} columns. Explain fewer queries at a time, or leave out the "
            "features' columns with shares=False."
        )


def _shares(corpus: Corpus, queries: Any, voters: dict[str, np.ndarray]) -> np.ndarray:
    """Return each column's share of the distance, for each query and voter."""
    table = np.empty((len(voters["query"]), corpus.n_columns))
    step = max(1, _CELLS_PER_STEP // corpus.n_columns)
    for start in range(0, len(table), step):
        some = slice(start, start + step)
        pair = queries[voters["query"][some]], corpus.take(voters["neighbor"][some])
        dense = (rows.toarray() if issparse(rows) else rows for rows in pair)
        table[some] = distance_shares(corpus.metric, *dense)
    table[voters["distance"] == 0] = 0  # under cosine, parallel rows may differ by rounding
    return table

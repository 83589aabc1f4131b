"""What classifiers and regressors share: fitting with targets, and explaining a vote."""

from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from vicinal._estimators.base import NeighborsBase
from vicinal._neighborhoods import explanations
from vicinal._neighborhoods.weights import Weights

if TYPE_CHECKING:
    import pandas as pd


class VotingMixin(NeighborsBase):
    """For an estimator whose neighbours vote."""

    weights: Weights

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Keep a copy of the training rows and their targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows; with ``metric="precomputed"``, the distances between them. A tree or a
            fitted estimator lends its rows and its metric.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The targets.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its patient. When the model judges its own rows (for queries
            of None, and to calibrate sets, intervals and unusualness), it leaves out each row's
            whole group. Predictions for new rows do not change.

        Returns
        -------
        self
        """
        return self._fit(X, y, groups=groups)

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
        voting = self._voting()
        index = voting.state.index
        names = vars(self).get("feature_names_in_", [f"x{i}" for i in range(index.n_columns)])
        return explanations.explain(
            voting, self._validate_queries(X, index), names if shares else []
        )

    def _weights(self) -> Weights:
        return self.weights

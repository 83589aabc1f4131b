"""Score every k and weighting on some held-out rows, from one search around them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags

from vicinal._estimators.counting import WEIGHTS_FREE_OF_K
from vicinal._estimators.electorate import Places
from vicinal._estimators.ranking import Ranking
from vicinal._estimators.voting import Ballot, Weights

Scorer = Callable[[Any, Any, np.ndarray], float]

# A search is kept if it has no more votes than this, or than twice k a query. Only where hordes
# of rows tie is it larger, and then it is made again for each use instead.
_MOST_KEPT_VOTES = 1 << 23


class Fold:
    """A fitted `model`, and `rows` to test it on at each of `ks`, which ascend.

    With `leave_one_out`, they are its own training rows, and none votes on itself.
    """

    def __init__(self, model: Any, rows: Any, ks: Sequence[int], leave_one_out: bool) -> None:
        self.model = model
        self.rows = rows
        self.ks = ks
        self.leave_one_out = leave_one_out
        self._snapshot = model._fitted()
        self._counts = model._counts(self._snapshot)
        self._kept: list[tuple[Places, Ranking]] | None = None

    def scores(self, weights: Weights, scorer: Scorer, y: np.ndarray) -> list[float]:
        """Return the score against the true targets `y` at each k."""
        sweeps = cache(partial(self._sweeps, weights))
        trials = (_Trial(self, k, weights, sweeps) for k in self.ks)
        return [float(scorer(trial, self.rows, y)) for trial in trials]

    def probabilities(self, k: int, weights: Weights) -> list[np.ndarray]:
        """Return each output's `predict_proba`."""
        tables = [np.empty((self.rows.shape[0], count.n_classes)) for count in self._counts]
        for places, ranking in self._rankings():
            for output, table in enumerate(tables):
                count, ballot = self._to_count(output, places, ranking.at(k).weighed(weights))
                table[places] = count.probabilities(ballot)
        return tables

    def _sweeps(self, weights: Weights) -> np.ndarray:
        """Return the means or the winners' codes, as outputs x ks x rows."""
        shape = len(self._counts), len(self.ks), self.rows.shape[0]
        answers = np.empty(shape, np.int32 if is_classifier(self.model) else np.float64)
        for places, ranking in self._rankings():
            for output, by_k in enumerate(answers):
                found = self._sweep(output, places, ranking, weights)
                for answers_at_k, part in zip(by_k, found, strict=True):
                    answers_at_k[places] = part
        return answers

    def _sweep(
        self, output: int, places: Places, ranking: Ranking, weights: Weights
    ) -> Iterator[np.ndarray]:
        if weights in WEIGHTS_FREE_OF_K:
            count, ballot = self._to_count(output, places, ranking.ballot.weighed(weights))
            yield from count.sweep(ballot, map(ranking.sizes, self.ks))
            return
        for k in self.ks:
            count, ballot = self._to_count(output, places, ranking.at(k).weighed(weights))
            yield count.answers(ballot)

    def _to_count(self, output: int, places: Places, ballot: Ballot) -> tuple[Any, Ballot]:
        """Return an output's count, and the ballot to give it."""
        count = self._counts[output]
        if not (self.leave_one_out and getattr(self.model, "class_weight", None) == "balanced"):
            return count, ballot
        # The row left out is missing from the class sizes too, as it would be after a refit.
        labels = self._snapshot.outputs[output]
        if self._snapshot.groups is not None:
            return count._replace(factors=None), ballot.scaled(
                self._factors(output, places, ballot)
            )
        own, theirs = labels.codes[places].repeat(ballot.sizes), labels.codes[ballot.rows]
        n_classes = len(labels.classes) - (labels.counts[own] == 1)
        sizes = labels.counts[theirs] - (theirs == own)
        factors = (len(labels.codes) - 1) / (n_classes * sizes)
        return count._replace(factors=None), ballot.scaled(factors)

    def _factors(self, output: int, places: Places, ballot: Ballot) -> np.ndarray:
        """Return 1 / the size of each voter's class, without the query's group."""
        labels, groups = self._snapshot.outputs[output], self._snapshot.groups.codes
        cells = self._snapshot.cached(
            ("classes by group", output),
            lambda: sparse.csr_array((np.ones(len(groups)), (groups, labels.codes))),
        )
        theirs = labels.codes[ballot.rows]
        return 1 / (labels.counts[theirs] - cells[groups[places].repeat(ballot.sizes), theirs])

    def _rankings(self) -> Iterator[tuple[Places, Ranking]]:
        if self._kept is not None:
            yield from self._kept
            return
        model, corpus, k = self.model, self._snapshot.corpus, self.ks[-1]
        queries = np.arange(len(corpus)) if self.leave_one_out else self.rows
        room, kept = max(_MOST_KEPT_VOTES, 2 * k * queries.shape[0]), []
        for places, ballot in model._electorate(self._snapshot, queries, k):
            ranked = places, Ranking(ballot, model.include_ties)
            room -= len(ballot.rows)
            if room >= 0:
                kept.append(ranked)
            yield ranked
        if room >= 0:
            self._kept = kept


class _Trial:
    """What a scorer takes for the model at one k and weighting. It answers from the fold."""

    def __init__(
        self, fold: Fold, k: int, weights: Weights, sweeps: Callable[[], np.ndarray]
    ) -> None:
        self._fold, self._sweeps = fold, sweeps
        self._model = copy.copy(fold.model)
        self._model.n_neighbors, self._model.weights = k, weights

    def __sklearn_tags__(self) -> Tags:
        return self._model.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if self._fold.leave_one_out and name in _SEARCHES:
            raise ValueError(_would_see_itself(f"call {name}"))
        return found

    def predict(self, X: Any) -> np.ndarray:
        if not self._is_fold(X):
            return self._model.predict(X)
        answers = self._sweeps()[:, self._fold.ks.index(self._model.n_neighbors)]
        return self._model._predictions(self._model._fitted(), list(answers))

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        afresh = self._model.predict_proba  # a regressor has none, and so neither has its trial

        def predict_proba(X: Any) -> Any:
            if not self._is_fold(X):
                return afresh(X)
            tables = self._fold.probabilities(self._model.n_neighbors, self._model.weights)
            return tables if self._model.outputs_2d_ else tables[0]

        return predict_proba

    def score(self, X: Any, y: np.ndarray) -> float:
        return type(self._model).score(self, X, y)

    def _is_fold(self, X: Any) -> bool:
        if self._fold.leave_one_out and X is not self._fold.rows:
            raise ValueError(_would_see_itself("ask about other rows"))
        return X is self._fold.rows


_SEARCHES = {
    "kneighbors",
    "kneighbors_graph",
    "predict_set",
    "predict_interval",
    "unusualness",
    "explain",
}


def _would_see_itself(action: str) -> str:
    return (
        "With cv=None, a scorer may call only predict, predict_proba and score, on the very X "
        f"that it is given: otherwise a row would be its own neighbour. To {action}, set cv=5."
    )

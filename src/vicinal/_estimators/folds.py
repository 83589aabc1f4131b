"""Score every k and weighting on some held-out rows, from one search around them."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from vicinal._estimators.base import index_of
from vicinal._metrics import is_precomputed
from vicinal._neighborhoods import Neighborhoods
from vicinal._neighborhoods.aggregation import Plurality
from vicinal._neighborhoods.batches import Places
from vicinal._neighborhoods.ranking import Ranking
from vicinal._neighborhoods.weights import WEIGHTS_FREE_OF_K, Weights

Scorer = Callable[[Any, Any, np.ndarray], float]
Split = tuple[np.ndarray, np.ndarray]  # the numbers of the training rows, and of the test rows

# A search is kept if it has no more neighbours than this, or than twice k a query. Only where a
# great many rows tie is it larger, and then it is made again for each use instead.
_MOST_KEPT_NEIGHBORS = 1 << 23


class Fold:
    """A fitted `model`, and `rows` to test it on at each of `ks`, which ascend.

    With `leave_one_out`, they are its own training rows, each without itself or its group.
    """

    def __init__(self, model: Any, rows: Any, ks: Sequence[int], leave_one_out: bool) -> None:
        self.model = model
        self.rows = rows
        self.ks = ks
        self.leave_one_out = leave_one_out
        self._voting = model._voting()._replace(k=ks[-1])
        self._kept: list[tuple[Places, Ranking]] | None = None

    def scores(self, weights: Weights, scorer: Scorer, y: np.ndarray) -> list[float]:
        """Return the score against the true targets `y` at each k."""
        sweeps = cache(partial(self._sweeps, weights))
        trials = (_Trial(self, k, weights, sweeps) for k in self.ks)
        return [float(scorer(trial, self.rows, y)) for trial in trials]

    def probabilities(self, k: int, weights: Weights) -> list[np.ndarray]:
        """Return each output's `predict_proba`."""
        tables = [np.empty((self.rows.shape[0], a.n_classes)) for a in self._voting.aggregators]
        for places, ranking in self._rankings():
            for output, table in enumerate(tables):
                plurality, neighbors = self._counted(
                    output, places, ranking.at(k).weighted(weights)
                )
                table[places] = plurality.probabilities(neighbors)
        return tables

    def _sweeps(self, weights: Weights) -> np.ndarray:
        """Return the means or the winners' codes, as aggregators x ks x rows."""
        first, *others = self._voting.aggregators
        shape = 1 + len(others), len(self.ks), self.rows.shape[0]
        if isinstance(first, Plurality):
            answers = np.empty(shape, np.int32)
        else:
            answers = np.empty(shape + first.values.shape[1:])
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
            aggregator, neighbors = self._counted(
                output, places, ranking.neighbors.weighted(weights)
            )
            yield from aggregator.sweep(neighbors, map(ranking.sizes, self.ks))
            return
        for k in self.ks:
            aggregator, neighbors = self._counted(output, places, ranking.at(k).weighted(weights))
            yield aggregator.predict(neighbors)

    def _counted(
        self, output: int, places: Places, neighbors: Neighborhoods
    ) -> tuple[Any, Neighborhoods]:
        """Return an output's aggregator, and the neighbours to give it.

        Under balanced class weights, the rows left out are missing from the class sizes too, as
        they would be after a refit.
        """
        aggregator, state = self._voting.aggregators[output], self._voting.state
        is_classifier = isinstance(aggregator, Plurality)
        if not (self.leave_one_out and is_classifier and self.model.class_weight == "balanced"):
            return aggregator, neighbors
        labels = state.outputs[output]
        theirs = labels.codes[neighbors.rows]
        if state.groups is None:
            own = labels.codes[places].repeat(neighbors.sizes)
            n_classes = len(labels.classes) - (labels.counts[own] == 1)
            sizes = labels.counts[theirs] - (theirs == own)
            factors = (len(labels.codes) - 1) / (n_classes * sizes)
        else:
            groups = state.groups.codes
            by_group = state.cached(
                ("class sizes by group", output),
                lambda: sparse.csr_array((np.ones(len(groups)), (groups, labels.codes))),
            )
            left_out = by_group[groups[places].repeat(neighbors.sizes), theirs]
            factors = 1 / (labels.counts[theirs] - left_out)
        return aggregator._replace(factors=None), neighbors.scaled(factors)

    def _rankings(self) -> Iterator[tuple[Places, Ranking]]:
        if self._kept is not None:
            yield from self._kept
            return
        n_rows = self.rows.shape[0]
        queries = np.arange(n_rows) if self.leave_one_out else self.rows
        room, kept = max(_MOST_KEPT_NEIGHBORS, 2 * self.ks[-1] * n_rows), []
        for places, neighbors in self._voting.neighbors(queries):
            ranked = places, Ranking(neighbors, self._voting.include_ties)
            room -= len(neighbors.rows)
            if room >= 0:
                kept.append(ranked)
            yield ranked
        if room >= 0:
            self._kept = kept


def folds_of(
    model: Any, X: Any, y: np.ndarray, groups: Any, splits: list[Split], ks: list[int]
) -> Iterator[tuple[Fold, np.ndarray]]:
    """Fit `model` on each fold in turn. Yield the fold, with the true targets of its test rows.

    `X` is the rows, or an estimator whose index leave-one-out can share.
    """
    rows = X if (index := index_of(X)) is None else index.rows
    if not splits:
        yield Fold(model.fit(X, y, groups), rows, ks, leave_one_out=True), y
    for train, test in splits:
        known, held_out = rows[train], rows[test]
        if is_precomputed(model.metric):
            known, held_out = known[:, train], held_out[:, train]
        yield Fold(model.fit(known, y[train]), held_out, ks, leave_one_out=False), y[test]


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

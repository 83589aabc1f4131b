"""Score every k and weighting on some held-out rows, from one search around them."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags

from vicinal._estimators import sweep, voting
from vicinal._estimators.ranking import Ranking, excerpt, rankings
from vicinal._estimators.voting import Ballot, Weights
from vicinal._search import thread_count

Scorer = Callable[[Any, Any, np.ndarray], float]

# A search is kept if it has no more votes than this, or than twice k a query. Only where hordes
# of rows tie is it larger, and then it is made again for each use instead.
_MOST_KEPT_VOTES = 1 << 23
# Votes are counted on so few queries at a time that the work stays in the processor's cache.
_VOTES_PER_COUNT = 1 << 18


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
        self._kept: list[Ranking] | None = None

    def scores(self, weights: Weights, scorer: Scorer, y: np.ndarray) -> list[float]:
        """Return the score against the true targets `y` at each k."""
        sweeps = cache(partial(self._sweeps, weights))
        trials = (_Trial(self, k, weights, sweeps) for k in self.ks)
        return [float(scorer(trial, self.rows, y)) for trial in trials]

    def probabilities(self, k: int, weights: Weights) -> list[np.ndarray]:
        """Return each output's `predict_proba`."""
        outputs = self._snapshot.outputs
        tables = [np.empty((self.rows.shape[0], len(labels.classes))) for labels in outputs]
        for ranking in self._rankings():
            for output, (codes, n_classes) in enumerate((o.codes, len(o.classes)) for o in outputs):
                ballot = self._weighed(ranking.at(k), ranking.places, weights, output)
                tables[output][ranking.places] = voting.probabilities(ballot, codes, n_classes)
        return tables

    def _sweeps(self, weights: Weights) -> np.ndarray:
        """Return the means or the winners' codes, as outputs x ks x rows."""
        shape = len(self._snapshot.outputs), len(self.ks), self.rows.shape[0]
        answers = np.empty(shape, np.int32 if is_classifier(self.model) else np.float64)
        for ranking in self._rankings():
            for output in range(shape[0]):
                answers[output][:, ranking.places] = list(self._sweep(ranking, weights, output))
        return answers

    def _sweep(self, ranking: Ranking, weights: Weights, output: int) -> Iterable[np.ndarray]:
        targets = self._snapshot.outputs[output]
        rule: tuple[Any, ...]
        count: Callable[..., np.ndarray]
        run: Callable[..., Iterator[np.ndarray]]
        if is_classifier(self.model):
            count, run = voting.winners, sweep.winners
            rule = (
                targets.codes,
                len(targets.classes),
                self.model.tie_break,
                self.model.include_ties,
            )
        else:
            count, run, rule = voting.mean, sweep.means, (targets.values,)
        weigh = partial(self._weighed, places=ranking.places, weights=weights, output=output)
        if weights in sweep.WEIGHTS_FREE_OF_K:
            return run(weigh(ranking.ballot), map(ranking.sizes, self.ks), *rule)
        return (count(weigh(ranking.at(k)), *rule) for k in self.ks)

    def _weighed(self, ballot: Ballot, places: np.ndarray, weights: Weights, output: int) -> Ballot:
        ballot = ballot.weighed(weights)
        if not (self.leave_one_out and getattr(self.model, "class_weight", None) == "balanced"):
            return self.model._class_weighed(ballot, self._snapshot, output)
        # The row left out is missing from the class sizes too, as it would be after a refit.
        labels = self._snapshot.outputs[output]
        own, theirs = labels.codes[places][ballot.owners], labels.codes[ballot.rows]
        n_classes = len(labels.classes) - (labels.counts[own] == 1)
        sizes = labels.counts[theirs] - (theirs == own)
        return ballot.scaled((len(labels.codes) - 1) / (n_classes * sizes))

    def _rankings(self) -> Iterator[Ranking]:
        if self._kept is not None:
            yield from self._kept
            return
        room = max(_MOST_KEPT_VOTES, 2 * self.ks[-1] * self.rows.shape[0])
        kept = []
        for ranking in self._search():
            room -= len(ranking.ballot.rows)
            if room >= 0:
                kept.append(ranking)
            yield ranking
        if room >= 0:
            self._kept = kept

    def _search(self) -> Iterator[Ranking]:
        model, snapshot, k = self.model, self._snapshot, self.ks[-1]
        n_classes = max(len(getattr(output, "classes", ())) for output in snapshot.outputs)
        step = max(1, _VOTES_PER_COUNT // max(k, n_classes // 16))
        queries, threads = None if self.leave_one_out else self.rows, thread_count(model.n_jobs)
        for whole in rankings(snapshot.corpus, queries, k, model.include_ties, threads):
            starts, sizes = whole.ballot.starts, whole.ballot.sizes
            for first in range(0, len(starts), step):
                some = slice(first, first + step)
                ballot = excerpt(whole.ballot, starts[some], sizes[some])
                yield Ranking(whole.places[some], ballot, model.include_ties)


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
        snapshot = self._model._fitted()
        answers = list(self._sweeps()[:, self._fold.ks.index(self._model.n_neighbors)])
        if is_classifier(self._model):
            answers = self._model._labels_for(snapshot, answers)
        return np.column_stack(answers) if snapshot.outputs_2d else answers[0]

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

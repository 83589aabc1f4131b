"""How far to trust an answer: prediction sets and intervals, and how unusual a query is.

Each compares a score of the query with the same score of the training rows, each of those judged
without itself. That is the jackknife form of conformal prediction: it sets no data aside, and its
coverage is approximate.
"""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from vicinal._estimators import electorate
from vicinal._estimators.base import NeighborsBase, Predictor
from vicinal._estimators.counting import Plurality
from vicinal._estimators.electorate import Ballots, poll
from vicinal._estimators.ranking import Ranking, spans
from vicinal._estimators.snapshot import Snapshot
from vicinal._estimators.voting import Ballot
from vicinal._search import Corpus, thread_count

T = TypeVar("T")

# A larger model is calibrated on a sample of this many rows, which fixes a share to about 0.003.
CALIBRATION_ROWS = 20_000
# However many classes there are, each is calibrated on this many of its rows, if it has them.
_FEWEST_PER_CLASS = 1000
# A class's closeness counts for so little beside its votes that it only breaks their ties.
_CLOSENESS = 1e-6
# How far past the voters to look when a set needs classes that got no vote. Covering each class
# may take the last step, since a rare one is often missing from the nearest few dozen rows.
_RUNNERS_UP = (0, 30, 250)
# Fewer neighbours than this say too little about how much the targets vary near a query.
_FEWEST_WITNESSES = 5
# The share of the average error that is expected even where all the neighbours agree.
_LEAST_SPREAD = 0.25


class UnusualnessMixin(NeighborsBase):
    """Says how far outside the training rows a query lies. For estimators that have a k."""

    _k: Callable[..., int]

    def unusualness(self, X: Any) -> np.ndarray:
        """Return the share of training rows that lie closer to their neighbours than each query.

        Closeness is the mean distance to the k nearest rows. Queries like the training rows
        score evenly from 0 to 1, so about 1% of them exceed 0.99. The first call searches around
        the training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without itself.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> from vicinal import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=1).fit([[0], [1], [3], [7]])
        >>> model.unusualness([[0.5], [10], [50]])
        array([0.  , 0.75, 1.  ])
        """
        snapshot = self._fitted()
        corpus, k = snapshot.corpus, self._k()
        queries = self._asked(X, corpus)

        def remoteness(queries: Any) -> np.ndarray:
            ballots = electorate.nearest(
                corpus, queries, k, thread_count(self.n_jobs), snapshot.groups
            )
            return poll(ballots, queries.shape[0], [lambda b: b.totals(b.distances)])[0]

        usual = snapshot.cached(
            ("remoteness", k), lambda: np.sort(remoteness(_calibration_rows(corpus)))
        )
        return usual.searchsorted(remoteness(queries)) / len(usual)


class _Calibrated(UnusualnessMixin, Predictor):
    """A k-nearest predictor that can measure its own errors on the training rows."""

    _electorate: Callable[..., Ballots]

    def _witnesses(self, snapshot: Snapshot, queries: Any, width: int) -> Ballots:
        """Search for `width` neighbours if there are so many, and always for k."""
        corpus = snapshot.corpus
        most = 0 if _is_graph(corpus) else electorate.most_neighbors(corpus, snapshot.groups)
        return self._electorate(snapshot, queries, max(self._k(), min(width, most)))

    def _voters_among(self, witnesses: Ballot) -> Ballot:
        """Return the ballot that `predict` counts."""
        return Ranking(witnesses, self.include_ties).at(self._k()).weighed(self._weights())

    def _calibration(self, snapshot: Snapshot, key: Any, measure: Callable[[np.ndarray], T]) -> T:
        """Return `measure` of the calibration rows, worked out once for each way of voting."""
        k, weights = self._k(), self._weights()
        key = (key, k, self.include_ties, repr(weights))
        # A function's repr is its address, which stays its own only while it is kept alive.
        return snapshot.cached(key, lambda: (measure(_calibration_rows(snapshot.corpus)), weights))[
            0
        ]


class PredictSetMixin(_Calibrated):
    """Gives a k-nearest classifier `predict_set`."""

    class_weight: Any

    def predict_set(self, X: Any, confidence: float = 0.9, *, per_class: bool = False) -> Any:
        """Return, for each query, a set of classes that is likely to hold the true one.

        A set always holds the class that `predict` gives. Others join in order of their votes,
        and then of how near their nearest row is. The coverage is approximate, is an average
        over all queries, and assumes that new rows are like the training rows. The first call
        searches around the training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.
        confidence : float, default=0.9
            The share of sets that should hold the true class, between 0 and 1. If there are too
            few training rows to vouch for it, the sets hold every class.
        per_class : bool, default=False
            Whether that share should hold for the queries of each class, and not only on
            average. Rare classes then join more sets, and one with too few rows joins all.

        Returns
        -------
        ndarray of bool, of shape (n_queries, n_classes), or a list with one for each output
            The columns are in the order of `classes_`.

        Examples
        --------
        >>> from vicinal import KNeighborsClassifier
        >>> X, y = [[x] for x in range(20)], list("aaaaaaababbabbbbbbbb")
        >>> model = KNeighborsClassifier().fit(X, y)
        >>> model.predict_set([[1], [9]])
        array([[ True, False],
               [ True,  True]])
        """
        snapshot = self._fitted()
        _check_confidence(confidence)
        queries, counts = self._asked(X, snapshot.corpus), self._counts(snapshot)
        for width in np.add(self._k(), _RUNNERS_UP[: 2 + bool(per_class)]).tolist():
            bars = [
                self._bars(snapshot, output, width, confidence, per_class)
                for output in range(len(counts))
            ]
            if not any((bar == 1).any() for bar in bars):
                break  # only classes with a vote can pass, so the voters are enough to search for
        counters = [partial(self._sets, *pair) for pair in zip(counts, bars, strict=True)]
        sets = poll(self._witnesses(snapshot, queries, width), queries.shape[0], counters)
        return sets if snapshot.outputs_2d else sets[0]

    def _sets(self, count: Plurality, bar: np.ndarray, witnesses: Ballot) -> np.ndarray:
        """Mark each query's predicted class, and those whose doubt is within `bar`."""
        voters = self._voters_among(witnesses)
        sets = np.full((len(voters.sizes), count.n_classes), bar >= 1)
        likely = np.flatnonzero(
            _doubts(witnesses, voters, count) <= bar[count.codes[witnesses.rows]]
        )
        sets[witnesses.owners[likely], count.codes[witnesses.rows[likely]]] = True
        sets[np.arange(len(sets)), count.answers(voters)] = True
        return sets

    def _bars(
        self, snapshot: Snapshot, output: int, width: int, confidence: float, per_class: bool
    ) -> np.ndarray:
        """Return, for each class, the most doubt with which it joins a set."""
        count = self._counts(snapshot)[output]

        def measure(own_rows: np.ndarray) -> list[np.ndarray]:
            if per_class:
                own_rows = _calibration_rows_by_class(count.codes, count.n_classes)
            least, truths = np.empty(len(own_rows)), count.codes[own_rows]
            for places, witnesses in self._witnesses(snapshot, own_rows, width):
                doubts = _doubts(witnesses, self._voters_among(witnesses), count)
                doubts[count.codes[witnesses.rows] != truths[places].repeat(witnesses.sizes)] = 1
                least[places] = np.minimum.reduceat(doubts, witnesses.starts)
            if not per_class:
                return [np.sort(least)]
            ends = np.bincount(truths, minlength=count.n_classes).cumsum()
            return np.split(least[np.lexsort((least, truths))], ends[:-1])

        key = ("doubts", output, width, per_class, repr(self.class_weight))
        bars = [_quantile(d, confidence) for d in self._calibration(snapshot, key, measure)]
        return np.broadcast_to(bars, count.n_classes)


def _doubts(witnesses: Ballot, voters: Ballot, count: Plurality) -> np.ndarray:
    """Score the case against each neighbour's class; a class's doubt is the least of these.

    It is 1 less the class's share of the votes, less a little for being nearly as close as the
    nearest neighbour. So a class with no neighbour has a doubt of 1.
    """
    blocs = voting = count.blocs(witnesses)
    if len(voters.rows) < len(witnesses.rows):
        voting = blocs[spans(witnesses.starts, voters.sizes)[1]]
    shares = np.bincount(voting, count.weighed(voters).shares(), blocs.max() + 1)[blocs]
    doubts = 1 - shares - _CLOSENESS * (1 + witnesses.closeness())
    return doubts.round(12)  # so that equal shares tie


class PredictIntervalMixin(_Calibrated):
    """Gives a k-nearest regressor `predict_interval`."""

    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Return, for each query, an interval that is likely to hold the true target.

        It is centred on `predict`, and wider where the neighbours' targets (five at least)
        disagree with that. The coverage is approximate, is an average over all queries, and
        assumes that new rows are like the training rows. The first call searches around the
        training rows, or a fixed sample of 20,000 of them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            The queries. None means each training row, without its own vote.
        confidence : float, default=0.9
            The share of intervals that should hold the true target, between 0 and 1. If there
            are too few training rows to vouch for it, the intervals are infinite.

        Returns
        -------
        ndarray of shape (n_queries, 2) or (n_queries, n_outputs, 2)
            The low and high ends.

        Examples
        --------
        >>> from vicinal import KNeighborsRegressor
        >>> model = KNeighborsRegressor().fit([[x] for x in range(50)], [9, 11] * 25)
        >>> model.predict_interval([[20]]).round(1)
        array([[ 8.6, 11. ]])
        """
        return self._predict_with_interval(X, confidence)[1]

    def _predict_with_interval(self, X: Any, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """Return what `predict` and `predict_interval` do, from one search."""
        snapshot = self._fitted()
        _check_confidence(confidence)
        queries = self._asked(X, snapshot.corpus)

        def measure(own_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means, spreads = self._means_and_spreads(snapshot, own_rows)
            errors = abs(means - [output.values[own_rows] for output in snapshot.outputs])
            floors = _LEAST_SPREAD * errors.mean(axis=1, keepdims=True) + np.finfo(float).tiny
            return np.sort(errors / (spreads + floors)), floors

        ratios, floors = self._calibration(snapshot, "errors", measure)
        means, spreads = self._means_and_spreads(snapshot, queries)
        margins = (spreads + floors) * [[_quantile(r, confidence)] for r in ratios]
        intervals = np.stack([means - margins, means + margins], axis=-1)
        return snapshot.joined(list(means)), snapshot.joined(list(intervals))

    def _means_and_spreads(self, snapshot: Snapshot, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictions and their mean gap from the neighbours, as outputs x queries."""
        means, spreads = np.empty((2, len(snapshot.outputs), queries.shape[0]))
        for places, witnesses in self._witnesses(snapshot, queries, _FEWEST_WITNESSES):
            voters = self._voters_among(witnesses)
            for output, count in enumerate(self._counts(snapshot)):
                means[output, places] = mean = count.answers(voters)
                gaps = abs(count.values[witnesses.rows] - mean.repeat(witnesses.sizes))
                spreads[output, places] = witnesses.totals(gaps) / witnesses.sizes
        return means, spreads


def _check_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(
            f"confidence must be above 0 and below 1, such as 0.9 for 90%; got {confidence!r}."
        )


def _calibration_rows(corpus: Corpus) -> np.ndarray:
    """Choose by the number of rows alone, so that an updated model matches a fresh fit."""
    size = min(len(corpus), CALIBRATION_ROWS)
    return np.sort(np.random.default_rng(0).choice(len(corpus), size, replace=False))


def _calibration_rows_by_class(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Choose a fixed sample with an equal number of each class's rows, or all that it has."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[codes[shuffled].argsort(kind="stable")]
    places = np.arange(len(codes)) - codes[by_class].searchsorted(codes[by_class])
    return np.sort(by_class[places < max(CALIBRATION_ROWS // n_classes, _FEWEST_PER_CLASS)])


def _quantile(scores: np.ndarray, confidence: float) -> float:
    """Return the least of `scores` (ascending) that a new one stays within with `confidence`."""
    rank = math.ceil((len(scores) + 1) * confidence)
    return scores[rank - 1] if rank <= len(scores) else math.inf


def _is_graph(corpus: Corpus) -> bool:
    """Whether the corpus is a sparse graph of distances, which may list only k neighbours."""
    return corpus.metric.name == "precomputed" and not isinstance(corpus.rows, np.ndarray)

"""How far to trust an answer: prediction sets and intervals, and how unusual a query is.

Each compares a nonconformity score of the query with the same score of the training rows, each of
those judged without itself or its group. That is the jackknife form of conformal prediction: it
sets no data aside, and its coverage is approximate.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from vicinal._neighborhoods import batches, progress
from vicinal._neighborhoods.aggregation import Plurality
from vicinal._neighborhoods.neighborhoods import Neighborhoods, spans
from vicinal._neighborhoods.ranking import Ranking
from vicinal._neighborhoods.state import FittedState
from vicinal._neighborhoods.voting import Voting
from vicinal._neighborhoods.weights import check_true_distance, inverse_distances

T = TypeVar("T")

# A larger model is calibrated on a sample of this many rows, which fixes a rate to about 0.003.
CALIBRATION_ROWS = 20_000
# However many classes there are, each is calibrated on this many of its rows, if it has them.
_FEWEST_PER_CLASS = 1000
# A class's closeness counts for so little beside its votes that it only breaks their ties.
_CLOSENESS = 1e-6
# How many rows past the k-th to look at, in turn, when a set needs classes that got no vote.
_EXTRA_NEIGHBORS = (0, 30)
# A rare class is often missing from the nearest few dozen rows, so covering it may take more.
_EXTRA_NEIGHBORS_PER_CLASS = (0, 30, 250)
# Fewer neighbours than this say too little about how much the targets vary near a query.
_FEWEST_FOR_A_SPREAD = 5
# The fraction of the average error that is expected even where all the neighbours agree.
LEAST_SPREAD = 0.25


def unusualness(
    state: FittedState, queries: Any, k: int, threads: int, verbose: bool
) -> np.ndarray:
    """Return the fraction of training rows that lie closer to their neighbours than each query."""
    check_true_distance(state.index.metric, "unusualness")
    find = partial(batches.nearest, state.index, k=k, threads=threads, groups=state.groups)

    def total_distances(queries: Any) -> np.ndarray:
        found = progress.in_batches(find, queries) if verbose else find(queries)
        return batches.aggregate(found, queries.shape[0], [lambda n: n.totals(n.distances)])[0]

    def calibrate() -> np.ndarray:
        return np.sort(total_distances(_calibration_rows(len(state.index))))

    usual = state.cached(("total distances", k), calibrate)
    return usual.searchsorted(total_distances(queries)) / len(usual)


def prediction_sets(
    voting: Voting, queries: Any, confidence: float, per_class: bool
) -> list[np.ndarray]:
    """Return each output's sets, as queries x classes.

    A set holds the predicted class, and each class whose score is within its threshold.
    """
    check_confidence(confidence)
    check_true_distance(voting.state.index.metric, "predict_set")
    for extra in _EXTRA_NEIGHBORS_PER_CLASS if per_class else _EXTRA_NEIGHBORS:
        width = voting.k + extra
        thresholds = [
            _thresholds(voting, output, width, confidence, per_class)
            for output in range(len(voting.aggregators))
        ]
        # Every class that is not among the neighbours scores 1. At a threshold of 1 all of those
        # would pass, so a wider search is needed to tell them apart.
        if not any((threshold == 1).any() for threshold in thresholds):
            break
    outputs = [np.tile(threshold >= 1, (queries.shape[0], 1)) for threshold in thresholds]
    numbers = np.arange(queries.shape[0])
    for places, wider, voters in _with_extra_neighbors(voting, queries, width):
        for sets, plurality, threshold in zip(outputs, voting.aggregators, thresholds, strict=True):
            limits = threshold[plurality.codes[wider.rows]] if per_class else threshold[0]
            passing = np.flatnonzero(_class_scores(wider, voters, plurality) <= limits)
            here = numbers[places]
            sets[here[wider.owners[passing]], plurality.codes[wider.rows[passing]]] = True
            sets[here, plurality.predict(voters)] = True
    return outputs


def prediction_intervals(voting: Voting, queries: Any, confidence: float) -> np.ndarray:
    """Return the predictions' intervals, with the low and high ends along a last axis."""
    check_confidence(confidence)
    values = voting.aggregators[0].values

    def calibrate() -> tuple[np.ndarray, np.ndarray]:
        own_rows = _calibration_rows(len(values))
        means, spreads = _means_and_spreads(voting, own_rows)
        errors = abs(means - values[own_rows].T)
        floors = LEAST_SPREAD * errors.mean(axis=1, keepdims=True) + np.finfo(float).tiny
        return np.sort(errors / (spreads + floors)), floors

    scores, floors = _calibration(voting, "errors", calibrate)
    means, spreads = _means_and_spreads(voting, queries)
    margins = (spreads + floors) * [[quantile(row, confidence)] for row in scores]
    ends = np.stack([(means - margins).T, (means + margins).T], axis=-1)
    return ends.reshape(queries.shape[0], *values.shape[1:], 2)


def check_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(
            f"confidence must be above 0 and below 1, such as 0.9 for 90%; got {confidence!r}."
        )


def quantile(scores: np.ndarray, confidence: float) -> float:
    """Return the least of `scores` (ascending) that a new one stays within with `confidence`."""
    rank = math.ceil((len(scores) + 1) * confidence)
    return scores[rank - 1] if rank <= len(scores) else math.inf


def _thresholds(
    voting: Voting, output: int, width: int, confidence: float, per_class: bool
) -> np.ndarray:
    """Return, for each class, the highest score with which it joins a set."""
    plurality = voting.aggregators[output]

    def calibrate() -> list[np.ndarray]:
        codes = plurality.codes
        own_rows = _calibration_rows_by_class(codes) if per_class else _calibration_rows(len(codes))
        of_truth, truths = np.empty(len(own_rows)), codes[own_rows]
        for places, wider, voters in _with_extra_neighbors(voting, own_rows, width):
            scores = _class_scores(wider, voters, plurality)
            scores[codes[wider.rows] != truths[places].repeat(wider.sizes)] = 1
            of_truth[places] = np.minimum.reduceat(scores, wider.starts)
        if not per_class:
            return [np.sort(of_truth)]
        ends = np.bincount(truths, minlength=plurality.n_classes).cumsum()
        return np.split(of_truth[np.lexsort((of_truth, truths))], ends[:-1])

    factors = None if plurality.factors is None else plurality.factors.tobytes()
    scores = _calibration(voting, ("class scores", output, width, per_class, factors), calibrate)
    return np.broadcast_to([quantile(part, confidence) for part in scores], plurality.n_classes)


def _class_scores(wider: Neighborhoods, voters: Neighborhoods, plurality: Plurality) -> np.ndarray:
    """Return a nonconformity score for each neighbour; a class's score is the least of its own.

    It is 1 less the class's fraction of the votes, less a little for being nearly as close as the
    nearest neighbour. So a class with no neighbour scores 1.
    """
    groups = of_voters = plurality.class_groups(wider)
    if len(voters.rows) < len(wider.rows):
        of_voters = groups[spans(wider.starts, voters.sizes)[1]]
    weights = plurality.weighted(voters).normalized_weights()
    fractions = np.bincount(of_voters, weights, groups.max() + 1)[groups]
    closeness = inverse_distances(wider.sizes, wider.starts, wider.distances)
    return (1 - fractions - _CLOSENESS * (1 + closeness)).round(12)  # so that equal votes tie


def _means_and_spreads(voting: Voting, queries: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions, and how far the neighbours' targets lie from them on average.

    Both are outputs x queries.
    """
    (mean,) = voting.aggregators
    columns = mean.values.reshape(len(mean.values), -1).T
    means, spreads = np.empty((2, len(columns), queries.shape[0]))
    for places, wider, voters in _with_extra_neighbors(voting, queries, _FEWEST_FOR_A_SPREAD):
        means[:, places] = mean.predict(voters).T
        for values, predicted, spread in zip(columns, means, spreads, strict=True):
            differences = abs(values[wider.rows] - predicted[places].repeat(wider.sizes))
            spread[places] = wider.totals(differences) / wider.sizes
    return means, spreads


def _with_extra_neighbors(
    voting: Voting, queries: Any, width: int
) -> Iterator[tuple[batches.Places, Neighborhoods, Neighborhoods]]:
    """Yield batches of `width` neighbours, if there are so many, with those of them that vote."""
    index = voting.state.index
    # A sparse graph of distances may list only k neighbours.
    is_graph = index.metric.is_precomputed and not isinstance(index.rows, np.ndarray)
    most = 0 if is_graph else batches.most_neighbors(index, voting.state.groups)
    for places, wider in voting._replace(k=max(voting.k, min(width, most))).neighbors(queries):
        voters = Ranking(wider, voting.include_ties).at(voting.k)
        yield places, wider, voters.weighted(voting.weights)


def _calibration(voting: Voting, key: Any, calibrate: Callable[[], T]) -> T:
    """Return `calibrate()`, worked out once for each `key` and way of voting."""
    key = (key, voting.k, voting.include_ties, repr(voting.weights))
    # A function's repr is its address, which stays its own only while it is kept alive.
    return voting.state.cached(key, lambda: (calibrate(), voting.weights))[0]


def _calibration_rows(n_rows: int) -> np.ndarray:
    """Choose by the number of rows alone, so that an updated model matches a fresh fit."""
    size = min(n_rows, CALIBRATION_ROWS)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _calibration_rows_by_class(codes: np.ndarray) -> np.ndarray:
    """Choose a fixed sample with an equal number of each class's rows, or all that it has."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[codes[shuffled].argsort(kind="stable")]
    places = np.arange(len(codes)) - codes[by_class].searchsorted(codes[by_class])
    n_classes = int(np.count_nonzero(places == 0))
    return np.sort(by_class[places < max(CALIBRATION_ROWS // n_classes, _FEWEST_PER_CLASS)])

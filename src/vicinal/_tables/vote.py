"""The plain predictor: the nearest rows vote, under tuned column weights."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from vicinal._estimators.classification import KNeighborsClassifier
from vicinal._estimators.regression import KNeighborsRegressor
from vicinal._neighborhoods.aggregation import Mean, Plurality
from vicinal._neighborhoods.batches import nearest_with_ties
from vicinal._neighborhoods.neighborhoods import TIE_TOLERANCE, Neighborhoods
from vicinal._neighborhoods.ranking import Ranking
from vicinal._neighborhoods.weights import WEIGHTS
from vicinal._tables.copies import distinct
from vicinal._tables.encoder import ParsedTable
from vicinal._tables.predictor import Prediction, Predictor, TrainingSet
from vicinal._tables.scores import row_losses
from vicinal._tables.validation import Rows, index_of_points
from vicinal._tables.weighting import THOROUGH, choose_weights, class_loss, value_loss

_KS = (3, 5, 7, 10, 15, 20, 30, 50)  # With fewer, every answer would be given as certain.
_WEIGHTINGS = ("uniform", "distance", "triangular")
MAX_TUNING_ROWS = 30_000
MAX_HELD_OUT = 8_000
_MAX_PROBABILITIES = 1_000_000  # Held-out rows x classes, for each setting that is tried.
ROOM_FOR_TIES = 14  # Tuning sees this many neighbours beyond the largest k.
MIN_FOR_SPREAD = 5  # Fewer neighbours say too little about how much the targets vary.

Rule = Callable[[Neighborhoods, int, str], Prediction]
"""(the neighbours, k, the name of the weighting) -> the answers."""


class PlainVote(Predictor):
    """Predicts the weighted mean of the neighbours' targets, or the class with most votes."""

    kind = "vote"

    def __init__(
        self, data: TrainingSet, n_neighbors: int, weights: str, tuning: dict[str, list[Any]]
    ) -> None:
        self.encoder = data.encoder
        self.n_neighbors, self.weights, self.tuning = n_neighbors, weights, tuning
        self._index = index_of_points(data.encoder.points(data.parsed_table))
        self._data = replace(data, parsed_table={})

    @classmethod
    def tune(cls, data: TrainingSet) -> tuple[Self, Rows, Prediction]:
        pool = np.arange(min(len(data), MAX_TUNING_ROWS))  # `fit` has shuffled the rows.
        sample = data.take(pool)
        validation, threads = sample.validation, data.threads
        loss = value_loss(sample.y)
        if data.classes is not None:
            factors = np.ones(data.n_classes) if data.class_weights is None else data.class_weights
            loss = class_loss(sample.y, factors)
        points = data.encoder.points(sample.parsed_table)
        part_weights = choose_weights(
            points, data.encoder.widths, loss, validation, threads, schedule=THOROUGH
        )
        encoder = data.encoder.weighted(part_weights)

        rows = validation.sample(min(MAX_HELD_OUT, _MAX_PROBABILITIES // (data.n_classes or 1)))
        most = validation.max_neighbors
        ks = candidate_ks(sample)
        points = encoder.points(sample.parsed_table)
        found = validation.nearest(points, rows, ks[-1] + ROOM_FOR_TIES, threads)
        ranking = Ranking(Neighborhoods.of_nearest(found), include_ties=True)
        scores, row_weights = {}, sample.row_weights[rows]
        for k in ks:
            voters = ranking.at(min(k, most))
            for weights in _WEIGHTINGS:
                losses = row_losses(estimate(sample, voters.weighted(weights)), sample.y[rows])
                scores[k, weights] = -float(np.average(losses, weights=row_weights))

        k, weights = max(scores, key=scores.__getitem__)
        tuning = tuning_table(scores)
        width = min(max(k, MIN_FOR_SPREAD), most)
        held_out = predict_from(sample, ranking.at(width), min(k, most), weights)
        return cls(replace(data, encoder=encoder), k, weights, tuning), pool[rows], held_out

    def refit(self, data: TrainingSet) -> Self:
        data = replace(data, encoder=self.encoder)
        return type(self)(data, self.n_neighbors, self.weights, self.tuning)

    def without_class_weights(self) -> Self:
        """Return a predictor over the same index, whose votes depend on the distances alone."""
        if self._data.class_weights is None:
            return self
        twin = copy(self)
        twin._data = replace(self._data, class_weights=None)
        vars(twin).pop("estimator", None)
        return twin

    def predict(self, parsed_table: ParsedTable) -> Prediction:
        return self.predict_with(partial(predict_from, self._data), parsed_table)

    def predict_with(self, rule: Rule, parsed_table: ParsedTable) -> Prediction:
        """Find each row's neighbours, and return what `rule` makes of them."""
        # Every row tied with the k-th votes, so in a table of few distinct rows each query has a
        # great many voters. Equal queries are answered once.
        points, places = distinct(self.encoder.points(parsed_table))
        data, k = self._data, min(self.n_neighbors, len(self._data))
        width = k if data.n_classes else max(k, min(MIN_FOR_SPREAD, len(data) - 1))
        answered, parts = [], []
        for queries, neighbors in nearest_with_ties(self._index, points, width, data.threads):
            answered.append(np.arange(len(points))[queries])
            parts.append(rule(neighbors, k, self.weights))
        return Prediction.joined(parts).take(np.concatenate(answered).argsort()[places])

    def explain(self, parsed_table: ParsedTable) -> pd.DataFrame:
        found = self.estimator.explain(self.encoder.points(parsed_table))
        shares = pd.DataFrame(
            self.encoder.by_column(found.filter(regex="^share_").to_numpy()),
            columns=[f"share_{column.name}" for column in self.encoder.columns],
        )
        return pd.concat([found[["query", "neighbor", "distance", "vote"]], shares], axis=1)

    @cached_property
    def estimator(self) -> KNeighborsClassifier | KNeighborsRegressor:
        data, points = self._data, self._index.rows
        options: dict[str, Any] = {"weights": self.weights, "n_jobs": data.n_jobs}
        options |= {"n_neighbors": self.n_neighbors, "include_ties": True}
        if data.classes is None:
            return KNeighborsRegressor(**options).fit(points, data.y)
        if data.class_weights is not None:
            factors = zip(data.classes.tolist(), data.class_weights.tolist(), strict=True)
            options["class_weight"] = dict(factors)
        classifier = KNeighborsClassifier(tie_break="nearest", **options)
        return classifier.fit(points, data.classes[data.y])

    def to_state(self) -> dict[str, Any]:
        return {"n_neighbors": self.n_neighbors, "weights": self.weights, "tuning": self.tuning}

    @classmethod
    def from_state(cls, state: dict[str, Any], data: TrainingSet) -> Self:
        k, weights = state["n_neighbors"], state["weights"]
        if not isinstance(k, int | np.integer) or not 1 <= k <= len(data):
            raise ValueError("its n_neighbors does not suit its rows")
        if weights not in WEIGHTS:
            raise ValueError("its votes have no known weighting")
        return cls(data, int(k), weights, state["tuning"])


def candidate_ks(data: TrainingSet) -> list[int]:
    """Return the values of k to choose among, in ascending order."""
    if data.n_neighbors:
        return [data.n_neighbors]
    return [k for k in _KS if k <= data.validation.max_neighbors] or [1]


def tuning_table(scores: dict[tuple[int, str], float]) -> dict[str, list[Any]]:
    """Return the score of each k and weighting, as `Predictor.tuning` holds them."""
    return {
        "param_n_neighbors": [k for k, _ in scores],
        "param_weights": [weights for _, weights in scores],
        "mean_test_score": list(scores.values()),
    }


def _plurality(data: TrainingSet) -> Plurality:
    return Plurality(data.y, data.n_classes, data.class_weights, "nearest", TIE_TOLERANCE)


def estimate(data: TrainingSet, voters: Neighborhoods) -> np.ndarray:
    """Return each query's mean target, or its probability of each class."""
    if data.classes is None:
        return Mean(data.y).predict(voters)
    return _plurality(data).probabilities(voters)


def predict_from(data: TrainingSet, neighbors: Neighborhoods, k: int, weights: str) -> Prediction:
    """Let the nearest k of each query's `neighbors` vote, with those that tie with the last."""
    voters = Ranking(neighbors, include_ties=True).at(k).weighted(weights)
    distance = neighbors.distances[neighbors.starts[:, None] + np.arange(k)].mean(axis=1)
    estimates = estimate(data, voters)
    if data.classes is not None:
        return Prediction(_plurality(data).predict(voters), estimates, None, distance)
    differences = abs(data.y[neighbors.rows] - estimates.repeat(neighbors.sizes))
    return Prediction(estimates, None, neighbors.totals(differences) / neighbors.sizes, distance)

"""The predictor whose neighbours are adjusted by a trend."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from vicinal._neighborhoods.neighborhoods import TIE_TOLERANCE, Neighborhoods
from vicinal._neighborhoods.ranking import Ranking
from vicinal._tables import vote
from vicinal._tables.adjusted import trend_fitting, tuning
from vicinal._tables.adjusted.features import positions_of
from vicinal._tables.adjusted.trend import Trend
from vicinal._tables.adjusted.tuning import Adjustment
from vicinal._tables.encoder import ParsedTable
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import Prediction, Predictor, TrainingSet, take_rows
from vicinal._tables.validation import Rows
from vicinal._tables.vote import PlainVote

_WEIGHTINGS = ("triangular", "shepard")
_LEAST_PROBABILITY = 1e-9


class AdjustedVote(Predictor):
    """Finds the neighbours as `PlainVote` does, and predicts from their adjusted targets."""

    kind = "adjusted"

    def __init__(
        self, data: TrainingSet, plain: PlainVote, trend: Trend, adjustment: Adjustment
    ) -> None:
        self.encoder, self.n_neighbors = plain.encoder, plain.n_neighbors
        self.weights, self.tuning = plain.weights, plain.tuning
        self.trend, self.adjustment, self._plain = trend, adjustment, plain
        self._parsed_table = {name: data.parsed_table[name] for name in trend.columns}
        trends = trend.predict(data.parsed_table) if trend.features else None
        self._rule = _Rule(data, trends, adjustment)

    @classmethod
    def tune(cls, data: TrainingSet) -> tuple[Self, Rows, Prediction]:
        sample = data.take(np.arange(min(len(data), vote.MAX_TUNING_ROWS)))
        validated = trend_fitting.cross_validate(sample)
        rows = sample.validation.sample(len(sample))
        if validated is None or not len(rows := rows[validated.folds[rows] >= 0]):
            return cls._tune_without_trend(data)
        rows, most = rows[: vote.MAX_HELD_OUT], sample.validation.max_neighbors
        ks = vote.candidate_ks(sample)
        encoder, found = tuning.weighted_neighbors(
            sample, validated, rows, ks[-1] + vote.ROOM_FOR_TIES
        )

        # The table is repeated for each fold's trend, and a row's neighbours come from its fold's.
        n_folds, _, width = validated.predictions.shape
        repeated = replace(sample, y=np.tile(sample.y, n_folds), class_weights=None)
        trends, starts = (
            validated.predictions.reshape(-1, width),
            validated.folds[rows] * len(sample),
        )
        ranking = Ranking(
            Neighborhoods.of_nearest(found._replace(rows=found.rows + starts[:, None])), True
        )
        own_trends, truth = trends[rows + starts], tuning.targets_of(sample, rows)
        results = {}
        for k in ks:
            neighbors = ranking.at(min(k, most))
            for weights in _WEIGHTINGS:
                voters = neighbors.weighted(weights)
                means = vote.estimate(repeated, voters).reshape(-1, width), _means(voters, trends)
                results[k, weights] = tuning.best_adjustment(own_trends, truth, *means)

        k, weights = min(results, key=lambda setting: results[setting][0])
        adjustment, k_held = results[k, weights][1], min(k, most)
        rule = _Rule(replace(repeated, class_weights=data.class_weights), trends, adjustment)
        neighbors = ranking.at(min(max(k, vote.MIN_FOR_SPREAD), most))
        held_out = rule.combine(rule.summarize(neighbors, k_held, weights), own_trends)
        if len(rows) < tuning.ENOUGH_FOR_ONE_SET_OF_WEIGHTS:  # They were found under other weights.
            points = encoder.points(sample.parsed_table)
            distances = sample.validation.nearest(points, rows, k_held, data.threads).distances
            held_out = held_out._replace(distance=distances.mean(axis=1))

        scores = {setting: -error for setting, (error, _) in results.items()}
        plain = PlainVote(replace(data, encoder=encoder), k, weights, vote.tuning_table(scores))
        return cls(data, plain, validated.trend, adjustment), rows, held_out

    @classmethod
    def _tune_without_trend(cls, data: TrainingSet) -> tuple[Self, Rows, Prediction]:
        """Tune the plain vote. A constant trend only keeps each class's probability above 0."""
        plain, rows, held_out = PlainVote.tune(data)
        share = tuning.MIN_SHARE_FOR_CLASSES if data.n_classes else 0.0
        predictor = cls(data, plain, trend_fitting.constant(data), Adjustment(0.0, share))
        if held_out.probabilities is not None and data.class_weights is not None:
            unweighted = _normalized(held_out.probabilities / data.class_weights)
            held_out = held_out._replace(probabilities=unweighted)
        own_trends = predictor.trend.predict(take_rows(data.parsed_table, rows))
        return predictor, rows, predictor._rule.combine(held_out, own_trends)

    def refit(self, data: TrainingSet) -> Self:
        trend = trend_fitting.refit(self.trend, data)
        return type(self)(data, self._plain.refit(data), trend, self.adjustment)

    def predict(self, parsed_table: ParsedTable) -> Prediction:
        summary = self._plain.predict_with(self._rule.summarize, parsed_table)
        return self._rule.combine(summary, self.trend.predict(parsed_table))

    def explain(self, parsed_table: ParsedTable) -> pd.DataFrame:
        found, rule = self._plain.without_class_weights().explain(parsed_table), self._rule
        queries, neighbors = found["query"].to_numpy(), found["neighbor"].to_numpy()
        answer, own_trends = self.predict(parsed_table), self.trend.predict(parsed_table)
        every = np.arange(len(own_trends))
        if answer.probabilities is None:
            chosen, predictions, targets = np.zeros_like(every), answer.values, rule.y[neighbors]
        else:
            chosen, predictions = answer.values, answer.probabilities[every, answer.values]
            targets = (rule.y[neighbors] == chosen[queries]).astype(np.float64)

        strength, share = self.adjustment
        by_column = self._differences(parsed_table, queries, neighbors, chosen[queries])
        adjustments = {name: strength * differences for name, differences in by_column.items()}
        votes, trends = (1 - share) * found["vote"].to_numpy(), own_trends[every, chosen]
        adjusted = sum(adjustments.values(), targets)
        # What the limits and the class weights change is put down equally to every neighbour.
        unlimited = np.bincount(queries, votes * adjusted) + share * trends
        corrections = (predictions - unlimited) / (1 - share)
        corrections[np.abs(corrections) <= 1e-13 * np.abs(predictions)] = 0  # Only rounding.

        nothing = np.zeros(len(found))
        added = {"target": targets}
        added |= {
            f"adjustment_{c.name}": adjustments.get(c.name, nothing) for c in self.encoder.columns
        }
        added |= {"correction": corrections[queries], "adjusted": adjusted + corrections[queries]}
        added |= {"trend": trends[queries], "trend_share": nothing + share}
        added |= {"prediction": predictions[queries]}
        n_leading = list(found).index("vote") + 1
        leading, shares = found.iloc[:, :n_leading].assign(vote=votes), found.iloc[:, n_leading:]
        return pd.concat([leading, pd.DataFrame(added, index=found.index), shares], axis=1)

    def _differences(
        self, parsed_table: ParsedTable, queries: Rows, neighbors: Rows, chosen: Rows
    ) -> dict[str, Floats]:
        """Share out by column how much higher the trend is at each query than at its neighbour."""
        trend = self.trend
        if not trend.features:
            return {}
        start = trend.effects(
            positions_of(trend.features, take_rows(self._parsed_table, neighbors))
        )
        end = trend.effects(positions_of(trend.features, parsed_table)[:, queries])
        start_scores, end_scores = (
            sum(effects.values(), trend.intercept) for effects in (start, end)
        )
        slopes = trend.link.slopes(start_scores, end_scores, chosen)
        return {name: ((end[name] - start[name]) * slopes).sum(axis=1) for name in start}

    @cached_property
    def column_weights(self) -> dict[str, float]:
        """Each column's weight in the distance or, if that is greater, its part in the trend."""
        sizes, weights = self.trend.sizes, self.encoder.column_weights
        largest = max(sizes.values(), default=0) or 1.0
        return {name: max(weight, sizes.get(name, 0) / largest) for name, weight in weights.items()}

    @cached_property
    def columns_used(self) -> list[str]:
        return list(dict.fromkeys([*self._plain.columns_used, *self.trend.columns]))

    @property
    def findings(self) -> dict[str, Any]:
        strength = self.adjustment.strength if self.trend.features else 0.0
        return {"adjustment": strength, "trend_share": self.adjustment.share}

    @property
    def estimator(self) -> Any:
        return self._plain.estimator

    def to_state(self) -> dict[str, Any]:
        return self._plain.to_state() | self.adjustment._asdict() | {"trend": self.trend.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], data: TrainingSet) -> Self:
        adjustment = Adjustment(state["strength"], state["share"])
        if not (0 <= adjustment.strength <= 1 and 0 <= adjustment.share < 1):
            raise ValueError("its amounts of adjustment are not between 0 and 1")
        trend = Trend.from_state(state["trend"], data.encoder.columns, data.n_classes)
        return cls(data, PlainVote.from_state(state, data), trend, adjustment)


class _Rule:
    """The formula in the package's docstring, in two steps: the neighbours', then the query's."""

    def __init__(self, data: TrainingSet, trends: Floats | None, adjustment: Adjustment) -> None:
        """Take the trend of each training row, or None if it is a constant."""
        self.y, self._class_weights = data.y, data.class_weights
        self._strength = 0.0 if trends is None else adjustment.strength
        self._share, self._trends = adjustment.share, None
        self._limits = (0.0, 1.0) if data.n_classes else (data.y.min(), data.y.max())
        self._data = replace(data, parsed_table={}, class_weights=None)
        if trends is not None and data.n_classes:
            self._trends = trends
        elif trends is not None:
            self._data = replace(self._data, y=data.y - self._strength * trends[:, 0])

    def summarize(self, neighbors: Neighborhoods, k: int, weights: str) -> Prediction:
        """Return the neighbours' mean of y - strength * g(x), which needs nothing of the query."""
        plain = vote.predict_from(self._data, neighbors, k, weights)
        if self._trends is None or plain.probabilities is None:
            return plain
        voters = Ranking(neighbors, include_ties=True).at(k).weighted(weights)
        means = plain.probabilities - self._strength * _means(voters, self._trends)
        return plain._replace(probabilities=means)

    def combine(self, summary: Prediction, trends: Floats) -> Prediction:
        """Finish the predictions, given the queries' own trends."""
        means = summary.values[:, None] if summary.probabilities is None else summary.probabilities
        # As in any k-NN, the neighbours' answer stays within the range of the training targets.
        adjusted = np.clip(means + self._strength * trends, *self._limits)
        estimates = (1 - self._share) * adjusted + self._share * trends
        if summary.probabilities is None:
            return summary._replace(values=np.clip(estimates[:, 0], *self._limits))
        factors = 1 if self._class_weights is None else self._class_weights
        probabilities = _normalized(np.maximum(estimates, _LEAST_PROBABILITY) * factors)
        # Among tied classes, the plain vote's winner wins, since it is the nearest.
        rows, best = np.arange(len(trends)), probabilities.argmax(axis=1)
        is_tied = probabilities[rows, summary.values] >= probabilities[rows, best] * (
            1 - TIE_TOLERANCE
        )
        winners = np.where(is_tied, summary.values, best)
        return summary._replace(values=winners, probabilities=probabilities)


def _means(voters: Neighborhoods, values: Floats) -> Floats:
    """Return each query's weighted mean of its voters' rows of `values`."""
    return voters.weighted_sums(values) / voters.weight_sums()[:, None]


def _normalized(amounts: Floats) -> Floats:
    return amounts / amounts.cumsum(axis=1)[:, -1:]  # One order of adding, whatever the layout.

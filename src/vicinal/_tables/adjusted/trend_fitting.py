"""Fitting a trend, and choosing its link and its number of boosting steps by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from vicinal._tables.adjusted.curves import fit_curves
from vicinal._tables.adjusted.features import Feature, features_of, positions_of
from vicinal._tables.adjusted.links import Identity, Link, Log, Logit
from vicinal._tables.adjusted.pairs import Pair, PairBooster
from vicinal._tables.adjusted.trend import Trend, n_outputs_for
from vicinal._tables.copies import row_hashes
from vicinal._tables.parsing import Floats
from vicinal._tables.predictor import TrainingSet
from vicinal._tables.validation import N_PERIODS, Fold, Rows

_MIN_ROWS = 40  # With fewer, or with more classes, the trend is a constant.
_MAX_CLASSES = 16
# These limits bound the time. Each is for one output, and is shared among more.
_MAX_ROWS = 30_000
_MAX_CELLS = 2_500_000  # Rows x features.
_MAX_KNOTS = 48
_MAX_FEATURES = 100
_MAX_PAIRED_FEATURES = 20
_MAX_STEPS = 640
_ENOUGH_HELD_OUT = 6_000

_MIN_KNOTS, _MIN_ROWS_PER_KNOT = 12, 12
_MIN_FEATURES, _MIN_ROWS_PER_FEATURE = 15, 8
_MIN_ROWS_FOR_PAIRS = 150
_STEPS_PER_CHECK, _PATIENCE = 8, 4  # Boosting stops after so many checks with no gain.
_MIN_SKEWNESS = 0.5  # Of targets for which the log link is tried.
_MIN_GROUP_SIZE = 2
_SCREENING_BINS = 8
_ROWS_FOR_SIZES = 2_000


class CrossValidated(NamedTuple):
    """A trend, and what trends like it predict when some of the rows are held out."""

    trend: Trend  # Fitted on all the rows.
    folds: Rows  # For each row, the fold that holds it out, or -1.
    predictions: Floats  # Folds x rows x (1 or classes).


class _Problem(NamedTuple):
    """The rows as a fit needs them."""

    features: list[Feature]
    positions: Floats
    targets: Floats  # Numbers in units of `scale`, or indicators of the classes.
    scale: float

    @classmethod
    def of(cls, data: TrainingSet, features: list[Feature]) -> _Problem:
        positions = positions_of(features, data.parsed_table)
        if data.n_classes:
            outputs = np.arange(data.n_classes)[-n_outputs_for(data.n_classes) :]
            return cls(features, positions, (data.y[:, None] == outputs).astype(np.float64), 1.0)
        span = float(np.ptp(data.y)) or 1.0  # Dividing by this first keeps the squares in range.
        scale = float((data.y / span).std()) * span or 1.0
        return cls(features, positions, data.y[:, None] / scale, scale)

    def take(self, rows: Rows) -> _Problem:
        return self._replace(
            positions=self.positions.take(rows, axis=1), targets=self.targets[rows]
        )

    def only(self, places: Iterable[int]) -> _Problem:
        places = sorted(places)
        features = [self.features[place] for place in places]
        return self._replace(features=features, positions=self.positions[places])

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    @property
    def max_rows(self) -> int:
        return min(_MAX_ROWS, _MAX_CELLS // (self.n_outputs * max(1, len(self.features))))


class _Fit:
    """The curves on some rows, and pairwise terms that can be grown step by step."""

    def __init__(self, problem: _Problem, rows: Rows, link: Link, design_effect: float) -> None:
        self.problem, self.link = problem.take(rows[: problem.max_rows]), link
        self.design_effect = design_effect
        self.curves = fit_curves(*self.problem[:3], link, design_effect)

    def booster(self, candidates: Iterable[Pair]) -> PairBooster:
        return PairBooster(*self.problem[:3], self.link, self.curves, candidates)

    def likely_pairs(self) -> Iterable[Pair]:
        """Return the pairs among the features that have the largest curves."""
        if len(self.problem.targets) < _MIN_ROWS_FOR_PAIRS:
            return []
        places = zip(self.curves.values, self.problem.positions.astype(np.intp), strict=True)
        sizes = np.array([curve[points].std(axis=0).sum() for curve, points in places])
        count = int(_MAX_PAIRED_FEATURES / self.problem.n_outputs**0.25)
        return combinations(sorted((-sizes).argsort(kind="stable")[:count].tolist()), 2)

    def trend(self, bins: list[Rows], tables: dict[Pair, Floats], n_steps: int) -> Trend:
        """Return the trend in units of the problem's scale, with every feature."""
        intercept, curves, _ = self.curves
        return Trend(self.link, intercept, self.problem.features, curves, bins, tables, n_steps)

    def scores(self, positions: Floats) -> Floats:
        """Return the curves' scores for other rows."""
        bins = [np.arange(feature.size) for feature in self.problem.features]
        return replace(self.trend(bins, {}, 0), link=Identity()).predict_at(positions)


def cross_validate(data: TrainingSet) -> CrossValidated | None:
    """Fit a trend to shuffled rows. Return None where they cannot support one."""
    if len(data) < _MIN_ROWS or data.n_classes > _MAX_CLASSES or not np.ptp(data.y):
        return None
    problem = _Problem.of(data, _features(data))
    folds = _folds(data, problem.n_outputs)
    if not problem.features or not folds:
        return None
    # The screening sees the first fold's training rows, so that fold at least is not flattered.
    problem = _screened(problem, folds[0][0])
    tests = [problem.take(test) for _, test in folds]
    settings = product(_links(data, problem), _design_effects(data))
    fits = min(
        ([_Fit(problem, train, *setting) for train, _ in folds] for setting in settings),
        key=lambda fits: _error(fits, tests),
    )
    trends = _boosted(fits, tests)

    numbers = np.full(len(data), -1)
    for number, (_, test) in enumerate(folds):
        numbers[test] = number
    predictions = np.array([trend.predict_at(problem.positions) for trend in trends])
    pairs = sorted({pair for trend in trends for pair in trend.tables})
    trend = _fitted(problem, fits[0].link, fits[0].design_effect, pairs, trends[0].n_steps)
    return CrossValidated(trend, numbers, predictions * problem.scale)


def refit(trend: Trend, data: TrainingSet) -> Trend:
    """Fit the same features and pairs to other rows, whose order makes no difference."""
    if not trend.features:
        return constant(data)
    values = [data.parsed_table[name].values for name in trend.columns]
    order = row_hashes([*values, data.y.astype(np.float64)]).argsort(kind="stable")
    sample = data.take(order[np.random.default_rng(0).permutation(len(data))[:_MAX_ROWS]])
    problem, link = _Problem.of(sample, trend.features), trend.link
    if isinstance(link, Log):  # It was chosen without some rows, which may rule it out.
        link = _links(sample, problem, min_skewness=-np.inf)[-1]
    return _fitted(problem, link, trend.design_effect, list(trend.tables), trend.n_steps)


def constant(data: TrainingSet) -> Trend:
    """Return the trend that gives the mean target, or the frequency of each class."""
    if not data.n_classes:
        return Trend(Identity(), np.sort(data.y).mean(keepdims=True), [], [], [], {}, 0)
    if data.n_classes == 1:
        return Trend(Identity(), np.ones(1), [], [], [], {}, 0)
    scores = np.log(np.bincount(data.y, minlength=data.n_classes) + 0.5)
    return Trend(Logit(), np.diff(scores) if len(scores) == 2 else scores, [], [], [], {}, 0)


def _features(data: TrainingSet) -> list[Feature]:
    most = min(_MAX_KNOTS / np.sqrt(n_outputs_for(data.n_classes)), len(data) / _MIN_ROWS_PER_KNOT)
    return list(features_of(data.encoder.columns, data.parsed_table, max(_MIN_KNOTS, int(most))))


def _folds(data: TrainingSet, n_outputs: int) -> list[Fold]:
    """Return folds until they hold out enough rows. Under `time=` they are the periods."""
    folds: list[Fold] = []
    for train, test in data.validation.folds(N_PERIODS):
        if len(train) >= _MIN_ROWS / 2:
            folds.append((train, test))
        if sum(len(test) for _, test in folds) >= _ENOUGH_HELD_OUT / n_outputs**0.5:
            break
    return folds


def _screened(problem: _Problem, rows: Rows) -> _Problem:
    """Of too many features, keep those whose coarse bins differ most in their mean target."""
    supported = max(_MIN_FEATURES, len(problem.targets) / _MIN_ROWS_PER_FEATURE)
    count = int(min(_MAX_FEATURES / np.sqrt(problem.n_outputs), supported))
    if len(problem.features) <= count:
        return problem
    targets = problem.targets[rows] - problem.targets[rows].mean(axis=0)
    variance, evidence = targets.var(axis=0).sum() or 1.0, []
    for feature, positions in zip(problem.features, problem.positions, strict=True):
        coarsening = 1 if feature.knots is None else min(1, _SCREENING_BINS / feature.size)
        bins = (positions[rows] * coarsening).astype(np.intp)
        counts = np.bincount(bins)
        squares = sum(np.bincount(bins, column) ** 2 for column in targets.T)
        freedom = max(1, int(np.count_nonzero(counts)) - 1)
        chi_square = (squares / np.maximum(counts, 1)).sum() / variance
        evidence.append((chi_square - freedom) / np.sqrt(freedom))
    return problem.only(np.argsort(evidence, kind="stable")[-count:].tolist())


def _links(data: TrainingSet, problem: _Problem, min_skewness: float = _MIN_SKEWNESS) -> list[Link]:
    if data.n_classes:
        return [Logit()]
    targets = problem.targets
    skewness = ((targets - targets.mean()) ** 3).mean()
    if targets.min() < 0 or not targets.any() or skewness < min_skewness:
        return [Identity()]
    return [Identity(), Log(float(np.log(targets.max())))]


def _design_effects(data: TrainingSet) -> list[float]:
    """Return the numbers of rows to try as one observation: 1, and a whole group.

    Copies, or the rows of one shop, can make an accident look like a well-supported effect.
    """
    group_size = float(np.bincount(data.validation.groups)[data.validation.groups].mean())
    return [1.0, group_size] if group_size >= _MIN_GROUP_SIZE else [1.0]


def _error(fits: list[_Fit], tests: list[_Problem]) -> float:
    """Return the held-out squared error. Outliers sway it, so for numbers blend in the absolute."""
    errors = np.concatenate(
        [
            fit.link.mean(fit.scores(test.positions)) - test.targets
            for fit, test in zip(fits, tests, strict=True)
        ]
    )
    squared = float((errors**2).mean())
    return (
        squared if isinstance(fits[0].link, Logit) else float(np.abs(errors).mean()) * squared**0.5
    )


def _boosted(fits: list[_Fit], tests: list[_Problem]) -> list[Trend]:
    """Grow every fold's pairwise terms for as many steps as lower the held-out squared error."""
    link, boosters = fits[0].link, [fit.booster(fit.likely_pairs()) for fit in fits]
    bins = [booster.binned(test.positions) for booster, test in zip(boosters, tests, strict=True)]
    scores = [fit.scores(test.positions) for fit, test in zip(fits, tests, strict=True)]
    targets = np.concatenate([test.targets for test in tests])

    least, n_steps, tables = np.inf, 0, []
    for steps in range(0, int(_MAX_STEPS / np.sqrt(targets.shape[1])) + 1, _STEPS_PER_CHECK):
        error = ((link.mean(np.concatenate(scores)) - targets) ** 2).sum()
        if error < least:
            least, n_steps, tables = error, steps, [dict(each.tables) for each in boosters]
        elif steps - n_steps >= _PATIENCE * _STEPS_PER_CHECK:
            break
        for booster, binned, held_out in zip(boosters, bins, scores, strict=True):
            for _ in range(_STEPS_PER_CHECK):
                if step := booster.step():
                    (first, second), table = step
                    held_out += table[binned[first], binned[second]]
    parts = zip(fits, boosters, tables, strict=True)
    return [fit.trend(booster.bins, chosen, n_steps) for fit, booster, chosen in parts]


def _fitted(
    problem: _Problem, link: Link, design_effect: float, pairs: list[Pair], n_steps: int
) -> Trend:
    """Fit all the rows. Return the trend in the target's own units, without its idle features."""
    fit = _Fit(problem, np.arange(len(problem.targets)), link, design_effect)
    booster = fit.booster(pairs)
    for _ in range(n_steps):
        booster.step()

    intercept, curves, _ = fit.curves
    factor = problem.scale
    if isinstance(link, Log):
        shift, factor = float(np.log(problem.scale)), 1.0
        link, intercept = Log(link.max_score + shift), intercept + shift
    paired = {place for pair in booster.tables for place in pair}
    kept = [place for place, curve in enumerate(curves) if curve.any() or place in paired]
    trend = Trend(
        link=link,
        intercept=intercept * factor,
        features=[problem.features[place] for place in kept],
        curves=[curves[place] * factor for place in kept],
        bins=[booster.bins[place] for place in kept],
        tables={
            (kept.index(first), kept.index(second)): table * factor
            for (first, second), table in booster.tables.items()
        },
        n_steps=n_steps,
        design_effect=design_effect,
    )
    effects = trend.effects(problem.positions[kept, :_ROWS_FOR_SIZES])
    sizes = {name: float((part / factor).std(axis=0).sum()) for name, part in effects.items()}
    return replace(trend, sizes=sizes)

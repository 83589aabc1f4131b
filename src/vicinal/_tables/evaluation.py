"""A model's results on rows whose targets are known, gathered a batch at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from vicinal._tables.assessment import Assessment
from vicinal._tables.decisions import bounds, decide, positive_class, read_threshold
from vicinal._tables.models import TableClassifier, TableRegressor
from vicinal._tables.scores import area_under_curve

_N_BINS = 10


class Evaluation:
    """Scores what `assess` answers, with sets or intervals at the level `confidence`.

    It keeps a few numbers for each row, however many classes there are.
    """

    def __init__(
        self,
        model: TableClassifier | TableRegressor,
        confidence: float = 0.9,
        threshold: Any = None,
    ) -> None:
        self.model, self.confidence = model, confidence
        self._targets = targets = model._state.targets
        if threshold is not None and targets.classes is None:
            raise ValueError(f"`threshold=` is for classes, but {targets.name!r} is a quantity.")
        self._threshold = read_threshold(threshold, targets)
        # The model's classes come first, and then any others that the rows hold.
        self.labels = [] if targets.classes is None else list(map(str, targets.classes))
        self._n_classes = len(self.labels)
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._n_rows = 0

    def add(self, X: Any, y: Any) -> np.ndarray:
        """Score some more rows, skipping those with no target. Return the flags of all of them."""
        known, given = self.model.truth(y)
        truth = np.zeros(len(known), dtype=np.intp if self._n_classes else np.float64)
        truth[known] = self._codes(given) if self._n_classes else given
        flags, start = [], 0
        for rows in self.model._assessments(X, flagged=True):
            flags.append(rows.flags())
            block = slice(start, start := start + len(flags[-1]))
            results = self._class_results if self._n_classes else self._number_results
            for name, values in results(rows, truth[block]).items():
                self._parts[name].append(values[known[block]])
        self._n_rows += len(known)
        return np.concatenate(flags)

    def results(self) -> pd.DataFrame:
        """Return a row for each scored row. Classes are given by their places in `labels`."""
        return pd.DataFrame({name: np.concatenate(parts) for name, parts in self._parts.items()})

    def figures(self) -> dict[str, Any]:
        """Return all the figures as plain values, with None for one that is not defined."""
        results = self.results()
        if results.empty:
            raise ValueError(f"No row has a value in column {self._targets.name!r}.")
        head = {"target": self._targets.name, "rows": len(results)}
        head["skipped"] = self._n_rows - len(results)
        return head | (self._class_figures if self._n_classes else self._number_figures)(results)

    @property
    def positive(self) -> int | None:
        """Of two classes, the place of the one that a threshold applies to."""
        return positive_class(self._targets) if self._threshold is None else self._threshold.place

    def _codes(self, given: np.ndarray) -> np.ndarray:
        codes, found = pd.factorize(given)
        places = {label: place for place, label in enumerate(self.labels)}
        lookup = [places.setdefault(str(label), len(places)) for label in found]
        self.labels = list(places)
        return np.array(lookup, dtype=np.intp)[codes]

    def _class_results(self, rows: Assessment, truth: np.ndarray) -> dict[str, np.ndarray]:
        codes, confidence, sets = decide(rows, self._n_classes, self._threshold, self.confidence)
        assert sets is not None
        probabilities, is_known_class = rows.probabilities(), truth < self._n_classes
        own = np.arange(len(truth)), np.where(is_known_class, truth, 0)
        results = {
            "truth": truth,
            "prediction": codes,
            "confidence": confidence,
            "brier": (probabilities**2).sum(axis=1) - 2 * probabilities[own] * is_known_class + 1,
            "covered": sets[own] & is_known_class,
            "size": sets.sum(axis=1),
        }
        if self.positive is not None:
            results["probability"] = probabilities[:, self.positive]
        return results

    def _number_results(self, rows: Assessment, truth: np.ndarray) -> dict[str, np.ndarray]:
        low, high = bounds(rows, self.confidence).T
        covered = (low <= truth) & (truth <= high)
        return {"truth": truth, "prediction": rows.labels(), "covered": covered, "size": high - low}

    def _class_figures(self, results: pd.DataFrame) -> dict[str, Any]:
        truth, right = results["truth"].to_numpy(), results["truth"] == results["prediction"]
        labels, n_labels = self.labels, len(self.labels)
        supports, guesses, hits, covered = (
            np.bincount(codes, minlength=n_labels).tolist()
            for codes in (truth, results["prediction"], truth[right], truth[results["covered"]])
        )
        order = [
            *range(self._n_classes),
            *sorted(range(self._n_classes, n_labels), key=labels.__getitem__),
        ]
        classes = {
            labels[place]: {
                "precision": _ratio(hits[place], guesses[place]),
                "recall": _ratio(hits[place], supports[place]),
                "f1": _ratio(2 * hits[place], supports[place] + guesses[place]),
                "coverage": _ratio(covered[place], supports[place]),
                "support": supports[place],
            }
            for place in order
        }
        confusion: dict[str, dict[str, int]] = {label: {} for label in classes}
        pairs = Counter(zip(truth.tolist(), results["prediction"].tolist(), strict=True))
        for (true, guess), count in sorted(pairs.items()):
            confusion[labels[true]][labels[guess]] = count

        auc = None
        if self.positive is not None:
            auc = area_under_curve(results["probability"].to_numpy(), truth == self.positive)
        bins = reliability(results)
        recalls = [each["recall"] for each in classes.values() if each["recall"] is not None]
        return {
            "accuracy": float(right.mean()),
            "balanced_accuracy": float(np.mean(recalls)),
            "auc": auc,
            "brier_score": float(results["brier"].mean()),
            "calibration_error": float(
                np.average(abs(bins["confidence"] - bins["right"]), weights=bins["rows"])
            ),
            "confidence": self.confidence,
            "coverage": float(results["covered"].mean()),
            "mean_set_size": float(results["size"].mean()),
            "classes": classes,
            "confusion": confusion,
        }

    def _number_figures(self, results: pd.DataFrame) -> dict[str, Any]:
        truth, predicted = results["truth"].to_numpy(), results["prediction"].to_numpy()
        width = float(results["size"].median())
        return {
            "mean_absolute_error": float(metrics.mean_absolute_error(truth, predicted)),
            "median_absolute_error": float(metrics.median_absolute_error(truth, predicted)),
            "root_mean_squared_error": float(metrics.root_mean_squared_error(truth, predicted)),
            "max_error": float(metrics.max_error(truth, predicted)),
            "r2": float(metrics.r2_score(truth, predicted)) if np.ptp(truth) else None,
            "confidence": self.confidence,
            "coverage": float(results["covered"].mean()),
            "median_interval_width": width if np.isfinite(width) else None,
        }


def reliability(results: pd.DataFrame) -> pd.DataFrame:
    """Return, for each tenth of confidence in use: its mean, the share right, and the rows."""
    table = results[["confidence"]].assign(right=results["truth"] == results["prediction"])
    bins = table.groupby((table["confidence"] * _N_BINS).astype(int).clip(upper=_N_BINS - 1))
    return bins.mean().assign(rows=bins.size())


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None

"""``vicinal evaluate``: a model's results on rows whose answers are known."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn import metrics

from vicinal._cli import terminal
from vicinal._cli.applying import FlagCount, SavedModel
from vicinal._io.file import TableFile
from vicinal._tables.models import TableClassifier

_WIDEST_MATRIX = 12  # With more classes, the commonest mistakes are listed in its place.
_LONGEST_HEADING = 60  # Beyond so many characters, the matrix numbers its columns.


def evaluate(path: str, test: TableFile, as_json: bool) -> None:
    """Print the figures as text or as JSON."""
    saved, flagged = SavedModel(path), FlagCount()
    model = saved.model
    classifies = isinstance(model, TableClassifier)
    pairs, n_rows = [], 0
    for block in saved.batches(test):
        name = block.find(model.target_name_)
        y = block.labels(name) if classifies else pd.Series(block.numbers(name))
        known, truth = model.truth(y)
        features = saved.features(block)
        pairs.append((truth, model.predict(features)[known]))
        flagged.add(model.flags(features))
        n_rows += len(block)
    n_scored = sum(len(truth) for truth, _ in pairs)
    if not n_scored:
        raise ValueError(f"{test}: no row has a value in column {model.target_name_!r}")

    report = {"target": model.target_name_, "rows": n_scored, "skipped": n_rows - n_scored}
    if isinstance(model, TableClassifier):
        report |= _class_figures(pairs, model.classes_)
    else:
        report |= _error_figures(*map(np.concatenate, zip(*pairs, strict=True)))
    click.echo(json.dumps(report, indent=2) if as_json else _as_text(report))
    flagged.warn(test)


def _class_figures(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]], classes: np.ndarray
) -> dict[str, Any]:
    """Work from the count of each pair of labels: there are far fewer pairs than rows."""
    counts: Counter[tuple[str, str]] = Counter()
    for truth, predicted in pairs:
        counts.update(zip(map(str, truth), map(str, predicted), strict=True))
    labels = list(dict.fromkeys([*map(str, classes), *sorted({true for true, _ in counts})]))
    confusion: dict[str, dict[str, int]] = {label: {} for label in labels}
    guesses: Counter[str] = Counter()
    for (true, guess), count in sorted(counts.items()):
        confusion[true][guess] = count
        guesses[guess] += count

    figures = {}
    for label, row in confusion.items():
        right, support = row.get(label, 0), sum(row.values())
        figures[label] = {
            "precision": _ratio(right, guesses[label]),
            "recall": _ratio(right, support),
            "f1": _ratio(2 * right, support + guesses[label]),
            "support": support,
        }
    recalls = [each["recall"] for each in figures.values() if each["recall"] is not None]
    return {
        "accuracy": sum(counts[label, label] for label in labels) / counts.total(),
        "balanced_accuracy": float(np.mean(recalls)),
        "classes": figures,
        "confusion": confusion,
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _error_figures(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "mean_absolute_error": float(metrics.mean_absolute_error(truth, predicted)),
        "median_absolute_error": float(metrics.median_absolute_error(truth, predicted)),
        "root_mean_squared_error": float(metrics.root_mean_squared_error(truth, predicted)),
        "max_error": float(metrics.max_error(truth, predicted)),
        "r2": float(metrics.r2_score(truth, predicted)) if np.ptp(truth) else None,
    }


def _as_text(report: dict[str, Any]) -> str:
    skipped = f" ({report['skipped']:,} more had no target)" if report["skipped"] else ""
    lines = [f"Scored {report['target']!r} on {report['rows']:,} rows{skipped}"]
    scores = {name: value for name, value in report.items() if isinstance(value, float)}
    lines += [
        f"{name.replace('_', ' '):<24} {terminal.spell(value)}" for name, value in scores.items()
    ]
    if "classes" in report:
        figures = pd.DataFrame.from_dict(report["classes"], orient="index", dtype=float).round(3)
        lines += ["", terminal.tabulate(figures), "", _confusion_text(report["confusion"])]
    return "\n".join(lines)


def _confusion_text(confusion: dict[str, dict[str, int]]) -> str:
    if len(confusion) <= _WIDEST_MATRIX:
        labels = list(confusion)
        matrix = [[row.get(guess, 0) for guess in labels] for row in confusion.values()]
        across = labels
        if sum(map(len, labels)) > _LONGEST_HEADING:
            across = [f"({number})" for number in range(1, len(labels) + 1)]
            labels = [f"{number} {label}" for number, label in zip(across, labels, strict=True)]
        table = terminal.tabulate(pd.DataFrame(matrix, index=labels, columns=across))
        return f"True class (down) by prediction (across):\n{table}"
    mistakes = Counter(
        {
            f"{true} as {guess}": count
            for true, row in confusion.items()
            for guess, count in row.items()
            if guess != true
        }
    )
    commonest = pd.DataFrame({"rows": dict(mistakes.most_common(_WIDEST_MATRIX))})
    return f"Commonest mistakes:\n{terminal.tabulate(commonest)}" if mistakes else "No mistakes."

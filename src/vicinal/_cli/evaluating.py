"""``vicinal evaluate``: a model's results on rows whose answers are known."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

import click
import pandas as pd

from vicinal._cli import files, terminal
from vicinal._cli.applying import DEFAULT_CONFIDENCE, FlagCount, SavedModel, read_threshold
from vicinal._io.errors import naming
from vicinal._io.file import TableFile
from vicinal._tables.evaluation import Evaluation
from vicinal._tables.models import TableClassifier

_WIDEST_MATRIX = 12  # With more classes, the commonest mistakes are listed in its place.
_LONGEST_HEADING = 60  # Beyond so many characters, the matrix numbers its columns.


def evaluate(
    path: str,
    test: TableFile,
    *,
    as_json: bool,
    threshold: str | None,
    confidence: float | None,
    plot: str | None,
) -> None:
    """Print the figures as text or as JSON, and perhaps draw them."""
    files.refuse_overwriting([plot], [path, test.path])
    with files.picture_output(plot) as figure:
        saved, flagged = SavedModel(path), FlagCount()
        model = saved.model
        evaluation = Evaluation(model, confidence or DEFAULT_CONFIDENCE, read_threshold(threshold))
        for block in saved.batches(test):
            name = block.find(model.target_name_)
            is_label = isinstance(model, TableClassifier)
            y = block.labels(name) if is_label else pd.Series(block.numbers(name))
            flagged.add(evaluation.add(saved.features(block), y))
        with naming(test):
            report = evaluation.figures()
        if figure is not None:
            from vicinal.plot._evaluation import draw_evaluation

            draw_evaluation(figure, evaluation)
    click.echo(json.dumps(report, indent=2) if as_json else _as_text(report))
    flagged.warn(test)


def _as_text(report: dict[str, Any]) -> str:
    skipped = f" ({report['skipped']:,} more had no target)" if report["skipped"] else ""
    lines = [f"Scored {report['target']!r} on {report['rows']:,} rows{skipped}"]
    scores = {name: value for name, value in report.items() if isinstance(value, float)}
    level = scores.pop("confidence")
    answers = "sets" if "classes" in report else "intervals"
    titles = {
        "auc": "AUC",
        "brier_score": "Brier score",
        "coverage": f"coverage of {100 * level:g}% {answers}",
    }
    for name, value in scores.items():
        title = titles.get(name, name.replace("_", " "))
        lines.append(f"{title:<26} {terminal.spell(round(value, 3) if value > 1 else value)}")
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

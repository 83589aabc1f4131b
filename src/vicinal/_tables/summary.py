"""What a table model tells about itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vicinal._tables.fitted import FittedState
from vicinal._tables.report import report_lines


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """How well a model does, what it relies on, and how it read its table. It prints as a report.

    Every figure is from held-out rows. A table of under 25 rows has none, and a model that 0.2.0
    stored has only `score` and `baseline`; the rest are then None, or NaN in `columns`.

    Attributes
    ----------
    target : str
        The name of the target.
    n_rows, n_dropped, n_copies : int
        The training rows that were used, those dropped for having no target, and those among the
        first that repeat another.
    n_neighbors : int
        The number of neighbours that vote.
    weights : str
        How their votes are weighted.
    adjustment, trend_share : float
        How much of the trend's difference from the query is added to each neighbour, and the
        trend's own share of the vote. Both are 0 for a plain vote.
    columns : DataFrame
        For each column by name: how it was ``read_as``; its ``importance``, which is how much the
        mean absolute error or the Brier score rises when it is shuffled; its ``weight`` in the
        distance or the trend, from 0 to 1; and a ``note``.
    metric : str
        What `score` and `baseline` measure.
    score, margin : float or None
        The model's result, and half the width of its 95% confidence interval.
    baseline : float or None
        The result of always answering with the majority class or the mean.
    beats_baseline : bool or None
        Whether the model is better than that by more than luck would explain.
    n_scored, n_folds : int
        The number of held-out rows, and of the splits that they came from.
    time, group : str or None
        The columns that the splits respected.
    classes : DataFrame or None
        For each class: how many of its rows were ``scored``, their ``recall``, and how often it
        was ``predicted``.
    auc, brier_score : float or None
        The area under the ROC curve, where there are two classes; and the mean squared error of
        the probabilities, summed over the classes and weighted by `class_weight`.
    shifts : DataFrame
        For each column by which later rows or unseen groups scored clearly worse: the ``kind``
        ("time" or "group"), and their ``score``, ``margin``, ``baseline`` and ``n_scored``.
    giveaways : list of str
        The columns that alone all but give the target away.
    identifier : str or None
        The column that names the rows, if there is one.
    """

    target: str
    n_rows: int
    n_dropped: int
    n_neighbors: int
    weights: str
    columns: pd.DataFrame
    metric: str
    score: float | None
    baseline: float | None
    n_scored: int
    n_copies: int = 0
    margin: float | None = None
    beats_baseline: bool | None = None
    n_folds: int = 1
    time: str | None = None
    group: str | None = None
    classes: pd.DataFrame | None = None
    auc: float | None = None
    brier_score: float | None = None
    shifts: pd.DataFrame | None = None
    giveaways: tuple[str, ...] = ()
    identifier: str | None = None
    adjustment: float = 0.0
    trend_share: float = 0.0

    def __repr__(self) -> str:
        return "\n".join(report_lines(self))


def summarize(state: FittedState) -> Summary:
    """Lay out what `fit` found."""
    origin, targets, predictor = state.origin, state.targets, state.predictor
    report: dict[str, Any] = dict(state.report)
    kinds = {column.name: column.kind for column in predictor.encoder.columns}
    importance, weights = report.pop("importance", None), predictor.column_weights
    columns = pd.DataFrame(
        {
            "read_as": [kinds.get(name, "left out") for name in origin.names],
            "importance": [
                importance.get(name, 0.0) if importance else np.nan for name in origin.names
            ],
            "weight": [weights.get(name, 0.0) for name in origin.names],
            "note": [origin.notes[name] for name in origin.names],
        },
        index=pd.Index(origin.names, name="column"),
    )
    if counts := report.pop("class_counts", None):
        classes = pd.DataFrame(counts, index=pd.Index(np.asarray(targets.classes), name="class"))
        classes.insert(1, "recall", classes.pop("found") / classes["scored"])
        report["classes"] = classes
    shifts = pd.DataFrame(
        [{"kind": shift.kind} | shift.figures for shift in state.shifts],
        index=pd.Index([shift.column for shift in state.shifts], name="column"),
        columns=["kind", "score", "margin", "baseline", "n_scored"],
    )
    identifiers = [name for name in origin.table if origin.notes[name] == "identifier"]
    identifiers += [name for name in origin.table if origin.notes[name] == "the group"]
    identifiers += [shift.column for shift in state.shifts if shift.kind == "group"]
    return Summary(
        target=targets.name,
        n_rows=len(targets.y),
        n_dropped=targets.n_dropped,
        n_neighbors=predictor.n_neighbors,
        weights=predictor.weights,
        columns=columns,
        shifts=shifts,
        giveaways=tuple(report.pop("giveaways", ())),
        identifier=next(iter(identifiers), None),
        **predictor.findings,
        **report,
    )

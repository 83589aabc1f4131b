"""The answers that `assess` gives and `evaluate` scores, with thresholds and voided rows."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from vicinal._io.names import key
from vicinal._tables.assessment import Assessment
from vicinal._tables.copies import distinct
from vicinal._tables.fitted import Targets
from vicinal._tables.flags import Marks
from vicinal._tables.parsing import Floats


class Threshold(NamedTuple):
    """Of two classes, predict the one at `place` wherever its probability is at least `level`."""

    place: int
    level: float


class Decisions(NamedTuple):
    """A classifier's answers."""

    codes: np.ndarray  # Places among the classes.
    confidence: Floats
    sets: Marks | None


def positive_class(targets: Targets) -> int | None:
    """Return the place of the rarer of two classes, or of the second if they are as common."""
    if targets.classes is None or len(targets.classes) != 2:
        return None
    return int(2 * np.count_nonzero(targets.y) <= len(targets.y))


def read_threshold(threshold: Any, targets: Targets) -> Threshold | None:
    """Check the parameter `threshold`: None, a probability, or one label with its probability."""
    if threshold is None:
        return None
    labels, place = np.asarray(targets.classes).tolist(), positive_class(targets)
    if place is None:
        raise ValueError(f"`threshold=` needs two classes, but the model has {len(labels):,}.")
    if isinstance(threshold, Mapping) and len(threshold) == 1:
        ((label, threshold),) = threshold.items()
        if key(label) not in (keys := list(map(key, labels))):
            raise ValueError(f"`threshold=` names {label!r}, but the classes are {labels}.")
        place = keys.index(key(label))
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise ValueError(f"`threshold=` must be a probability from 0 to 1; got {threshold!r}.")
    return Threshold(place, float(threshold))


def decide(
    rows: Assessment, n_classes: int, threshold: Threshold | None, level: float | None
) -> Decisions:
    """Return the classes, their confidence, and their sets if a `level` is given."""
    codes, confidence, groundless = rows.prediction.values, rows.confidence(), rows.groundless()
    if threshold is not None:
        reached = rows.probabilities()[:, threshold.place] >= threshold.level
        chosen = np.where(reached, threshold.place, 1 - threshold.place)
        codes, confidence = chosen, np.where(chosen == codes, confidence, 1 - confidence)
    confidence[groundless] = 1 / n_classes
    if level is None:
        return Decisions(codes, confidence, None)
    sets = rows.sets(level) | groundless[:, None]
    sets[np.arange(len(sets)), codes] = True
    return Decisions(codes, confidence, sets)


def bounds(rows: Assessment, level: float) -> Floats:
    """Return a regressor's intervals, which are infinite where the neighbours say nothing."""
    intervals = rows.intervals(level)
    intervals[rows.groundless()] = -np.inf, np.inf
    return intervals


def set_texts(sets: Marks, classes: np.ndarray) -> np.ndarray:
    """Write each set as its labels, joined by "|"."""
    patterns, places = distinct(sets)
    return np.array(["|".join(map(str, classes[each])) for each in patterns], dtype=object)[places]

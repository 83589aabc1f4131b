"""Targets in partitions: encoded on the workers, and voted on by merged candidates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed

from vicinal._estimators.snapshot import columns_of
from vicinal._estimators.targets import Column, Labels, Values
from vicinal._estimators.voting import Ballot, Weights
from vicinal._search import Nearest
from vicinal.dask._partitions import Partition
from vicinal.dask._shards import Candidates
from vicinal.dask._tasks import computed

# Answers each query on a ballot, given one output's target for each of the ballot's rows.
Count = Callable[[np.ndarray, Ballot], np.ndarray]


def measured(parts: Sequence[Delayed], n_rows: int) -> tuple[list[Partition], tuple[int, ...]]:
    """Return the partitions of y that are not empty, and the shape of one row's target."""
    shapes = computed(np.shape, parts)
    n_targets = sum(shape[0] for shape in shapes)
    if n_targets != n_rows or len(shapes[0]) > 2:
        raise ValueError(
            f"y must be 1-D or 2-D, with a target for each of the {n_rows} rows of X; "
            f"got shape {(n_targets, *shapes[0][1:])}."
        )
    partitions = [Partition(part, shape[0]) for part, shape in zip(parts, shapes, strict=True)]
    return [partition for partition in partitions if partition.length], shapes[0][1:]


def census(partitions: Sequence[Partition]) -> list[Labels]:
    """Return each output's classes and their counts. The rows' codes stay on the workers."""
    counted = computed(_count_classes, (y for y, _ in partitions))
    outputs = []
    for output in zip(*counted, strict=True):
        classes, counts = map(np.concatenate, zip(*output, strict=True))
        merged = Labels.of(classes)
        totals = np.bincount(merged.codes, counts).astype(np.intp)
        outputs.append(Labels(merged.classes, totals, Column(merged.codes[:0])))
    return outputs


def as_codes(classes: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Return each label's place among its output's classes, as rows x outputs."""
    pairs = zip(classes, map(Labels.of, columns_of(y)), strict=True)
    return np.column_stack([known.searchsorted(own.classes)[own.codes] for known, own in pairs])


def as_values(y: np.ndarray) -> np.ndarray:
    """Return a regressor's targets, as rows x outputs."""
    return np.column_stack([Values.of(column).values for column in columns_of(y)])


def poll(count: Count, weights: Weights, output: int, blank: np.ndarray, found: Candidates) -> Any:
    """Return the candidates' vote on one output, or `blank` if there are no queries."""
    if not found.rows.size:
        return blank
    places = np.arange(found.rows.size).reshape(found.rows.shape)
    ballot = Ballot.of_nearest(Nearest(found.distances, places)).weighed(weights)
    return count(found.targets[..., output].ravel(), ballot)


def _count_classes(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(labels.classes, labels.counts) for labels in map(Labels.of, columns_of(y))]

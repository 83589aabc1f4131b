"""Targets in partitions: encoded on the workers, and voted on by merged candidates."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from dask.delayed import Delayed

from vicinal._neighborhoods import Neighborhoods
from vicinal._neighborhoods.targets import Labels, Values, columns_of, join_labels
from vicinal._neighborhoods.weights import Weights
from vicinal._search import Nearest
from vicinal.dask._partitions import Partition
from vicinal.dask._shards import Candidates
from vicinal.dask._tasks import computed, each, tasks

# Answers each query, given the target of each row that its neighbours name.
Aggregate = Callable[[np.ndarray, Neighborhoods], np.ndarray]
Weighted = tuple[
    np.ndarray, Neighborhoods
]  # their targets, as queries x k x outputs, and their weights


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


def labels_of(partitions: Sequence[Partition]) -> list[Labels]:
    """Return each output's classes and their counts. The rows' codes stay on the workers."""
    counted = computed(_count_classes, (y for y, _ in partitions))
    outputs = []
    for output in zip(*counted, strict=True):
        classes, counts = zip(*output, strict=True)
        merged = Labels.of(join_labels(classes))
        totals = np.bincount(merged.codes, np.concatenate(counts)).astype(np.intp)
        outputs.append(Labels.counted(merged.classes, totals))
    return outputs


def as_codes(classes: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Return each label's place among its output's classes, as rows x outputs."""
    pairs = zip(classes, map(Labels.of, columns_of(y)), strict=True)
    codes = [known.searchsorted(own.classes.astype(known.dtype))[own.codes] for known, own in pairs]
    return np.column_stack(codes)


def as_values(y: np.ndarray) -> np.ndarray:
    """Return a regressor's targets, as rows x outputs."""
    return Values.of(y).values.reshape(len(y), -1)


def weighted(
    blocks: Sequence[Partition], weights: Weights, every_row_votes: bool
) -> list[Partition]:
    """Return each block's lazy candidates as weighted neighbours, whose rows are their places.

    A function is called once, on the distances of all the queries, so that its answer does not
    depend on their partitions.
    """
    found = [block.rows for block in blocks]
    if callable(weights):
        (together,) = tasks("weigh", [(partial(_weighted, weights, every_row_votes), *found)])
        parts = tasks("pick", [(itemgetter(place), together) for place in range(len(found))])
    else:
        parts = each("weigh", partial(_weighted_alone, weights, every_row_votes), found)
    return [block._replace(rows=part) for block, part in zip(blocks, parts, strict=True)]


def aggregate(function: Aggregate, output: int | slice, blank: np.ndarray, voters: Weighted) -> Any:
    """Return the vote on one output or a slice of them, or `blank` if there are no queries."""
    targets, neighbors = voters
    if not len(targets):
        return blank
    return function(targets.reshape(-1, targets.shape[2])[:, output], neighbors)


def _weighted_alone(weights: Weights, every_row_votes: bool, found: Candidates) -> Weighted:
    return _weighted(weights, every_row_votes, found)[0]


def _weighted(weights: Weights, every_row_votes: bool, *blocks: Candidates) -> list[Weighted]:
    whole = _as_neighborhoods(np.concatenate([found.distances for found in blocks]))
    if not every_row_votes:
        whole.checked_finite()
    values = whole.weighted(weights).weights if whole.rows.size else None
    ends = np.cumsum([found.rows.size for found in blocks])
    parts = [None] * len(blocks) if values is None else np.split(values, ends[:-1])
    return [
        (found.targets, _as_neighborhoods(found.distances)._replace(weights=part))
        for found, part in zip(blocks, parts, strict=True)
    ]


def _as_neighborhoods(distances: np.ndarray) -> Neighborhoods:
    places = np.arange(distances.size).reshape(distances.shape)
    return Neighborhoods.of_nearest(Nearest(distances, places))


def _count_classes(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(labels.classes, labels.counts) for labels in map(Labels.of, columns_of(y))]

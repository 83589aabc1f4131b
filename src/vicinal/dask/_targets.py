"""Targets in partitions: encoded on the workers, and voted on by merged candidates."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from dask.delayed import Delayed

from vicinal._estimators.snapshot import columns_of
from vicinal._estimators.targets import Column, Labels, Values, join_labels
from vicinal._estimators.voting import Ballot, Weights
from vicinal._search import Nearest
from vicinal.dask._partitions import Partition
from vicinal.dask._shards import Candidates
from vicinal.dask._tasks import computed, each, tasks

# Answers each query on a ballot, given one output's target for each of the ballot's rows.
Count = Callable[[np.ndarray, Ballot], np.ndarray]
Voters = tuple[np.ndarray, Ballot]  # their targets, as queries x k x outputs, and their votes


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
        classes, counts = zip(*output, strict=True)
        merged = Labels.of(join_labels(classes))
        totals = np.bincount(merged.codes, np.concatenate(counts)).astype(np.intp)
        outputs.append(Labels(merged.classes, totals, Column(merged.codes[:0])))
    return outputs


def as_codes(classes: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Return each label's place among its output's classes, as rows x outputs."""
    pairs = zip(classes, map(Labels.of, columns_of(y)), strict=True)
    codes = [known.searchsorted(own.classes.astype(known.dtype))[own.codes] for known, own in pairs]
    return np.column_stack(codes)


def as_values(y: np.ndarray) -> np.ndarray:
    """Return a regressor's targets, as rows x outputs."""
    return np.column_stack([Values.of(column).values for column in columns_of(y)])


def weighed(
    blocks: Sequence[Partition], weights: Weights, every_row_votes: bool
) -> list[Partition]:
    """Return each block's lazy candidates with their ballot, whose rows are the candidates' places.

    A function is called once, on the distances of all the queries, so that its answer does not
    depend on their partitions.
    """
    found = [block.rows for block in blocks]
    if callable(weights):
        (together,) = tasks("weigh", [(partial(_weighed, weights, every_row_votes), *found)])
        parts = tasks("pick", [(itemgetter(place), together) for place in range(len(found))])
    else:
        parts = each("weigh", partial(_weighed_alone, weights, every_row_votes), found)
    return [block._replace(rows=part) for block, part in zip(blocks, parts, strict=True)]


def poll(count: Count, output: int, blank: np.ndarray, voters: Voters) -> Any:
    """Return the candidates' vote on one output, or `blank` if there are no queries."""
    targets, ballot = voters
    return count(targets[..., output].ravel(), ballot) if len(targets) else blank


def _weighed_alone(weights: Weights, every_row_votes: bool, found: Candidates) -> Voters:
    return _weighed(weights, every_row_votes, found)[0]


def _weighed(weights: Weights, every_row_votes: bool, *blocks: Candidates) -> list[Voters]:
    whole = _ballot(np.concatenate([found.distances for found in blocks]))
    if not every_row_votes:
        whole.checked_finite()
    votes = whole.weighed(weights).votes if whole.rows.size else None
    ends = np.cumsum([found.rows.size for found in blocks])
    parts = [None] * len(blocks) if votes is None else np.split(votes, ends[:-1])
    return [
        (found.targets, _ballot(found.distances)._replace(votes=part))
        for found, part in zip(blocks, parts, strict=True)
    ]


def _ballot(distances: np.ndarray) -> Ballot:
    places = np.arange(distances.size).reshape(distances.shape)
    return Ballot.of_nearest(Nearest(distances, places))


def _count_classes(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(labels.classes, labels.counts) for labels in map(Labels.of, columns_of(y))]

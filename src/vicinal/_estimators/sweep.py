"""The predictions at many values of k from one ranking, for little more than the cost of one.

Where a vote's weight does not depend on k, raising k only adds votes to running totals. Each
function takes a ballot that is already weighed, and yields an answer for each of `sizes`: the
number of voters on each query, at ascending values of k.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from vicinal._estimators import voting
from vicinal._estimators.ranking import excerpt, spans
from vicinal._estimators.voting import Ballot

WEIGHTS_FREE_OF_K = (None, "uniform", "distance")
_CAUGHT_UP = 1 - 2 * voting.TIE_TOLERANCE


def winners(
    ballot: Ballot,
    sizes: Iterable[np.ndarray],
    codes: np.ndarray,
    n_classes: int,
    tie_break: str,
    near_ties: bool,
) -> Iterator[np.ndarray]:
    """Yield `voting.winners`, recounting only the queries on which a rival has caught up."""
    starts = ballot.starts
    firsts = np.arange(len(starts)) * n_classes
    cells = firsts[ballot.owners] + codes[ballot.rows]
    support = np.zeros(len(starts) * n_classes)
    leaders = cells[starts]
    counted = np.zeros_like(starts)
    for size in sizes:
        _, owners, joining = spans(starts + counted, size - counted)
        backed, leading = cells[joining], leaders[owners]
        np.add.at(support, backed, ballot.votes[joining])
        rivals = (backed != leading) & (support[backed] >= support[leading] * _CAUGHT_UP)
        contested = np.flatnonzero(np.bincount(owners[rivals]))
        if len(contested):
            recount = excerpt(ballot, starts[contested], size[contested])
            chosen = voting.winners(recount, codes, n_classes, tie_break, near_ties)
            leaders[contested] = firsts[contested] + chosen
        counted = size
        yield leaders - firsts


def means(ballot: Ballot, sizes: Iterable[np.ndarray], values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `voting.mean`, adding only the votes that each k brings."""
    starts, votes = ballot.starts, ballot.votes
    amounts = votes * values[ballot.rows]
    total, weight = np.zeros((2, len(starts)))
    counted = np.zeros_like(starts)
    for size in sizes:
        _, owners, joining = spans(starts + counted, size - counted)
        np.add.at(total, owners, amounts[joining])
        np.add.at(weight, owners, votes[joining])
        counted = size
        yield total / weight

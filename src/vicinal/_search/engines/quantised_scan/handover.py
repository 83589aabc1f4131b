"""Passing work on: parts of the rows to other threads, and hard queries to another engine."""

from collections.abc import Callable

import numpy as np

from vicinal._search.engines import Engine
from vicinal._search.kernels.context import QueryContext
from vicinal._search.query import Query
from vicinal._search.results import Nearest, Output, merge
from vicinal._search.threads import pieces, run, stopping

# Searches a part of the rows for the queries at some places, and says which it gave up.
Scan = Callable[[QueryContext, Query, Output, np.ndarray, slice], np.ndarray]


def in_parts(
    scan: Scan, context: QueryContext, query: Query, output: Output, places: np.ndarray, parts: int
) -> np.ndarray:
    """Scan all the rows, with a thread for each part. A query is given up if any part gives up."""
    n, m, k = len(context.rows), len(places), query.k
    if parts == 1 or not k:
        return scan(context, query, output, places, slice(0, n))
    block = query.take(places)

    def scan_part(part: slice) -> tuple[Nearest, np.ndarray]:
        found = Output.empty(m, k)
        given_up = scan(context, block, found, np.arange(m), part)
        return Nearest(found.distances, found.rows), given_up

    found, given_up = zip(*run(scan_part, pieces(n, n, parts), parts), strict=True)
    output.distances[places], output.rows[places] = merge(found, k)
    return np.any(given_up, axis=0)


def hand_over(engine: Engine, query: Query, output: Output, places: np.ndarray) -> None:
    """Have `engine` answer the queries at `places`."""
    if len(places) and not stopping():
        for whole, part in zip(output, engine.search(query.take(places)), strict=True):
            whole[places] = part

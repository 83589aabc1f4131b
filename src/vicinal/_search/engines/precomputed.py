"""Neighbours read off a sparse graph of distances, where only stored entries count."""

import numpy as np

from vicinal._search.engines import Engine
from vicinal._search.query import Query
from vicinal._search.results import Output, owners


class PrecomputedGraph(Engine):
    """Each query is a sparse row of its distances to the rows."""

    def search(self, query: Query) -> Output:
        graph = query.rows
        numbers = owners(graph.indptr)
        kept = query.selector.is_member(numbers, graph.indices)
        if query.k and not query.selector.reads_rows():
            _check_enough(np.bincount(numbers[kept], minlength=query.size).min(), query)
        kept &= graph.data <= query.limits()[numbers]
        pairs = numbers[kept], graph.data[kept], graph.indices[kept]
        return Output.of_pairs(*pairs, query.size, query.width)


def _check_enough(fewest: int, query: Query) -> None:
    if fewest < query.width:
        besides = " besides themselves" if query.selector.restricts() else ""
        raise ValueError(
            f"{query.k} neighbors per samples are required, but some samples have only {fewest}"
            f"{besides} in the precomputed graph. Ask for fewer, or build the graph with more."
        )

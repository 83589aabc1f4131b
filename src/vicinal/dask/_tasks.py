"""A task for each partition, all in one layer of Dask's graph.

`dask.delayed` makes a layer for every task, and Dask prepares a graph in time that grows with the
square of its layers. With thousands of partitions, the workers would wait for the client.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any
from uuid import uuid4

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

Call = tuple[Callable[..., Any], *tuple[Delayed, ...]]


def tasks(prefix: str, calls: Iterable[Call], key_suffix: tuple[int, ...] = ()) -> list[Delayed]:
    """Return the lazy result of each call: a function, followed by its lazy arguments."""
    name = f"{prefix}-{uuid4().hex}"
    layer: dict[Any, Any] = {}
    inputs: dict[int, Any] = {}  # one for each graph that the arguments come from
    for place, (function, *arguments) in enumerate(calls):
        layer[name, place, *key_suffix] = function, *(argument.key for argument in arguments)
        inputs.update((id(argument.dask), argument) for argument in arguments)
    graph = HighLevelGraph.from_collections(name, layer, list(inputs.values()))
    return [Delayed(key, graph, layer=name) for key in layer]


def each(prefix: str, function: Callable[[Any], Any], parts: Iterable[Delayed]) -> list[Delayed]:
    """Return `function` of each part, lazily."""
    return tasks(prefix, ((function, part) for part in parts))


def computed(function: Callable[[Any], Any], parts: Iterable[Delayed]) -> tuple[Any, ...]:
    """Return `function` of each part, run where the part lies."""
    return dask.compute(*each("inspect", function, parts))


def persisted(*groups: Sequence[Delayed]) -> list[list[Delayed]]:
    """Start to compute all the groups in one graph, and keep the results on the workers."""
    kept = []
    for group in dask.persist(*groups):
        name = f"kept-{uuid4().hex}"
        graph = HighLevelGraph.from_collections(name, {p.key: p.dask[p.key] for p in group})
        kept.append([Delayed(part.key, graph, layer=name) for part in group])
    return kept


def constant(prefix: str, value: Any) -> Delayed:
    """Return a value as `persisted` would on the local scheduler."""
    name = f"{prefix}-{uuid4().hex}"
    graph = HighLevelGraph.from_collections(name, {(name, 0): value})
    return Delayed((name, 0), graph, layer=name)

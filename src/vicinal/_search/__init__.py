"""Exact neighbour search behind one small interface, `Index`.

A search passes through these in order:

- `index` checks the call, and makes a `query` of it for each `segment` of the rows.
- `approximate` narrows it to some cells of the rows, only if a recall was asked for.
- `planner` chooses one of the `engines`, and builds it if need be.
- A compiled engine rules rows out, and offers the rest to one of the `result_sets`.
- `results` joins what the segments found.

Every engine returns the same rows and distances, bit for bit.
"""

from vicinal._search.index import Index
from vicinal._search.query import Selector
from vicinal._search.results import Nearest, Within, merge
from vicinal._search.threads import thread_count
from vicinal._search.warming import warm_up

__all__ = ["Index", "Nearest", "Selector", "Within", "merge", "thread_count", "warm_up"]

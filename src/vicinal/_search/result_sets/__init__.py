"""Result sets: where a kernel keeps what it has found, with one class for each kind of query.

- `base`: the buffers and the methods that all of them share.
- `nearest`, `radius`, `count`: the k nearest rows, the rows within a radius, and their number.
- `ordering`: selecting and sorting by distance and then by row.

Every compiled engine works with any result set.
"""

import numpy as np

from vicinal._search.query import Query
from vicinal._search.result_sets.base import BATCH, ResultSet
from vicinal._search.result_sets.count import CountResultSet
from vicinal._search.result_sets.nearest import NearestResultSet
from vicinal._search.result_sets.radius import RadiusResultSet
from vicinal._search.results import Output

__all__ = ["BATCH", "ResultSet", "result_set"]


def result_set(query: Query, output: Output, places: np.ndarray, slots: int) -> ResultSet:
    """The result set for the queries numbered `places`, of which `slots` can be open at once."""
    kind = NearestResultSet if query.k else RadiusResultSet if query.width else CountResultSet
    return kind.of(query, output, places, slots)

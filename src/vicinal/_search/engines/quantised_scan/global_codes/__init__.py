"""Codes about one origin for all the cells, under the Euclidean norm.

A query is then encoded once, and not for each cell. That suits rows whose neighbours are not much
nearer than other rows, such as images and embeddings: 8 bits tell those apart well enough. If q and
x have the codes q' and x', then by the triangle inequality

    |q - x| >= |q' - x'| - |q - q'| - |x - x'|.

The last two terms are the *errors*. They are measured when the codes are made.

- `encoding`: the codes of queries, and of rows one by one; `tiles`: those that are scanned.
- `scoring`: finding the pairs of a query and a row that the bound lets through.
- `estimates`: the length between the points of each such pair.
- `caps`: how far the k-th row is at most, which puts off all true distances.
- `scanner`: the search for a block of queries; `codes`: building all that it needs.
- `self_search`: the search for the rows' own neighbours, which scores each pair once.
- `candidates`: what that search keeps for each row.
"""

from vicinal._search.engines.quantised_scan.global_codes.codes import GlobalCodes, WholePoints
from vicinal._search.engines.quantised_scan.global_codes.self_search import (
    SelfSearching,
    SelfSearchingScan,
)

__all__ = ["GlobalCodes", "SelfSearching", "SelfSearchingScan", "WholePoints"]

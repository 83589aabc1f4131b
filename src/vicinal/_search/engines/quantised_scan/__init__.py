"""The quantised scan behind `algorithm="brute"`.

Rows are grouped into cells of some hundreds. A block of queries goes through the cells together,
and each stage rules out only rows that provably lie beyond a query's k-th distance so far:

1. `sweep` skips the cells whose boxes are too far away.
2. Every row of the other cells gets a lower bound: `euclidean_bound` and `manhattan_bound` from
   8-bit codes, and `unquantised_bound` (any norm) from the points themselves.
3. `screening` passes the survivors to a `shortlist`, which reranks the most promising first.
4. `refinement` checks wide rows once more, before they get their true distances.

`engine` builds all this over the `cells`, after a dimension `reduction` where that pays.
"""

from vicinal._search.engines.quantised_scan.engine import QuantisedScan
from vicinal._search.engines.quantised_scan.refinement import RefinementCodes
from vicinal._search.engines.quantised_scan.shortlist import WorkLimit

__all__ = ["QuantisedScan", "RefinementCodes", "WorkLimit"]

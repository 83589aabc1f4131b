"""The quantised scan behind `algorithm="brute"`.

Rows are grouped into cells of some hundreds. A block of queries goes through the cells together,
and each stage rules out only rows that provably lie beyond a query's k-th distance so far:

1. `sweep` skips the cells whose boxes are too far away.
2. One of the two `scanners` gives every row of the other cells a lower bound, from its codes.
3. The survivors wait in a `shortlist`, which gives true distances to the most promising first.

`global_codes` has one scanner. The other, in `residual_codes`, is made of:

- `euclidean_bound` and `manhattan_bound` from 8-bit codes, and `unquantised_bound` (any norm) from
  the points themselves;
- `screening`, which passes the survivors to the shortlist;
- `refinement`, which checks wide rows once more.

Both round points by `quantising`. `engine` builds all this over the `cells`, after a dimension
`reduction` or `projection` where that pays, and keeps its `calls` for the next search.
"""

from vicinal._search.engines.quantised_scan.engine import QuantisedScan
from vicinal._search.engines.quantised_scan.refinement import RefinementCodes
from vicinal._search.engines.quantised_scan.residual_codes import ResidualCodes
from vicinal._search.engines.quantised_scan.shortlist import WorkLimit

__all__ = ["QuantisedScan", "RefinementCodes", "ResidualCodes", "WorkLimit"]

"""The filtered scan behind `algorithm="brute"`.

Rows are grouped into cells of some hundreds. A block of queries goes through the cells together,
and each stage rules out only rows that provably lie beyond a query's k-th distance so far:

1. `sweep` skips the cells whose boxes are too far away.
2. A *sieve* gives a lower bound for every row of the other cells: `dot_sieve` (Euclidean) and
   `gap_sieve` (Manhattan) from 8-bit codes, `plain_sieve` (any norm) from the points themselves.
3. `screening` passes the survivors to a `shortlist`, which takes the most promising first.
4. `draft` checks wide rows once more, before they get their true distances.

`engine` builds all this, over the `cells`.
"""

from vicinal._search.filter.draft import Drafts
from vicinal._search.filter.engine import FilterEngine

__all__ = ["Drafts", "FilterEngine"]

"""Approximate search, for those who ask for a `recall`: an inverted file with exact distances.

The rows are grouped into k-means cells. A query is answered exactly, but only among the rows of the
cells that it probes. So the choice of cells is all that is approximate, and any engine can do the
search.

- `quantiser`: the cells' centres.
- `routing`: how far a row is from each, in NumPy; and `compiled_routing`.
- `probing`: which cells a query probes, and the search itself.
- `calibration`: how far to probe, measured against the exact answer.
"""

from vicinal._search.approximate.calibration import calibrated, suits
from vicinal._search.approximate.probing import MOST_NEIGHBOURS, Probing

__all__ = ["MOST_NEIGHBOURS", "Probing", "calibrated", "suits"]

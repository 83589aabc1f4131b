"""Wide rows with no compiler: a library scores every pair, and NumPy measures the few that pass.

- `scores`: lower bounds from a matrix product, or from the metric itself.
- `engine`: going through the rows a chunk at a time, and measuring what the bounds let through.
"""

from vicinal._search.engines.bounded_scan.engine import BoundedScan, takes_product

__all__ = ["BoundedScan", "takes_product"]

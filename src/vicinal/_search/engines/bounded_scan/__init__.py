"""Wide rows with no compiler: a library scores every pair, and NumPy measures the few that pass.

- `scores`: what a scorer gives, and the one that takes any metric's own bounds.
- `product`, `grid`: quicker scorers, for the Euclidean norm and for the Manhattan and Chebyshev.
- `engine`: going through the rows a chunk at a time, and measuring what the bounds let through.
"""

from vicinal._search.engines.bounded_scan.engine import BoundedScan, pair_seconds

__all__ = ["BoundedScan", "pair_seconds"]

"""The quantised scan over k-means cells, where each query names the cells that it probes.

The cells take turns, and all the queries that probe one pass over its codes together. Each query
visits its own cell first, since the limit that it finds there makes the others cheap.

It takes no keys: a search with `same` or `different` is exact, and goes to another engine.
"""

from vicinal._search.engines.probed_scan.engine import ProbedScan

__all__ = ["ProbedScan"]

"""The metrics, one module for each family.

Each metric is a formula, which is a NamedTuple that kernels can take, and a subclass of `Metric`,
which says how NumPy runs that formula and what bounds it.
"""

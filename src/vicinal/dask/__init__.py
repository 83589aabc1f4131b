"""Nearest neighbours over Dask arrays and DataFrames, for rows that outgrow one machine.

Each partition of the training rows becomes a *shard*, which stays on the worker that made it.
Blocks of queries visit every shard, and the candidates merge in a tree. A small training set
becomes a single shard instead, which Dask copies to the workers that hold the queries. The search,
merge and vote are the single-machine ones, so the answers are the same, bit for bit.

The estimators use the current `distributed.Client`, or Dask's local scheduler if there is none.
They need the extra ``vicinal[dask]``.
"""

from vicinal.dask._estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]

"""Which engine answers a query. All give the same answer, so this is only about time.

- `planner`: the way from a query to an engine.
- `compiled`, `uncompiled`: which engine suits the rows, with the compiler and without.
- `quantised`: which stages a quantised scan should have.
- `compiling`: when loading or compiling kernels will pay.
- `waiting`: searching without kernels until then, in timed slices.
- `loading`: getting the kernels, and keeping the compiled engines.
- `subsets`: when a restricted search is quicker on a copy of the rows that it allows.

A compiled engine's module is imported only when it is built, because importing Numba takes longer
than most small jobs.
"""

from vicinal._search.planner.planner import Planner

__all__ = ["Planner"]

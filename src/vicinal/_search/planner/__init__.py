"""Which engine answers a query. All give the same answer, so this is only about time.

- `segment`: the `Planner`, which keeps the engines of one segment of rows and picks among them.
- `uncompiled`: the choice among the engines that need no compiler, and what they will cost.
- `compiled`: the choice among the compiled engines.
- `compiling`: when loading or compiling kernels will pay.
- `subsets`: when a restricted search is quicker on a copy of the rows that it allows.

A compiled engine's module is imported only when it is built, because importing Numba takes longer
than most small jobs.
"""

from vicinal._search.planner.segment import Planner

__all__ = ["Planner"]

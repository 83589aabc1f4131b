"""Sparse rows, compiled. `_search.postings` derives the bound that this engine prunes by.

- `engine`: the index, and turning queries into blocks for the two kernels.
- `overlaps`: adding up a query's overlaps with all rows, and measuring those that may be near.
- `by_column`: every row's true distance, for a query that the bound leaves with too many rows.
- `dense`: the same index, for dense rows that are mostly zeros.
- `aligning`: the true distance of one sparse pair.
"""

from vicinal._search.engines.inverted_index.engine import InvertedIndex

__all__ = ["InvertedIndex"]

"""The engines. Each answers any `Query` on one segment of rows, and all give the same answer.

`inner_product` turns its search into a Euclidean one, for any of the rest.

Without the compiler:

- `numpy_scan`: every pair, in NumPy.
- `scipy_tree`: SciPy's kd-tree proposes rows, for few columns.
- `bounded_scan`: a matrix product or another quick bound proposes them, for many.
- `sparse_product`: sparse rows, bounded by a sparse matrix product.
- `precomputed`: distances that the caller has worked out.

Compiled:

- `tree`: the kd-tree and the ball tree, for rows of few columns.
- `quantised_scan`: lower bounds from 8-bit codes, for other dense rows.
- `probed_scan`: the same over k-means cells, for approximate searches.
- `product_scan`: lower bounds from a float32 matrix product, where codes would not pay.
- `compiled_scan`: every pair, for a distance that has no bound.
- `bit_scan`: packed bits, for Hamming and Jaccard distances.
- `inverted_index`: sparse rows.
"""

from abc import ABC, abstractmethod

from vicinal._search.query import Query
from vicinal._search.results import Output


class Engine(ABC):
    @abstractmethod
    def search(self, query: Query) -> Output:
        """Answer at least one query. Where `query.k` is given, there are at least k rows."""

    def exercise(self, query: Query) -> None:
        """Run every kernel that a search like this small one may need."""
        self.search(query)

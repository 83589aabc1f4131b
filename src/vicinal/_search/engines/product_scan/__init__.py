"""A scan that bounds Euclidean distances by a float32 matrix product, and has no index.

It suits a few queries, or a few very wide rows, for which 8-bit codes would take longer to make
than they save. It is also thousands of times finer than those codes, so it takes the queries on
which they rule too little out.

- `bound`: the product, and the lower bound that it gives.
- `engine`: going through the rows in order. Rows that pass are reranked as in the quantised scan.
"""

from vicinal._search.engines.product_scan.engine import ProductScan

__all__ = ["ProductScan"]

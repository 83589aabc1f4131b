"""Exact neighbour search behind one small interface, `Corpus`.

A corpus is a run of segments. For each search, each segment picks an engine:

- `scan`: every pair, in NumPy; for small jobs, and for distances that have no bound.
- `tree`, `filter`: compiled engines for dense rows, chosen by the `planner`.
- `bitwise`: a scan of packed bits, for Hamming and Jaccard distances.
- `sparse`: an inverted index.

All of them return the same rows and distances, bit for bit, and `results` joins what they find.
"""

from vicinal._search.corpus import Corpus
from vicinal._search.results import Nearest, Within, merge
from vicinal._search.threads import thread_count
from vicinal._search.warming import warm_up

__all__ = ["Corpus", "Nearest", "Within", "merge", "thread_count", "warm_up"]

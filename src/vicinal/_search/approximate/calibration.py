"""Finding how far queries must probe, from a seeded sample of rows and their exact neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.approximate.probing import (
    CALIBRATED,
    MOST_NEIGHBOURS,
    Calibration,
    Probing,
    Search,
    probing,
)
from vicinal._search.approximate.quantiser import Quantiser, cell_count, sample_size
from vicinal._search.query import EVERY_ROW, Query

# With fewer rows or columns, exact search is about as quick.
_FEWEST_ROWS, _FEWEST_COLUMNS = 10_000, 24
_MOST_SCANNED = 0.6  # of the rows; if probing takes more, the same is true
_QUERIES = 1024
_USUAL_LENGTHS, _USUAL_OFFSETS = 0.98, 0.9  # the shares of the rows that count as usual
# The sample's recall may overstate that of other queries. So it must beat the recall asked for by
# this many standard errors, less a shortfall that nobody would notice.
_STANDARD_ERRORS, _SHORTFALL = 2.5, 0.003

# The metrics that k-means suits, and whether each is the square of a length.
_SQUARED = {
    **dict.fromkeys(["euclidean", "l2", "manhattan", "l1", "cityblock"], False),
    **dict.fromkeys(["sqeuclidean", "cosine"], True),
}


def suits(n_rows: int, n_columns: int, metric: Metric) -> bool:
    """Whether probing cells of such dense rows may be quicker than exact search."""
    is_plain = isinstance(metric.name, str) and metric.name in _SQUARED and not metric.params
    return is_plain and n_rows >= _FEWEST_ROWS and n_columns >= _FEWEST_COLUMNS


def calibrated(
    index: Any,
    recall: float,
    threads: int,
    in_cells: Callable[[Quantiser], tuple[Search, np.ndarray]],
) -> Probing:
    """Cluster and calibrate the rows of an `Index`.

    `in_cells` deals them into a quantiser's cells, and gives their search and each row's cell.
    """
    n_rows, name = len(index), index.metric.name
    # A row that helped to place a centre is nearer to it than a query would be.
    drawn = np.random.RandomState(0).permutation(n_rows)  # its stream never changes
    own_rows, others = np.sort(drawn[:_QUERIES]), drawn[_QUERIES:][: sample_size(n_rows)]
    quantiser = Quantiser.train(index.take(others), cell_count(n_rows), name == "cosine", threads)
    search, cells = in_cells(quantiser)

    factors, usual = np.empty((2, len(CALIBRATED)))
    result = Probing(quantiser, _SQUARED[name], Calibration(factors, usual, 1.0, n_rows))
    selector, k = EVERY_ROW._replace(own_rows=own_rows), MOST_NEIGHBOURS
    query = Query(index.take(own_rows), k, k, None, selector, threads)
    excesses, offsets, near = result.start(search, query)
    exact = search(probing(query, np.ones(excesses.shape, bool)))
    needed = np.take_along_axis(excesses.T, cells[exact.rows], axis=1)
    sizes = np.bincount(cells, minlength=len(excesses))
    for place, lengths in enumerate(result.lengths(near.distances).T[CALIBRATED - 1]):
        with np.errstate(all="ignore"):
            factor = _factor(
                np.nan_to_num(needed[:, : CALIBRATED[place]] / lengths[:, None]), recall
            )
            scanned = sizes @ np.count_nonzero(excesses <= factor * lengths, axis=1)
        factors[place] = factor if scanned <= _MOST_SCANNED * n_rows * _QUERIES else np.inf
        usual[place] = np.quantile(lengths, _USUAL_LENGTHS, method="lower")
    usual_offset = float(np.quantile(offsets, _USUAL_OFFSETS, method="lower"))
    return Probing(quantiser, result.squared, Calibration(factors, usual, usual_offset, n_rows))


def _factor(needed: np.ndarray, recall: float) -> float:
    """The least factor that gives the recall, from the one that each true neighbour needs."""
    n_queries, k = needed.shape
    hits = np.count_nonzero(needed <= np.quantile(needed, recall, method="higher"), axis=1)
    # From whole numbers, so that no order of summation can change the result.
    variance = (int(hits @ hits) - int(hits.sum()) ** 2 / n_queries) / (n_queries - 1)
    error = max(np.sqrt(max(variance, 0) / n_queries) / k, 1 / n_queries)
    aim = min(1.0, recall + max(0.0, _STANDARD_ERRORS * error - _SHORTFALL))
    return float(np.quantile(needed, aim, method="higher"))

"""Finding how far queries must probe, from a seeded sample of rows and their exact neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._metrics import Metric
from vicinal._search.approximate.probing import (
    CALIBRATED,
    LEAST_LENGTH,
    MOST_NEIGHBOURS,
    Calibration,
    Probing,
    Search,
    offsets_from,
    probing,
)
from vicinal._search.approximate.quantiser import Quantiser, cell_count, sample_size
from vicinal._search.query import EVERY_ROW, Query
from vicinal._search.results import Nearest
from vicinal._search.threads import pieces, run

# With fewer rows or columns, exact search is about as quick.
_FEWEST_ROWS, _FEWEST_COLUMNS = 10_000, 24
_MOST_SCANNED = 0.6  # of the rows; if probing takes more, the same is true
_QUERIES, _BLOCK = 1024, 256  # in the sample, and in one search
_USUAL = 0.8  # the share of the rows whose search is not widened
# Of the usual offset. A factor of 0 may do for the rows, but no widening could then raise it.
_LEAST_FACTOR = 0.02
# Searches are widened at a steepness of 1 from this k on, and with up to this share missed.
_GENTLE_FROM_K, _GENTLE_MISSES, _STEEPEST = 6, 0.05, 4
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
    quantiser = Quantiser.train(index.take, others, cell_count(n_rows), name == "cosine", threads)
    search, cells = in_cells(quantiser)

    table = np.empty((len(CALIBRATED), len(Calibration._fields)))
    result, rows = Probing(quantiser, _SQUARED[name], table, n_rows), index.take(own_rows)
    selector, k = EVERY_ROW._replace(own_rows=own_rows), MOST_NEIGHBOURS
    routes, sizes = quantiser.router.route(quantiser.encode(rows, threads)), np.bincount(cells)
    excesses, offsets = routes.excesses[:, : len(sizes)], offsets_from(routes)
    everywhere = np.tile([-1.0, np.inf], (_QUERIES, 1))
    query = probing(Query(rows, k, k, None, selector, 1), routes.excesses, everywhere)
    parts = run(lambda block: search(query.take(block)), pieces(_QUERIES, _BLOCK), threads)
    exact = Nearest(*map(np.concatenate, zip(*parts, strict=True)))
    needed = np.take_along_axis(excesses, cells[exact.rows], axis=1)
    for place, lengths in enumerate(result.lengths(exact.distances).T[CALIBRATED - 1]):
        # A search finds its k-th row no nearer than this, so it is widened at least as much.
        steepness = _steepness(CALIBRATED[place], recall)
        usual = _usual(lengths, offsets)._replace(steepness=steepness)
        scales = offsets[:, None] * usual.widenings(lengths, offsets).clip(min=1)[:, None]
        factor = _factor(needed[:, : CALIBRATED[place]] / scales, recall)
        factor = max(factor, _LEAST_FACTOR * usual.usual_offset)
        scanned = np.count_nonzero(excesses <= factor * scales, axis=0) @ sizes
        helps = scanned <= _MOST_SCANNED * n_rows * _QUERIES
        table[place] = usual._replace(factor=factor if helps else np.inf)
    return result


def _usual(lengths: np.ndarray, offsets: np.ndarray) -> Calibration:
    """The length and the offset of the query from which on searches are widened."""
    scale = max(float(np.median(lengths)), LEAST_LENGTH)
    widenings = Calibration(1.0, scale, 1.0, 1.0).widenings(lengths, offsets)
    query = widenings.argsort(kind="stable")[int(_USUAL * len(lengths))]
    return Calibration(1.0, max(lengths[query], LEAST_LENGTH), offsets[query], 1.0)


def _steepness(k: int, recall: float) -> float:
    """A small k or a low recall probes few cells, so an unusual query needs many more."""
    for_k, for_recall = max(_GENTLE_FROM_K / k, 1), max((1 - recall) / _GENTLE_MISSES, 1)
    return float(min(for_k + for_recall - 1, _STEEPEST))


def _factor(needed: np.ndarray, recall: float) -> float:
    """The least factor that gives the recall, from the one that each true neighbour needs."""
    n_queries, k = needed.shape
    hits = np.count_nonzero(needed <= np.quantile(needed, recall, method="higher"), axis=1)
    # From whole numbers, so that no order of summation can change the result.
    variance = (int(hits @ hits) - int(hits.sum()) ** 2 / n_queries) / (n_queries - 1)
    error = max(np.sqrt(max(variance, 0) / n_queries) / k, 1 / n_queries)
    aim = min(1.0, recall + max(0.0, _STANDARD_ERRORS * error - _SHORTFALL))
    return float(np.quantile(needed, aim, method="higher"))

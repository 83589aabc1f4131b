"""Search results in the shapes that scikit-learn gives: sparse graphs and ragged arrays."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import EfficiencyWarning

from vicinal._estimators.validation import check_graph_format
from vicinal._search import Nearest, Within
from vicinal._search.results import owners


def check_mode(mode: str) -> None:
    """Refuse an unknown kind of edge weight, before any search is paid for."""
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


def adjacency(found: Nearest | Within, n_rows: int, mode: str) -> Any:
    """Return the CSR graph of `found`, each row's edges nearest first.

    An edge of length 0 is stored, since a missing entry means "not a neighbour".
    """
    offsets: NDArray[np.int64]
    if isinstance(found, Within):
        offsets = found.offsets
    else:
        offsets = np.arange(0, found.rows.size + 1, found.rows.shape[1])
    weights = found.distances.ravel() if mode == "distance" else np.ones(found.rows.size)
    arrays = get_config().get("sparse_interface") == "sparray"
    container = sparse.csr_array if arrays else sparse.csr_matrix
    return container((weights, found.rows.ravel(), offsets), shape=(len(offsets) - 1, n_rows))


def ragged(items: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Cut `items` at `offsets`, into an object array of arrays."""
    pieces = (items[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(pieces, dtype=object, count=len(offsets) - 1)


def sort_graph_by_row_values(
    graph: Any, copy: bool = False, warn_when_not_sorted: bool = True
) -> Any:
    """Store each row of a sparse graph nearest first, as scikit-learn's estimators want it.

    Our graphs come that way, and our estimators take any order.

    Parameters
    ----------
    graph : sparse matrix in CSR, CSC, COO or LIL format
        The lengths of the edges.
    copy : bool, default=False
        Whether to leave `graph` as it is. Any format but CSR needs that.
    warn_when_not_sorted : bool, default=True
        Whether to give an `EfficiencyWarning` if there was anything to do.

    Returns
    -------
    CSR matrix
        `graph` itself, if it was in order already or `copy` is False.
    """
    if not sparse.issparse(graph):
        raise TypeError(f"graph must be a sparse matrix, not {type(graph).__name__}.")
    check_graph_format(graph.format)
    if graph.format != "csr" and not copy:
        raise ValueError("graph is not in CSR format. Use copy=True to allow the conversion.")
    edges = graph.tocsr()
    rows = owners(edges.indptr)
    if edges is graph and not ((edges.data[1:] < edges.data[:-1]) & (rows[1:] == rows[:-1])).any():
        return graph
    if warn_when_not_sorted:
        warnings.warn("The graph was not sorted by row values.", EfficiencyWarning, stacklevel=2)
    order = np.lexsort((edges.data, rows))
    edges = edges.copy() if copy else edges
    edges.data, edges.indices = edges.data[order], edges.indices[order]
    edges.has_sorted_indices = False
    return edges

"""Search results as sparse graphs: a row for each query, a column for each training row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config

from vicinal._search import Nearest, Within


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

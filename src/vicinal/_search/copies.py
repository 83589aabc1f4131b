"""Finding equal rows, of which only the first k can be among the k nearest."""

import numpy as np


def copies(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first row with the same bytes, and how many such rows come before it."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    order = keys.argsort(kind="stable")
    starts = keys.searchsorted(keys, sorter=order)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return order[starts], ranks - starts

"""Finding about the k least of each line of a table, in NumPy, in one quick pass."""

import numpy as np

# A line falls into at least this many groups, and only each group's least value is partitioned.
_GROUPS = 256


def covering(table: np.ndarray, count: int) -> np.ndarray:
    """For each line, a limit that at least `count` values are within, and seldom many more.

    It is infinite where that may take every value that is not NaN.
    """
    (n_lines, length), groups = table.shape, max(_GROUPS, 8 * count)
    if count > length:
        return np.full(n_lines, np.inf)
    if length >= 2 * groups:
        whole = table[:, : length - length % groups].reshape(n_lines, -1, groups)
        table = np.fmin.reduce(whole, axis=1)
    return np.fmin(np.partition(table, count - 1)[:, count - 1], np.inf).astype(np.float64)

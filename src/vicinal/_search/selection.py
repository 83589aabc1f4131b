"""Finding about the k least of each line of a table, in NumPy, without sorting it."""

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


def within_but_late_ties(
    table: np.ndarray, highest: np.ndarray, below: np.ndarray, count: int
) -> np.ndarray:
    """Mark each line's values up to `highest`; or only up to `below`, soon after `count` marks.

    Where the values between those two are all one distance, the later ones cannot be among the
    `count` nearest, since ties go to the lowest row.
    """
    marks, counts = np.empty_like(table, bool), np.zeros(len(table), np.int64)
    start, stop = 0, 2 * count + 16
    while start < table.shape[1]:
        limits = np.where(counts < count, highest, below)
        part = np.less_equal(table[:, start:stop], limits[:, None], out=marks[:, start:stop])
        start, stop = stop, 3 * stop
        if (counts >= count).all():
            stop = table.shape[1]
        elif start < table.shape[1]:
            counts += np.add.reduce(part.view(np.uint8), axis=1, dtype=np.uint32)
    return marks

"""Finding about the k least of each line of a table, in NumPy, without sorting it."""

import numpy as np

_GROUP = 16  # values that are first judged by their least, so that each is read only once


def least_of_groups(table: np.ndarray, count: int) -> np.ndarray:
    """Column j holds the least of the columns j, j + step, j + 2 step and so on, ignoring NaN.

    There are enough groups that the `count` least values of a line seldom share one.
    """
    length = table.shape[1]
    step = min(length, max(-(-length // _GROUP), 8 * count))
    whole = length - length % step
    least = np.fmin.reduce(table[:, :whole].reshape(len(table), -1, step), axis=1)
    np.fmin(least[:, : length - whole], table[:, whole:], out=least[:, : length - whole])
    return least


def kth_least(table: np.ndarray, k: int) -> np.ndarray:
    """The k-th least of each line in float64, or infinity if it has fewer that are not NaN."""
    if k > table.shape[1]:
        return np.full(len(table), np.inf)
    return np.fmin(np.partition(table, k - 1)[:, k - 1], np.inf).astype(np.float64)


def covering(table: np.ndarray, count: int) -> np.ndarray:
    """For each line, a limit that at least `count` values are within, and seldom many more."""
    return kth_least(least_of_groups(table, count), count)


def places_within(
    table: np.ndarray, least: np.ndarray, highest: np.ndarray, enough: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The lines and columns, in any order, of the values up to each line's `highest`.

    `least` is the table's `least_of_groups`. If `enough` is given, values that tie with the highest
    may be left out after that many.
    """
    length, step = table.shape[1], least.shape[1]
    lines, groups = _true_places(least <= highest[:, None])
    if len(lines) > least.size // 8:
        if enough:
            below = np.nextafter(highest, -np.inf)
            return _true_places(within_but_late_ties(table, highest, below, enough))
        return _true_places(table <= highest[:, None])
    places = groups[:, None] + np.arange(0, length, step)
    values = table[lines[:, None], np.minimum(places, length - 1)]
    passed = np.flatnonzero((values <= highest[lines, None]) & (places < length))
    return lines[passed // places.shape[1]], places.take(passed)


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


def _true_places(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numpy.nonzero`, in any order, but several times faster."""
    if mask.flags.c_contiguous:
        return np.divmod(np.flatnonzero(mask), mask.shape[1])
    return np.divmod(np.flatnonzero(mask.T), len(mask))[::-1]

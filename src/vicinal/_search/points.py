"""Points: rows after a metric's transform, in which a norm bounds the distance from below."""

from typing import Any

import numpy as np

from vicinal._metrics.transforms import Transform, Transformed
from vicinal._search.threads import pieces, run

_BLOCK = 1 << 18  # values, which stay in the processor's cache


def rounding(n_columns: int) -> float:
    """A bound on the relative error of a float64 norm, with ample room to spare."""
    return (n_columns + 256) * 2.0**-50


@np.errstate(over="ignore")
def reach(
    transform: Transform | None, distances: np.ndarray, slack: np.ndarray, n_columns: int
) -> np.ndarray:
    """For each query, the largest norm from its point to that of a row within its distance."""
    lengths = distances if transform is None else transform.reach(distances, slack)
    return lengths * (1 + rounding(n_columns))


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile a kernel again for a writable array."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def widened(rows: Any) -> Any:
    """Rows of float16 in float32, since only stored rows may have that type; others as they are."""
    return rows.astype(np.float32) if rows.dtype == np.float16 else rows


def transformed(
    transform: Transform | None, rows: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' points, and their slack as queries. With no transform, the rows themselves."""
    if transform is None and rows.dtype != np.float16:
        return frozen(rows), np.zeros(len(rows))
    first, *blocks = pieces(len(rows), max(256, _BLOCK // rows.shape[1]))

    def of_block(block: slice) -> Transformed:
        some = widened(rows[block])
        return transform.apply(some) if transform else (some, np.zeros(len(some)))

    head, head_slack = of_block(first)
    if not blocks:
        return frozen(np.ascontiguousarray(head)), head_slack
    points, slack = np.empty((len(rows), head.shape[1]), head.dtype), np.empty(len(rows))
    points[first], slack[first] = head, head_slack

    def apply(block: slice) -> None:
        points[block], slack[block] = of_block(block)

    run(apply, blocks, threads)
    return frozen(points), slack

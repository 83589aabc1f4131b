"""Matrix products that stay on the thread that asks for them.

BLAS would run a large product on threads of its own, which are more than `n_jobs` allowed, and
which go on spinning on the cores that a search needs. Its limit on threads belongs to the whole
process, and so to the user: code that lowers it for a moment races with all other code that saves
and restores it. So a large product is cut into tiles that BLAS does not think worth sharing out.
That takes about a fifth longer than one product on one thread.
"""

import math
from itertools import product

import numpy as np

# OpenBLAS uses one thread for a product of fewer multiply-adds than this.
_TILE_WORK = 2**19
# Longer sums are taken in parts, since they would leave the tiles too narrow to be fast.
_TILE_DEPTH = 384
_LANES = 16  # BLAS is fastest on whole vector registers


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`a @ b` for two matrices. As with BLAS, each sum is taken in no stated order."""
    (height, depth), width = a.shape, b.shape[1]
    if np.may_share_memory(a, b):
        b = b.copy()  # NumPy would call the routine for symmetric results, which uses threads
    if height * depth * width < _TILE_WORK // 2:
        return np.matmul(a, b, out=out)
    dtype = np.result_type(a, b)
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if out is None:
        out = np.empty((height, width), dtype)
    step = math.ceil(depth / math.ceil(depth / _TILE_DEPTH))
    _multiply_tiles(a[:, :step], b[:step], out)
    if step < depth:
        part = np.empty_like(out)
        for start in range(step, depth, step):
            _multiply_tiles(a[:, start : start + step], b[start : start + step], part)
            out += part
    return out


def _multiply_tiles(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """NumPy loops over each stack of equal tiles, without the GIL."""
    (height, depth), width = a.shape, b.shape[1]
    area = (_TILE_WORK - 1) // depth
    tile_width = min(width, math.isqrt(area) // _LANES * _LANES)
    tile_height = min(area // tile_width, 512) // 8 * 8
    for (rows, tall), (columns, wide) in product(
        _runs(height, tile_height), _runs(width, tile_width)
    ):
        left = a[rows].reshape(-1, 1, tall, depth)
        right = b[:, columns].reshape(depth, -1, wide).transpose(1, 0, 2)
        tiles = out[rows, columns].reshape(len(left), tall, len(right), wide)
        np.matmul(left, right, out=tiles.transpose(0, 2, 1, 3))


def _runs(count: int, size: int) -> list[tuple[slice, int]]:
    """Cut range(count) into a run of whole tiles and the rest, each with its tiles' size."""
    whole = count - count % size
    runs = (slice(0, whole), size), (slice(whole, count), count - whole)
    return [(run, size) for run, size in runs if run.start < run.stop]

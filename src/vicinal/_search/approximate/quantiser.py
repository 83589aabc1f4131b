"""The coarse quantiser: k-means centres, each of which owns a cell of the rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from vicinal._jit import readiness
from vicinal._search.approximate.routing import Router, top_code
from vicinal._search.planner import compiling
from vicinal._search.threads import pieces, run

_CELLS = 3  # times the square root of the rows, which balances finding cells and scanning them
_FEWEST_CELLS = 64  # kernels read a query's excesses a whole vector at a time
_SAMPLE_PER_CELL, _ROUNDS = 48, 5  # of k-means; more of either hardly improves the cells
_RANGE_SAMPLE, _CLIPPED = 2048, 1e-3  # rows that set the codes' range, and the share past each end
_BLOCK = 2**17  # values that are rounded at once, in the processor's cache
_HELD_VALUES = 2**21  # that a thread copies or converts at once


class Quantiser:
    """If it is `on_sphere`, only a row's direction counts. The `centres` are codes."""

    def __init__(self, on_sphere: bool, origin: np.ndarray, scale: float, centres: np.ndarray):
        self.on_sphere, self.origin, self.scale, self.centres = on_sphere, origin, scale, centres

    @classmethod
    def train(
        cls,
        take: Callable[[np.ndarray], np.ndarray],
        sample: np.ndarray,
        n_cells: int,
        on_sphere: bool,
        threads: int,
    ) -> Self:
        """Run k-means on the rows that `take` gives for a `sample` of numbers in random order."""
        some = take(sample[:_RANGE_SAMPLE])
        ranked = np.sort(_directions(some) if on_sphere else some.astype(np.float64), axis=0)
        trimmed = int(_CLIPPED * len(ranked))
        low, high = ranked[trimmed], ranked[-1 - trimmed]
        scale = 2 * top_code(len(low)) / max(float((high - low).max()), 1e-300)
        grid = on_sphere, (low + high) / 2, scale
        encode = cls(*grid, np.zeros((1, len(low)), np.int8)).encode
        blocks = pieces(len(sample), _HELD_VALUES // len(low), threads)
        codes = np.concatenate(run(lambda block: encode(take(sample[block]), 1), blocks, threads))
        centres = codes[:n_cells].copy()
        for _ in range(_ROUNDS):
            cells = router_of(centres).cells_of(codes, threads)
            sums = np.zeros(centres.shape, np.int32)
            for block in blocks:
                sums += _members(cells[block], n_cells) @ codes[block]
            sizes = np.bincount(cells, minlength=n_cells)
            centres[sizes > 0] = np.rint(sums[sizes > 0] / sizes[sizes > 0, None])
        return cls(*grid, _near_together(centres))

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("on_sphere", "origin", "scale", "centres")}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_columns: int) -> Self:
        origin, scale, centres = (
            state["origin"].astype(float),
            float(state["scale"]),
            state["centres"],
        )
        if (origin.shape, centres.shape[1:], centres.dtype) != (
            (n_columns,),
            (n_columns,),
            np.int8,
        ):
            raise ValueError("its cells do not fit its rows")
        top = top_code(n_columns)
        is_on_grid = (
            len(centres) >= _FEWEST_CELLS and -top <= centres.min() and centres.max() <= top
        )
        if not (is_on_grid and np.isfinite(origin).all() and 0 < scale < np.inf):
            raise ValueError("its cells are invalid")
        return cls(bool(state["on_sphere"]), origin, scale, np.ascontiguousarray(centres))

    @cached_property
    def router(self) -> Router:
        return router_of(self.centres)

    def cells_of(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """The number of each row's nearest centre."""
        blocks = pieces(len(rows), _HELD_VALUES // rows.shape[1], threads)
        cells_of = self.router.cells_of
        return np.concatenate(run(lambda b: cells_of(self.encode(rows[b], 1), 1), blocks, threads))

    def encode(self, rows: np.ndarray, threads: int) -> np.ndarray:
        """The rows as codes."""
        codes, encode = np.empty(rows.shape, np.int8), self.router.encode

        def encode_block(block: slice) -> None:
            points = _directions(rows[block]) if self.on_sphere else rows[block]
            encode(points, self.origin, self.scale, codes[block])

        if rows.size <= _BLOCK:
            encode_block(slice(None))
        else:
            run(encode_block, pieces(len(rows), _BLOCK // rows.shape[1]), threads)
        return codes


def cell_count(n_rows: int) -> int:
    return int(_CELLS * n_rows**0.5)


def sample_size(n_rows: int) -> int:
    return _SAMPLE_PER_CELL * cell_count(n_rows)


def router_of(centres: np.ndarray) -> Router:
    """Only kernels gain from probing few cells, so this always waits for them."""
    key = "routing"
    if compiling.may_pay(key, np.inf) and readiness.compile_now(key, _exercise_router):
        from vicinal._search.approximate.compiled_routing import CompiledRouter

        return CompiledRouter(centres)
    return Router(centres)


def _exercise_router() -> None:
    from vicinal._search.approximate.compiled_routing import CompiledRouter

    codes = np.zeros((1, 1), np.int8)
    for dtype in (np.float32, np.float64):
        CompiledRouter.encode(codes.astype(dtype), np.zeros(1), 1.0, codes)
    CompiledRouter(codes).route(codes)


def _members(cells: np.ndarray, n_cells: int) -> Any:
    """The matrix that adds up the rows of each cell."""
    ones, starts = np.ones(len(cells), np.int32), np.arange(len(cells) + 1)
    return sparse.csc_array((ones, cells, starts), (n_cells, len(cells)))


def _near_together(centres: np.ndarray) -> np.ndarray:
    """The centres in the order of a tree that halves them between two far ones.

    Queries that are taken cell by cell then find the same rows still in the cache.
    """
    if len(centres) <= 2:
        return centres
    values = centres.astype(np.int32)
    one = values[np.square(values - values[0]).sum(axis=1).argmax()]
    other = values[np.square(values - one).sum(axis=1).argmax()]
    halves = np.array_split(centres[(values @ (other - one)).argsort(kind="stable")], 2)
    return np.concatenate([_near_together(half) for half in halves])


def _directions(rows: Any) -> np.ndarray:
    """The rows at about length 1. Rounding them first makes their squares add up exactly."""
    points = rows.astype(np.float64)
    largest = np.maximum(points.max(axis=1), -points.min(axis=1))
    points *= (2**15 / np.maximum(largest, 1e-300))[:, None]
    np.rint(points, out=points)
    points /= np.sqrt(np.maximum(np.einsum("ij,ij->i", points, points), 1))[:, None]
    return points

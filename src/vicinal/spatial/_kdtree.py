"""`KDTree` and `cKDTree`: SciPy's arguments in, and SciPy's forms of result out."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.spatial
from numpy.typing import ArrayLike

from vicinal._state import State, Stateful, public
from vicinal.spatial import _results
from vicinal.spatial._arguments import (
    as_points,
    check_choice,
    check_finite,
    radius_of,
    ranks_of,
    threads_of,
    weights_of,
)
from vicinal.spatial._counting import pairs_within
from vicinal.spatial._points import Points


@public("vicinal.spatial")
class KDTree(Stateful):
    """A drop-in for `scipy.spatial.KDTree`, with exact answers in one order.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points. The tree searches a copy of its own.
    leafsize, compact_nodes, balanced_tree
        Change no search. They shape `tree`, which is SciPy's.
    copy_data : bool, default=False
        Whether the attribute `data` is the tree's copy, and not the array given.
    boxsize : float or array-like of shape (m,), default=None
        Makes each axis periodic, with the points in [0, size). A size of 0 does not wrap.

    Attributes
    ----------
    data, n, m, leafsize, boxsize, mins, maxes
        As in SciPy.
    tree, indices, size
        The nodes of SciPy's tree of these points, which is built when one is first read.

    Examples
    --------
    >>> from vicinal.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [9, 9]], boxsize=10)
    >>> tree.query([3, 0], k=2)
    (array([3., 4.]), array([0, 1]))
    >>> tree.query_pairs(1.5)
    {(0, 2)}
    """

    _is_old_class = False  # SciPy's older class gives plain ints, and nodes of its own
    _fitted_attributes = ("_points", "data", "n", "m", "boxsize", "_scipy", "mins", "maxes")

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        if leafsize < 1:
            raise ValueError(f"leafsize must be at least 1; got {leafsize}.")
        self.leafsize, self.compact_nodes = int(leafsize), compact_nodes
        self.balanced_tree, rows = balanced_tree, as_points(data)
        self._restore({"rows": rows, "boxsize": boxsize})
        self.data = self._points.rows if copy_data else rows

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """Find each point's nearest neighbours, ordered by distance and then by index.

        Parameters
        ----------
        x : array-like of shape (..., m)
            The points to search from.
        k : int or list of int, default=1
            How many neighbours, or which ones, counting from 1.
        eps : float, default=0
            Changes nothing: the answer is exact.
        p : float, default=2
            The Minkowski norm, from 1 to infinity.
        distance_upper_bound : float, default=inf
            Only neighbours nearer than this are returned.
        workers : int, default=None
            The number of threads. None uses every core that the process may, and so does -1.

        Returns
        -------
        d, i : ndarray of shape (..., k)
            Distances and indices, without the last axis for ``k=1``. A missing neighbour is at
            infinity, with the index `n`.
        """
        most, ranks = ranks_of(k)
        queries, shape = self._queries(x)
        checked = self._points.for_queries(p, len(queries)) if most < self.n else None
        found = checked.nearest(queries, most, p) if checked else None
        distances, rows = found or self._nearest(queries, most, p, distance_upper_bound, workers)
        if distance_upper_bound < np.inf:
            missing = distances >= distance_upper_bound
            distances[missing], rows[missing] = np.inf, self.n
        if ranks is not None:
            distances, rows, shape = distances[:, ranks], rows[:, ranks], (*shape, len(ranks))
        elif most > 1:
            shape = (*shape, most)
        if not shape:
            return distances.item(), rows.item() if self._is_old_class else rows[0, 0]
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points within `r` of each point in `x`, the boundary included.

        Parameters
        ----------
        x, p, workers
            As for `query`.
        r : float or array-like
            The radius, which must broadcast to ``x.shape[:-1]``.
        eps : float, default=0
            Above 0, it also admits the points that miss `r` by no more than a rounding error.
        return_sorted : bool, default=None
            Changes nothing: the indices always ascend.
        return_length : bool, default=False
            Whether only to count.

        Returns
        -------
        list or ndarray
            A list of indices for one point, and an array of lists for several; or their lengths.
        """
        queries, shape = self._queries(x)
        if not shape and isinstance(r, float | int) and (checked := self._points.for_queries(p, 1)):
            rows = checked.ball(queries[0], radius_of(r, eps), p)
            if rows is not None:
                return np.intp(len(rows)) if return_length else rows
        check_finite(queries, "x")
        radii = np.broadcast_to(radius_of(as_points(r), eps), shape).ravel()
        if return_length:
            return self._points.count(queries, radii, p, threads_of(workers)).reshape(shape)[()]
        if (
            np.ndim(r) == 0
            and len(queries) > 1
            and (checked := self._points.for_queries(p, len(queries)))
        ):
            others = Points(checked.inside(queries), self.boxsize)
            pairs = self._points.pairs_from(others, radii[0], p, threads_of(workers))
        else:
            pairs = self._points.pairs(queries, radii, p, threads_of(workers))
        lists = _results.as_lists(pairs, len(queries), self.n)
        return np.fromiter(lists, object, len(lists)).reshape(shape)[()]

    def query_ball_tree(
        self, other: Any, r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each of this tree's points, list the other tree's points within `r` of it.

        Parameters
        ----------
        other : KDTree
            Ours or SciPy's. This tree's `boxsize` applies to both.
        r, p, eps
            As for `query_ball_point`.

        Returns
        -------
        list of lists of int
        """
        others = self._points_of(other)
        pairs = others.pairs_from(self._points, radius_of(r, eps), p, threads_of(None))
        return _results.as_lists(pairs, self.n, len(others.rows))

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find the pairs of this tree's points that lie within `r` of each other.

        Parameters
        ----------
        r, p, eps
            As for `query_ball_point`.
        output_type : {"set", "ndarray"}, default="set"
            A set of tuples, or an array of shape (pairs, 2) in ascending order.

        Returns
        -------
        set or ndarray
            The pairs (i, j), with i < j.
        """
        check_choice(output_type, ("set", "ndarray"))
        checked, radius = self._points.for_pairs(p), radius_of(r, eps)
        if checked and (both := checked.own_pairs(radius, p)) is not None:
            return _results.as_pairs(both[:, 0], both[:, 1], self.n, output_type)
        first, second, _ = self._points.pairs(self._points.rows, radius, p, threads_of(None))
        once = np.flatnonzero(first < second)
        return _results.as_pairs(first.take(once), second.take(once), self.n, output_type)

    def count_neighbors(
        self,
        other: Any,
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """Count the pairs of one point from each tree that lie within `r`.

        Parameters
        ----------
        other, p
            As for `query_ball_tree`.
        r : float or array-like of shape (n_radii,)
            The radii.
        weights : tuple or array-like, default=None
            A weight for each of this tree's points and for each of the other's; either may be
            None. One array serves for both, if `other` is this tree.
        cumulative : bool, default=True
            If false, the radii must ascend, and each count leaves out the pairs of the one before.

        Returns
        -------
        number or ndarray of shape (n_radii,)
            Whole numbers, or floats if there are weights.
        """
        others, radii = self._points_of(other), as_points(r)
        if radii.ndim > 1:
            raise ValueError(f"r must be one radius or a 1-D array of them; got {radii.shape}.")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("Two different trees need a tuple of two arrays of weights.")
            weights = weights, weights
        both = weights_of(weights[0], self.n), weights_of(weights[1], len(others.rows))
        if not radii.ndim:
            return pairs_within(self._points, others, radii[None], p, both).item()
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError("r must not decrease where cumulative=False.")
        distinct, places = np.unique(radii, return_inverse=True)
        totals = pairs_within(self._points, others, distinct, p, both)[places]
        return totals if cumulative else np.diff(totals, prepend=0)

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Give the distances up to `max_distance` from this tree's points to the other's.

        Parameters
        ----------
        other, p
            As for `query_ball_tree`.
        max_distance : float
            Pairs that are further apart are left out.
        output_type : str, default="dok_matrix"
            "dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", or "ndarray" for records
            with the fields ``i``, ``j`` and ``v``.

        Returns
        -------
        sparse matrix, dict or ndarray
            Of shape (n, other.n), in no particular order. Distances of 0 are stored.
        """
        check_choice(output_type, _results.MATRIX_TYPES)
        others = self._points_of(other)
        pairs = others.pairs_from(self._points, max_distance, p, threads_of(None), True)
        return _results.as_matrix(pairs, (self.n, len(others.rows)), output_type)

    @cached_property
    def mins(self) -> np.ndarray:
        return self._points.rows.min(axis=0) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> np.ndarray:
        return self._points.rows.max(axis=0) if self.n else np.zeros(self.m)

    tree = property(lambda self: self._scipy.tree)
    indices = property(lambda self: self._scipy.indices)
    size = property(lambda self: self._scipy.size)

    @cached_property
    def _scipy(self) -> Any:
        shape = self.leafsize, self.compact_nodes, False, self.balanced_tree, self.boxsize
        kind = scipy.spatial.cKDTree if self._is_old_class else scipy.spatial.KDTree
        return kind(self._points.rows, *shape)

    def _fitted_state(self) -> State:
        return {"rows": self._points.rows, "boxsize": self.boxsize}

    def _restore(self, fitted: State) -> None:
        self._points = Points(as_points(fitted["rows"]), fitted["boxsize"])
        self.data, self.boxsize = self._points.rows, self._points.sizes
        self.n, self.m = self.data.shape

    def _queries(self, x: ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
        """The points as rows, and the shape that they came in."""
        points = as_points(x)
        if points.shape[-1:] != (self.m,) and (points.ndim or self.m > 1):
            raise ValueError(f"x must hold vectors of length {self.m}; got shape {points.shape}.")
        return points.reshape(-1, self.m), points.shape[:-1]

    def _nearest(
        self, queries: np.ndarray, k: int, p: float, bound: float, workers: int | None
    ) -> tuple[np.ndarray, ...]:
        check_finite(queries, "x")
        width, threads = min(k, self.n) if len(queries) else 0, threads_of(workers)
        found = (
            self._points.space(p).nearest(queries, width, max(bound, 0), threads) if width else None
        )
        if found and width == k:
            return found
        distances, rows = np.full((len(queries), k), np.inf), np.full((len(queries), k), self.n)
        if found:
            distances[:, :width], rows[:, :width] = found
        return distances, rows

    def _points_of(self, other: Any) -> Points:
        """The other tree's points, in this tree's box."""
        if not isinstance(other, KDTree | scipy.spatial.cKDTree):
            raise TypeError(f"other must be a KDTree; got {type(other).__name__}.")
        if other.m != self.m:
            raise ValueError(f"The trees' points differ in length: {self.m} and {other.m}.")
        if not isinstance(other, KDTree):
            return Points(other.data, self.boxsize)
        ours, theirs = (size is None or size.tolist() for size in (self.boxsize, other.boxsize))
        return other._points if ours == theirs else Points(other._points.rows, self.boxsize)


@public("vicinal.spatial")
class cKDTree(KDTree):
    """The same tree, under SciPy's older name.

    Parameters
    ----------
    data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize
        As for `KDTree`.
    """

    _is_old_class = True

    def __init__(self, data: ArrayLike, leafsize: int = 16, *options: Any, **named: Any) -> None:
        super().__init__(data, leafsize, *options, **named)

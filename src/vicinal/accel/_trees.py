"""scikit-learn's ``KDTree`` and ``BallTree``, searched by vicinal.

Building one of these takes longer than vicinal takes to answer most searches. So a large tree only
notes its arguments, and is built when something other than a search first touches it.
"""

import threading
from contextlib import ExitStack
from functools import partial, wraps
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.metrics import DistanceMetric
from sklearn.utils import check_array

from vicinal._search import thread_count
from vicinal.accel._patching import replace, with_fallback
from vicinal.accel._searcher import Searcher

# A tree of fewer rows is built at once, which costs about as much as checking its arguments.
_FEWEST_ROWS_TO_PUT_OFF = 512
_WITHOUT_BUILDING = {"query", "query_radius", "valid_metrics", "__class__"}

_searchers: WeakKeyDictionary[Any, Searcher] = WeakKeyDictionary()
_unbuilt: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # the function that builds each
_building = threading.RLock()


def patch(cls: Any, undo: ExitStack) -> None:
    """Patch one of the two classes."""
    undo.callback(_build_all)
    replace(undo, cls, "__init__", _put_off(cls.__init__))
    replace(undo, cls, "__getattribute__", _get_attribute)
    for name, ours in (("query", _query), ("query_radius", _query_radius)):
        replace(undo, cls, name, with_fallback(ours, _after_building(getattr(cls, name))))


def searcher_of(tree: Any) -> Searcher:
    """Return the searcher of a tree's rows."""
    if (searcher := _searchers.get(tree)) is None:  # It was unpickled, or built before `install`.
        rows = np.asarray(tree.data)
        metric = next(part for part in tree.__getstate__() if isinstance(part, DistanceMetric))
        searcher = _searchers[tree] = Searcher(rows, metric, {}, rival="tree")
    return searcher


def _put_off(build: Any) -> Any:
    @wraps(build)
    def __init__(
        tree: Any,
        data: Any,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: Any = None,
        **params: Any,
    ) -> None:
        _unbuilt.pop(tree, None)
        _searchers.pop(tree, None)
        settings = {"leaf_size": leaf_size, "metric": metric, **params}
        is_large = np.ndim(data) == 2 and np.shape(data)[0] >= _FEWEST_ROWS_TO_PUT_OFF
        # scikit-learn's own dual-tree code makes trees with a metric object, and reads their C
        # fields directly, so those must be built at once.
        if is_large and sample_weight is None and isinstance(metric, str):
            rows = check_array(data, dtype=[np.float64, np.float32], order="C")
            # scikit-learn copies all but float64, so the caller may go on to change its own.
            rows = rows.copy() if rows.dtype == np.float32 else rows
            build(tree, rows[:1], **settings)  # raises what bad settings would
            _searchers[tree] = Searcher(rows, metric, params, rival="unbuilt tree")
            _unbuilt[tree] = partial(build, data=rows, **settings)
        else:
            build(tree, data, sample_weight=sample_weight, **settings)
            rows = np.asarray(tree.data)
            _searchers[tree] = Searcher(rows, metric, params, rival="tree")

    return __init__


def _build(tree: Any) -> None:
    if tree in _unbuilt:
        with _building:
            if build := _unbuilt.get(tree):
                # The build reads the tree's attributes too, which must not start it again.
                _unbuilt[tree] = None
                try:
                    build(tree)
                except BaseException:
                    _unbuilt[tree] = build
                    raise
                del _unbuilt[tree]


def _build_all() -> None:
    for tree in list(_unbuilt):
        _build(tree)
    _searchers.clear()


def _get_attribute(tree: Any, name: str) -> Any:
    if name not in _WITHOUT_BUILDING:
        _build(tree)
    return object.__getattribute__(tree, name)


def _after_building(search: Any) -> Any:
    @wraps(search)
    def method(tree: Any, *args: Any, **kwargs: Any) -> Any:
        _build(tree)
        return search(tree, *args, **kwargs)

    return method


def _query(
    tree: Any,
    X: Any,
    k: int = 1,
    return_distance: bool = True,
    dualtree: bool = False,
    breadth_first: bool = False,
    sort_results: bool = True,
) -> Any:
    if not isinstance(k, Integral):
        raise TypeError("k is not an integer.")
    searcher = searcher_of(tree)
    distances, rows = searcher.nearest(_queries(searcher, X), int(k), thread_count(None))
    return (distances, rows) if return_distance else rows


def _query_radius(
    tree: Any,
    X: Any,
    r: Any,
    return_distance: bool = False,
    count_only: bool = False,
    sort_results: bool = False,
) -> Any:
    if (count_only and return_distance) or (sort_results and not return_distance):
        raise ValueError("The options conflict.")
    searcher = searcher_of(tree)
    queries, threads = _queries(searcher, X), thread_count(None)
    if count_only:
        return searcher.count(queries, r, threads)
    distances, rows = searcher.within(queries, r, threads, return_distance, sort_results)
    return (rows, distances) if return_distance else rows


def _queries(searcher: Searcher, X: Any) -> np.ndarray:
    searcher.check_size(X)
    return X if is_plain(X) else check_array(X, dtype=np.float64)


def is_plain(X: Any) -> bool:
    """Tell an array of numbers, which needs no check but those that the index makes."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"

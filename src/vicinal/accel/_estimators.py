"""The two searches that all of scikit-learn's neighbour estimators are built on."""

from contextlib import ExitStack
from numbers import Integral
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from scipy import sparse
from sklearn.utils.validation import validate_data

from vicinal._search import thread_count
from vicinal.accel import _trees
from vicinal.accel._patching import Declined, replace, with_fallback
from vicinal.accel._searcher import Searcher, is_small

# Kept outside the models, so that a pickle of one holds nothing of vicinal's.
_searchers: WeakKeyDictionary[Any, tuple[Any, Searcher]] = WeakKeyDictionary()


def patch(neighbors: ModuleType, undo: ExitStack) -> None:
    """Patch ``sklearn.neighbors``."""
    undo.callback(_searchers.clear)
    _trees.patch(neighbors.KDTree, undo)
    _trees.patch(neighbors.BallTree, undo)
    for mixin, name, ours in (
        (neighbors._base.KNeighborsMixin, "kneighbors", _kneighbors),
        (neighbors._base.RadiusNeighborsMixin, "radius_neighbors", _radius_neighbors),
    ):
        replace(undo, mixin, name, with_fallback(ours, getattr(mixin, name)))
    classifiers = neighbors._classification
    for name in ("ArgKminClassMode", "RadiusNeighborsClassMode"):
        replace(undo, classifiers, name, _OnlyWhenSmall(getattr(classifiers, name)))


class _OnlyWhenSmall:
    """Holds back the classifiers' own brute force, so that they call the two searches instead."""

    def __init__(self, theirs: Any) -> None:
        self.compute, self._is_usable_for = theirs.compute, theirs.is_usable_for

    def is_usable_for(self, queries: Any, rows: Any, metric: Any) -> bool:
        return self._is_usable_for(queries, rows, metric) and is_small(queries, rows)


def _kneighbors(
    model: Any, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
) -> Any:
    searcher, k = _searcher_of(model), model.n_neighbors if n_neighbors is None else n_neighbors
    if not isinstance(k, Integral):
        raise TypeError("n_neighbors is not an integer.")
    queries = _queries(model, searcher, X)
    distances, rows = searcher.nearest(queries, int(k), thread_count(model.n_jobs))
    return (distances, rows) if return_distance else rows


def _radius_neighbors(
    model: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    if sort_results and not return_distance:
        raise ValueError("The options conflict.")
    searcher, radii = _searcher_of(model), model.radius if radius is None else radius
    queries, threads = _queries(model, searcher, X), thread_count(model.n_jobs)
    distances, rows = searcher.within(queries, radii, threads, return_distance, sort_results)
    return (distances, rows) if return_distance else rows


def _searcher_of(model: Any) -> Searcher:
    if model.metric == "precomputed":
        raise Declined("precomputed distances")
    if model._fit_method != "brute":
        return _trees.searcher_of(model._tree)
    # Every fit makes a new dict of parameters, even where the array of rows is the same one.
    rows, params = model._fit_X, model.effective_metric_params_
    fitted_with, searcher = _searchers.get(model, (None, None))
    if searcher is None or fitted_with is not params or searcher.rows is not rows:
        searcher = Searcher(rows, model.effective_metric_, params)
        _searchers[model] = params, searcher
    return searcher


def _queries(model: Any, searcher: Searcher, X: Any) -> Any:
    searcher.check_size(X)
    if X is None or (_trees.is_plain(X) and not hasattr(model, "feature_names_in_")):
        return X
    X = validate_data(model, X, reset=False, accept_sparse="csr", ensure_all_finite=False)
    if sparse.issparse(X) and not sparse.issparse(model._fit_X):
        raise Declined("sparse queries of dense rows")
    return X

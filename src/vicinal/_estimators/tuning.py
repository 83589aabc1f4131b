"""Estimators that choose their own k, weighting and p by cross-validation."""

import copy
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from vicinal._estimators import parameters
from vicinal._estimators.base import NeighborsBase, index_of
from vicinal._estimators.classification import KNeighborsClassifier
from vicinal._estimators.folds import Scorer, Split, folds_of
from vicinal._estimators.regression import KNeighborsRegressor
from vicinal._estimators.validation import check_k, check_targets
from vicinal._neighborhoods import FittedState
from vicinal._neighborhoods.batches import most_neighbors
from vicinal._neighborhoods.weights import Weights, check_weights
from vicinal._state import State, public

_DEFAULT_LARGEST_K = 50
_TUNED = ("n_neighbors", "p", "weights")  # in the order in which GridSearchCV varies them
_RESULTS = ("best_params_", "best_score_", "best_index_", "cv_results_")
_TUNER_CONSTRAINTS = {
    **dict.fromkeys(_TUNED, "no_validation"),  # the plain estimator checks each of their values
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
}
# The named scorers whose score does not depend on what the classes are called.
_BLIND_TO_NAMES = re.compile("accuracy$|_(macro|micro|weighted)$|^roc_auc|log_loss|matthews")


class TuningMixin(NeighborsBase):
    """Fits as the estimator `_plain` does with the best of the parameters, then acts as it."""

    class_weight: Any = None  # a parameter of the classifier alone
    cv: Any
    scoring: Any
    n_neighbors: Any
    best_params_: dict[str, Any]
    _plain: ClassVar[Any]
    _fitted_attributes = _RESULTS

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:  # type: ignore[override]
        """Score every combination of the parameters, then fit all the rows with the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows; with ``metric="precomputed"``, the distances between them.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The targets.
        groups : array-like of shape (n_rows,), default=None
            Each row's group. With `cv=None`, each row is scored without its whole group; any
            other `cv`, such as `GroupKFold`, is given the groups. The fitted model keeps them.

        Returns
        -------
        self
        """
        return self._fit(X, y, groups=groups)

    def _fit(self, X: Any, y: Any = None, classes: Any = None, groups: Any = None) -> Self:
        self._validate_params()
        ps, weightings = list(self._choices("p")), list(self._choices("weights"))
        model = self._candidate(p=ps[0])._fit(X, y, classes, groups)
        state = model._fitted()
        rows = state.index.rows
        for weights in weightings:
            check_weights(state.index.metric, weights)
        targets = check_targets(y, rows.shape[0], self)
        if not state.outputs_2d:
            targets = targets.ravel()
        splits = self._splits(rows, targets, groups)
        most = most_neighbors(state.index, state.groups)
        if not splits and groups is not None and not most:
            raise ValueError("Leaving out a group needs at least 2 groups, but there is 1.")
        ks = list(self._ks(min((len(train) for train, _ in splits), default=most)))

        ascending, scorer = sorted(set(ks)), self._scorer(model, targets)
        trial, truths = self._as_scored(model, targets)
        # A weights function must see all the queries at once, so the folds must know of one.
        trial.weights = next(filter(callable, weightings), "uniform")
        if index_of(X) is not None:
            trial.metric = model.effective_metric_
            trial.metric_params = model.effective_metric_params_
        table = []
        for p in ps:
            trial.set_params(p=p)
            source = model if p == ps[0] else rows
            for fold, truth in folds_of(trial, source, truths, groups, splits, ascending):
                table.append([fold.scores(weights, scorer, truth) for weights in weightings])
        scores = np.reshape(table, (len(ps), -1, len(weightings), len(ascending)))
        by_candidate = scores.transpose(3, 0, 2, 1)[np.searchsorted(ascending, ks)]
        grid = [dict(zip(_TUNED, values, strict=True)) for values in product(ks, ps, weightings)]
        results = _results(grid, by_candidate.reshape(len(grid), -1), bool(splits))

        best = int(results["rank_test_score"].argmin())
        self._warn_if_class_weight_is_undone(grid[best]["n_neighbors"], ks)
        if grid[best]["p"] != ps[0]:
            model = self._candidate(p=grid[best]["p"])._fit(X, targets, classes, groups)
        fitted = copy.copy(self)
        fitted._fit_index(model)  # takes the number and names of its columns
        fitted._adopt(model._fitted())
        fitted.__dict__.update(
            cv_results_=results,
            best_index_=best,
            best_params_=dict(grid[best]),
            best_score_=float(results["mean_test_score"][best]),
        )
        self.__dict__ = fitted.__dict__
        return self

    def _check_can_reindex(self, state: FittedState) -> None:
        raise ValueError(
            "The metric or another search parameter has changed since the best parameters were "
            "chosen. Call fit to choose again, or set it back."
        )

    def _fitted_state(self) -> State | None:
        if (fitted := super()._fitted_state()) is None:
            return None
        return fitted | {"tuning": {name[:-1]: getattr(self, name) for name in _RESULTS}}

    def _restore(self, fitted: State) -> None:
        self.__dict__.update({name: fitted["tuning"][name[:-1]] for name in _RESULTS})
        self._plain(**{name: self.best_params_[name] for name in _TUNED})._validate_params()
        super()._restore(fitted)

    def _k(self, n_neighbors: int | None = None) -> int:
        return check_k(self.best_params_["n_neighbors"] if n_neighbors is None else n_neighbors)

    def _weights(self) -> Weights:
        return self.best_params_["weights"]

    def _candidate(self, **params: Any) -> Any:
        """Return the plain estimator, with `params` and all of ours that are not tuned."""
        shared = self.get_params(deep=False)
        for name in _TUNER_CONSTRAINTS:
            del shared[name]
        return self._plain(**shared, **params)

    def _choices(self, name: str) -> Iterator[Any]:
        """Check and yield the values to try for a parameter, which may be given as just one."""
        given = getattr(self, name)
        several = isinstance(given, Iterable) and not (isinstance(given, str) or callable(given))
        checker = None
        for value in given if several else [given]:
            checker = self._plain(**{name: value})
            checker._validate_params()
            yield value
        if checker is None:
            raise ValueError(f"{name} is empty. Give at least one value to try.")

    def _ks(self, n_rows: int) -> Iterator[int]:
        """Yield the values of k to try, where a fold may have as few as `n_rows` to search."""
        if n_rows < 1:
            raise ValueError("Cross-validation needs at least 2 rows, but X has 1 sample.")
        if self.n_neighbors is None:
            yield from range(1, min(_DEFAULT_LARGEST_K, n_rows) + 1)
            return
        for k in map(check_k, self._choices("n_neighbors")):
            if k > n_rows:
                raise ValueError(
                    f"n_neighbors includes {k}, but cross-validation leaves only {n_rows} rows to "
                    "search. Try smaller values, or fit more rows."
                )
            yield k

    def _splits(self, rows: Any, y: np.ndarray, groups: Any) -> list[Split]:
        """Return each fold's training and test row numbers; none for leave-one-out."""
        if self.cv is None:
            return []
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(rows, y, groups))
        numbers = np.arange(len(y))
        if not splits or not all(len(part) for split in splits for part in split):
            raise ValueError("cv must give at least one split, with rows on both of its sides.")
        return [(numbers[train], numbers[test]) for train, test in splits]

    def _as_scored(self, model: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the estimator and the targets that the folds use.

        A scorer sorts its labels each time, which for text takes far longer than the search. So
        one that cannot tell the difference gets the classes' codes.
        """
        scoring = self.scoring or "accuracy"
        blind = isinstance(scoring, str) and _BLIND_TO_NAMES.search(scoring)
        if not (is_classifier(self) and y.ndim == 1 and blind):
            return self._candidate(), y
        state, trial = model._fitted(), self._candidate()
        factors = model._aggregators(state)[0].factors
        if factors is not None and trial.class_weight != "balanced":
            trial.class_weight = dict(enumerate(factors))
        return trial, state.outputs[0].codes

    def _warn_if_class_weight_is_undone(self, k: int, ks: list[int]) -> None:
        if self.class_weight and self.scoring is None and k == 1 < max(ks):
            warnings.warn(
                "Plain accuracy chose n_neighbors=1, where class_weight has no votes to tip. To "
                'favour the rare classes, set scoring="balanced_accuracy".',
                stacklevel=4,
            )

    def _scorer(self, model: Any, y: np.ndarray) -> Scorer:
        if is_classifier(self) and y.ndim == 1 and self.scoring in (None, "accuracy"):
            # scikit-learn's checks of the labels would take longer than all the rest of the fit.
            return lambda trial, rows, truth: np.mean(trial.predict(rows) == truth)
        return check_scoring(model, self.scoring)


def _results(grid: list[dict[str, Any]], scores: np.ndarray, by_split: bool) -> dict[str, Any]:
    """Lay out `scores`, candidates x folds, as `GridSearchCV.cv_results_` does."""
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("Every score is NaN. Choose a scoring that is defined on every fold.")
    columns: dict[str, Any] = {"params": grid}
    for name, dtype in zip(_TUNED, (int, float, object), strict=True):
        columns[f"param_{name}"] = np.fromiter((params[name] for params in grid), dtype)
    if by_split:
        columns |= {f"split{i}_test_score": column for i, column in enumerate(scores.T)}
    return columns | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(int),
    }


@public("vicinal")
class KNeighborsClassifierCV(TuningMixin, KNeighborsClassifier):
    """A `KNeighborsClassifier` that chooses its k, weighting and p by cross-validation.

    The scores are those of `GridSearchCV`, but one search for each `p` and fold serves every k
    and weighting. Once fitted, it has all the methods of the plain estimator, with the best
    parameters; `partial_fit` and `remove` keep them.

    Parameters
    ----------
    n_neighbors : list of int, default=None
        The values of k to try. None is 1 to 50, or as many as the rows allow.
    weights : list of str or callable, default="uniform"
        The weightings to try, or just one.
    p : list of float, default=2
        The powers of the Minkowski metric to try, or just one.
    cv : int, splitter or iterable of splits, default=None
        How to hold rows out, as for `GridSearchCV`. None is leave-one-out, with all the rows'
        predictions scored together as one test set.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None is accuracy.
    algorithm, leaf_size, metric, metric_params, n_jobs, class_weight, tie_break, include_ties
        See `KNeighborsClassifier`.
    recall, verbose
        See `NearestNeighbors`. The scores come from searches at that recall too.

    Attributes
    ----------
    best_params_ : dict
        The `n_neighbors`, `p` and `weights` with the highest score; the first, if several tie.
    best_score_ : float
        Their mean score over the folds.
    best_index_ : int
        Their place in `cv_results_`.
    cv_results_ : dict of arrays
        Every combination's parameters and scores, under `GridSearchCV`'s names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vicinal import KNeighborsClassifierCV
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> model.best_params_, model.best_score_
    ({'n_neighbors': 19, 'p': 2, 'weights': 'uniform'}, 0.98)
    """

    _plain = KNeighborsClassifier
    _parameter_constraints: ClassVar = parameters.K_CLASSIFIER | _TUNER_CONSTRAINTS

    def __init__(
        self,
        n_neighbors: Iterable[int] | None = None,
        *,
        weights: Any = "uniform",
        p: Any = 2,
        cv: Any = None,
        scoring: str | Scorer | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        tie_break: str = "first",
        include_ties: bool = False,
        recall: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.p = p
        self.cv = cv
        self.scoring = scoring
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.include_ties = include_ties
        self.recall = recall
        self.verbose = verbose


@public("vicinal")
class KNeighborsRegressorCV(TuningMixin, KNeighborsRegressor):
    """A `KNeighborsRegressor` that chooses its k, weighting and p by cross-validation.

    It works as `KNeighborsClassifierCV` does, and has the same attributes for its results.

    Parameters
    ----------
    n_neighbors, weights, p, cv
        What to try, and how to hold rows out: see `KNeighborsClassifierCV`.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None is R².
    algorithm, leaf_size, metric, metric_params, n_jobs, include_ties, recall, verbose
        See `KNeighborsRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from vicinal import KNeighborsRegressorCV
    >>> model = KNeighborsRegressorCV([1, 20, 200], weights=["uniform", "distance"])
    >>> model.fit(*load_diabetes(return_X_y=True)).best_params_
    {'n_neighbors': 20, 'p': 2, 'weights': 'distance'}
    """

    _plain = KNeighborsRegressor
    _parameter_constraints: ClassVar = parameters.K_REGRESSOR | _TUNER_CONSTRAINTS

    def __init__(
        self,
        n_neighbors: Iterable[int] | None = None,
        *,
        weights: Any = "uniform",
        p: Any = 2,
        cv: Any = None,
        scoring: str | Scorer | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
        recall: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.p = p
        self.cv = cv
        self.scoring = scoring
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.include_ties = include_ties
        self.recall = recall
        self.verbose = verbose

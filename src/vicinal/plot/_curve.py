"""A tuner's or a table model's score against the number of neighbours."""

from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from vicinal._tables.base import TableModel
from vicinal.plot import _style


def k_curve(tuner: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score against k, with a line for each other setting tried.

    To the left of the peak the model follows noise; to the right it smooths away real structure.

    Parameters
    ----------
    tuner : KNeighborsClassifierCV, KNeighborsRegressorCV, TableClassifier or TableRegressor
        A fitted model that chose its k. A table model's score is an error, negated so that
        higher is better.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vicinal import KNeighborsClassifierCV, plot
    >>> ax = plot.k_curve(KNeighborsClassifierCV().fit(*load_iris(return_X_y=True)))
    """
    check_is_fitted(tuner)
    if not isinstance(tuner, TableModel) and "n_neighbors" not in getattr(
        tuner, "best_params_", ()
    ):
        raise ValueError(
            "k_curve needs a tuner of n_neighbors, such as KNeighborsClassifierCV, or a table "
            f"model; got {type(tuner).__name__}."
        )
    results = tuner.cv_results_
    if not results["params"]:
        raise ValueError("The model had too few rows or classes to try any k.")
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        others = [f"{name}={value}" for name, value in params.items() if name != "n_neighbors"]
        curves[", ".join(others) or "score"][params["n_neighbors"]] = score

    ax = _style.axes_or_new(ax)
    for index, (setting, scores) in enumerate(curves.items()):
        ks = sorted(scores)
        style: dict[str, Any] = {"color": _style.color(index), "marker": _style.marker(index)}
        ax.plot(ks, [scores[k] for k in ks], markersize=3, label=_style.literal(setting), **style)
    best, best_score = _best(tuner)
    ax.plot(best, best_score, "k*", markersize=12, label=f"best: k={best}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _style.label(ax, "neighbours, k", f"cross-validated {_score_name(tuner)}")


def _best(tuner: Any) -> tuple[int, float]:
    if isinstance(tuner, TableModel):
        results = tuner.cv_results_
        best = results["mean_test_score"].argmax()
        return results["param_n_neighbors"][best], results["mean_test_score"][best]
    return tuner.best_params_["n_neighbors"], tuner.best_score_


def _score_name(tuner: Any) -> str:
    if isinstance(tuner, TableModel):
        return "negative Brier score" if is_classifier(tuner) else "negative absolute error"
    if tuner.scoring is None:
        return "accuracy" if is_classifier(tuner) else "R²"
    return tuner.scoring if isinstance(tuner.scoring, str) else "score"

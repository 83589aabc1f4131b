"""A table model's results on known rows, which ``vicinal evaluate --plot`` draws."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from vicinal._tables.evaluation import Evaluation, reliability
from vicinal.plot import _style

_MAX_CLASSES = 15
_MAX_POINTS = 5000
_LONGEST_LABEL = 20


def draw_evaluation(figure: Figure, evaluation: Evaluation) -> None:
    """Draw each class's recall, the reliability of the confidence and any ROC curve; or errors."""
    figures, results = evaluation.figures(), evaluation.results()
    figure.suptitle(f"{_style.literal(figures['target'])}, on {figures['rows']:,} rows")
    if "classes" not in figures:
        figure.set_size_inches(10, 4.6)
        scatter, histogram = figure.subplots(1, 2)
        _draw_predictions(scatter, results, figures)
        _draw_errors(histogram, results, figures)
    else:
        n_panels = 2 if figures["auc"] is None else 3
        figure.set_size_inches(1 + 4.2 * n_panels, 4.6)
        panels = figure.subplots(1, n_panels)
        _draw_classes(panels[0], figures)
        _draw_reliability(panels[1], results, figures)
        if evaluation.positive is not None and figures["auc"] is not None:
            label = evaluation.labels[evaluation.positive]
            _draw_roc(panels[2], results, evaluation.positive, label, figures["auc"])
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)


def _draw_classes(axes: Axes, figures: dict[str, Any]) -> None:
    classes = pd.DataFrame.from_dict(figures["classes"], orient="index").query("support > 0")
    title = f"Accuracy {figures['accuracy']:.3f}"
    if len(classes) > _MAX_CLASSES:
        title += f"; the worst {_MAX_CLASSES} of {len(classes):,} classes"
        classes = classes.sort_values("recall", kind="stable")[:_MAX_CLASSES]
    places, level = np.arange(len(classes)), figures["confidence"]
    axes.barh(places, classes["recall"], 0.6, color=_style.BLUE, label="predicted (recall)")
    in_set = f"in the {level * 100:g}% set"
    axes.plot(classes["coverage"], places, "D", color=_style.ORANGE, clip_on=False, label=in_set)
    axes.axvline(level, **_style.GUIDE)
    axes.set_yticks(places, [_style.literal(label, _LONGEST_LABEL) for label in classes.index])
    axes.set(xlim=(0, 1), ylim=(len(classes) - 0.5, -0.5), title=title)
    axes.set_xlabel("share of the class's rows")
    _legend_below(axes)


def _draw_reliability(axes: Axes, results: pd.DataFrame, figures: dict[str, Any]) -> None:
    bins = reliability(results)
    areas = 10 + 250 * bins["rows"] / bins["rows"].max()
    axes.plot([0, 1], [0, 1], **_style.GUIDE)
    axes.scatter(bins["confidence"], bins["right"], areas, color=_style.BLUE, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1.04), ylabel="share that is right")
    axes.set_xlabel("confidence (a larger dot has more rows)")
    axes.set_title(f"Calibration error {figures['calibration_error']:.3f}")


def _draw_roc(axes: Axes, results: pd.DataFrame, positive: int, label: str, auc: float) -> None:
    is_positive, said = results["truth"] == positive, results["prediction"] == positive
    false_rates, true_rates, _ = roc_curve(is_positive, results["probability"])
    axes.plot([0, 1], [0, 1], **_style.GUIDE)
    axes.plot(false_rates, true_rates, color=_style.BLUE, clip_on=False, label="any threshold")
    point = said[~is_positive].mean(), said[is_positive].mean()
    axes.plot(*point, "o", color=_style.RED, clip_on=False, label="as predicted")
    name = _style.literal(label, _LONGEST_LABEL)
    axes.set(xlim=(0, 1), ylim=(0, 1.04), title=f"AUC {auc:.3f}")
    axes.set(xlabel=f"share of other rows taken for {name}", ylabel=f"share of {name} found")
    _legend_below(axes)


def _draw_predictions(axes: Axes, results: pd.DataFrame, figures: dict[str, Any]) -> None:
    shown = results.sample(min(len(results), _MAX_POINTS), random_state=0)
    for index, (covered, label) in enumerate([(True, "inside"), (False, "outside")]):
        points = shown.loc[shown["covered"] == covered, ["prediction", "truth"]].to_numpy()
        style = {"color": _style.color(index), "marker": _style.marker(index), "alpha": 0.7}
        _style.scatter(axes, points, len(shown), label=f"{label} its interval", **style)
    axes.axline((shown["truth"].iloc[0],) * 2, slope=1, **_style.GUIDE)
    title = f"{figures['confidence'] * 100:g}% intervals hold {figures['coverage']:.1%}"
    axes.set(xlabel="predicted", ylabel="true", title=title)
    _legend_below(axes)


def _draw_errors(axes: Axes, results: pd.DataFrame, figures: dict[str, Any]) -> None:
    errors = results["prediction"] - results["truth"]
    reach = errors.abs().max() or 1.0
    axes.hist(errors, bins=41, range=(-reach, reach), color=_style.BLUE)
    axes.axvline(0, **_style.GUIDE)
    title = f"Mean absolute error {figures['mean_absolute_error']:,.4g}"
    axes.set(xlabel="predicted less true", ylabel="rows", title=title)


def _legend_below(axes: Axes) -> None:
    legend = axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    _style.enlarge_samples(legend)

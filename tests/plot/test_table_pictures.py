"""The pictures that the command draws of a table model."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from vicinal import TableClassifier, TableRegressor
from vicinal._tables.evaluation import Evaluation
from vicinal._tables.explanation import Explanation
from vicinal.plot._evaluation import draw_evaluation
from vicinal.plot._explanation import draw_explanation
from vicinal.plot._importance import draw_importance

random = np.random.default_rng(0)
# The names clash with those of `explain`, or would be parsed as mathematics.
TABLE = pd.DataFrame(random.normal(size=(200, 3)), columns=["noise", "adjusted", r"$\oops$"])
PRICES = 3 * TABLE["adjusted"] + TABLE[r"$\oops$"] + random.normal(0, 0.1, 200)
TABLE["lot"] = [f"L{row}" for row in range(200)]


@pytest.fixture(scope="module", params=["number", "class"])
def y(request):
    return PRICES if request.param == "number" else pd.Series(np.where(PRICES > 1, "high", "low"))


def fit(y, **options):
    return (TableRegressor if y.dtype.kind == "f" else TableClassifier)(**options).fit(TABLE, y)


@pytest.fixture(scope="module")
def model(y):
    return fit(y)


def drawn(draw, *arguments):
    figure = Figure(layout="constrained")
    draw(figure, *arguments)
    figure.draw_without_rendering()
    return figure.axes


def names(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_the_most_important_column_comes_first(model):
    (axes,) = drawn(draw_importance, model.summary())
    assert names(axes) == ["adjusted", r"\$\oops\$", "noise"]
    assert axes.patches[0].get_width() == model.summary().columns.loc["adjusted", "importance"]


def test_a_table_too_small_to_score_shows_its_weights():
    (axes,) = drawn(draw_importance, TableRegressor().fit(TABLE[:9], PRICES[:9]).summary())
    assert axes.get_xlabel() == "weight"


def test_the_steps_of_an_explanation_end_at_the_prediction(model):
    query = TABLE[:1].assign(adjusted=0.31)
    explanation = Explanation.of(model, query)
    total, each = drawn(draw_explanation, explanation, "Row 0")
    is_number = isinstance(model, TableRegressor)
    expected = model.predict(query)[0] if is_number else model.predict_proba(query).max()
    last = total.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(expected)
    assert "adjusted" in names(total)
    assert names(each)[0].startswith(f"L{explanation.neighbors['row'][0]}: ")


def test_a_plain_vote_shows_each_distance_by_column(y):
    explanation = Explanation.of(fit(y, adjust=False), TABLE[:1].assign(adjusted=0.31))
    (axes,) = drawn(draw_explanation, explanation, "Row 0")
    ends = [bar.get_x() + bar.get_width() for bar in axes.containers[-1]]
    np.testing.assert_allclose(ends, explanation.neighbors["distance"][: len(ends)])


def test_an_evaluation_shows_its_own_figures(model, y):
    evaluation = Evaluation(model, confidence=0.8)
    evaluation.add(TABLE.assign(adjusted=TABLE["adjusted"] + 0.2), y)
    figures, titles = (
        evaluation.figures(),
        [ax.get_title() for ax in drawn(draw_evaluation, evaluation)],
    )
    if "auc" in figures:
        assert titles[::2] == [f"Accuracy {figures['accuracy']:.3f}", f"AUC {figures['auc']:.3f}"]
    else:
        assert titles[0] == f"80% intervals hold {figures['coverage']:.1%}"

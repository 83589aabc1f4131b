"""The three scripts that a newcomer meets first give the textbook answers."""

import runpy
from pathlib import Path

from numpy.testing import assert_array_equal
from sklearn import neighbors

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_iris_gets_28_of_30_with_scikit_learns_predictions(capsys):
    script = runpy.run_path(EXAMPLES / "iris.py")
    assert capsys.readouterr().out.startswith("28 of 30 ")
    theirs = script["model"].set_params(kneighborsclassifier=neighbors.KNeighborsClassifier(9))
    theirs.fit(script["X_train"], script["y_train"])
    assert_array_equal(script["predictions"], theirs.predict(script["X_test"]))


def test_a_film_with_many_kisses_is_a_romance():
    assert runpy.run_path(EXAMPLES / "films.py")["genre"] == "Romance"


def test_four_points_classify_three(capsys):
    runpy.run_path(EXAMPLES / "four_points.py")
    assert capsys.readouterr().out.splitlines() == [
        "Classes: a b b",
        "The first query's neighbours are rows [1 0], at [1.11803399 1.41421356]",
    ]

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.patches import Circle, Rectangle
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import vicinal
from vicinal import KNeighborsClassifier, plot, textbook

rng = np.random.default_rng(0)
WIDE = rng.normal(size=(80, 4))
X = WIDE[:, :2]
Y = np.where(X[:, 0] > 0, "right", "left")
MODEL = KNeighborsClassifier().fit(X, Y)
TREE = textbook.KDTree([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, label):
    return next(item for item in ax.get_children() if str(item.get_label()).startswith(label))


def tuner():
    weights = ["uniform", "distance"]
    return vicinal.KNeighborsClassifierCV(n_neighbors=[9, 1, 5], weights=weights).fit(X, Y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.decision_regions(MODEL, X, Y, resolution=20, ax=ax),
        lambda ax: plot.neighbors(MODEL, X, Y, (0, 0), ax=ax),
        lambda ax: plot.k_curve(tuner(), ax=ax),
        lambda ax: plot.tree_search(TREE, (2, 4.5), ax=ax),
    ],
)
def test_each_picture_labels_and_returns_the_axes_given(draw):
    figure, ax = plt.subplots()
    assert draw(ax) is ax
    assert all([ax.get_xlabel(), ax.get_ylabel(), legend(ax)])
    assert plt.get_fignums() == [figure.number]
    figure.canvas.draw()


def test_a_region_has_the_colour_of_the_class_predicted_there():
    ax = plot.decision_regions(MODEL, X, Y, resolution=20)
    mesh = ax.collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    colours = {label: to_rgb(drawn(ax, label).get_facecolor()[0]) for label in MODEL.classes_}
    expected = [colours[label] for label in MODEL.predict(centres)]
    assert_allclose(mesh.get_array().reshape(-1, 4)[:, :3], expected)


def test_more_columns_are_projected_or_chosen():
    model = KNeighborsClassifier().fit(WIDE, Y)
    assert plot.decision_regions(model, WIDE, Y, resolution=9).get_xlabel().startswith("component")
    ax = plot.decision_regions(model, WIDE, Y, features=(3, 0), resolution=9)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("column 3", "column 0")
    assert_array_equal(drawn(ax, "left").get_offsets(), WIDE[Y == "left"][:, [3, 0]])


def test_a_table_with_text_is_sliced_along_two_numeric_columns():
    table = pd.DataFrame(X, columns=["a", "b"]).assign(kind=rng.choice(["p", "q"], len(X)))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, KNeighborsClassifier()).fit(table, Y)
    ax = plot.decision_regions(model, table, Y, features=("b", "a"), resolution=9)
    assert ax.get_xlabel() == "b"
    with pytest.raises(ValueError, match="'kind' is not numeric"):
        plot.decision_regions(model, table, Y)


def test_a_polars_table_keeps_its_names():
    table = pl.DataFrame(X, ["a", "b"])
    model = vicinal.TableClassifier().fit(table, Y)
    assert plot.decision_regions(model, table, pl.Series(Y), resolution=9).get_ylabel() == "b"


def test_batches_of_the_grid_give_the_same_regions(monkeypatch):
    whole = plot.decision_regions(MODEL, X, Y, resolution=20).collections[0].get_array()
    monkeypatch.setattr("vicinal.plot._regions._CELLS_AT_ONCE", 130)
    batched = plot.decision_regions(MODEL, X, Y, resolution=20).collections[0].get_array()
    assert_array_equal(batched, whole)


def test_where_a_radius_holds_no_row_there_is_no_shade():
    model = vicinal.RadiusNeighborsClassifier(0.2, outlier_label="zzz").fit(X, Y)
    with pytest.warns(UserWarning, match="Outlier label"):
        ax = plot.decision_regions(model, X, Y, resolution=20)
    assert ax.collections[0].get_array()[0, 0, :3].tolist() == [1, 1, 1]


def test_names_stay_text():
    table = pd.DataFrame(X, columns=[r"$\oops$", "b"])
    labels = np.where(Y == "left", "_hidden", r"$5 to \$^9$")
    ax = plot.neighbors(KNeighborsClassifier().fit(table, labels), table, labels, (2, 0))
    ax.figure.canvas.draw()  # would raise, were any of them parsed as mathematics
    assert " _hidden" in legend(ax)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_neighbours_are_marked_inside_the_circle_of_the_metric(p):
    query = np.array([0.2, -0.1])
    distances = np.linalg.norm(X - query, p, axis=1)
    nearest = np.argsort(distances)[:5]
    ax = plot.neighbors(KNeighborsClassifier(p=p).fit(X, Y), X, Y, query)
    assert_array_equal(drawn(ax, "5 nearest").get_offsets(), X[nearest])
    (outline,) = drawn(ax, "radius").get_segments()
    assert_allclose(outline[0], outline[-1])
    assert_allclose(np.linalg.norm(outline - query, p, axis=1), distances[nearest[-1]], rtol=0.01)


def test_of_many_rows_only_those_around_the_query_are_drawn():
    rows = np.random.default_rng(0).uniform(-100, 100, (20_000, 2))
    labels = np.full(len(rows), "dot")
    ax = plot.neighbors(KNeighborsClassifier().fit(rows, labels), rows, labels, (0, 0))
    assert len(drawn(ax, "dot").get_offsets()) == 500
    assert np.abs(ax.get_xlim()).max() < 25


def test_a_query_on_its_only_neighbour_has_no_circle():
    ax = plot.neighbors(vicinal.NearestNeighbors(n_neighbors=1).fit(X), X, Y, X[0])
    assert legend(ax) == ["left", "right", "1 nearest", "query"]


def test_the_curve_has_a_line_for_each_weighting_and_marks_the_best():
    fitted = tuner()
    *lines, best = plot.k_curve(fitted).lines
    assert [line.get_xdata().tolist() for line in lines] == [[1, 5, 9]] * 2
    assert max(line.get_ydata().max() for line in lines) == fitted.best_score_
    assert best.get_xydata().tolist() == [[fitted.best_params_["n_neighbors"], fitted.best_score_]]


@pytest.mark.parametrize("kind", [vicinal.TableClassifier, vicinal.TableRegressor])
def test_the_curve_of_a_table_model_marks_the_k_that_it_chose(kind):
    model = kind().fit(X, (X[:, 0] > 0) + 0)
    *lines, best = plot.k_curve(model).lines
    assert best.get_xdata().tolist() == [model.summary().n_neighbors]
    assert best.get_ydata().tolist() == [max(line.get_ydata().max() for line in lines)]


def test_under_haversine_the_pictures_are_maps_in_degrees():
    degrees = X * [2, 5] + [60, 100]
    places = np.radians(degrees)
    model = KNeighborsClassifier(metric="haversine").fit(places, Y)
    regions = plot.decision_regions(model, places, Y, resolution=20)
    near = plot.neighbors(model, places, Y, np.radians([60, 101]))
    for ax in (regions, near):
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude (°)", "latitude (°)")
        assert_allclose(drawn(ax, "left").get_offsets(), degrees[Y == "left", ::-1])
        assert ax.get_aspect() == pytest.approx(2, rel=0.1)
    south, north = regions.collections[0].get_array()[[0, -1], 10, :3]
    assert_allclose(
        [south, north], [drawn(regions, c).get_facecolor()[0, :3] for c in model.classes_]
    )
    (outline,) = drawn(near, "radius").get_segments()
    assert np.ptp(outline[:, 0]) == pytest.approx(2 * np.ptp(outline[:, 1]), rel=0.02)


def test_neighbours_across_the_180th_meridian_lie_beside_the_query():
    places = np.radians([[0, 179], [1, -179], [0, 170]])
    model = vicinal.NearestNeighbors(n_neighbors=2, metric="haversine").fit(places)
    ax = plot.neighbors(model, places, list("abc"), np.radians([0, 179.5]))
    assert_allclose(drawn(ax, "2 nearest").get_offsets(), [[179, 0], [181, 1]])


def test_the_tree_search_shows_the_path_the_circles_and_the_skipped_side():
    ax = plot.tree_search(TREE, (2, 4.5))
    assert drawn(ax, "first descent").get_xydata().tolist() == [[7, 2], [5, 4], [4, 7]]
    radii = [patch.radius for patch in ax.patches if isinstance(patch, Circle)]
    assert_allclose(radii, [3.202, 3.041, 1.5], atol=5e-4)
    assert [patch.get_x() for patch in ax.patches if isinstance(patch, Rectangle)] == [7]
    assert len(drawn(ax, "cuts").get_segments()) == 3


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plot.decision_regions(vicinal.KNeighborsRegressor(), X, Y), "classifier"),
        (lambda: plot.decision_regions(MODEL, X, Y[1:]), "one label for each"),
        (lambda: plot.decision_regions(MODEL, X, [None, *Y[1:]]), "gap in row 0"),
        (lambda: plot.decision_regions(MODEL, X, np.arange(80)), "56 classes"),
        (lambda: plot.decision_regions(MODEL, X[:, :1], Y), "two or more columns"),
        (lambda: plot.decision_regions(MODEL, X, Y, features=(0, 2)), "no column 2"),
        (lambda: plot.decision_regions(MODEL, X, Y, features=(0, 0)), "different columns"),
        (lambda: plot.decision_regions(MODEL, X, Y, resolution=10**6), "resolution"),
        (lambda: plot.neighbors(make_pipeline(MODEL), X, Y, (0, 0)), "last step"),
        (lambda: plot.neighbors(MODEL, X, Y, (0, 0, 0)), "two columns"),
        (lambda: plot.neighbors(MODEL, X[::-1], Y, (0, 0)), "fitted on"),
        (lambda: plot.k_curve(MODEL), "tuner"),
        (lambda: plot.tree_search(textbook.KDTree([(1, 2, 3)]), (0, 0, 0)), "two-dimensional"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_opened(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()
    assert not plt.get_fignums()


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        plot.decision_regions(KNeighborsClassifier(), X, Y)

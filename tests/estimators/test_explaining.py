"""An explanation adds up to the prediction, and its shares to the distance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from vicinal import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from vicinal._neighborhoods import batches, explanations

RNG = np.random.default_rng(0)
X, NEW = RNG.integers(0, 3, (150, 3)), RNG.integers(0, 6, (20, 3)) / 2
LABELS = RNG.choice(["a", "b", "c"], 150, p=[0.6, 0.3, 0.1])
VALUES = RNG.random(150)


@pytest.mark.parametrize("queries", [NEW, None])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        KNeighborsClassifier(weights="distance", class_weight="balanced"),
        KNeighborsClassifier(weights="gaussian", include_ties=True),
        RadiusNeighborsClassifier(1.5, weights="triangular"),
    ],
    ids=str,
)
def test_the_votes_add_up_to_the_probabilities(monkeypatch, model, queries):
    monkeypatch.setattr(batches, "NEIGHBORS_PER_BATCH", 100)
    monkeypatch.setattr(batches, "NEIGHBORS_PER_SEARCH", 3 * 100)
    table = model.fit(X, LABELS).explain(queries)
    votes = table.pivot_table("vote", "query", "label", "sum", fill_value=0)
    np.testing.assert_allclose(votes, model.predict_proba(queries))
    pd.testing.assert_frame_equal(table, table.sort_values(["query", "distance", "neighbor"]))
    assert (table["label"] == LABELS[table["neighbor"]]).all()
    gaps = (X if queries is None else queries)[table["query"]] - X[table["neighbor"]]
    squares = table.filter(like="share_").mul(table["distance"] ** 2, axis=0)
    np.testing.assert_allclose(squares, gaps**2)


@pytest.mark.parametrize(
    "model", [KNeighborsRegressor(weights="distance"), RadiusNeighborsRegressor(2)]
)
def test_the_votes_weigh_each_output_into_its_prediction(model):
    table = model.fit(X, np.c_[VALUES, -VALUES]).explain(NEW)
    for output in (0, 1):
        parts = table[f"label_{output}"] * table[f"vote_{output}"]
        np.testing.assert_allclose(
            parts.groupby(table["query"]).sum(), model.predict(NEW)[:, output]
        )


@pytest.mark.parametrize(
    ("params", "terms"),
    [
        ({"p": 1}, [1, 2, 0]),
        ({"p": 0.5}, [1, 2**0.5, 0]),
        ({"p": np.inf}, [0, 1, 0]),
        ({"metric": "sqeuclidean"}, [1, 4, 0]),
        ({"metric_params": {"w": [8, 1, 1]}}, [8, 4, 0]),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 4, 1]}}, [1, 1, 0]),
        (
            {"metric": "mahalanobis", "metric_params": {"VI": [[2, 1, 0], [1, 2, 0], [0, 0, 1]]}},
            [0, 6, 0],
        ),
        ({"metric": "cosine"}, (np.array([1, 2, 2]) / 3 - np.array([1, 0, 1]) / 2**0.5) ** 2),
        ({"metric": "correlation"}, [9, 9, 0]),
        ({"metric": "hamming"}, [1, 1, 0]),
        ({"metric": "jaccard"}, [0, 1, 0]),
        ({"metric": "canberra"}, [1 / 3, 1, 0]),
    ],
    ids=str,
)
def test_each_metric_is_split_into_its_own_terms(params, terms):
    model = KNeighborsRegressor(1, **params).fit(np.array([[1, 2, 2]], np.uint8), [0])
    shares = model.explain(np.array([[2, 0, 2]], np.uint8)).filter(like="share_")
    np.testing.assert_allclose(shares, [np.divide(terms, sum(terms))], atol=1e-12)


def test_shares_survive_gaps_whose_powers_vanish():
    table = KNeighborsRegressor(1).fit([[3e-170, 4e-170]], [0]).explain([[0, 0]])
    np.testing.assert_allclose(table.filter(like="share_"), [[0.36, 0.64]])


def test_features_keep_their_names_even_those_of_other_columns():
    frame = pd.DataFrame(X, columns=["vote", "label", "x y"])
    assert KNeighborsClassifier().fit(frame, LABELS).explain(frame).columns.tolist() == [
        *["query", "neighbor", "label", "distance", "vote"],
        *["share_vote", "share_label", "share_x y"],
    ]


def test_sparse_rows_are_explained_as_dense():
    table = KNeighborsClassifier().fit(sparse.csr_array(X), LABELS).explain(sparse.csr_array(NEW))
    pd.testing.assert_frame_equal(table, KNeighborsClassifier().fit(X, LABELS).explain(NEW))


def test_a_distance_without_terms_has_no_shares():
    table = (
        KNeighborsClassifier(metric="precomputed").fit(cdist(X, X), LABELS).explain(cdist(NEW, X))
    )
    expected = KNeighborsClassifier().fit(X, LABELS).explain(NEW, shares=False)
    pd.testing.assert_frame_equal(table, expected)


def test_a_query_without_voters_has_no_rows():
    model = RadiusNeighborsRegressor().fit(X, VALUES)
    assert model.explain([[50, 50, 50]]).shape == (0, 8)
    assert set(model.explain([[50, 50, 50], [1, 1, 1]])["query"]) == {1}


@pytest.mark.parametrize("model", [KNeighborsRegressor(), RadiusNeighborsRegressor(9)])
def test_a_huge_explanation_is_refused(monkeypatch, model):
    monkeypatch.setattr(explanations, "MOST_CELLS", 700)
    with pytest.raises(ValueError, match="fewer queries"):
        model.fit(X, VALUES).explain(NEW)

"""Our estimators in the places where scikit-learn's go."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import sklearn.neighbors
from imblearn import under_sampling
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs, make_classification
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import vicinal

ESTIMATORS = [
    "NearestNeighbors",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "KNeighborsTransformer",
    "RadiusNeighborsTransformer",
    "LocalOutlierFactor",
]
X, y = make_blobs([60, 40, 20], n_features=3, cluster_std=3.0, random_state=0)


def from_both(job):
    """Return what `job` gives with our classes, and with scikit-learn's."""
    return job(vicinal), job(sklearn.neighbors)


@parametrize_with_checks([getattr(vicinal, name)() for name in ESTIMATORS])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_feature_names_are_checked(name):
    check_dataframe_column_names_consistency(name, getattr(vicinal, name)())


@pytest.mark.parametrize("name", [*ESTIMATORS, "kneighbors_graph", "radius_neighbors_graph"])
def test_parameters_have_the_same_defaults_and_positions(name):
    ours, theirs = from_both(lambda library: inspect.signature(getattr(library, name)).parameters)
    for parameter in theirs.values():
        same = ours[parameter.name]
        assert (same.default, same.kind) == (parameter.default, parameter.kind)
        if same.kind is not same.KEYWORD_ONLY:
            assert list(ours).index(same.name) == list(theirs).index(same.name)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_public_methods_and_fitted_attributes_are_all_there(name):
    ours, theirs = from_both(lambda library: getattr(library, name)().fit(X, y))
    # A k-nearest estimator of theirs has a `radius` that nothing reads, and the reverse.
    unused = {"radius", "n_neighbors"} - set(theirs.get_params())
    assert {member for member in dir(theirs) if member[0] != "_"} - unused <= set(dir(ours))
    assert not hasattr(clone(ours), "n_samples_fit_")


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("KNeighborsClassifier", {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}),
        ("KNeighborsRegressor", {"n_neighbors": [1, 4, 9], "p": [1, 2]}),
        ("RadiusNeighborsClassifier", {"radius": [0.5, 1], "outlier_label": ["most_frequent"]}),
        ("RadiusNeighborsRegressor", {"radius": [2, 3]}),
    ],
)
def test_a_grid_search_over_a_pipeline_scores_alike(name, grid):
    def scores(library):
        pipeline = make_pipeline(StandardScaler(), getattr(library, name)())
        named = {f"{name.lower()}__{key}": values for key, values in grid.items()}
        search = GridSearchCV(pipeline, named, cv=3, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    assert_allclose(*from_both(scores))


@pytest.mark.parametrize(
    ("name", "options"),
    [("KNeighborsClassifier", {}), ("RadiusNeighborsClassifier", {"radius": 9})],
)
def test_calibration_gives_the_same_probabilities(name, options):
    def probabilities(library):
        model = CalibratedClassifierCV(getattr(library, name)(**options), cv=3)
        return model.fit(X, y).predict_proba(X)

    assert_allclose(*from_both(probabilities), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "consumer"),
    [
        ("RadiusNeighborsTransformer", {"radius": 3}, DBSCAN(3, metric="precomputed")),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 25},
            SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0),
        ),
    ],
)
def test_a_transformer_feeds_clustering(name, options, consumer):
    def labels(library):
        return make_pipeline(getattr(library, name)(**options), clone(consumer)).fit_predict(X)

    assert_array_equal(*from_both(labels))


@pytest.mark.parametrize(
    "consumer",
    [
        Isomap(n_neighbors=20, metric="precomputed", eigen_solver="dense"),
        TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
    ],
)
def test_a_transformer_feeds_embedding(consumer):
    def embedding(library):
        step = library.KNeighborsTransformer(n_neighbors=25, algorithm="kd_tree")
        # Sixty-fourths add up exactly, so t-SNE has no last bit to magnify.
        rows = np.round(X * 64) / 64
        return make_pipeline(step, clone(consumer)).fit_transform(rows)

    assert_allclose(*from_both(embedding), atol=1e-6)


def test_smote_takes_our_search():
    def resampled(library):
        smote = SMOTE(k_neighbors=library.NearestNeighbors(n_neighbors=6), random_state=0)
        return smote.fit_resample(X, y)[0]

    assert_array_equal(*from_both(resampled))


@pytest.mark.parametrize(
    ("sampler", "estimator", "k"),
    [
        ("CondensedNearestNeighbour", "KNeighborsClassifier", 1),
        ("OneSidedSelection", "KNeighborsClassifier", 1),
        ("NeighbourhoodCleaningRule", "NearestNeighbors", 6),
    ],
)
def test_samplers_that_test_for_scikit_learns_classes_take_ours(sampler, estimator, k):
    rows, labels = make_classification(100, 8, weights=[0.85], random_state=0)

    def resampled(library):
        model = getattr(under_sampling, sampler)(
            n_neighbors=getattr(library, estimator)(n_neighbors=k)
        )
        model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
        return model.fit_resample(rows, labels)[0]

    np.testing.assert_array_equal(resampled(vicinal), resampled(sklearn.neighbors))


def test_an_estimator_is_an_instance_of_its_namesake_even_if_that_is_imported_later():
    script = """
import sys, vicinal
model = vicinal.KNeighborsClassifier().fit([[0]], [0])
assert "sklearn.neighbors" not in sys.modules and "sklearn.metrics" not in sys.modules
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
assert isinstance(model, KNeighborsClassifier) and not isinstance(model, NearestNeighbors)
"""
    subprocess.run([sys.executable, "-c", script], check=True)

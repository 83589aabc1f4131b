"""The fixtures that scikit-learn's tests ask for, and the tests of its own that we must fail."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
from internals import always_compile, never_compile, watching

ANY_METRIC = "we take any metric under kd_tree"

# A pattern for the test's name, with (parameters) in place of [parameters], and the reason.
EXPECTED_FAILURES = {
    # They read private state.
    "test_lof": "reads _fit_X and calls _predict",
    "test_lof_precomputed": "calls _predict",
    "test_auto_algorithm(*)": "reads _fit_method, to pin scikit-learn's choice of algorithm",
    "test_neighbors_minkowski_semimetric_algo_warn(*)": "reads _fit_method, to pin its choice",
    # They pin a refusal that we lift.
    "test_neighbors_minkowski_semimetric_algo_error(*)": "we take p < 1 under any algorithm",
    "test_precomputed_sparse_invalid(*)": "we need no spare edge in a graph that has no diagonal",
    "test_predict_sparse_ball_kd_tree(*)": "we take sparse queries under any algorithm",
    "test_neighbors_metrics(braycurtis)": ANY_METRIC,
    "test_neighbors_metrics(canberra)": ANY_METRIC,
    "test_neighbors_metrics(haversine)": ANY_METRIC,
    "test_neighbors_metrics(mahalanobis)": ANY_METRIC,
    "test_neighbors_metrics(minkowski)": ANY_METRIC,
    "test_neighbors_metrics(seuclidean)": ANY_METRIC,
    # They conflict with what we promise: see docs/differences.md.
    "test_k_and_radius_neighbors_train_is_not_query": "wants radius results in row order",
    "test_k_and_radius_neighbors_duplicates(*)": "wants radius results in row order",
    "test_*_tree_numerical_consistency(*)": "wants float32 distances; ours are always float64",
    "test_query_haversine(*)": "its latitudes reach 2 pi, which we refuse as degrees",
    "test_neighbors_validate_parameters(*)": "wants haversine on 3 columns to pass fit",
    "test_*_brute_backend(mahalanobis)": "its VI is indefinite, so no distance: we refuse it",
    "test_lof_duplicate_samples": "wants a warning of wrong scores, where ours are right",
}


@pytest.fixture(autouse=True)
def engines(request):
    """Hold a class of installed tests to the kind of engine that it names, whatever ran before."""
    compiled = getattr(request.cls, "compiled", False)
    with always_compile() if compiled else never_compile(), watching() as seen:
        yield seen
    assert not compiled or "no compiler" not in seen


@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture
def global_random_seed():
    return 42


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent != Path(__file__).parent:
            continue
        name = item.name.replace("[", "(").replace("]", ")")
        for pattern, reason in EXPECTED_FAILURES.items():
            if fnmatch(name, pattern):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

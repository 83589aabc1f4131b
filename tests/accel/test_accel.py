"""Under `vicinal.accel`, scikit-learn gives its own answers, and vicinal does the searching."""

import contextlib
import copy
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from internals import accelerating_every_size
from joblib.externals.loky import get_reusable_executor
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN, OPTICS, MeanShift
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import mutual_info_regression
from sklearn.impute import KNNImputer
from sklearn.manifold import Isomap
from sklearn.semi_supervised import LabelSpreading

from vicinal import accel
from vicinal.accel import _installing
from vicinal.accel._report import recorded

random = np.random.default_rng(0)
X, QUERIES = random.random((600, 3)), random.random((40, 3))
Y = (X[:, 0] * 3).astype(int)
GAPPY = np.where(random.random(X.shape) < 0.1, np.nan, X)


@pytest.fixture(autouse=True)
def every_size(request):
    with contextlib.nullcontext() if "as_quick" in request.node.name else accelerating_every_size():
        yield


@contextlib.contextmanager
def accelerated():
    """Give a set that ends up with the reasons for the calls: "" for those that vicinal took."""
    before, reasons = recorded(), set()
    accel.install()
    try:
        yield reasons
    finally:
        accel.uninstall()
        reasons.update(reason for _, reason in recorded() - before)


def assert_close(found, expected):
    if isinstance(expected, tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        assert type(found) is type(expected)
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other)
    else:
        found, expected = (x.toarray() if sparse.issparse(x) else x for x in (found, expected))
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7, strict=True)


def assert_same(program, reason=""):
    expected = program()
    with accelerated() as reasons:
        found = program()
    assert_close(found, expected)
    assert reasons == {reason}


def searches(model, queries=QUERIES, radius=0.2):
    within = (model.radius_neighbors(each, radius, sort_results=True) for each in (queries, None))
    return model.kneighbors(queries), model.kneighbors(), *within


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_each_algorithm_searches_alike(algorithm, p):
    rows = X[:100] if p == np.inf else X  # a tree that is built at once, and one that is put off
    assert_same(lambda: searches(neighbors.NearestNeighbors(algorithm=algorithm, p=p).fit(rows)))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, None) for name in ("cosine", "correlation", "canberra", "braycurtis")),
        ("sqeuclidean", None),
        ("minkowski", {"w": np.array([1.0, 2, 3])}),
        ("seuclidean", {"V": X.var(axis=0)}),
        ("mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))}),
    ],
)
def test_each_metric_searches_alike(metric, params):
    model = neighbors.NearestNeighbors(metric=metric, metric_params=params)
    assert_same(lambda: searches(model.fit(X), radius=0.01))


@pytest.mark.parametrize("form", [sparse.csr_matrix, pd.DataFrame, np.ndarray.tolist])
def test_each_form_of_rows_searches_alike(form):
    assert_same(lambda: searches(neighbors.NearestNeighbors().fit(form(X)), form(QUERIES)))


@pytest.mark.parametrize(
    "program",
    [
        lambda: DBSCAN(0.1).fit_predict(X),
        lambda: OPTICS(max_eps=0.6).fit(X[:16]).reachability_,
        lambda: MeanShift(bandwidth=0.4, seeds=X[:1]).fit(X[:16]).cluster_centers_,
        lambda: LabelSpreading("knn").fit(X, np.where(X[:, 1] < 0.5, Y, -1)).label_distributions_,
        lambda: Isomap(n_neighbors=8).fit(X[:100]).dist_matrix_,
        lambda: mutual_info_regression(X, X[:, 0] + X[:, 1], random_state=0),
        lambda: neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_,
        lambda: neighbors.KNeighborsClassifier(algorithm="brute", p=1).fit(X, Y).predict(QUERIES),
        lambda: neighbors.RadiusNeighborsClassifier(0.3, algorithm="brute").fit(X, Y).predict(X),
        lambda: neighbors.radius_neighbors_graph(X, 0.1, mode="distance"),
        lambda: neighbors.BallTree(X[:, :2], metric="haversine").query(QUERIES[:, :2], 3),
        lambda: neighbors.KDTree(X).query_radius(QUERIES, QUERIES[:, 0], count_only=True),
        lambda: neighbors.NearestNeighbors().fit(neighbors.KDTree(X, p=1)).kneighbors(QUERIES),
        lambda: KNNImputer(add_indicator=True).fit_transform(np.hstack([GAPPY[:, :2], X])),
    ],
)
def test_a_program_gives_the_same_result(program):
    assert_same(program)


def test_unsorted_radius_results_come_in_the_order_of_the_rows():
    model = neighbors.NearestNeighbors(radius=0.2, algorithm="brute").fit(X)
    assert_same(lambda: model.radius_neighbors(QUERIES))
    assert_same(lambda: model.radius_neighbors(QUERIES, return_distance=False))


def test_the_imputer_keeps_its_output_setting():
    frame = pd.DataFrame(GAPPY, columns=["a", "b", "c"], index=np.arange(600) + 7)
    with accelerated() as reasons:
        filled = KNNImputer().set_output(transform="pandas").fit_transform(frame)
    assert reasons == {""}
    assert filled.index.equals(frame.index) and filled.columns.equals(frame.columns)


@pytest.mark.parametrize(
    ("settings", "rows", "reason"),
    [
        ({"metric": lambda a, b: abs(a - b).sum()}, X[:30], "a metric that is a function"),
        ({"metric": "precomputed"}, abs(X[:30, :1] - X[:30, 0]), "precomputed distances"),
        ({"metric": "cosine"}, X * (np.arange(600) > 0)[:, None], "a row of zeros under cosine"),
        ({"metric": "yule"}, X > 0.5, "metric 'yule'"),
        ({"algorithm": "kd_tree", "p": 1}, X * 1e200, "rows or a metric that vicinal refuses"),
    ],
)
def test_what_vicinal_cannot_take_is_left_to_scikit_learn(settings, rows, reason):
    assert_same(lambda: neighbors.NearestNeighbors(**settings).fit(rows).kneighbors(), reason)
    assert f"scikit-learn: {reason}" in accel.report()


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_search_is_left_to_scikit_learn_only_where_it_is_as_quick(algorithm):
    model, small = (
        neighbors.RadiusNeighborsClassifier(algorithm=algorithm),
        "too small a search to gain",
    )
    assert_same(lambda: model.fit(X, Y).radius_neighbors(QUERIES, 0.1, sort_results=True), small)
    assert_same(lambda: model.fit(X, Y).radius_neighbors(X, 0.1, sort_results=True))
    assert_same(lambda: model.fit(X, Y).predict_proba(X), "a radius that holds very many rows")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: neighbors.NearestNeighbors().kneighbors(QUERIES),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(QUERIES[:, :2]),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(GAPPY),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(X[:0]),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(QUERIES, 601),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(QUERIES, 2.0),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(sparse.csr_matrix(QUERIES)),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(QUERIES[:, :2]),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(np.hstack([X, X])),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(X * np.inf),
        lambda: neighbors.KDTree(X).query_radius(QUERIES, [0.1, 0.2]),
        lambda: neighbors.KDTree(X).query(X[0]),
        lambda: neighbors.KDTree(GAPPY),
        lambda: neighbors.KDTree(X, metric="cosine"),
        lambda: neighbors.KDTree(X, leaf_size=0),
        lambda: KNNImputer().fit(X).transform(X * np.inf),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_mistake_gets_the_usual_error(mistake):
    with pytest.raises((ValueError, TypeError, NotFittedError)) as expected:
        mistake()
    with accelerated(), pytest.raises(expected.type) as found:
        mistake()
    assert str(found.value) == str(expected.value)


def test_a_refit_on_the_same_array_is_seen():
    def program():
        rows, model = X.copy(), neighbors.NearestNeighbors(algorithm="brute")
        model.fit(rows).kneighbors(QUERIES)
        rows[:] = rows[::-1]
        return model.fit(rows).kneighbors(QUERIES), model.set_params(p=1).fit(rows).kneighbors()

    assert_same(program)


def test_float32_rows_may_change_once_a_tree_is_made():
    def program():
        tree = neighbors.KDTree(rows := X.astype(np.float32))
        rows[:] = 0
        return tree.query(QUERIES), np.asarray(tree.data)

    assert_same(program)


def test_private_attributes_are_the_real_ones():
    plain = neighbors.KNeighborsClassifier().fit(X, Y)
    with accelerated():
        model = neighbors.KNeighborsClassifier().fit(X, Y)
        assert vars(model).keys() == vars(plain).keys()
        assert type(model) is type(plain) and type(model._tree) is neighbors.KDTree
        assert model._fit_X is X and model._fit_method == "kd_tree"
        np.testing.assert_equal(model._tree.get_arrays(), plain._tree.get_arrays())


def test_what_reads_a_tree_finds_it_built():
    def program():
        counts = neighbors.KDTree(X).two_point_correlation(X, [0.1, 0.5], dualtree=True)
        densities = neighbors.KernelDensity(bandwidth=0.1).fit(X).score_samples(QUERIES)
        return counts, densities, copy.deepcopy(neighbors.BallTree(X)).query(QUERIES)

    assert_same(program)


def test_uninstalling_restores_everything_and_finishes_the_trees():
    patched = [neighbors.KDTree, neighbors._base.KNeighborsMixin, KNNImputer]
    before = [dict(vars(each)) for each in patched], list(sys.meta_path)
    with accelerated():
        accel.install()
        model = neighbors.NearestNeighbors().fit(X)
    assert ([dict(vars(each)) for each in patched], sys.meta_path) == before
    assert_close(searches(model), searches(neighbors.NearestNeighbors().fit(X)))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_pickle_holds_nothing_of_vicinal(algorithm):
    with accelerated():
        model = neighbors.NearestNeighbors(algorithm=algorithm).fit(X)
        expected, stored = searches(model), pickle.dumps(model)
    assert b"vicinal" not in stored
    assert_same(lambda: searches(pickle.loads(stored)))
    assert_close(searches(pickle.loads(stored)), expected)


def test_workers_are_accelerated_only_while_it_is_installed():
    def program():
        fit = joblib.delayed(DBSCAN.fit_predict)
        return tuple(joblib.Parallel(2)(fit(DBSCAN(eps), X) for eps in (0.05, 0.1)))

    assert_same(program)
    left_on = joblib.delayed(lambda: hasattr(neighbors.KDTree.query, "__wrapped__"))
    assert not any(joblib.Parallel(2)(left_on() for _ in range(4)))
    get_reusable_executor(reuse=True).shutdown()


def test_an_untested_version_warns_once(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "9.9.0")
    _installing._warn_untested.cache_clear()
    with pytest.warns(UserWarning, match="this is 9.9") as warned:
        for _ in range(2):
            assert_same(lambda: DBSCAN(0.1).fit_predict(X))
    assert len(warned) == 1


def test_the_ipython_extension_installs_and_uninstalls():
    original = neighbors.NearestNeighbors.kneighbors
    accel.load_ipython_extension(None)
    loaded = neighbors.NearestNeighbors.kneighbors
    accel.unload_ipython_extension(None)
    assert loaded is not original is neighbors.NearestNeighbors.kneighbors


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.cluster import DBSCAN")
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "assert 'numpy' not in sys.modules\n"
        "from beside import DBSCAN\n"
        "print(__name__, sys.argv[1:], DBSCAN(2).fit_predict([[n] for n in range(999)]).max())\n"
        "sys.exit(3)"
    )
    command = ["-m", "vicinal.accel", "--report", tmp_path / "script.py", "-m", "--report"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ ['-m', '--report'] 0\n")
    assert done.stderr.split()[-3:] == ["NearestNeighbors.radius_neighbors", "1", "vicinal"]

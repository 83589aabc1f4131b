"""The tests that scikit-learn installs, run from where they lie against our classes.

Each module is loaded with an ``import`` of its own that answers for ``sklearn.neighbors`` with our
names. Nothing is patched, so the estimators that those tests compare us with stay scikit-learn's.
`conftest.py` lists the tests that must fail, and why.
"""

import builtins
import importlib.util
import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import numpy as np
import sklearn.neighbors

import vicinal
from vicinal._estimators.neighbors import KNeighborsMixin

OURS = {name: getattr(vicinal, name) for name in sklearn.neighbors.__all__ if name in dir(vicinal)}
# The tests draw their cases from these lists, and have no parameters for a name that only we list.
LISTS = {name: getattr(sklearn.neighbors, name) for name in OURS if name.startswith("VALID_")}
NEIGHBORS = SimpleNamespace(**vars(sklearn.neighbors) | OURS | LISTS)
STAND_INS = {
    "sklearn": {"neighbors": NEIGHBORS},
    "sklearn.neighbors": vars(NEIGHBORS),
    "sklearn.impute": {"KNNImputer": vicinal.KNNImputer},
    "sklearn.neighbors._base": {
        "KNeighborsMixin": KNeighborsMixin,
        "sort_graph_by_row_values": vicinal.sort_graph_by_row_values,
    },
    # scikit-learn has a tree class for each dtype, where one of ours takes both.
    "sklearn.neighbors._kd_tree": dict.fromkeys(["KDTree", "KDTree32", "KDTree64"], vicinal.KDTree),
    "sklearn.neighbors._ball_tree": dict.fromkeys(
        ["BallTree", "BallTree32", "BallTree64"], vicinal.BallTree
    ),
}


def import_ours(name, globals=None, locals=None, fromlist=(), level=0):
    module = builtins.__import__(name, globals, locals, fromlist, level)
    if not fromlist or name not in STAND_INS:
        return module
    return SimpleNamespace(**vars(module) | STAND_INS[name])


def installed(module_name, *patterns, package="neighbors"):
    """Return a class that holds the module's tests, or those that match one of `patterns`."""
    origin = importlib.util.find_spec(f"sklearn.{package}.tests.{module_name}").origin
    spec = importlib.util.spec_from_file_location(f"redirected_{module_name}", origin)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    module.__builtins__ = vars(builtins) | {"__import__": import_ours}
    spec.loader.exec_module(module)
    tests = {
        name: staticmethod(test)
        for name, test in vars(module).items()
        if any(fnmatch(name, pattern) for pattern in patterns or ["test_*"])
    }
    return type(module_name, (), tests | {"compiled": True})


def without_compiler(tests):
    """The same tests, as a short script would meet them."""
    return type(tests.__name__, (tests,), {"compiled": False})


TestNeighbors = installed("test_neighbors")
TestGraph = installed("test_graph")
TestLof = installed("test_lof")
TestPipeline = installed("test_neighbors_pipeline")
TestKDTree = installed("test_kd_tree", "test_array_*", "test_*_joblib", "test_kd_tree_*")
TestBallTree = installed(
    "test_ball_tree", "test_array_*", "test_ba*", "test_query_*", "test_two_point_*"
)
TestBothTrees = installed("test_neighbors_tree", "test_*_tree_*", "test_pickle")
TestImputer = without_compiler(installed("test_knn", package="impute"))
TestNeighborsWithoutCompiler = without_compiler(TestNeighbors)
TestLofWithoutCompiler = without_compiler(TestLof)
TestBothTreesWithoutCompiler = without_compiler(TestBothTrees)


class TestTheSuiteMeetsEachCompiledEngine:
    compiled = True

    def test_in_its_comparison_of_algorithms(self, engines):
        TestNeighbors.test_unsupervised_radius_neighbors(np.float64)
        assert engines >= {"kd_tree", "ball_tree", "quantised scan"}


def test_the_suite_meets_our_classes():
    assert set(sklearn.neighbors.__all__) - set(OURS) <= {
        "KernelDensity",
        "NearestCentroid",
        "NeighborhoodComponentsAnalysis",
    }
    assert sys.modules["redirected_test_lof"].neighbors.LocalOutlierFactor is (
        vicinal.LocalOutlierFactor
    )
    assert sys.modules["redirected_test_neighbors_tree"].KDTree is vicinal.KDTree
    assert sklearn.neighbors.KDTree is not vicinal.KDTree


def test_we_list_every_metric_that_scikit_learn_does():
    for name, by_algorithm in LISTS.items():
        for algorithm, metrics in by_algorithm.items():
            assert set(metrics) <= set(OURS[name][algorithm])

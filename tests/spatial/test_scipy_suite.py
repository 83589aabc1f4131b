"""The kd-tree tests that SciPy installs, run from where they lie against our classes.

They run twice: as a short script would meet them, and with every job sent to a compiled engine.
"""

import builtins
import importlib.util
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from internals import always_compile, never_compile, no_job_is_small

import vicinal.spatial

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

INNER_NODES = {
    "test_kdtree_comparisons": "makes a KDTree.node",
    "test_kdtree_tree_access": "reads KDTree.innernode",
    "test_kdtree_weights": "calls _build_weights, which weighs each node",
}


def import_ours(name, globals=None, locals=None, fromlist=(), level=0):
    module = builtins.__import__(name, globals, locals, fromlist, level)
    if name != "scipy.spatial" or not fromlist:
        return module
    ours = {name: getattr(vicinal.spatial, name) for name in vicinal.spatial.__all__}
    return SimpleNamespace(**vars(module) | ours)


origin = importlib.util.find_spec("scipy.spatial.tests.test_kdtree").origin
spec = importlib.util.spec_from_file_location("redirected_test_kdtree", origin)
installed = importlib.util.module_from_spec(spec)
installed.__builtins__ = vars(builtins) | {"__import__": import_ours}
spec.loader.exec_module(installed)

kdtree_type = installed.kdtree_type
for name, test in vars(installed).items():
    if name in INNER_NODES:
        globals()[name] = pytest.mark.xfail(reason=INNER_NODES[name], strict=True)(test)
    elif name.lower().startswith("test"):
        globals()[name] = test
del test


@pytest.fixture(
    autouse=True,
    params=[(never_compile,), (always_compile, no_job_is_small)],
    ids=["short script", "compiled"],
)
def _engines(request):
    with ExitStack() as stack:
        for context in request.param:
            stack.enter_context(context())
        yield


def test_the_suite_meets_our_classes():
    assert installed.KDTree is vicinal.spatial.KDTree
    assert installed.cKDTree is vicinal.spatial.cKDTree

"""The cache of compiled kernels, as new processes meet it."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vicinal

# Checks a pickled model against the answers stored with it, and prints how much it compiled.
JOB = """
import pickle, sys
import numpy as np
from numba.core import event
from vicinal._search import planner

planner.compiling.LOAD_SECONDS = 0
model, queries, expected = pickle.load(sys.stdin.buffer)
with event.install_recorder("numba:compile") as compiles:
    np.testing.assert_equal(model.kneighbors(queries), expected)
print(len(compiles.buffer))
"""


@pytest.fixture(scope="module")
def compiles():
    """A function that runs the job in a new process, and says whether it had to compile."""
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = vicinal.NearestNeighbors(algorithm="kd_tree").fit(rows)
    job = pickle.dumps((model, rows[:100], model.kneighbors(rows[:100])))

    def run(cache, **variables):
        variables |= {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": 1}
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        command = [sys.executable, "-W", "error::UserWarning", "-c", JOB]
        return int(subprocess.check_output(command, input=job, env=environment)) > 0

    return run


@pytest.fixture(scope="module")
def raced_cache(compiles, tmp_path_factory):
    """A cache that two processes filled at once."""
    cache = tmp_path_factory.mktemp("raced")
    with ThreadPoolExecutor() as pool:
        assert any(list(pool.map(compiles, [cache, cache])))
    return cache


@pytest.fixture
def cache(raced_cache, tmp_path):
    return shutil.copytree(raced_cache, tmp_path / "cache")


@pytest.fixture
def install(tmp_path):
    """A folder that holds a copy of the package, to put on PYTHONPATH."""
    shutil.copytree(Path(vicinal.__file__).parent, tmp_path / "install" / "vicinal")
    return tmp_path / "install"


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_processes_that_compile_at_once_leave_a_whole_cache(compiles, cache):
    assert not compiles(cache)


def test_a_damaged_cache_is_compiled_again_and_mended(compiles, cache):
    for place, path in enumerate(files(cache)):
        whole = path.read_bytes()
        half = len(whole) // 2
        path.write_bytes((whole[:half], whole[:half] + b"damage" + whole[half + 6 :])[place % 2])
    assert compiles(cache)
    assert not compiles(cache)


def test_an_upgrade_never_runs_a_stale_kernel(compiles, cache, install):
    # Kernels call into this file without being defined in it, which Numba's own cache overlooks.
    source = install / "vicinal" / "_metrics" / "norms.py"
    old, new = "total + difference * difference", "difference * difference + total"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    assert compiles(cache, PYTHONPATH=install)


def test_it_runs_with_no_writable_cache_and_leaves_the_install_alone(compiles, install, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder below a file
    before = files(install)
    assert compiles(tmp_path / "file" / "cache", PYTHONPATH=install)
    assert files(install) == before


def test_a_zipped_install_shares_the_cache(compiles, cache, install, tmp_path):
    assert not compiles(cache, PYTHONPATH=shutil.make_archive(tmp_path / "zipped", "zip", install))


BROKEN = """
import warnings
import numpy as np
from numba.core import typed_passes
from scipy import sparse
from vicinal import NearestNeighbors
from vicinal._search import planner

del typed_passes.PreLowerStripPhis
planner.compiling.LOAD_SECONDS = 0
rng = np.random.default_rng(0)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    dense = (3, "l2", np.array), (90, "l1", np.array)
    for columns, metric, form in (*dense, (9, "l2", sparse.csr_array)):
        rows = rng.normal(size=(5000, columns))
        found = NearestNeighbors(metric=metric).fit(form(rows)).kneighbors(form(rows[:20]))[1]
        table = np.linalg.norm(rows[:20, None] - rows, int(metric[1]), axis=2)
        np.testing.assert_equal(found, table.argsort()[:, :5])
print(*(warning.category.__name__ for warning in caught))
"""


def test_where_a_private_name_of_numba_has_gone_searches_go_on_with_one_warning():
    assert subprocess.check_output([sys.executable, "-c", BROKEN], text=True) == "CompilerWarning\n"


def test_another_cpu_type_compiles_its_own_kernels_and_answers_alike(compiles, cache):
    assert compiles(cache, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


# Numba takes this lock whenever a kernel meets new types, to compile it or to read it from disk.
AFTER_WARMUP = """
import numpy as np
from unittest import mock
from vicinal import NearestNeighbors
from vicinal._cli import main
from vicinal._jit import cache, readiness
from vicinal._search import planner

# A kernel is looked for in the cache before it is compiled.
with mock.patch.object(cache, "read", wraps=cache.read) as warming:
    main(["warmup"], standalone_mode=False)
warmed = set(readiness._ready)
planner.compiling.LOAD_SECONDS = 0
with mock.patch.object(cache, "read", wraps=cache.read) as searching:
    narrow = [(3, "l2", "f8"), (100, "cosine", "f4"), (20, "l1", "f8")]
    for columns, metric, dtype in [*narrow, (384, "cosine", "f4"), (300, "l2", "f8")]:
        rows = np.random.default_rng(0).normal(size=(20_000, columns)).astype(dtype)
        model = NearestNeighbors(metric=metric).fit(rows)
        model.kneighbors(rows[:100]), model.kneighbors(rows[:1000])
    rows = np.random.default_rng(0).normal(size=(25_000, 200))
    for spread in (rows[:, :40], rows * np.where(np.arange(200) < 30, 1, 0.05)):
        NearestNeighbors().fit(spread).kneighbors(spread[:1000])
        NearestNeighbors().fit(spread).kneighbors()
assert warming.called and not searching.called
assert readiness._ready == warmed and all(map(readiness.is_cached, warmed))
"""


def test_warmup_leaves_nothing_to_compile():
    # On the cache that the other tests use, so that the suite compiles each kernel only once.
    subprocess.run([sys.executable, "-c", AFTER_WARMUP], check=True)

"""The kernels on every instruction set that this machine can run, with each access checked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

HERE = Path(__file__).parent
HOST = set(get_host_cpu_features().split(","))
AVX2 = {"+avx2", "+fma", "+bmi", "+bmi2"}
TARGETS = {
    "generic": set(),
    "avx2": AVX2,
    "avx-vnni": AVX2 | {"+avxvnni"},
    "avx512-vnni": AVX2 | {"+avx512f", "+avx512bw", "+avx512vl", "+avx512dq", "+avx512vnni"},
}

WRITTEN_PER_TARGET = ["euclidean/kd_tree", "euclidean/brute", "manhattan/brute"]
SIZED_PER_TARGET = ["euclidean/product", "euclidean/global"]
PORTABLE = ["euclidean/ball_tree", "chebyshev/brute", "hamming/brute"]


def run_checked(target, *arguments):
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": ",".join(sorted(TARGETS[target])),
        "NUMBA_BOUNDSCHECK": "1",
        "PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path]),
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_give_the_full_scan_and_stay_in_bounds(target):
    if not TARGETS[target] <= HOST:
        pytest.skip(f"this CPU has no {target}")
    engines = WRITTEN_PER_TARGET + SIZED_PER_TARGET + (PORTABLE if target == "generic" else [])
    done = run_checked(target, HERE / "ragged.py", *engines)
    assert done.stdout.strip() == "all equal", done.stderr[-3000:]


@pytest.mark.parametrize("target", TARGETS)
def test_sums_over_codes_are_right_at_their_extremes(target):
    if not TARGETS[target] <= HOST:
        pytest.skip(f"this CPU has no {target}")
    done = run_checked(target, "-m", "pytest", "-qp", "no:cacheprovider", HERE / "test_bytewise.py")
    assert done.returncode == 0, done.stdout[-3000:]


def test_each_engine_passes_its_property_tests_in_bounds():
    search = HERE.parent / "search"
    cases = [engine.replace("/", "-float64-") for engine in [*WRITTEN_PER_TARGET, *PORTABLE]]
    tests = [
        f"{search}/test_contract.py::test_engines_give_the_full_scan[{case}]"
        for case in cases
        if not case.startswith("hamming")  # which has a file of its own
    ]
    tests += [search / "test_bit_scan.py", search / "test_sparse.py"]
    done = run_checked("generic", "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests)
    assert done.returncode == 0, done.stdout[-3000:]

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
PORTABLE = ["euclidean/ball_tree", "chebyshev/brute", "hamming/brute"]


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_give_the_full_scan_and_stay_in_bounds(target):
    if not TARGETS[target] <= HOST:
        pytest.skip(f"this CPU has no {target}")
    settings = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": ",".join(sorted(TARGETS[target])),
        "NUMBA_BOUNDSCHECK": "1",
        "PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path]),
    }
    command = [sys.executable, HERE / "ragged.py", *WRITTEN_PER_TARGET]
    command += PORTABLE if target == "generic" else []
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.stdout.strip() == "all equal", done.stderr[-3000:]

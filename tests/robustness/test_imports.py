"""Nobody waits for a library that their job does not use."""

import subprocess
import sys

import vicinal


def loaded_by(script):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_importing_the_package_loads_no_numerical_library():
    assert not loaded_by("import vicinal") & {"numpy", "sklearn", "numba", "pandas"}


def test_a_small_job_loads_no_compiler_and_no_front_end():
    job = "import vicinal; vicinal.KNeighborsClassifier(1).fit([[0], [1]], [0, 1]).predict([[2]])"
    assert not loaded_by(job) & {"numba", "llvmlite", "matplotlib", "dask", "vicinal._tables"}


def test_every_public_name_can_be_imported():
    assert all(hasattr(vicinal, name) for name in vicinal.__all__)

"""A package with one small kernel, which new processes compile in well under a second."""

import os
import subprocess
import sys

import pytest

TOY = {
    "__init__.py": """
def exercise():
    import numpy as np
    from toy.kernels import total
    from toy.parts import Weights

    return total(Weights(2.0), np.ones(3))
""",
    "kernels.py": """
from toy.parts import shifted
from vicinal._jit.compiler import kernel

@kernel
def total(weights, values):
    return weights.weigh(shifted(values[0]))
""",
    "parts.py": """
from typing import NamedTuple
from vicinal._jit import jittable

SHIFT = 10

@jittable
def shifted(value):
    return value + SHIFT

class Weights(NamedTuple):
    factor: float

    def weigh(self, value):
        return value * self.factor
""",
}


@pytest.fixture
def toy(tmp_path):
    """The package's folder. `toy.exercise()` gives 22."""
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, source in TOY.items():
        (folder / name).write_text(source)
    return folder


@pytest.fixture
def start(tmp_path, toy):
    """A function that starts a script beside the package, on a cache that is empty at first."""
    started = []

    def start(script, **variables):
        variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        options = {"env": os.environ | variables, "cwd": tmp_path, "text": True}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, "-B", "-c", script], **options, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Like `start`, but it waits, and gives the words that the script printed."""

    def run(script, **variables):
        process = start(script, **variables)
        output, errors = process.communicate(timeout=600)
        assert process.returncode == 0, errors
        return output.split()

    return run

"""What a new process pays before its first answer, beside scikit-learn."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, Run, case, describe, race

IRIS = (Path(__file__).parents[1] / "examples" / "iris.py").read_text()

# Prints the time to import and do the job, less the time to do the same job again.
LARGE = """
import time
start = time.perf_counter()
import numpy as np
from {library} import NearestNeighbors

rows = np.random.default_rng(0).random({shape})
NearestNeighbors().fit(rows).kneighbors(rows[:2000])
first = time.perf_counter()
NearestNeighbors().fit(rows).kneighbors(rows[:2000])
print((first - start) - (time.perf_counter() - first))
"""


def python(script: str, cache: str) -> str:
    """Run a script in a new process with the given compile cache, and return what it prints."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


@case(once=True)
def iris(run: Run) -> Iterator[Result]:
    def cold(library: str) -> None:
        with tempfile.TemporaryDirectory() as cache:
            python(IRIS.replace("from vicinal", f"from {library}"), cache)

    jobs = {"vicinal": lambda: cold("vicinal"), "scikit-learn": lambda: cold("sklearn.neighbors")}
    rounds = [race(jobs) for _ in range(3)]
    times = {name: min(taken[name] for taken in rounds) for name in jobs}
    label = "Time of the iris script over scikit-learn's, with an empty compile cache"
    yield Result(label, times["vicinal"] / times["scikit-learn"], describe(times), at_most=1.25)


@case(once=True)
def large_job(run: Run) -> Iterator[Result]:
    for shape in ((200_000, 3), (50_000, 64)):
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (
                float(python(LARGE.format(library=library, shape=shape), cache))
                for library in ["vicinal", *["vicinal", "sklearn.neighbors"] * 2]
            )
        times = {"vicinal": min(warm[::2]), "scikit-learn": min(warm[1::2])}
        size = "{:,} x {}".format(*shape)
        yield Result(f"First compile, {size}", cold - times["vicinal"], unit=" s", at_most=5)
        later = times["vicinal"] - times["scikit-learn"]
        label = f"Start later than scikit-learn after that, {size}"
        yield Result(label, later, describe(times), unit=" s", at_most=0.6)

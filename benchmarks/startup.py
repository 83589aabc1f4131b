"""Whole scripts in a new process, beside scikit-learn: with an empty compile cache, and a full one.

The full cache is the user's own. Each script first runs in this process, which fills that cache.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import numpy as np

from benchmarks import harness
from benchmarks.harness import CASES, Case, Pool, Result, Run, case, describe, seconds

MOST_EMPTY, MOST_FULL = 1.1, 1.05  # of scikit-learn's time

HEAD = """
import numpy as np, {library} as N
rng, load = np.random.default_rng(0), lambda name: np.load({data!r} + f"/{{name}}.npz")
"""
IRIS = (
    "from sklearn import datasets; X, y = datasets.load_iris(return_X_y=True)\n"
    "N.KNeighborsClassifier({}).fit(X, y).predict(X)"
)
# Each script's name, the real set that it reads, and its text.
SCRIPTS = {
    "iris": (None, IRIS.format("")),
    "iris, p=3": (None, IRIS.format("p=3")),
    "digits, grid search": (
        None,
        "from sklearn import datasets, model_selection as S\n"
        "settings = dict(n_neighbors=[1, 3, 5, 9], p=[1, 2])\n"
        "grid = S.GridSearchCV(N.KNeighborsClassifier(), settings)\n"
        "grid.fit(*datasets.load_digits(return_X_y=True))",
    ),
    "letter": (
        "letter",
        "X, y = map(load('letter').get, 'Xy')\n"
        "N.KNeighborsClassifier().fit(X[:16000], y[:16000]).predict(X[16000:])",
    ),
    "500 places": (
        "cities",
        "X = np.radians(load('cities')['X'][:500]); N.BallTree(X, metric='haversine').query(X, 3)",
    ),
    "200 sentences": (
        "clinc150",
        "from sklearn.feature_extraction.text import TfidfVectorizer\n"
        "X = TfidfVectorizer().fit_transform(load('clinc150')['text'][:200])\n"
        "N.NearestNeighbors(metric='cosine').fit(X).kneighbors(X)",
    ),
    "point cloud": ("building", "N.kneighbors_graph(load('building')['X'], 10)"),
    "embeddings": (
        "clinc150",
        "X, y = map(load('clinc150').get, 'Xy'); X = X.astype('f4')\n"
        "N.KNeighborsClassifier(metric='cosine').fit(X[:15000], y[:15000]).predict(X[15000:])",
    ),
}

NARROW, WIDE, BITS = "rng.random((50000, 3))", "rng.random((5000, 32))", "rng.random((5000, 64))<.3"
SPARSE = "__import__('scipy.sparse').sparse.random(10000, 5000, 0.004, 'csr', random_state=rng)"
# Each metric's rows, how many of them are queries, and its settings.
METRICS = {
    "euclidean": (NARROW, 50_000, ""),
    "euclidean, wide": ("rng.random((20000, 64))", 3000, ""),
    "manhattan": (WIDE, 2000, "p=1"),
    "chebyshev": (NARROW, 20_000, "metric='chebyshev'"),
    "p=1.5": (NARROW, 10_000, "p=1.5"),
    "cosine": (WIDE, 2000, "metric='cosine'"),
    "correlation": (WIDE, 1000, "metric='correlation'"),
    "seuclidean": (NARROW, 10_000, "metric='seuclidean', metric_params={'V': np.arange(1., 4)}"),
    "mahalanobis": (NARROW, 10_000, "metric='mahalanobis', metric_params={'VI': np.eye(3) + .2}"),
    "haversine": ("rng.random((50000, 2))", 10_000, "metric='haversine'"),
    "canberra": (WIDE, 1000, "metric='canberra'"),
    "braycurtis": (WIDE, 1000, "metric='braycurtis'"),
    "nan_euclidean": (f"np.where({WIDE} < .1, np.nan, {WIDE})", 1000, "metric='nan_euclidean'"),
    "hamming": (BITS, 1000, "metric='hamming'"),
    "jaccard": (BITS, 1000, "metric='jaccard'"),
    "sparse euclidean": (SPARSE, 1000, ""),
    "sparse manhattan": (SPARSE, 300, "p=1"),
    "sparse cosine": (SPARSE, 1000, "metric='cosine'"),
}
SEARCH = "X = {}; N.NearestNeighbors({}).fit(X).kneighbors(X[:{}])"


def wall_seconds(arguments: list[str], cache: str | None = None) -> float:
    """Time Python in a new process, with the given compile cache or else the user's."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    command = [sys.executable, *arguments]
    return seconds(partial(subprocess.run, command, env=environment, check=True, stdout=DEVNULL))


def with_empty_cache(arguments: list[str]) -> float:
    """Time Python in a new process that finds no compiled kernel."""
    with tempfile.TemporaryDirectory() as cache:
        return wall_seconds(arguments, cache)


def whole_script(name: str, needs: str | None, script: str, run: Run) -> Iterator[Result]:
    """Yield scikit-learn's time for the script over ours, with each kind of cache."""
    folder = str(run.path(f"{needs}.npz").parent) if needs else ""
    ours, theirs = (
        ["-c", HEAD.format(library=library, data=folder) + script]
        for library in ("vicinal", "sklearn.neighbors")
    )
    exec(ours[1], {})
    jobs = {"full": partial(wall_seconds, ours)}
    if harness.TIMING.peers:
        jobs["empty"] = partial(with_empty_cache, ours)
        jobs["scikit-learn"] = partial(wall_seconds, theirs)
    rounds = [[job() for job in jobs.values()] for _ in range(harness.TIMING.script_rounds)]
    best = dict(zip(jobs, np.min(rounds, axis=0), strict=True))
    if not harness.TIMING.peers:
        yield harness.alone(name, best["full"])
        return
    for cache, most, pool in (("empty", MOST_EMPTY, Pool.EMPTY), ("full", MOST_FULL, Pool.FULL)):
        times = {"vicinal": best[cache], "scikit-learn": best["scikit-learn"]}
        ratio, goal = best["scikit-learn"] / best[cache], round(1 / most, 3)
        yield Result(f"{name}: {cache} cache", ratio, describe(times), at_least=goal, pool=pool)


def _add(group: str, name: str, needs: str | None, script: str) -> None:
    slug = name.replace(",", "").replace(" ", "-")
    CASES.append(Case(f"{group}/{slug}", partial(whole_script, name, needs, script), once=True))


for name, (needs, script) in SCRIPTS.items():
    _add("startup/scripts", name, needs, script)
for name, (rows, n_queries, settings) in METRICS.items():
    _add("startup/metrics", name, None, SEARCH.format(rows, settings, n_queries))


@case(once=True, slow=True)
def long_script(run: Run) -> Iterator[Result]:
    """A script that keeps scikit-learn busy for 5 s should have its kernels by its third run."""
    script = "X = rng.random((200000, 8)); N.NearestNeighbors().fit(X).kneighbors(X[:60000])"
    ours, theirs = (
        ["-c", HEAD.format(library=library, data="") + script]
        for library in ("vicinal", "sklearn.neighbors")
    )
    exec(ours[1], {})
    times = {"scikit-learn": wall_seconds(theirs), "full cache": wall_seconds(ours)}
    with tempfile.TemporaryDirectory() as cache:
        times |= {f"run {number}": wall_seconds(ours, cache) for number in (1, 2, 3)}
    label = "Time of a long script's third run over its time with a full cache"
    yield Result(label, times["run 3"] / times["full cache"], describe(times), at_most=1.2)


@case(once=True)
def first_fit(run: Run) -> Iterator[Result]:
    from vicinal._cli import main

    with tempfile.TemporaryDirectory() as folder:
        lines = run.path("diamonds.csv").read_text().splitlines(keepends=True)
        table = Path(folder, "diamonds.csv")
        table.write_text("".join(lines[:20_001]))
        line = ["fit", str(table), "--target", "price", "-o"]
        main([*line, f"{folder}/0.vicinal"], standalone_mode=False)
        times = {
            "empty cache": with_empty_cache(["-m", "vicinal", *line, f"{folder}/1.vicinal"]),
            "full cache": wall_seconds(["-m", "vicinal", *line, f"{folder}/2.vicinal"]),
        }
    label = "Time of vicinal fit on 20,000 diamonds with an empty cache, over a full one"
    yield Result(label, times["empty cache"] / times["full cache"], describe(times), at_most=2)

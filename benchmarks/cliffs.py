"""Awkward data, on which a search could fall behind scikit-learn's: known cases, and random ones.

Both sides fit and query with their default algorithm, on one thread.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn.neighbors
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import normalize

import vicinal
from benchmarks import data, harness
from benchmarks.harness import CASES, Case, Pool, Result, Run, compare, seconds

WORTH_TIMING = 0.02  # seconds of scikit-learn's
CHECKED = 3  # queries


class Search(NamedTuple):
    """Rows, queries, and the settings that both libraries take."""

    rows: Any
    queries: Any
    k: int = 5
    metric: Any = "euclidean"
    params: dict | None = None

    def __call__(self, library: Any, count: int | None = None) -> Any:
        """Fit, and search for the first queries."""
        params = dict(self.params or {})
        power = {"p": params.pop("p")} if "p" in params else {}
        model = library.NearestNeighbors(
            n_neighbors=self.k, metric=self.metric, metric_params=params or None, n_jobs=1, **power
        )
        return model.fit(self.rows).kneighbors(self.queries[:count])

    def check(self, distances: np.ndarray) -> None:
        """Raise unless the first queries get the least distances of a plain scan."""
        step = 1 + 1_000_000 // self.rows.shape[1]
        blocks = [self.rows[at : at + step] for at in range(0, self.rows.shape[0], step)]
        truth = np.hstack([self._scan(self.queries[:CHECKED], block) for block in blocks])
        known = ~np.isnan(truth).any(axis=1)  # SciPy has no correlation with a constant row
        least = np.sort(truth[known])[:, : self.k]
        np.testing.assert_allclose(distances[:CHECKED][known], least, rtol=1e-6, atol=1e-7)

    def _scan(self, queries: Any, rows: Any) -> np.ndarray:
        if sparse.issparse(rows):
            used = np.union1d(rows.indices, queries.indices)
            queries, rows = queries[:, used].toarray(), rows[:, used].toarray()
        queries, rows = queries.astype(float), rows.astype(float)
        if self.metric == "haversine":
            return haversine_distances(queries, rows)
        if self.metric == "nan_euclidean":
            squares = np.ma.masked_invalid((queries[:, None] - rows) ** 2)
            return np.sqrt(squares.mean(axis=2) * rows.shape[1]).filled(np.inf)
        name = "cityblock" if self.metric == "manhattan" else self.metric
        distances = cdist(queries, rows, name, **self.params or {})
        if self.metric == "cosine":  # a zero row is at 0 from zero rows, and at 1 from the others
            both_zero = ~queries.any(axis=1)[:, None] & ~rows.any(axis=1)
            return np.where(np.isnan(distances), 1.0 - both_zero, distances)
        return distances


def edited(array: np.ndarray, where: Any, value: float) -> np.ndarray:
    """Return the array, with the value put in."""
    array[where] = value
    return array


def own_rows(rows: Any, count: int, *settings: Any) -> Search:
    """Return the search for the first rows' neighbours."""
    return Search(rows, rows[:count], *settings)


def words(rng: np.random.Generator, n: int, d: int, density: float) -> sparse.csr_matrix:
    """Return sparse rows of length 1."""
    return normalize(sparse.random(n, d, density, "csr", random_state=rng))


def _manhattan(a: np.ndarray, b: np.ndarray) -> float:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def _compiled_function(rng: np.random.Generator) -> Search:
    import numba

    return own_rows(rng.random((20_000, 2)), 100, 5, numba.njit(_manhattan))


def _timestamped(rng: np.random.Generator) -> Search:
    columns = [sparse.random(20_000, 1000, 0.02, random_state=rng), 1.7e9 + rng.random((20_000, 1))]
    return own_rows(sparse.hstack(columns, "csr"), 500)


def _large_radius(rng: np.random.Generator) -> Callable:
    rows = rng.random((100_000, 2))
    return lambda library: library.KDTree(rows).query_radius(rows[:5000], 0.5, count_only=True)


def _many_outputs(rng: np.random.Generator) -> Callable:
    X, Y = rng.normal(size=(20_000, 4)), rng.normal(size=(20_000, 1000))
    models = {m: m.KNeighborsRegressor(n_jobs=1).fit(X, Y) for m in (vicinal, sklearn.neighbors)}
    return lambda library: [models[library].predict(X[i : i + 1]) for i in range(200)]


KNOWN: dict[str, Callable[[np.random.Generator], Callable]] = {
    "fill value in 1% of queries": lambda rng: Search(
        rng.random((200_000, 3)), edited(rng.random((30_000, 3)), np.s_[::100], 999_999)
    ),
    "one query column off": lambda rng: Search(
        edited(rng.normal(size=(30_000, 128)), np.s_[:, 0], 0),
        edited(rng.normal(size=(500, 128)), np.s_[:, 0], 2024),
    ),
    "mahalanobis, one wild row": lambda rng: own_rows(
        edited(rng.normal(size=(100_000, 3)), -1, 1e30), 1000, 5, "mahalanobis", {"VI": np.eye(3)}
    ),
    "compiled function as metric": _compiled_function,
    "Python function as metric": lambda rng: own_rows(rng.random((20_000, 2)), 100, 5, _manhattan),
    "bray-curtis": lambda rng: own_rows(rng.random((100_000, 3)), 3000, 5, "braycurtis"),
    "nan_euclidean": lambda rng: own_rows(
        edited(rng.normal(size=(5000, 500)), rng.random((5000, 500)) < 0.1, np.nan),
        *(200, 5, "nan_euclidean"),
    ),
    "two-hot rows": lambda rng: own_rows(
        np.eye(500)[rng.integers(500, size=(2, 10_000))].sum(0), 500, 100
    ),
    "few very wide rows": lambda rng: own_rows(rng.normal(size=(200, 50_000)), 100),
    "sparse, little overlap": lambda rng: Search(
        words(rng, 20_000, 50_000, 4e-4), words(rng, 300, 50_000, 4e-5), 50
    ),
    "sparse with a timestamp": _timestamped,
    "count, large radius": _large_radius,
    "1,000 outputs, one row": _many_outputs,
}
# scikit-learn's ball tree assumes that a function obeys the triangle inequality, and we do not.
NO_TARGET = {"Python function as metric"}


def _race(label: str, job: Callable, has_target: bool = True) -> Result:
    peers = {"scikit-learn": partial(job, sklearn.neighbors)}
    goal = {"at_least": 1, "pool": Pool.AWKWARD} if has_target else {}
    return compare(label, partial(job, vicinal), peers, **goal)


def _known(name: str, run: Run) -> Iterator[Result]:
    job = KNOWN[name](np.random.default_rng(0))
    if isinstance(job, Search):
        job.check(job(vicinal)[0])
    else:
        np.testing.assert_allclose(job(vicinal), job(sklearn.neighbors))
    yield _race(name, job, name not in NO_TARGET)


CASES.extend(
    Case(f"cliffs/{name.replace(',', '').replace(' ', '-')}", partial(_known, name), threads=1)
    for name in KNOWN
)

QUIRKS = ["plain", "fill values", "wild rows", "shifted queries", "ties", "one-hot", "sparse"]
METRICS = [
    *["euclidean"] * 5,
    *["manhattan", "cosine"] * 2,
    *["chebyshev", "p=3", "p=1.5", "seuclidean", "mahalanobis", "correlation", "haversine"],
    *["canberra", "braycurtis", "nan_euclidean", "hamming", "jaccard"],
]


def _spread(rng: np.random.Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _with_quirk(rng: np.random.Generator, quirk: str, rows: Any, queries: Any) -> tuple[Any, Any]:
    d, extreme = rows.shape[1], rng.choice([-9999, 999_999, 1e12, 1e30])
    columns = slice(None) if rng.random() < 0.5 else rng.integers(d)
    if quirk == "fill values":
        queries[rng.random(len(queries)) < rng.choice([0.01, 0.1]), columns] = extreme
        if rng.random() < 0.5:
            rows[rng.random(len(rows)) < 0.01, columns] = extreme
    elif quirk == "wild rows":
        rows[rng.integers(len(rows), size=rng.choice([1, 20])), columns] *= extreme
    elif quirk == "shifted queries":
        queries[:, columns] += rng.choice([3, 100, 2024, 1e6])
    elif quirk == "ties":
        rows, queries = (np.sign(part - np.median(rows[:99], axis=0)) for part in (rows, queries))
    elif quirk == "one-hot":
        groups = np.array_split(np.arange(d), rng.integers(1, min(d, 8) + 1))
        for part in (rows, queries):
            part[:] = 0
            for group in groups:
                part[np.arange(len(part)), rng.choice(group, len(part))] = 1
    return rows, queries


def draw(seed: int, number: int) -> tuple[str, Search]:
    """Return a search, and a label that describes it. Its queries are more than will be timed."""
    rng = np.random.default_rng([seed, number])
    quirk, metric = str(rng.choice(QUIRKS)), str(rng.choice(METRICS))
    kind = str(rng.choice([name for name in data.DISTRIBUTIONS if name != "far"]))
    d = 2 if metric == "haversine" else _spread(rng, 2, 40 if metric == "mahalanobis" else 1000)
    d = max(d, 3) if metric == "correlation" else d
    n = _spread(rng, 500, min(150_000, 2e6 / d))
    k = min(int(rng.choice([1, 5, 5, 10, 50, 200])), n // 4)
    if quirk == "sparse":
        metric = str(rng.choice(["euclidean", "manhattan", "cosine"]))
        d, per_row = _spread(rng, 100, 100_000), _spread(rng, 2, 50)
        n = min(n, 20_000)
        both = sparse.random(n + 4000, d, per_row / d, "csr", random_state=rng)
        label = f"sparse {n:,} x {d:,}, {per_row} values a row, {metric}, k={k}"
        return label, Search(both[:n], both[n:], k, metric)

    m = min(30_000, 1_000_000 // d)
    rows, queries = data.synthetic(kind, n, d, m, seed=int(rng.integers(2**32)))
    rows, queries = _with_quirk(rng, quirk, rows, queries)
    label, params = f"{kind} {n:,} x {d:,}, {quirk}, {metric}, k={k}", None
    if metric.startswith("p="):
        metric, params = "minkowski", {"p": float(metric[2:])}
    elif metric == "seuclidean":
        params = {"V": rng.uniform(0.5, 2, d)}
    elif metric == "mahalanobis":
        params = {"VI": np.eye(d) + 0.2}
    elif metric == "haversine":
        rows, queries = (np.arcsin(np.sin(part)) * [1, 2] for part in (rows, queries))
    elif metric == "braycurtis":
        rows, queries = abs(rows), abs(queries)
    elif metric == "nan_euclidean":
        for part in (rows, queries):
            part[:, 1:][rng.random((len(part), d - 1)) < 0.1] = np.nan
    elif metric in ("hamming", "jaccard"):
        rows, queries = (part > np.median(rows[:99], axis=0) for part in (rows, queries))
    elif metric in ("euclidean", "cosine") and rng.random() < 0.3:
        rows, queries, label = rows.astype("f4"), queries.astype("f4"), f"float32 {label}"
    return label, Search(rows, queries, k, metric, params)


def _drawn(seed: int, number: int, run: Run) -> Iterator[Result]:
    """Give the search as many queries as it takes scikit-learn a few tens of milliseconds."""
    label, search = draw(seed, number)
    goal = WORTH_TIMING * np.random.default_rng([seed, number, 1]).uniform(1, 4)
    count, most = 16, search.queries.shape[0]
    while (taken := seconds(partial(search, sklearn.neighbors, count))) < goal and count < most:
        count = min(most, int(count * min(8, 1.5 * goal / taken)))
    search = search._replace(queries=search.queries[:count])
    label = f"{number}: {label}, {count:,} queries"
    search.check(search(vicinal)[0])
    ours = seconds(partial(search, vicinal))
    if harness.TIMING.peers and 2 * ours < taken:  # a clear win needs no more rounds
        detail = harness.describe({"vicinal": ours, "scikit-learn": taken})
        pool = Pool.AWKWARD if taken >= WORTH_TIMING else None
        yield Result(label, taken / ours, detail, at_least=pool and 1, pool=pool, seconds=ours)
    else:
        yield _race(label, search, taken >= WORTH_TIMING)


def drawn_cases(seed: int, count: int) -> list[Case]:
    """Cross random shapes, metrics and k with the quirks of real data."""
    return [
        Case(f"drawn cliffs/{seed}-{number}", partial(_drawn, seed, number), threads=1)
        for number in range(count)
    ]

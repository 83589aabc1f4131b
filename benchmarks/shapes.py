"""Batch searches with ``algorithm="auto"``, across shapes, distributions and real data."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from benchmarks import data
from benchmarks.harness import CASES, Case, Result, Run
from benchmarks.peers import POWERS
from benchmarks.workload import Workload


class Shape(NamedTuple):
    """A synthetic workload."""

    kind: str
    n: int
    d: int
    m: int
    k: int = 10
    dtype: str = "float64"
    metric: str = "euclidean"
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.n}x{self.d}-{self.dtype}-{self.metric}-k{self.k}"

    @property
    def label(self) -> str:
        rows = f"{self.kind} {self.n:,} x {self.d:,} {self.dtype}"
        return f"{rows}, {self.metric}, {self.m:,} queries, k={self.k:,}"

    def workload(self) -> Workload:
        split = data.synthetic(self.kind, self.n, self.d, self.m, self.dtype, self.seed)
        return Workload(*split, self.k, self.metric)


NARROW = Shape("uniform", 1_000_000, 3, 200_000)
WIDE = Shape("normal", 100_000, 128, 5_000, dtype="float32")
QUERY_TARGETS = {NARROW: 3.5, WIDE: 5}
SHAPES = [
    NARROW,
    WIDE,
    Shape("uniform", 1_000, 4, 20_000, k=1),
    Shape("normal", 1_000, 64, 10_000),
    Shape("uniform", 5_000_000, 2, 200_000, k=1, dtype="float32"),
    Shape("normal", 200_000, 1, 100_000),
    Shape("uniform", 200_000, 3, 20_000, k=100),
    Shape("normal", 100_000, 4, 2_000, k=1_000),
    Shape("uniform", 200_000, 8, 10_000),
    Shape("normal", 100_000, 16, 5_000),
    Shape("normal", 50_000, 64, 1_000, k=1_000, dtype="float32"),
    Shape("normal", 10_000, 1_536, 1_000, dtype="float32", metric="cosine"),
    Shape("uniform", 50_000, 128, 2_000, k=100, dtype="uint8"),
    Shape("uniform", 200_000, 3, 50_000, dtype="uint8"),
    Shape("uniform", 100_000, 5, 20_000, metric="manhattan"),
    Shape("normal", 50_000, 64, 1_000, dtype="float32", metric="manhattan"),
    Shape("normal", 100_000, 4, 20_000, metric="cosine"),
    Shape("uniform", 100_000, 3, 10_000, metric="p3"),
    Shape("normal", 20_000, 32, 1_000, metric="p3"),
    Shape("clusters", 200_000, 3, 50_000),
    Shape("clusters", 50_000, 64, 5_000, dtype="float32"),
    Shape("subspace", 50_000, 128, 2_000, dtype="float32"),
    Shape("heavy-tails", 100_000, 4, 20_000),
    Shape("heavy-tails", 50_000, 32, 2_000),
    Shape("scales", 100_000, 24, 10_000),
    Shape("grid", 100_000, 6, 20_000),
    Shape("duplicates", 100_000, 8, 10_000),
    Shape("sorted", 200_000, 3, 50_000, k=1),
    Shape("far", 100_000, 3, 10_000),
    Shape("far", 50_000, 32, 2_000, dtype="float32"),
]
REAL = {
    "letter": "euclidean",
    "shuttle": "euclidean",
    "cities": "euclidean",
    "building": "euclidean",
    "clinc150": "cosine",
}


@lru_cache(maxsize=1)
def _made(make: Callable[..., Workload], *arguments: object) -> Workload:
    """Keep the latest workload, so that its data, scan and heat serve every thread count."""
    return make(*arguments)


def _synthetic(shape: Shape, run: Run) -> Iterator[Result]:
    workload = _made(Shape.workload, shape)
    return workload.results(shape.label, run.threads, QUERY_TARGETS.get(shape, 2))


def _real_workload(name: str, scale: str, run: Run) -> Workload:
    split = data.real(name, run)
    return Workload(*(split if scale == "raw" else data.standardised(*split)), metric=REAL[name])


def _real(name: str, scale: str, run: Run) -> Iterator[Result]:
    workload = _made(_real_workload, name, scale, Run(1, run.data))
    return workload.results(f"{name} {scale}, {REAL[name]}, k=10", run.threads, 3, real=True)


def _fashion_workload(scale: str, metric: str) -> Workload:
    (rows, labels), (queries, _) = data.fashion_mnist("train"), data.fashion_mnist("t10k")
    split = (rows, queries) if scale == "raw" else data.standardised(rows, queries)
    return Workload(*split, 5, metric, labels)


def _fashion(scale: str, metric: str, run: Run) -> Iterator[Result]:
    """We classify, while the peers only search."""
    targets = (10, 5) if metric == "euclidean" else (25, 10)
    workload = _made(_fashion_workload, scale, metric)
    return workload.results(
        f"Fashion-MNIST {scale}, {metric}, k=5", run.threads, *targets, real=True
    )


def fresh_cases(seed: int, count: int) -> list[Case]:
    """Draw shapes and distributions that nothing was tuned on."""
    rng = np.random.default_rng(seed)

    def spread(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    cases = []
    for _ in range(count):
        d = spread(1, 1_536)
        n = spread(1_000, min(2e6, 1e7 / d))
        k = min(int(rng.choice([1, 10, 10, 100, 1_000])), n // 10)
        m = int(np.clip(min(2e6 / k, 2e5 / d), 1_000, 50_000))
        kind = str(rng.choice(list(data.DISTRIBUTIONS)))
        metric = str(rng.choice(["euclidean", *POWERS])) if d > 1 else "euclidean"
        # SciPy's scan has no cosine for the zero rows that small integers can make.
        integers = [] if metric == "cosine" else ["uint8"]
        dtype = str(rng.choice(["float64", "float32", *integers]))
        kind = "uniform" if (kind, metric) == ("grid", "cosine") else kind
        shape = Shape(kind, n, d, m, k, dtype, metric, int(rng.integers(2**32)))
        cases.append(Case(f"fresh/{shape.name}", partial(_synthetic, shape)))
    return cases


CASES.extend(Case(f"shapes/{shape.name}", partial(_synthetic, shape)) for shape in SHAPES)
for scale in ("raw", "standardised"):
    CASES.extend(Case(f"real/{name}-{scale}", partial(_real, name, scale)) for name in REAL)
    CASES.extend(
        Case(f"fashion/{scale}-{metric}", partial(_fashion, scale, metric))
        for metric in ("euclidean", "manhattan")
    )

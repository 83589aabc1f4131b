"""The data that cases run on: seeded distributions, and real sets."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Run, Unavailable

# Where Debian's dataset-fashion-mnist package puts the four original files.
FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

Split = tuple[np.ndarray, np.ndarray]  # rows and queries


def _clusters(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(size=(100, d))[rng.integers(100, size=n)] + rng.normal(0, 0.01, (n, d))


def _subspace(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    rank = min(6, (d + 1) // 2)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(0, 0.01, (n, d))


DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "clusters": _clusters,
    "subspace": _subspace,
    "heavy-tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-3, 3, d),
    "grid": lambda rng, n, d: rng.integers(10, size=(n, d)),
    "duplicates": lambda rng, n, d: rng.normal(size=(200, d))[rng.integers(200, size=n)],
    "sorted": lambda rng, n, d: rng.random((n, d)),
    "far": lambda rng, n, d: rng.normal(size=(n, d)),
}


def synthetic(kind: str, n: int, d: int, m: int, dtype: str = "float64", seed: int = 0) -> Split:
    """Draw ``n`` rows and ``m`` queries of ``d`` columns from one of ``DISTRIBUTIONS``."""
    points = DISTRIBUTIONS[kind](np.random.default_rng(seed), n + m, d)
    if kind == "sorted":
        points[:n] = points[np.argsort(points[:n, 0])]
    if kind == "far":
        points[n:] += 10
    if dtype == "uint8":
        low, high = np.percentile(points, [0.1, 99.9])
        points = np.clip((points - low) * (255 / (high - low)), 0, 255)
    points = points.astype(dtype, copy=False)
    return points[:n], points[n:]


def fashion_mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images and labels of ``"train"`` or ``"t10k"``."""
    if not FASHION_MNIST.is_dir():
        raise Unavailable("needs Fashion-MNIST: set FASHION_MNIST to the folder of its four files")

    def read(name: str, header: int) -> np.ndarray:
        packed = (FASHION_MNIST / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def real(name: str, run: Run) -> Split:
    """Return a real set, with a random fifth of it held out as queries."""
    points = run.load(name)["X"]
    if points.dtype == np.float16:
        points = points.astype(np.float32)
    held = np.random.default_rng(0).permutation(len(points))[: len(points) // 5]
    return np.delete(points, held, axis=0), points[held]


def customary_split(run: Run, name: str) -> list[np.ndarray]:
    """Return the rows, queries, labels and true answers of a real set."""
    arrays = run.load(name)
    return [part for key in "Xy" for part in np.split(arrays[key], [arrays["n_train"]])]


def standardised(rows: np.ndarray, queries: np.ndarray) -> Split:
    """Scale both to the rows' mean and variance, as a scikit-learn pipeline would."""
    scaler = StandardScaler().fit(rows)
    return scaler.transform(rows), scaler.transform(queries)


def falling_spectrum(n_rows: int, n_columns: int, power: float, n_queries: int = 4000) -> Split:
    """Return rows and queries whose i-th principal axis has a spread of i ** -power."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    mixing = (np.arange(1.0, n_columns + 1)[:, None] ** -power * turn).astype(np.float32)
    points = rng.standard_normal((n_rows + n_queries, n_columns), np.float32) @ mixing
    return points[:n_rows], points[n_rows:]

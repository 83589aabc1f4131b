"""`KNNImputer` against scikit-learn's."""

from collections.abc import Iterator

import numpy as np
import sklearn.impute

import vicinal
from benchmarks.harness import Result, Run, Sliced, case, compare


def race(label: str, rows: np.ndarray, rate: float, threads: int, at_least: float) -> Result:
    """Knock out a fraction of the values, and race to fill them in."""
    rng = np.random.default_rng(0)
    # The noise breaks ties, so that the two must agree.
    rows = np.where(rng.random(rows.shape) < rate, np.nan, rows + rng.random(rows.shape) / 100)
    ours, theirs = vicinal.KNNImputer(n_jobs=threads), sklearn.impute.KNNImputer().fit(rows)
    np.testing.assert_allclose(ours.fit(rows).transform(rows[:50]), theirs.transform(rows[:50]))
    peer = Sliced(lambda count: theirs.transform(rows[:count]), len(rows), first=256)
    label = f"KNNImputer, {label}, {rate:.0%} missing"
    return compare(
        label, lambda: ours.fit_transform(rows), {"scikit-learn": peer}, at_least=at_least
    )


@case
def letter(run: Run) -> Iterator[Result]:
    rows = run.load("letter")["X"]
    yield race("letter", rows, 0.05, run.threads, at_least=20)
    yield race("letter", rows, 0.3, run.threads, at_least=10)


@case
def wide(run: Run) -> Iterator[Result]:
    rows = np.random.default_rng(1).normal(size=(5_000, 500))
    yield race("5,000 x 500", rows, 0.05, run.threads, at_least=10)

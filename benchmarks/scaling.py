"""How searches speed up with threads: ``python -m benchmarks.scaling [PATTERN]``.

It needs no peers and no data, so it runs on any machine that has many cores to spare. Each job must
give the same answer on every number of threads.
"""

import re
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks import data, internals
from benchmarks.harness import duration, seconds
from vicinal import NearestNeighbors
from vicinal._search import thread_count

ROUNDS = 3
LONG_ENOUGH = 2.0  # seconds, after which a job gets no further round

# Takes a number of threads, does what is not timed, and returns the rest.
Job = Callable[[int], Callable[[], np.ndarray]]

narrow = cache(lambda: np.split(np.random.default_rng(0).random((2_000_000, 3)), 2))
noise = cache(partial(data.falling_spectrum, 200_000, 128, 0, 10_000))
falling = cache(partial(data.falling_spectrum, 500_000, 128, 0.7, 10_000))


def model_of(rows: np.ndarray, threads: int, **parameters: Any) -> NearestNeighbors:
    return NearestNeighbors(n_neighbors=10, n_jobs=threads, **parameters).fit(rows)


def queries(load: Callable, count: int | None = None, **parameters: Any) -> Job:
    """Queries of an index that is built."""
    built = cache(lambda: model_of(load()[0], -1, **parameters))

    def job(threads: int) -> Callable[[], np.ndarray]:
        search = partial(
            built().set_params(n_jobs=threads).kneighbors, load()[1][:count], None, False
        )
        search()
        return search

    return job


def whole(load: Callable, **parameters: Any) -> Job:
    """A fit, and then the queries."""
    return lambda threads: (
        lambda: model_of(load()[0], threads, **parameters).kneighbors(load()[1])[1]
    )


def graph(load: Callable, **parameters: Any) -> Job:
    """A fit, and then each row's own neighbours."""
    return lambda threads: lambda: model_of(load()[0], threads, **parameters).kneighbors()[1]


JOBS = {
    "1M x 3: 1M queries": queries(narrow),
    "1M x 3: fit + 1M queries": whole(narrow),
    "Noise, 200k x 128: 10k queries": queries(noise),
    "Noise: 2,000 Manhattan queries": queries(noise, 2000, p=1),
    "Noise: own neighbours": graph(noise),
    "Falling spectrum, 500k x 128: 10k queries": queries(falling),
    "Falling spectrum: fit + 10k queries": whole(falling),
    "Falling spectrum, recall 0.95: 10k queries": queries(falling, recall=0.95),
    "Falling spectrum, recall 0.95: fit + 10k queries": whole(falling, recall=0.95),
    "Falling spectrum, recall 0.95: own neighbours": graph(falling, recall=0.95),
}


def measure(job: Job, counts: list[int]) -> list[float]:
    """Return the least seconds on each number of threads."""
    expected, least = job(counts[-1])(), []
    for threads in counts:
        work, answers, times = job(threads), [], []
        while len(times) < ROUNDS and sum(times) < LONG_ENOUGH:
            times.append(seconds(lambda work=work, answers=answers: answers.append(work())))
        np.testing.assert_array_equal(answers[-1], expected)
        least.append(min(times))
    return least


def main(pattern: str = "") -> None:
    internals.use_kernels(True)
    counts = [2**power for power in range(thread_count(-1).bit_length())]
    print("| Job | 1 thread |", *(f"{threads} |" for threads in counts[1:]))
    print("|---|" + "--:|" * len(counts))
    for name, job in JOBS.items():
        if re.search(pattern, name):
            alone, *others = measure(job, counts)
            print(f"| {name} | {duration(alone)} |", *(f"{alone / t:.1f}x |" for t in others))


if __name__ == "__main__":
    main(*sys.argv[1:])

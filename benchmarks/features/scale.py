"""Past one machine's memory: a memory-mapped fit, and Dask workers against threads."""

import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import vicinal
import vicinal.dask
from benchmarks.harness import Result, Run, Unavailable, case, describe, race, seconds

COLUMNS, K = 128, 10
ROUNDS = 3
PARTITION_ROWS = 500_000
MAPPED_ROWS, MAPPED_QUERIES = 8_000_000, 500
SHARDED_ROWS, SHARDED_QUERIES = 4_000_000, 10_000
FIRST_QUERIES = 100  # enough to have every index built


def normal_rows(n: int, seed: int) -> da.Array:
    return da.random.default_rng(seed).standard_normal(
        (n, COLUMNS), chunks=(PARTITION_ROWS, COLUMNS), dtype=np.float32
    )


def own_bytes() -> int:
    """Return this process's resident memory, less the pages that files back."""
    if not psutil.LINUX:
        raise Unavailable("needs Linux, to tell a process's own memory from the file cache")
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


@contextmanager
def sampled_memory() -> Iterator[list[int]]:
    """Collect `own_bytes` every 5 ms."""
    samples, done = [own_bytes()], threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(own_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def check_against_scan(rows: np.ndarray, query: np.ndarray, found: np.ndarray) -> None:
    blocks = np.array_split(rows, len(rows) // 1000)
    squares = np.concatenate([((block - query.astype(float)) ** 2).sum(1) for block in blocks])
    assert_array_equal(found, np.argsort(squares, kind="stable")[:K])


def best_of(contenders: dict) -> dict[str, float]:
    """Time interleaved rounds. The harness's own race gives work this long a single one."""
    times = [[seconds(work) for work in contenders.values()] for _ in range(ROUNDS)]
    return dict(zip(contenders, np.min(times, axis=0), strict=True))


def measure_map(folder: Path, threads: int) -> list[Result]:
    rows, queries = (np.load(folder / name, mmap_mode="r") for name in ("rows.npy", "queries.npy"))
    with sampled_memory() as samples:
        mapped = vicinal.NearestNeighbors(n_neighbors=K, n_jobs=threads).fit(rows)
        found = mapped.kneighbors(queries)
    loaded = vicinal.NearestNeighbors(n_neighbors=K, n_jobs=threads).fit(np.array(rows))
    assert_array_equal(found, loaded.kneighbors(queries))
    check_against_scan(rows, queries[0], found[1][0])
    models = {"mapped": mapped, "in memory": loaded}
    times = best_of({name: partial(model.kneighbors, queries) for name, model in models.items()})
    peak = f"{max(samples) / 1e9:.2f} GB for {rows.nbytes / 1e9:.2f} GB"
    slowdown = times["mapped"] / times["in memory"]
    return [
        Result("peak own memory / the mapped data", max(samples) / rows.nbytes, peak, at_most=0.4),
        Result("query time, mapped / in memory", slowdown, describe(times), at_most=1.3),
    ]


@case(once=True, slow=True)
def memory_map(run: Run) -> Iterator[Result]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "rows.npy", normal_rows(MAPPED_ROWS, 0).compute())
        np.save(folder / "queries.npy", normal_rows(MAPPED_QUERIES, 1).compute())
        # In a fresh process, whose memory holds nothing from other cases.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield from pool.submit(measure_map, folder, run.threads).result()


@contextmanager
def loopback_cluster(n_workers: int) -> Iterator[Client]:
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", **addresses
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def worker_bytes(client: Client) -> np.ndarray:
    return np.array(list(client.run(own_bytes).values()))


def bytes_moved(client: Client) -> int:
    totals = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    return sum(totals.values())


@case(once=True)
def dask_partitions(run: Run) -> Iterator[Result]:
    """What Dask spends on its graph is serial, so it must not grow faster than the partitions."""

    def job(n_partitions: int) -> None:
        rows = da.random.default_rng(0).random((20 * n_partitions, 3), chunks=(20, 3))
        model = vicinal.dask.KNeighborsClassifier().fit(rows, rows[:, 0] > 0.5)
        model.predict(np.zeros((1, 3))).compute()

    with dask.config.set({"scheduler": "synchronous", "vicinal.broadcast-limit": 0}):
        times = race({"100": partial(job, 100), "1,000": partial(job, 1000)})
    growth = times["1,000"] / times["100"]
    yield Result("fit and predict, 1,000 partitions over 100", growth, describe(times), at_most=15)


@case(once=True, slow=True)
def dask_workers(run: Run) -> Iterator[Result]:
    rows, queries = normal_rows(SHARDED_ROWS, 0), normal_rows(SHARDED_QUERIES, 1).compute()
    in_memory = rows.compute()
    threaded = vicinal.NearestNeighbors(n_neighbors=K, n_jobs=2).fit(in_memory)
    check_against_scan(in_memory, queries[0], threaded.kneighbors(queries[:FIRST_QUERIES])[1][0])
    del in_memory

    def search(model: vicinal.dask.NearestNeighbors, client: Client, count: int) -> None:
        answers.append(dask.compute(*model.kneighbors(queries[:count]), scheduler=client))

    answers: list[tuple[np.ndarray, np.ndarray]] = []
    contenders = {"two threads": lambda: answers.append(threaded.kneighbors(queries))}
    with ExitStack() as stack:
        for name, n_workers in {"one worker": 1, "two workers": 2}.items():
            client = stack.enter_context(loopback_cluster(n_workers))
            model = vicinal.dask.NearestNeighbors(n_neighbors=K)
            setup = {"fit": seconds(partial(model.fit, rows))}
            setup["first search"] = seconds(partial(search, model, client, FIRST_QUERIES))
            held = worker_bytes(client).max()
            detail = f"{held / 1e9:.2f} GB; {describe(setup)}"
            share = rows.nbytes / n_workers
            yield Result(f"largest worker's memory / its even share, {name}", held / share, detail)
            contenders[name] = partial(search, model, client, SHARDED_QUERIES)
        before = bytes_moved(client)
        times = best_of(contenders)
        traffic = (bytes_moved(client) - before) / ROUNDS

    for answer in answers[-2:]:
        assert_array_equal(answer, answers[-3])

    one, two, threads = times["one worker"], times["two workers"], times["two threads"]
    yield Result("speed, two workers / one", one / two, describe(times), at_least=1.6)
    yield Result("speed, two workers / two threads", threads / two, at_least=0.7)
    yield Result("sent between two workers for one search", traffic / 1e6, unit="MB")

"""On worker processes, shards stay put, and answers survive the loss of a worker."""

import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster, futures_of, secede, wait
from distributed.core import Status
from numpy.testing import assert_array_equal

import vicinal
from vicinal.dask import KNeighborsClassifier, NearestNeighbors

rng = np.random.default_rng(0)
X = rng.integers(0, 5, (2000, 3)).astype(float)
Y = rng.integers(0, 4, 2000)
QUERIES = rng.integers(0, 10, (120, 3)) / 2
CHUNKS = ((700, 0, 3, 500, 400, 397), 3)


@pytest.fixture(scope="module")
def client():
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def sharded():
    with dask.config.set({"vicinal.broadcast-limit": 0}):
        yield


def holders(client, model):
    futures = futures_of([shard.indexed for shard in model._shards])
    return {key: set(workers) for key, workers in client.who_has(futures).items()}


def transfers(client, key):
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    return sum(key in entry["keys"] for log in logs.values() for entry in log)


@pytest.mark.usefixtures("sharded")
def test_shards_answer_bit_for_bit_and_never_move(client):
    single = vicinal.KNeighborsClassifier(7, weights="distance").fit(X, Y)
    model = KNeighborsClassifier(7, weights="distance").fit(da.from_array(X, CHUNKS), Y)
    before = holders(client, model)
    queries = da.from_array(QUERIES, (10, 3))
    found, shares = dask.compute(model.kneighbors(queries), model.predict_proba(queries))
    assert_array_equal(found, single.kneighbors(QUERIES))
    assert_array_equal(shares, single.predict_proba(QUERIES))
    assert holders(client, model) == before
    assert {transfers(client, key) for key in before} == {0}


def test_a_small_model_is_sent_to_a_worker_at_most_once(client):
    model = KNeighborsClassifier().fit(da.from_array(X, CHUNKS), Y)
    (key,) = holders(client, model)
    predicted = model.predict(da.from_array(QUERIES, (4, 3))).compute()
    assert_array_equal(predicted, vicinal.KNeighborsClassifier().fit(X, Y).predict(QUERIES))
    assert transfers(client, key) <= 1


@pytest.mark.usefixtures("sharded")
def test_a_workers_error_reaches_the_caller_of_fit(client):
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors().fit(da.from_array(np.where(X == 4, np.nan, X), CHUNKS))


@pytest.mark.usefixtures("sharded")
def test_a_search_does_not_wait_for_a_paused_worker(client):
    async def set_status(dask_worker, status):
        dask_worker.memory_manager.memory_pause_fraction = False  # or it would resume itself
        dask_worker.status = status

    model = NearestNeighbors().fit(da.from_array(X, CHUNKS))
    (address,) = next(iter(holders(client, model).values()))
    client.run(set_status, status=Status.paused, workers=[address])
    while client.cluster.scheduler.workers[address].status != Status.paused:
        time.sleep(0.01)
    try:
        rows = model.kneighbors(QUERIES, return_distance=False).persist()
        wait(rows, timeout=120)
    finally:
        client.run(set_status, status=Status.running, workers=[address])
    assert_array_equal(rows.compute(), vicinal.NearestNeighbors().fit(X).kneighbors(QUERIES)[1])


@pytest.mark.usefixtures("sharded")
@pytest.mark.parametrize("how", ["killed", "retired"])
def test_the_answer_survives_a_worker_stopped_in_mid_query(client, how):
    def held_back(block, block_id):
        if block_id[0] >= 2:
            secede()
            Event(how).wait()
        return block

    client.wait_for_workers(2)
    model = KNeighborsClassifier(7).fit(da.from_array(X, CHUNKS), Y)
    queries = da.from_array(QUERIES, (30, 3)).map_blocks(held_back, meta=QUERIES[:0])
    shares = model.predict_proba(queries).persist()
    wait(futures_of(shares), return_when="FIRST_COMPLETED")

    (address,) = next(iter(holders(client, model).values()))
    if how == "killed":
        (nanny,) = (n for n in client.cluster.workers.values() if n.worker_address == address)
        client.sync(nanny.process.process.kill)
    else:
        client.retire_workers([address], close_workers=False)
    assert not all(future.done() for future in futures_of(shares))
    Event(how).set()

    single = vicinal.KNeighborsClassifier(7).fit(X, Y)
    assert_array_equal(shares.compute(), single.predict_proba(QUERIES))

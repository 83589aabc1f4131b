"""``recall=`` beside faiss, ScaNN, LoRANN and pynndescent, on one thread.

A peer's time at a given recall is interpolated between the two settings on either side of it, for
the depth of reranking that suits that recall best.
"""

import json
import statistics
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

import numpy as np

import vicinal
from benchmarks import approximate_peers as peers
from benchmarks import large
from benchmarks.approximate_peers import GRAPH_K, N_CHECKED, K, Prepared, Setting
from benchmarks.harness import CASES, Case, Result, Run, Sliced, Unavailable, describe, seconds

RECALLS = (0.9, 0.95, 0.99)
COMPARED = (0.95, 0.99)
SWEEP_QUERIES, SWEEP_SECONDS = 400, 0.08  # at most, for each setting of a peer
BATCH_SECONDS = 2.5  # A peer that would take longer for the batch is timed on a part of it.
LOWEST_RECALL = 0.8  # that is timed
CONTENDER = 1.4  # A peer within this factor of the fastest is timed again, on the whole batch.


class Point(NamedTuple):
    setting: Setting
    recall: float
    seconds: float  # for one query of a batch


def case(measure: Callable[[Run], Iterable[Result]]) -> None:
    name = f"features/approximate/{measure.__name__.replace('_', '-')}"
    CASES.append(Case(name, measure, slow=True, threads=1))


def fitted(rows: np.ndarray, recall: float | None) -> vicinal.NearestNeighbors:
    """Return a model that has built its index."""
    model = vicinal.NearestNeighbors(n_neighbors=K, recall=recall, n_jobs=1).fit(rows)
    model.kneighbors(rows[:64])
    return model


@cache
def warm_up(name: str) -> None:
    """Have the kernels compiled, as the peers' code is."""
    rows, queries = large.load(name)
    fitted(rows[:60_000], 0.95).kneighbors(queries[:1000])


def recall_on(name: str, found: np.ndarray) -> float:
    return peers.recall_of(*large.load(name), found[:N_CHECKED], peers.truth(name))


def prepared(name: str, kind: str) -> Prepared:
    if kind in ("scann", "lorann") and not find_spec(kind):
        raise Unavailable(f"needs the package {kind}")
    return peers.prepare(name, kind)


def sweep(built: Prepared, queries: np.ndarray) -> list[list[Point]]:
    """Time each of a peer's settings on a few queries."""

    def timed(setting: Setting, recall: float) -> Point:
        probe = seconds(partial(built.peer.search, queries[-10:], setting)) / 10
        count = int(np.clip(SWEEP_SECONDS / probe, 30, SWEEP_QUERIES))
        return Point(
            setting, recall, seconds(partial(built.peer.search, queries[:count], setting)) / count
        )

    built.peer.search(queries[:50], built.ladders[0][-1][0])  # Touch its memory.
    ladders = [[step for step in each if step[1] >= LOWEST_RECALL] for each in built.ladders]
    return [[timed(*step) for step in ladder] for ladder in ladders if ladder]


def best_at(ladders: list[list[Point]], recall: float, asked: float) -> tuple[float, Point] | None:
    """Return a peer's least time for a recall, and the setting just above it.

    A peer that cannot reach that recall is given its highest, if that is at least what was asked.
    """
    recall = min(recall, max(point.recall for ladder in ladders for point in ladder))
    options = []
    for ladder in ladders if recall >= asked - 0.005 else []:
        place = next((i for i, point in enumerate(ladder) if point.recall >= recall), None)
        if place is not None:
            pair = ladder[max(place - 1, 0) : place + 1]
            logs = np.interp(recall, [p.recall for p in pair], np.log([p.seconds for p in pair]))
            options.append((float(np.exp(logs)), ladder[place]))
    return min(options, default=None)


@case
def held_out_recall(run: Run) -> Iterator[Result]:
    for name in large.NAMES:
        rows, queries = large.load(name)
        for asked in RECALLS:
            model, recalls = fitted(rows, asked), {}
            for k in (1, 10, 30, 100):
                distances, found = model.kneighbors(queries[:N_CHECKED], k)
                np.testing.assert_allclose(
                    distances, peers.true_distances(rows, queries[:N_CHECKED], found), rtol=1e-9
                )
                recalls[k] = recall_on(name, found)
            detail = ", ".join(f"k={k}: {recall:.4f}" for k, recall in recalls.items())
            label = f"{name}, lowest recall when {asked} is asked"
            yield Result(label, 100 * min(recalls.values()), detail, "%", 100 * asked - 0.5)


def unlike(queries: np.ndarray) -> dict[str, np.ndarray]:
    """Return some queries, changed in each of several ways."""
    rng, d, others = np.random.default_rng(1), queries.shape[1], queries[::-1]
    noise = rng.normal(size=queries.shape) * (queries - queries.mean(axis=0)).std()
    first_half = np.arange(d) < d // 2
    return {
        "half masked": queries * first_half,
        "half dropped": queries * (rng.random(queries.shape) < 0.5),
        "noise": queries.mean(axis=0) + noise,
        "noisy": queries + 0.7 * noise,
        "shifted": queries + noise.std(),
        "tripled": queries * 3,
        "halved": queries / 2,
        "averaged": (queries + others) / 2,
        "spliced": np.where(first_half, queries, others),
        "shuffled": queries[:, rng.permutation(d)],
        "reversed": queries[:, ::-1],
    }


@case
def unlike_queries(run: Run) -> Iterator[Result]:
    for name in large.NAMES:
        rows, queries = large.load(name)
        kinds, exact = unlike(queries[-1000:]), fitted(rows, None)
        true = {kind: exact.kneighbors(some)[0] for kind, some in kinds.items()}
        for asked in RECALLS:
            search, recalls = fitted(rows, asked).kneighbors, {}
            for kind, k in product(kinds, (1, 2, 5, K)):
                is_found = search(kinds[kind], k)[0] <= true[kind][:, k - 1, None]
                recalls[f"{kind}, k={k}"] = is_found.mean()
            lowest = sorted(recalls, key=recalls.__getitem__)[:3]
            detail = "; ".join(f"{which}: {recalls[which]:.4f}" for which in lowest)
            label = f"{name}, lowest recall of {len(kinds)} odd kinds of query for {asked}"
            yield Result(label, 100 * recalls[lowest[0]], detail, "%", 100 * asked - 0.5)


@case
def batches(run: Run) -> Iterator[Result]:
    ratios: dict[float, list[float]] = {asked: [] for asked in COMPARED}
    for name in large.NAMES:
        for asked, result in batches_of(name):
            ratios[asked].append(result.value)
            yield result
    for asked, values in ratios.items():
        mean = statistics.geometric_mean(values)
        yield Result(f"geometric mean of the sets, recall {asked}", mean, at_least=3)


def batches_of(name: str) -> Iterator[tuple[float, Result]]:
    """Compare at each recall, and save the curves for `benchmarks.recall_chart`."""
    warm_up(name)
    rows, queries = large.load(name)
    ours = {}
    for asked in RECALLS:
        model = fitted(rows, asked)
        taken = seconds(partial(model.kneighbors, queries))
        if taken < BATCH_SECONDS:
            taken = min(taken, seconds(partial(model.kneighbors, queries)))
        ours[asked] = recall_on(name, model.kneighbors(queries[:N_CHECKED])[1]), taken
    model = fitted(rows, None)
    model.kneighbors(queries[:500])  # The first batch may compile, or finish building the index.
    exact = Sliced(lambda count: model.kneighbors(queries[:count]), len(queries), 500)
    curves = {
        "vicinal": [(recall, len(queries) / taken) for recall, taken in ours.values()],
        "vicinal, exact": [(1.0, len(queries) / exact.estimate())],
    }

    indexes = [prepared(name, kind) for kind in peers.PEERS]
    swept = [sweep(built, queries) for built in indexes]
    for built, ladders in zip(indexes, swept, strict=True):
        curves[built.peer.label] = [(p.recall, 1 / p.seconds) for each in ladders for p in each]
    for asked in COMPARED:
        recall, taken = ours[asked]
        best = [best_at(ladders, recall, asked) for ladders in swept]
        cutoff, times = CONTENDER * min(each[0] for each in best if each), {}
        for built, each in zip(indexes, best, strict=True):
            if each and each[0] <= cutoff:
                interpolated, point = each
                part = queries[: max(1000, int(BATCH_SECONDS / point.seconds))]
                whole = seconds(partial(built.peer.search, part, point.setting))
                whole *= len(queries) / len(part)
                times[built.peer.label] = whole * interpolated / point.seconds
                curves[built.peer.label].append((point.recall, len(queries) / whole))
        rival = min(times, key=times.__getitem__)
        detail = f"{describe({'vicinal': taken, rival: times[rival]})}, at {recall:.4f}"
        label = f"{name}, {len(queries):,} queries at recall {asked}"
        yield asked, Result(label, times[rival] / taken, detail, at_least=2, seconds=taken)
    (large.folder() / "indexes" / f"{name}-curves.json").write_text(json.dumps(curves))


@case
def one_query(run: Run) -> Iterator[Result]:
    warm_up("sift")
    rows, queries = large.load("sift")
    built, singles = prepared("sift", "hnsw"), queries[:SWEEP_QUERIES, None]

    def each(search: Callable[[np.ndarray], object]) -> float:
        search(singles[0])
        return seconds(lambda: [search(query) for query in singles]) / len(singles)

    ladder = [
        Point(setting, recall, each(partial(built.peer.search, setting=setting)))
        for setting, recall in built.ladders[0]
    ]
    for asked in COMPARED:
        model = fitted(rows, asked)
        recall = recall_on("sift", model.kneighbors(queries[:N_CHECKED])[1])
        taken, (theirs, _) = each(model.kneighbors), best_at([ladder], recall, asked)
        detail = f"{describe({'vicinal': taken, 'faiss HNSW': theirs})}, at {recall:.4f}"
        label = f"sift, one query at recall {asked}"
        yield Result(label, theirs / taken, detail, at_least=1, seconds=taken)


@case
def building(run: Run) -> Iterator[Result]:
    for name in large.NAMES:
        warm_up(name)
        rows = large.load(name)[0]
        times = {
            "vicinal": seconds(partial(fitted, rows, 0.99)),
            "faiss IVF": seconds(partial(peers.FaissIVF().build, rows)),
        }
        share = times["vicinal"] / times["faiss IVF"]
        yield Result(f"{name}, build time / faiss IVF's", share, describe(times), at_most=0.5)

        tracemalloc.start()
        model = fitted(rows, 0.99)
        held, peak = (size / rows.nbytes - 1 for size in tracemalloc.get_traced_memory())
        tracemalloc.stop()
        del model
        detail = f"{peak:.2f} at the peak of the build"
        yield Result(f"{name}, memory on top of the rows / the rows", held, detail, at_most=0.6)


@case
def graph(run: Run) -> Iterator[Result]:
    if not find_spec("pynndescent"):
        raise Unavailable("needs the package pynndescent")
    warm_up("sift")
    rows, graphs = large.load("sift")[0], []
    build = partial(vicinal.kneighbors_graph, rows, GRAPH_K, recall=0.95, n_jobs=1)
    times = {"vicinal": seconds(lambda: graphs.append(build()))}
    found = graphs[0].indices.reshape(-1, GRAPH_K)
    recall = peers.graph_recall("sift", np.column_stack([np.arange(len(rows)), found]))
    assert recall >= 0.945, recall

    built, sample = prepared("sift", "ivf"), rows[:N_CHECKED]
    ladders = []
    for settings in built.ladders:
        ladders.append([])
        for setting, _ in settings:
            search = partial(built.peer.search, setting=setting, k=GRAPH_K + 1)
            reached = peers.graph_recall("sift", search(sample))
            ladders[-1].append(Point(setting, reached, seconds(partial(search, sample))))
            if reached >= recall:
                break
    interpolated, point = best_at(ladders, recall, 0.95)
    every = Sliced(
        lambda n: built.peer.search(rows[:n], point.setting, GRAPH_K + 1), len(rows), 5000
    )
    times["faiss IVF"] = built.build_seconds + every.estimate() * interpolated / point.seconds
    taken, reached = np.transpose(peers.nn_descent("sift"))
    times["pynndescent"] = float(np.exp(np.interp(recall, reached, np.log(taken))))
    ratio = min(times["faiss IVF"], times["pynndescent"]) / times["vicinal"]
    label = "sift, 15-neighbour graph at 0.95, with the build"
    yield Result(label, ratio, f"{describe(times)}, at {recall:.3f}", at_least=3)
    detail = f"{describe({'pynndescent': taken[0]})}, at {reached[0]:.3f}"
    yield Result("the same, against pynndescent's defaults", taken[0] / times["vicinal"], detail)


@case
def growth(run: Run) -> Iterator[Result]:
    warm_up("sift")
    rows, queries = large.load("sift")
    sizes = np.geomspace(len(rows) / 10, len(rows), 3).astype(int)
    models = (fitted(rows[:size], 0.95) for size in sizes)
    times = [min(seconds(partial(model.kneighbors, queries)) for _ in range(2)) for model in models]
    power = np.polyfit(np.log(sizes), np.log(times), 1)[0]
    detail = describe({f"{size:,} rows": taken for size, taken in zip(sizes, times, strict=True)})
    yield Result("sift, power of the rows in the query time", power, detail, "", at_most=0.6)

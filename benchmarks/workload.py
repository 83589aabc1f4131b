"""One search job: check our answers against a plain scan, then race the peers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

import vicinal
from benchmarks import harness
from benchmarks.harness import Pool, Result, describe, race
from benchmarks.peers import POWERS, Peer, shortlist, timed_fit

CHECKED = 8  # queries compared with the plain scan, spread over the batch
OUT = 3  # a peer this many times behind on both measures is not run at the next thread count
NARROW_COLUMNS = 16


@dataclass(frozen=True)
class Race:
    """Our seconds beside those of the fastest peer."""

    ours: float
    theirs: float
    rival: str
    note: str

    def result(self, label: str, at_least: float | None, pool: str | None = None) -> Result:
        """Return the ratio as a result."""
        if not harness.TIMING.peers:
            return harness.alone(label, self.ours)
        detail = describe({"vicinal": self.ours, self.rival: self.theirs}) + self.note
        ratio = self.theirs / self.ours
        return Result(label, ratio, detail, at_least=at_least, pool=pool, seconds=self.ours)


@dataclass
class Workload:
    """Rows, queries and what to ask of them. With ``labels``, our side predicts too."""

    rows: np.ndarray
    queries: np.ndarray
    k: int = 10
    metric: str = "euclidean"
    labels: np.ndarray | None = None
    peers: list[Peer] = field(default_factory=list)  # left empty, the heat chooses
    # The best that any peer has done so far. More threads must not count against it.
    _fastest: dict[str, tuple[float, str, str]] = field(default_factory=dict, init=False)

    @property
    def settings(self) -> dict:
        """The metric, as both SciPy and the estimators spell it."""
        if self.metric == "cosine":
            return {"metric": "cosine"}
        return {"metric": "minkowski", "p": POWERS[self.metric]}

    def fit(self, threads: int, algorithm: str = "auto"):
        """Return our fitted model."""
        kind = vicinal.NearestNeighbors if self.labels is None else vicinal.KNeighborsClassifier
        model = kind(n_neighbors=self.k, algorithm=algorithm, n_jobs=threads, **self.settings)
        return model.fit(self.rows, self.labels)

    def ask(self, model) -> object:
        """Put all the queries to our model."""
        return (model.kneighbors if self.labels is None else model.predict)(self.queries)

    @cached_property
    def _scan(self) -> tuple[np.ndarray, np.ndarray]:
        checked = np.unique(np.linspace(0, len(self.queries) - 1, CHECKED).astype(int))
        blocks = np.array_split(self.rows, 1 + self.rows.size // 50_000)
        asked = self.queries[checked]
        return checked, np.hstack([cdist(asked, block, **self.settings) for block in blocks])

    def check(self, model) -> None:
        """Raise unless the model finds the k smallest distances, and rows that lie at them."""
        checked, truth = self._scan
        distances, rows = (found[checked] for found in model.kneighbors(self.queries))
        smallest = np.sort(np.partition(truth, self.k - 1)[:, : self.k])
        for expected in (smallest, np.take_along_axis(truth, rows, axis=1)):
            np.testing.assert_allclose(distances, expected, rtol=1e-9, atol=1e-12)
        assert np.diff(np.sort(rows)).all(), "a row was returned twice"

    def race(self, threads: int, algorithm: str = "auto") -> tuple[Race, Race]:
        """Return the timings of the queries alone, and of fit + query on a fresh model."""
        model = self.fit(threads, algorithm)
        self.check(model)
        ours = {
            "query": lambda: self.ask(model),
            "total": lambda: self.ask(self.fit(threads, algorithm)),
        }
        if not harness.TIMING.peers:
            query, total = (Race(taken, np.inf, "", "") for taken in race(ours).values())
            return query, total
        if not self.peers:
            self.peers = shortlist(self.rows, self.queries, self.k, self.metric, threads)

        fits, sliced = {}, {}
        for peer in self.peers:
            fits[peer.name], query = timed_fit(peer, self.rows, self.k, self.metric, threads)
            sliced[peer.name] = peer.sliced(query, self.queries, self.metric)
        times = race(ours | sliced, rivals=sliced)
        query_times = {name: times[name] for name in sliced}
        total_times = {name: times[name] + fits[name] for name in sliced}
        self.peers = [
            peer
            for peer in self.peers
            if any(t[peer.name] <= OUT * min(t.values()) for t in (query_times, total_times))
        ]

        def timing(work: str, theirs: dict[str, float]) -> Race:
            rival = min(theirs, key=theirs.__getitem__)
            best = theirs[rival], rival, sliced[rival].note
            self._fastest[work] = min(best, self._fastest.get(work, best))
            return Race(times[work], *self._fastest[work])

        return timing("query", query_times), timing("total", total_times)

    def results(
        self,
        label: str,
        threads: int,
        query_target: float = 2,
        total_target: float = 2,
        real: bool = False,
    ) -> Iterator[Result]:
        """Yield both ratios."""
        query, total = self.race(threads)
        by_width = Pool.NARROW if self.rows.shape[1] <= NARROW_COLUMNS else Pool.WIDE
        yield query.result(f"{label}: query", query_target, Pool.REAL if real else by_width)
        yield total.result(f"{label}: fit + query", total_target, Pool.TOTAL)

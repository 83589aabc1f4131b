"""Declare cases, and time them fairly.

A case is a function that checks our answers and then yields results. It is named after its module
and itself, and called once for each thread count, with BLAS and OpenMP held to that count::

    @case
    def outliers(run: Run) -> Iterator[Result]:
        rows = run.load("shuttle")["X"]
        ours = vicinal.LocalOutlierFactor(n_jobs=run.threads)
        theirs = sklearn.neighbors.LocalOutlierFactor(n_jobs=run.threads)
        yield compare(
            "LocalOutlierFactor on shuttle",
            lambda: ours.fit(rows),
            {"scikit-learn": lambda: theirs.fit(rows)},
            at_least=2,
        )

Wrap a slow peer in ``Sliced``. For a figure that is not a ratio of times, build the ``Result``.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Timing:
    """How much time to spend on steady figures."""

    rounds: int = 5  # at most, for each contender
    round_seconds: float = 0.4  # a contender that has had this long gets no further round
    slice_seconds: float = 0.08  # a slice is long enough to trust at this
    whole_seconds: float = 1.0  # work that should take less than this is not sliced
    hopeless: float = 2.0  # a peer this many times behind the fastest peer is not timed again
    script_rounds: int = 3
    peers: bool = True


TIMING = Timing()
QUICK = Timing(
    rounds=3,
    round_seconds=0.12,
    slice_seconds=0.04,
    whole_seconds=0.5,
    hopeless=1.4,
    script_rounds=1,
)


class Pool(StrEnum):
    """The kinds of result that are summarised together."""

    NARROW = "Queries, up to 16 columns"
    WIDE = "Queries, wider rows"
    REAL = "Queries, real data"
    TOTAL = "Fit + query"
    AWKWARD = "Fit + query, awkward data"
    EMPTY = "Whole script, first run"
    FULL = "Whole script, later runs"

    @property
    def peer(self) -> str:
        """What these results are measured against."""
        whole_job = self in (Pool.AWKWARD, Pool.EMPTY, Pool.FULL)
        return "scikit-learn" if whole_job else "the fastest peer"


class Unavailable(Exception):
    """A case needs data that is not on this machine, and is skipped."""


@dataclass(frozen=True)
class Run:
    """What the command line chose for one call of a case."""

    threads: int
    data: Path | None = None
    avx2: bool = False

    def path(self, name: str) -> Path:
        """Return the path of a file in the data folder."""
        if self.data is None or not (self.data / name).exists():
            raise Unavailable(f"needs {name} in the folder given by --data")
        return self.data / name

    def load(self, name: str) -> dict[str, Any]:
        """Return the arrays of an ``.npz`` file in the data folder."""
        with np.load(self.path(f"{name}.npz")) as arrays:
            return dict(arrays)


@dataclass(frozen=True)
class Result:
    """One measured figure, beside its target if it has one."""

    label: str
    value: float
    detail: str = ""
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    pool: str | None = None  # results that name one pool are summarised together
    seconds: float | None = None  # vicinal's time, to compare with another checkout's

    @property
    def missed(self) -> bool:
        """Whether the figure falls outside its target."""
        low = self.at_least is not None and self.value < self.at_least
        return low or (self.at_most is not None and self.value > self.at_most)


@dataclass(frozen=True)
class Case:
    """A named measurement. With ``once``, it runs at the highest thread count alone."""

    name: str
    measure: Callable[[Run], Iterable[Result]]
    once: bool = False
    slow: bool = False  # left out unless --slow is given
    threads: int | None = None  # the only thread count that it runs at, if it has one


CASES: list[Case] = []


def case(measure: Any = None, *, once: bool = False, slow: bool = False) -> Any:
    """Register a function as a case: ``@case``, ``@case(once=True)`` or ``@case(slow=True)``."""
    if measure is None:
        return lambda measure: case(measure, once=once, slow=slow)
    topic = measure.__module__.removeprefix("benchmarks.").replace(".", "/")
    CASES.append(Case(f"{topic}/{measure.__name__.replace('_', '-')}", measure, once, slow))
    return measure


def seconds(work: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def settle() -> None:
    """Wait for the last contender's idle threads to stop spinning, so as not to slow the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


class Sliced:
    """Work on ``total`` independent items, of which ``work(count)`` does the first ``count``.

    The slice grows fourfold until it is slow enough to trust, and its time has at least doubled.
    The rest is charged at the slope between the last two slices, so that a fixed cost is paid once.
    That can overcharge a peer whose caches warm as it goes, so quick work is run whole.
    """

    def __init__(self, work: Callable[[int], object], total: int, first: int = 8) -> None:
        self.work, self.total = work, total
        self.count = min(first, total)
        self._smaller = (0, math.inf)  # the slice before this one: its count and seconds
        self._fastest = math.inf

    def estimate(self, enough: float | None = None) -> float:
        """Time one more slice, and return the seconds that all the items would take."""
        while True:
            self._fastest = spent = min(self._fastest, seconds(lambda: self.work(self.count)))
            if self.count == self.total:
                return spent
            count, before = self._smaller
            if spent >= max(enough or TIMING.slice_seconds, 2 * before):
                whole = spent + (spent - before) / (self.count - count) * (self.total - self.count)
                if enough or whole > TIMING.whole_seconds:
                    return whole
                self.count, self._fastest = self.total, math.inf
                continue
            self._smaller, self._fastest = (self.count, spent), math.inf
            self.count = self.total if 6 * self.count > self.total else 4 * self.count

    @property
    def note(self) -> str:
        """What to print beside a time that came from a slice."""
        return f" (from {self.count:,} of {self.total:,})" if self.count < self.total else ""


Work = Callable[[], object] | Sliced


def race(contenders: Mapping[str, Work], rivals: Iterable[str] = ()) -> dict[str, float]:
    """Return each contender's best seconds, from interleaved rounds.

    Those named in ``rivals`` drop out once they are hopelessly behind the fastest of them.
    """
    best = dict.fromkeys(contenders, math.inf)
    spent = dict.fromkeys(contenders, 0.0)
    rivals = set(rivals)
    for _ in range(TIMING.rounds):
        cutoff = TIMING.hopeless * min((best[name] for name in rivals), default=math.inf)
        for name, work in contenders.items():
            if spent[name] > TIMING.round_seconds or (name in rivals and best[name] > cutoff):
                continue
            settle()
            start = time.perf_counter()
            taken = work.estimate() if isinstance(work, Sliced) else seconds(work)
            best[name] = min(best[name], taken)
            spent[name] += time.perf_counter() - start
    return best


def compare(
    label: str,
    ours: Callable[[], object],
    peers: Mapping[str, Work],
    *,
    at_least: float | None = None,
    pool: Pool | None = None,
) -> Result:
    """Return how many times faster ``ours`` is than the fastest peer, after a warm-up call."""
    ours()
    if not TIMING.peers:
        return alone(label, race({"vicinal": ours})["vicinal"])
    times = race({"vicinal": ours, **peers}, rivals=peers)
    rival = min(peers, key=times.__getitem__)
    work = peers[rival]
    detail = describe({name: times[name] for name in ("vicinal", rival)})
    note = work.note if isinstance(work, Sliced) else ""
    taken = times["vicinal"]
    return Result(label, times[rival] / taken, detail + note, "x", at_least, None, pool, taken)


def alone(label: str, taken: float) -> Result:
    """Return vicinal's time as a result, for a run without peers."""
    return Result(label, 1e3 * taken, unit=" ms", seconds=taken)


def cost(
    label: str, work: Callable[[], object], search: Callable[[], object], at_most: float
) -> Result:
    """Return the time of ``work`` as a multiple of the search that it needs."""
    work()
    times = race({"whole": work, "search": search})
    ratio = times["whole"] / times["search"]
    return Result(label, ratio, describe(times), at_most=at_most, seconds=times["whole"])


def describe(times: Mapping[str, float]) -> str:
    """Return named times as text, such as ``vicinal 12 ms, SciPy 1.4 s``."""
    return ", ".join(f"{name} {duration(taken)}" for name, taken in times.items())


def duration(taken: float) -> str:
    """Return seconds as text, to three figures, in a unit that suits them."""
    scale, unit = (1, "s") if taken >= 1 else (1e3, "ms") if taken >= 1e-3 else (1e6, "µs")
    return f"{float(f'{taken * scale:.3g}'):g} {unit}"

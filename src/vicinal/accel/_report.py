"""The count of what ran on vicinal, and of what was left to scikit-learn."""

import threading
from collections import Counter
from collections.abc import Mapping

# A method, and why it was left to scikit-learn: "" if it was not.
Outcome = tuple[str, str]

_calls: Counter[Outcome] = Counter()
_lock = threading.RLock()


def record(calls: Mapping[Outcome, int]) -> None:
    with _lock:
        _calls.update(calls)


def recorded() -> Counter[Outcome]:
    with _lock:
        return _calls.copy()


def report() -> str:
    """Say which searches have run on vicinal, and which on scikit-learn and why.

    Returns
    -------
    str
        A table with the number of calls of each method, those in joblib's workers included.
    """
    rows = [
        (method, f"{count:,}", f"scikit-learn: {reason}" if reason else "vicinal")
        for (method, reason), count in sorted(recorded().items())
    ]
    if not rows:
        return "vicinal.accel has met no neighbour search."
    rows.insert(0, ("search", "calls", "ran on"))
    width = max(len(method) for method, _, _ in rows)
    return "\n".join(f"{method:<{width}}  {count:>7}  {place}" for method, count, place in rows)

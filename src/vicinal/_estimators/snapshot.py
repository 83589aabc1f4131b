"""Everything that a fitted model knows, as one immutable value."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import numpy as np

from vicinal._estimators.targets import Column, Labels, Values, join_labels
from vicinal._search import Corpus

T = TypeVar("T")


class Snapshot:
    """The training rows and their targets.

    A model changes by swapping its snapshot, and each call reads the snapshot once, so a query
    beside an update sees the old rows or the new.

    Attributes
    ----------
    corpus : Corpus
        The rows, ready to search.
    outputs : tuple of Labels or of Values
        One for each column of `y`; empty for a model without targets.
    outputs_2d : bool
        Whether predictions have an axis for the outputs.
    groups : Labels or None
        Each row's group, which is left out with it whenever the model judges its own rows.
    """

    def __init__(
        self,
        corpus: Corpus,
        outputs: tuple[Any, ...] = (),
        outputs_2d: bool = False,
        groups: Labels | None = None,
    ) -> None:
        self.groups = groups
        self.corpus = corpus
        self.outputs = outputs
        self.outputs_2d = outputs_2d
        self._cache: dict[Hashable, Any] = {}
        # One for each process: a thread that held the lock at a fork is not there to release it.
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self.corpus, self.outputs, self.outputs_2d, self.groups)

    def to_state(self) -> dict[str, Any]:
        """Return the rows, targets and groups as plain data."""
        return {
            "index": self.corpus.to_state(),
            "outputs": [_targets_state(output) for output in self.outputs],
            "outputs_2d": self.outputs_2d,
            "groups": None if self.groups is None else _targets_state(self.groups),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Undo `to_state`, and refuse parts that do not fit together."""
        corpus = Corpus.from_state(state["index"])
        outputs = tuple(_targets_of(output, len(corpus)) for output in state["outputs"])
        groups = state["groups"] and _targets_of(state["groups"], len(corpus))
        return cls(corpus, outputs, bool(state["outputs_2d"]), groups)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, worked out once for each `key` and never pickled."""
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if key not in self._cache:
                self._cache[key] = compute()
            return self._cache[key]

    def joined(self, answers: list[np.ndarray]) -> np.ndarray:
        """Return an array for each output as one, in the shape that `y` had."""
        if not self.outputs_2d:
            return answers[0]
        return np.ascontiguousarray(
            join_labels(answers).reshape(len(answers), *answers[0].shape).swapaxes(0, 1)
        )

    def replaced(self, **changes: Any) -> Self:
        """Return a snapshot with some of the attributes changed."""
        kept = {name: getattr(self, name) for name in ("corpus", "outputs", "outputs_2d", "groups")}
        return type(self)(**kept | changes)

    def extended(self, rows: Any, y: np.ndarray, keys: np.ndarray | None) -> Self:
        """Return a snapshot with `rows` added after the last, and their targets `y` if needed."""
        outputs = self.outputs
        if outputs:
            columns = columns_of(y)
            if len(columns) != len(outputs):
                raise ValueError(
                    f"y has {len(columns)} columns, but the model was fitted on {len(outputs)}."
                )
            outputs = tuple(old.extended(new) for old, new in zip(outputs, columns, strict=True))
        if (keys is None) != (self.groups is None):
            raise ValueError("Give groups for all of a model's rows, or for none of them.")
        groups = None if self.groups is None or keys is None else self.groups.extended(keys)
        return type(self)(self.corpus.extended(rows), outputs, self.outputs_2d, groups)

    def without(self, rows: np.ndarray) -> Self:
        """Return a snapshot without the distinct row numbers `rows`."""
        outputs = tuple(output.without(rows) for output in self.outputs)
        groups = None if self.groups is None else self.groups.without(rows)
        return type(self)(self.corpus.without(rows), outputs, self.outputs_2d, groups)


def columns_of(y: np.ndarray) -> np.ndarray:
    """Return `y` with one output in each row."""
    return y.reshape(len(y), -1).T


def _targets_state(targets: Labels | Values) -> dict[str, np.ndarray]:
    if isinstance(targets, Labels):
        return {"classes": targets.classes, "codes": targets.codes}
    return {"values": targets.values}


def _targets_of(state: dict[str, np.ndarray], n_rows: int) -> Any:
    targets = state["values" if "values" in state else "codes"]
    if targets.shape != (n_rows,):
        raise ValueError("its rows and targets differ in number")
    if "values" in state:
        return Values.of(targets)
    classes = state["classes"]
    if targets.dtype.kind != "i" or targets.min() < 0 or targets.max() >= len(classes):
        raise ValueError("a row's class is not among its classes")
    codes = targets.astype(np.intp, copy=False)
    return Labels(classes, np.bincount(codes, minlength=len(classes)), Column(codes))

"""Things that are built once, when a search first needs them."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Built:
    """Of several threads that need the same thing, one builds it and the others wait."""

    def __init__(self) -> None:
        self._things: dict[Hashable, Any] = {}
        # One for each process: a thread that held the lock at a fork is not there to release it.
        self._locks: dict[int, threading.RLock] = {}

    def __contains__(self, name: Hashable) -> bool:
        return name in self._things

    def get(self, name: Hashable, build: Callable[[], T]) -> T:
        if name not in self._things:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                if name not in self._things:
                    self._things[name] = build()
        return self._things[name]

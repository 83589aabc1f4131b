"""Calls of a scanning kernel, which are kept for the next search.

Making a scanner, and having Numba work out its type, takes longer than a search for one query.
"""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from vicinal._jit.compiler import bound
from vicinal._search.engines.quantised_scan.cells import CellTree
from vicinal._search.engines.quantised_scan.scanners import Scanner


class Call:
    """A kernel and its arguments. The `route` says which cells it visits."""

    def __init__(self, kernel: Any, tree: CellTree, route: Any, scanner: Scanner) -> None:
        self.route, self.scanner = route, scanner
        self.run: Callable[[], int] = partial(kernel, tree, route, scanner)
        self._bind: Callable | None = partial(bound, kernel, tree, route, scanner)

    def bind(self) -> None:
        """Spend a millisecond once, so that each run starts sooner."""
        if self._bind is not None:
            self.run, self._bind = self._bind(), None


class IdleCalls:
    """Several threads may take and keep calls at once."""

    def __init__(self, most_kinds: int = 8) -> None:
        self._most_kinds = most_kinds
        self._by_kind: dict[Hashable, list[Call]] = {}

    def take(self, kind: Hashable) -> Call | None:
        try:
            call = self._by_kind[kind].pop()
        except LookupError:
            return None
        call.bind()
        return call

    def keep(self, kind: Hashable, call: Call, most: float = math.inf) -> None:
        """Keep one call of a kind, or up to `most`; but not the first, which may be the last."""
        if (calls := self._by_kind.get(kind)) is None:
            others = self._by_kind if len(self._by_kind) < self._most_kinds else {}
            self._by_kind = others | {kind: []}
        elif len(calls) < max(most, 1):
            calls.append(call)

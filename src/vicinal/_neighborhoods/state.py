"""Everything that a fitted model knows, as one immutable value."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import numpy as np

from vicinal._neighborhoods.targets import Groups, Labels, Values, columns_of
from vicinal._search import Index
from vicinal._search.built import Built
from vicinal._state import State

T = TypeVar("T")


class FittedState:
    """The training rows and their targets.

    A model changes by swapping its state, and each call reads the state once, so a query
    beside an update sees the old rows or the new.

    Attributes
    ----------
    index : Index
        The rows, ready to search.
    outputs : tuple
        A classifier has `Labels` for each column of `y`, and a regressor one `Values` for all of
        them. A model without targets has none.
    outputs_2d : bool
        Whether predictions have an axis for the outputs.
    groups : Groups or None
        Each row's group, which is left out with it whenever the model judges its own rows.
    """

    def __init__(
        self,
        index: Index,
        outputs: tuple[Any, ...] = (),
        outputs_2d: bool = False,
        groups: Groups | None = None,
    ) -> None:
        self.groups = groups
        self.index = index
        self.outputs = outputs
        self.outputs_2d = outputs_2d
        self._cache = Built()

    def to_state(self) -> State:
        """Return the rows, the targets of each column of `y`, and the groups as plain data."""
        outputs = []
        for output in self.outputs:
            if isinstance(output, Values):
                outputs += [{"values": column} for column in columns_of(output.values)]
            else:
                outputs.append(output.to_state())
        return {
            "index": self.index.to_state(),
            "outputs": outputs,
            "outputs_2d": self.outputs_2d,
            "groups": None if self.groups is None else self.groups.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`, and refuse parts that do not fit together."""
        index, columns, groups = Index.from_state(state["index"]), state["outputs"], state["groups"]
        is_2d = bool(state["outputs_2d"])
        for column in columns + ([groups] if groups else []):
            if column["values" if "values" in column else "codes"].shape != (len(index),):
                raise ValueError("its rows and targets differ in number")
        outputs: tuple[Any, ...]
        if columns and "values" in columns[0]:
            values = [column["values"] for column in columns]
            outputs = (Values.of(np.column_stack(values) if is_2d else values[0]),)
        else:
            outputs = tuple(map(Labels.from_state, columns))
        return cls(index, outputs, is_2d, Groups.from_state(groups) if groups else None)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, worked out once for each `key` and never pickled."""
        return self._cache.get(key, compute)

    @property
    def n_outputs(self) -> int:
        """The number of columns that `y` had."""
        return sum(output.n_columns for output in self.outputs)

    def replaced(self, **changes: Any) -> Self:
        """Return a state with some of the attributes changed."""
        kept = {name: getattr(self, name) for name in ("index", "outputs", "outputs_2d", "groups")}
        return type(self)(**kept | changes)

    def extended(self, rows: Any, y: np.ndarray | None, keys: np.ndarray | None) -> Self:
        """Return a state with `rows` added after the last, with their targets and groups."""
        outputs = self.outputs
        if y is not None:
            columns = columns_of(y)
            if len(columns) != self.n_outputs:
                raise ValueError(
                    f"y has {len(columns)} columns, but the model was fitted on {self.n_outputs}."
                )
            parts = [y] if isinstance(outputs[0], Values) else columns
            outputs = tuple(old.extended(new) for old, new in zip(outputs, parts, strict=True))
        if (keys is None) != (self.groups is None):
            raise ValueError("Give groups for all of a model's rows, or for none of them.")
        groups = None if self.groups is None or keys is None else self.groups.extended(keys)
        return type(self)(self.index.extended(rows), outputs, self.outputs_2d, groups)

    def without(self, rows: np.ndarray) -> Self:
        """Return a state without the distinct row numbers `rows`."""
        outputs = tuple(output.without(rows) for output in self.outputs)
        groups = None if self.groups is None else self.groups.without(rows)
        return type(self)(self.index.without(rows), outputs, self.outputs_2d, groups)

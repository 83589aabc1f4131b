"""How a model gives and takes its state. Pickles, `save` and `load` all go through this.

A stored model names its public class and holds plain data: numbers, text, dates, lists, tuples,
dicts and arrays. It names no private class or module, so those are free to change.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

T = TypeVar("T", bound=type)
State = dict[str, Any]

VERSION = 3
"""The version of every class's state, which is also that of the model file."""

KEY = "__vicinal__"
"""Where `__getstate__` puts the ``version`` and the ``fitted`` state, beside the parameters."""

MIGRATIONS: dict[int, Callable[[type, State], State]] = {}
"""For each old version, what turns its state into the next one's. `_persistence` fills it."""


def public(module: str) -> Callable[[T], T]:
    """Make a class go by its public module's name, which is the name that pickles record."""

    def rename(cls: T) -> T:
        cls.__module__ = module
        return cls

    return rename


class Stateful:
    """A model that is stored as its parameters and its fitted state.

    Any attribute that no class lists in `_fitted_attributes` is pickled as it is, so a subclass
    keeps its own.
    """

    _fitted_attributes: ClassVar[tuple[str, ...]] = ()
    """The attributes that `_restore` sets. A class lists only those that its bases do not."""

    def _fitted_state(self) -> State | None:
        """Return what `fit` learned as plain data, or None before `fit`."""
        raise NotImplementedError

    def _restore(self, fitted: State) -> None:
        """Undo `_fitted_state`.

        The parameters are set already, but `set_params` may have changed them since the fit, so
        nothing is worked out from them. The data may come from a damaged file: whatever does not
        fit together raises a `ValueError`.
        """
        raise NotImplementedError

    def _try_out(self) -> None:
        """Use a model that came from a file once, if it has more parts than `_restore` checks."""

    def __getstate__(self) -> State:
        classes = type(self).__mro__
        restored = {name for cls in classes for name in vars(cls).get("_fitted_attributes", ())}
        kept = {name: value for name, value in vars(self).items() if name not in restored}
        return kept | {KEY: {"version": VERSION, "fitted": self._fitted_state()}}

    def __setstate__(self, state: State) -> None:
        version = state[KEY]["version"] if KEY in state else 1
        if version > VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this release "
                f"reads up to {VERSION}; upgrade vicinal."
            )
        for old in range(version, VERSION):
            state = MIGRATIONS[old](type(self), state)
        vars(self).update({name: value for name, value in state.items() if name != KEY})
        if state[KEY]["fitted"] is not None:
            self._restore(state[KEY]["fitted"])

    def __copy__(self) -> Self:
        """Share the fitted state, which is immutable, where pickle's way would rebuild it."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def try_out(model: Stateful) -> None:
    """Make any damage in a model that came from a file show now, and not at its first use."""
    model._try_out()

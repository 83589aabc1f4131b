"""Replacing other packages' attributes, in a way that can be undone."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from vicinal.accel._report import record


class Declined(Exception):
    """vicinal leaves this call to scikit-learn. The message is the reason that the report gives."""


def replace(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Set an attribute of a class or a module, until `undo` is closed."""
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def with_fallback(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method that tries ours, and otherwise calls theirs.

    Input that vicinal refuses goes to scikit-learn too, which answers or raises its usual error.
    """

    @functools.wraps(theirs)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        name = f"{type(self).__name__}.{theirs.__name__}"
        try:
            answer = ours(self, *args, **kwargs)
        except Declined as reason:
            record({(name, str(reason)): 1})
        except (ValueError, TypeError, AttributeError, MemoryError):
            record({(name, "input that vicinal refuses"): 1})
        else:
            record({(name, ""): 1})
            return answer
        return theirs(self, *args, **kwargs)

    return method

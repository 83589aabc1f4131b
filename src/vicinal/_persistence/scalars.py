"""The values that can be labels, and that neither JSON nor NumPy holds: dates and the like."""

import datetime
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple


class _Kind(NamedTuple):
    """A class, the plain arguments that describe a value of it, and what to call with them."""

    cls: str
    arguments: Callable[[Any], list[Any]]
    constructor: str = ""  # a method of the class, if not the class itself


def _iso(value: datetime.date | datetime.time) -> list[str]:
    return [value.isoformat()]


# Classes go by name, so that pandas is imported only for a file that holds one of its values.
KINDS = {
    "$bytes": _Kind("builtins:bytes", lambda value: [value.hex()], ".fromhex"),
    "$date": _Kind("datetime:date", _iso, ".fromisoformat"),
    "$time": _Kind("datetime:time", _iso, ".fromisoformat"),
    "$datetime": _Kind("datetime:datetime", _iso, ".fromisoformat"),
    "$timedelta": _Kind("datetime:timedelta", lambda v: [v.days, v.seconds, v.microseconds]),
    "$decimal": _Kind("decimal:Decimal", lambda value: [str(value)]),
    "$fraction": _Kind("fractions:Fraction", lambda value: [value.numerator, value.denominator]),
    "$uuid": _Kind("uuid:UUID", lambda value: [value.hex]),
    "$timestamp": _Kind("pandas:Timestamp", _iso),
    "$duration": _Kind("pandas:Timedelta", lambda value: [value.to_timedelta64()]),
    "$period": _Kind("pandas:Period", lambda value: [value.start_time, value.freqstr]),
    "$interval": _Kind("pandas:Interval", lambda value: [value.left, value.right, value.closed]),
}
_TAGS = {kind.cls: tag for tag, kind in KINDS.items()}


def describe(value: Any) -> tuple[str, list[Any]] | None:
    """Return the tag and the arguments that stand for a value, or None if it is of no such kind."""
    package = type(value).__module__.partition(".")[0]
    tag = _TAGS.get(f"{package}:{type(value).__name__}")
    return None if tag is None else (tag, KINDS[tag].arguments(value))


def build(tag: str, arguments: list[Any]) -> Any:
    """Undo `describe`."""
    if tag == "$fraction" and len(arguments) != 2:  # As one text, "1e999999999" would take hours.
        raise ValueError("a fraction needs two whole numbers")
    return pkgutil.resolve_name(KINDS[tag].cls + KINDS[tag].constructor)(*arguments)

"""How the names of columns and of categories are compared, found and shown."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence


def key(value: object) -> str:
    """Return the form under which names and categories are compared. Model files hold it."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    # A column of whole numbers turns to floats if one is missing, and 3.0 is still category 3.
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def printable(text: object) -> str:
    """Escape the characters that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def set_apart(
    names: Sequence[str], taken: Iterable[str], suffix: str, form: Callable[[str], str] = key
) -> list[str]:
    """Add a suffix to each of `names` whose `form` is taken, as often as makes it new."""
    clashing = set(map(form, taken))
    used, renamed = clashing | set(map(form, names)), []
    for name in names:
        if form(name) in clashing:
            while form(name) in used:
                name += suffix
            used.add(form(name))
        renamed.append(name)
    return renamed


class Names:
    """The names of a table's columns, to be found whatever their case or surrounding spaces."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(key(name), []).append(name)

    def find(self, name: object) -> str:
        """Return the table's spelling of `name`, or raise with the closest that it has."""
        matches = self._by_key.get(key(name), [])
        if len(matches) > 1:
            raise ValueError(f"The columns {matches} have the same name: rename or drop one.")
        if not matches:
            close = difflib.get_close_matches(key(name), self._by_key, n=1)
            hint = f" Did you mean {self._by_key[close[0]][0]!r}?" if close else ""
            raise ValueError(f"The table has no column {name!r}.{hint}")
        return matches[0]

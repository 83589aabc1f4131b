"""What a user can say about how a file is to be read."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import IO

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_table`, which describes them."""

    encoding: str = "utf-8"
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    header: bool | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, *DATE_ORDERS):
            raise ValueError(f"dates must be one of {DATE_ORDERS}, not {self.dates!r}")
        # To pandas, header=0 means that the first row is the header: the opposite of False.
        if not isinstance(self.header, bool | None):
            raise ValueError(f"header must be True, False or None, not {self.header!r}")

    def decoded(self, stream: IO[bytes]) -> IO[str]:
        """Return the text of a stream of bytes."""
        try:
            return io.TextIOWrapper(stream, self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not the name of a text encoding") from None

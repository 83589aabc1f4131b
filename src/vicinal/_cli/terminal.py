"""What the user sees besides results: errors, warnings and progress."""

from __future__ import annotations

import contextlib
import datetime
import io
import math
import re
import shlex
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from vicinal._io.names import printable

if TYPE_CHECKING:
    import pandas as pd

    from vicinal._io.block import Block
    from vicinal._io.file import TableFile

PROGRESS_DELAY = 1.0
"""Seconds of work before progress is shown."""

_LONGEST_VALUE = 80  # characters shown of a label or a cell
_KEYWORD = re.compile(r"`([a-z_]+)=([^`]*)`")
_OPTIONS = {
    *("encoding", "decimal", "dates", "sheet", "missing", "text", "ignore", "time", "group"),
    *("threshold", "confidence", "on", "latlon", "max_distance"),
}
_FLAGS = {
    "k=": "-k",
    "k=None": "--all",
    "header=False": "--no-header",
    "header=True": "--header",
    "adjust=False": "--no-adjust",
    'class_weight="balanced"': "--balanced",
}


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn a user's mistake into one line on standard error, and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # click leaves quietly
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise click.UsageError(error.format_message() + hint) from None
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        raise click.ClickException(_one_line(cause)) from None
    except ValueError as error:
        raise click.ClickException(_one_line(error)) from None
    except MemoryError:
        raise click.ClickException("there is not enough memory for this table") from None


def with_options(message: str) -> str:
    """Respell the Python keywords that a message puts in backticks as the command's options."""

    def as_option(match: re.Match[str]) -> str:
        name, value = match.groups()
        if flag := _FLAGS.get(f"{name}={value}".replace("'", '"')):
            return flag
        if name not in _OPTIONS:
            return match[0]
        option = f"--{name.replace('_', '-')}"
        if not value:
            return option
        values = value.split(", ") if value.startswith("[") else [value]
        words = (shlex.quote(each.strip("[]").strip("'\"")) for each in values)
        return " ".join(f"{option} {word}" for word in words)

    return _KEYWORD.sub(as_option, message)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without the source line that raised it."""
    click.echo(f"Warning: {_one_line(message)}", err=True)


def spell(value: Any) -> str:
    """Write a value for a reader, cut short if long, and with control characters escaped."""
    if isinstance(value, float):
        return f"{value:.{4 if abs(value) < 1 else 7}g}"
    text = str(value).removesuffix(" 00:00:00" if isinstance(value, datetime.datetime) else "")
    return printable(text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}...")


def tabulate(frame: pd.DataFrame) -> str:
    """Lay a small table out in columns, leaving missing values blank."""
    shown = frame.astype(object).map(spell).mask(frame.isna().to_numpy(), "")
    return shown.rename(columns=spell, index=spell).to_string()


def rounded_alike(numbers: pd.DataFrame) -> pd.DataFrame:
    """Write numbers to the same decimal place, which gives the largest four digits."""
    largest = numbers.abs().max().max()
    places = max(0, 3 - math.floor(math.log10(largest))) if largest else 0
    return numbers.map(lambda number: f"{number:z.{places}f}", na_action="ignore")


def tracked(file: TableFile, size: int) -> Iterator[Block]:
    """Yield a file's rows in blocks of at most ``size``, with a bar for the work done on them."""
    with _bar(unit=" rows", unit_scale=True) as bar:
        for block in file.blocks():
            if share := block.share_read:
                bar.total = round((block.start + len(block)) / share)
            for part in block.split(size):
                yield part
                bar.update(len(part))


@contextlib.contextmanager
def working(activity: str) -> Iterator[None]:
    """Show the time spent on work whose length is unknown."""
    done = threading.Event()
    with _bar(desc=activity, bar_format="{desc}: {elapsed}", miniters=0) as bar:

        def tick() -> None:
            while not done.wait(PROGRESS_DELAY / 2):
                bar.update(0)

        clock = threading.Thread(target=tick)
        clock.start()
        try:
            yield
        finally:
            done.set()
            clock.join()


def _bar(**style: Any) -> Any:
    from tqdm import tqdm

    return tqdm(disable=None, delay=PROGRESS_DELAY, leave=False, **style)  # None: terminals only


def _one_line(message: object) -> str:
    return printable(with_options(" ".join(str(message).splitlines())))

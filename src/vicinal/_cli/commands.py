"""The commands, their options and their help."""

from __future__ import annotations

import dataclasses
import functools
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from vicinal._cli import terminal

_INPUT = click.Path(dir_okay=False, readable=False, allow_dash=True)
_FILE = click.Path(dir_okay=False, readable=False)


class _Commands(click.Group):
    """A group that reports each mistake in one line."""

    def invoke(self, ctx: click.Context) -> Any:
        # Leave by an exception when told to stop, so that a half-written file is removed.
        usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, usual))
        with warnings.catch_warnings(), terminal.one_line_errors():
            warnings.showwarning = terminal.show_warning
            return super().invoke(ctx)


def _examples(*lines: str) -> str:
    return "\n  ".join(["\b\nExamples:", *lines])


def _reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reader's options, and hand the command ``table``, which opens a path with them."""

    @click.option("--encoding", default="utf-8", metavar="NAME", help="Encoding, if not UTF-8.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark, if in doubt.")
    @click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first"]),
        help="How to read 01/02/2024, if in doubt.",
    )
    @click.option("--sheet", metavar="NAME", help="Sheet of a workbook with several tables.")
    @click.option(
        "--header/--no-header",
        default=None,
        help="Whether a row names the columns. With none they are column_1, column_2, ...",
    )
    @click.option(
        "--missing", multiple=True, metavar="CODE", help="A code for missing values, such as -200."
    )
    @functools.wraps(command)
    def with_reader(**options: Any) -> None:
        from vicinal._io.file import TableFile
        from vicinal._io.options import ReadOptions

        names = [field.name for field in dataclasses.fields(ReadOptions)]
        reading = ReadOptions(**{name: options.pop(name) for name in names})
        command(table=functools.partial(TableFile, options=reading), **options)

    return with_reader


def _columns(*names: str, purpose: str) -> Callable[[Any], Any]:
    return click.option(*names, multiple=True, metavar="COL,...", help=purpose)


_output = click.option(
    "-o", "--output", type=_INPUT, default="-", help="Write CSV here, not to standard output."
)
_threshold = click.option(
    "--threshold",
    metavar="[LABEL=]P",
    help="Of two classes, predict the rarer, or LABEL, from this probability up.",
)
_confidence = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="LEVEL",
    help="How often a set or an interval should hold the truth; 0.9 by default.",
)
_text = _columns("--text", purpose="Columns that are categories, though they hold numbers.")


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_examples(
        "vicinal fit penguins.csv --target species -o penguins.vicinal",
        "vicinal predict penguins.vicinal new.csv -o predictions.csv",
        "vicinal explain penguins.vicinal new.csv --row 0",
    ),
)
@click.version_option(package_name="vicinal")
def main() -> None:
    """Exact nearest neighbours on CSV, TSV, Parquet, xlsx and ARFF tables.

    In place of a table, - reads CSV from standard input. Rows are counted from 0.
    """


@main.command(
    epilog=_examples(
        "vicinal fit penguins.csv --target species -o penguins.vicinal",
        "vicinal fit houses.xlsx --target price --ignore agent,url -o houses.vicinal",
        "vicinal fit sales.csv.gz --target units --time day --missing -999 -o sales.vicinal",
    )
)
@click.argument("train", type=_INPUT)
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("-o", "--output", required=True, type=_FILE, help="Where to save the model.")
@_columns("--ignore", purpose="Columns to leave out.")
@_text
@click.option("-k", type=click.IntRange(1), metavar="K", help="Neighbours; by default, tuned.")
@click.option("--no-adjust", is_flag=True, help="Let the neighbours vote with their own targets.")
@click.option("--balanced", is_flag=True, help="Give rare classes as much say as common ones.")
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="By default, regression for numbers with fractions or over 20 values.",
)
@click.option("--time", metavar="COL", help="New rows will come later in this column.")
@click.option("--group", metavar="COL", help="New rows will be of other people, shops or the like.")
@click.option("--plot", type=_FILE, help="Draw the columns' importance (.png, .svg or .pdf).")
@_reads_tables
def fit(table: Any, train: str, **options: Any) -> None:
    """Tune a model on TRAIN, save it and print its summary."""
    from vicinal._cli import fitting

    fitting.fit(table(train), **options)


@main.command(
    epilog=_examples(
        "vicinal predict penguins.vicinal new.csv --keep id --proba",
        "head -100 new.csv | vicinal predict penguins.vicinal - -o predictions.csv",
    )
)
@click.argument("model", type=_FILE)
@click.argument("new", type=_INPUT)
@_output
@_columns("--keep", purpose="Columns of NEW to copy into the output.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@_threshold
@click.option("--sets", is_flag=True, help="Add the set of classes that cannot be ruled out.")
@_confidence
@_reads_tables
def predict(table: Any, model: str, new: str, **options: Any) -> None:
    """Write a prediction for each row of NEW, as CSV.

    The columns are prediction, confidence (or low and high, an interval), unusualness (from 0
    to 1) and flags, which name any cell that makes the row hard to judge.
    """
    from vicinal._cli import predicting

    predicting.predict(model, table(new), **options)


@main.command(epilog=_examples("vicinal evaluate penguins.vicinal test.csv --json"))
@click.argument("model", type=_FILE)
@click.argument("test", type=_INPUT)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_threshold
@_confidence
@click.option("--plot", type=_FILE, help="Draw the results (.png, .svg or .pdf).")
@_reads_tables
def evaluate(table: Any, model: str, test: str, **options: Any) -> None:
    """Score a model on TEST, whose answers are known."""
    from vicinal._cli import evaluating

    evaluating.evaluate(model, table(test), **options)


@main.command(epilog=_examples("vicinal explain penguins.vicinal new.csv --row 7 --plot why.png"))
@click.argument("model", type=_FILE)
@click.argument("new", type=_INPUT)
@click.option(
    "--row", required=True, type=click.IntRange(0), metavar="N", help="Row of NEW, from 0."
)
@click.option("--plot", type=_FILE, help="Draw the neighbours' distances (.png, .svg or .pdf).")
@_reads_tables
def explain(table: Any, model: str, new: str, **options: Any) -> None:
    """Show the training rows behind one prediction."""
    from vicinal._cli import explaining

    explaining.explain(model, table(new), **options)


@main.command(
    epilog=_examples(
        "vicinal join treated.csv controls.csv --on age,income,region -k 3",
        "vicinal join homes.csv stations.csv --latlon lat,lon --max-distance 2 --all",
        "vicinal join invoices.csv firms.csv --on payee=name --same country -o pairs.parquet",
    )
)
@click.argument("left", type=_INPUT)
@click.argument("right", type=_INPUT, required=False)
@_columns("--on", purpose="Columns to compare: numbers, dates, categories or names.")
@click.option("--latlon", metavar="LAT,LON", help="Compare places, in degrees; gives distance_km.")
@_columns("--same", purpose="Columns in which a match must have the same value.")
@click.option("-k", type=click.IntRange(1), metavar="K", help="Matches for each row; 1 by default.")
@click.option(
    "--max-distance",
    type=click.FloatRange(0),
    metavar="D",
    help="The greatest distance of a match; in km with --latlon.",
)
@click.option("--all", "every", is_flag=True, help="Give every match within --max-distance.")
@click.option("--raw", is_flag=True, help="Use the --on numbers in their own units, unscaled.")
@_text
@click.option("-o", "--output", type=_INPUT, default="-", help="Write a .csv or .parquet file.")
@_reads_tables
def join(table: Any, left: str, right: str | None, **options: Any) -> None:
    """Write each row of LEFT beside its nearest rows of RIGHT.

    Without RIGHT, each row of LEFT is matched with its other rows. Write A=B for a column that is
    named A in LEFT and B in RIGHT. Each --on number is divided by its standard deviation in RIGHT,
    so that units do not matter.
    """
    from vicinal._cli import joining

    joining.join(table(left), None if right is None else table(right), **options)


@main.command(epilog=_examples("vicinal info penguins.vicinal"))
@click.argument("model", type=_FILE)
def info(model: str) -> None:
    """Describe a saved model."""
    from vicinal._cli import fitting

    fitting.info(model)


@main.command(epilog=_examples("NUMBA_CACHE_DIR=/opt/kernels vicinal warmup"))
def warmup() -> None:
    """Compile the search kernels ahead of time.

    Otherwise the first large search waits for them. It covers Euclidean, Manhattan and cosine
    searches of floats, and takes a few minutes. Run it when building a container image.
    """
    from vicinal._search import warm_up

    with terminal.working("Compiling"):
        warm_up()
    click.echo("The kernels are compiled.", err=True)

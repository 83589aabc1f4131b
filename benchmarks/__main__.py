"""The benchmark command."""

import importlib
import json
import os
import pkgutil
import re
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import click

# These pin OpenBLAS to an older CPU, which slows the peers. It reads them as NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

from threadpoolctl import threadpool_limits

from benchmarks import features, harness, report, shapes, startup, targets  # noqa: F401
from benchmarks.harness import CASES, Case, Result, Run, Unavailable
from benchmarks.report import Row
from vicinal._search import planner
from vicinal._search.threads import _default_threads

FILE = click.Path(dir_okay=False, path_type=Path)


def measure(case: Case, run: Run) -> list[Row]:
    """Run one case at one thread count, printing each result as it comes."""
    rows = []
    os.environ["OMP_NUM_THREADS"] = str(run.threads)  # for what has no n_jobs, and subprocesses
    _default_threads.cache_clear()
    with threadpool_limits(run.threads):
        for result in case.measure(run):
            figure = report.figure(result)
            click.echo(
                f"  {run.threads}t {figure:>10}  {result.label}  [{result.detail}]", err=True
            )
            rows.append(Row(case.name, run.threads, result))
    return rows


def read(path: Path) -> list[Row]:
    """Return the results that an earlier run saved."""
    return [Row(name, n, Result(**fields)) for name, n, fields in json.loads(path.read_text())]


def write(path: Path, rows: list[Row]) -> None:
    """Save results for a later run to add to."""
    path.write_text(json.dumps([(name, n, asdict(r)) for name, n, r in rows], default=float))


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("patterns", nargs=-1)
@click.option("-t", "--threads", type=click.IntRange(1), multiple=True, help="[default: 1 and 2]")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Folder of real sets.")
@click.option("--fresh", type=int, metavar="SEED", help="Run new random shapes instead.")
@click.option("--count", default=12, show_default=True, help="How many shapes --fresh draws.")
@click.option("--seconds", default=harness.ROUND_SECONDS, help="Time for each contender's rounds.")
@click.option("--slow", is_flag=True, help="Include the cases that take long.")
@click.option("--list", "only_list", is_flag=True, help="Name the cases, and run none.")
@click.option("--results", type=FILE, help="JSON file to add to; the report covers all of it.")
@click.option("--chart", type=FILE, help="Draw the batch query results to this picture.")
def main(patterns, threads, data, fresh, count, seconds, slow, only_list, results, chart) -> None:
    """Time vicinal beside its peers, and print the results as Markdown.

    Runs the cases whose names match any of the regular expressions in PATTERNS, or all of them.
    Progress goes to stderr. Exits with 1 if a case fails, as it does on a wrong answer.

    \b
    python -m benchmarks --data DIR --chart speed.png > results.md
    python -m benchmarks -t 1 fashion 'shapes/.*manhattan'
    python -m benchmarks --fresh 7
    """
    for module in pkgutil.iter_modules(features.__path__):
        importlib.import_module(f"{features.__name__}.{module.name}")
    cases = CASES if fresh is None else shapes.fresh_cases(fresh, count)
    cases = [c for c in cases if re.search("|".join(patterns), c.name) and (slow or not c.slow)]
    if only_list:
        click.echo("\n".join(case.name for case in cases))
        return
    rows = read(results) if results and results.exists() else []
    if not cases and not rows:
        raise click.UsageError("No case matches. See --list, with --slow for the long ones.")

    harness.ROUND_SECONDS = seconds
    planner.PATIENCE = planner.SMALLEST_BUILD  # as in a process that has already loaded its kernels
    threads = sorted(threads or (1, 2))
    failed = []
    for case in cases:
        click.echo(case.name, err=True)
        start = time.perf_counter()
        try:
            for n in threads[-1:] if case.once else threads:
                measured = measure(case, Run(n, data))
                rows = [row for row in rows if (row.case, row.threads) != (case.name, n)] + measured
        except Unavailable as reason:
            click.echo(f"  skipped: {reason}", err=True)
        except Exception:
            traceback.print_exc()
            failed.append(case.name)
        click.echo(f"  took {time.perf_counter() - start:.1f} s", err=True)
        if results:
            write(results, rows)

    click.echo(report.markdown(rows), nl=False)
    if chart:
        report.chart(rows, chart)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

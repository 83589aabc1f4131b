"""The benchmark command."""

import json
import os
import sys
import time
import traceback
from dataclasses import asdict, replace
from pathlib import Path

import click

# The libraries read these as they load. The first two pin OpenBLAS to an older CPU.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if "--avx2" in sys.argv:
    os.environ.update(
        NUMBA_CPU_NAME="znver3",
        NUMBA_CPU_FEATURES="+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c",
        OPENBLAS_CORETYPE="Haswell",
        FAISS_OPT_LEVEL="avx2",
        FAISS_SIMD_LEVEL="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )

from benchmarks import harness, publishing, report
from benchmarks.harness import Case, Result, Run, Unavailable
from benchmarks.report import Row
from benchmarks.running import Choice, measure
from benchmarks.side_by_side import compare_checkouts

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def read(path: Path) -> list[Row]:
    """Return the results that an earlier run saved."""
    return [Row(name, n, Result(**r), avx2) for name, n, r, avx2 in json.loads(path.read_text())]


def write(path: Path, rows: list[Row]) -> None:
    """Save results for a later run to add to."""
    plain = [(name, n, asdict(result), avx2) for name, n, result, avx2 in rows]
    path.write_text(json.dumps(plain, default=float))


def run_all(runs: list[tuple[Case, Run]], rows: list[Row], results: Path | None) -> list[str]:
    """Put each run's results into `rows`, in place of any earlier ones. Name the runs that fail."""
    failed = []
    for case, run in runs:
        click.echo(case.name, err=True)
        start = time.perf_counter()
        try:
            measured = measure(case, run)
            key = case.name, run.threads, run.avx2
            rows[:] = [row for row in rows if (row.case, row.threads, row.avx2) != key] + measured
        except Unavailable as reason:
            click.echo(f"  skipped: {reason}", err=True)
        except Exception:
            traceback.print_exc()
            failed.append(case.name)
        click.echo(f"  took {time.perf_counter() - start:.1f} s", err=True)
        if results:
            write(results, rows)
    return failed


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("patterns", nargs=-1)
@click.option("-t", "--threads", type=click.IntRange(1), multiple=True, help="[default: 1 and 2]")
@click.option("--data", type=FOLDER, help="Folder of real sets.")
@click.option("--fresh", type=int, metavar="SEED", help="Run new random shapes instead.")
@click.option("--cliffs", type=int, metavar="SEED", help="Search awkward data for cliffs instead.")
@click.option("--count", type=int, help="How many to draw. [default: 12 shapes, or 300 for cliffs]")
@click.option("--quick", is_flag=True, help="Take fewer rounds, and drop slow peers sooner.")
@click.option("--seconds", type=float, help="Time for each contender's rounds.")
@click.option("--slow", is_flag=True, help="Include the cases that take long.")
@click.option("--avx2", is_flag=True, help="Run as on a CPU that has AVX2 and no more.")
@click.option("--no-compiler", is_flag=True, help="Search as on a first run, with no kernels.")
@click.option("--no-peers", is_flag=True, help="Check and time vicinal alone.")
@click.option("--against", type=FOLDER, help="Time vicinal beside another checkout of it.")
@click.option("--list", "only_list", is_flag=True, help="Name the cases, and run none.")
@click.option("--results", type=click.Path(path_type=Path), help="JSON file of results to add to.")
@click.option("--publish", is_flag=True, help="Write results.md, and the manual's table and chart.")
def main(patterns, threads, data, quick, seconds, against, results, **options) -> None:
    """Time vicinal beside its peers, and print the results as Markdown.

    Runs the cases whose names match any of the regular expressions in PATTERNS, or all of them.
    Progress goes to stderr. Exits with 1 if a case fails, as it does on a wrong answer.

    \b
    python -m benchmarks --data DIR --results all.json --publish
    python -m benchmarks -t 1 fashion 'shapes/.*manhattan'
    python -m benchmarks --cliffs 7
    python -m benchmarks --quick --against ../last-release shapes
    """
    timing = harness.QUICK if quick else harness.TIMING
    peers = not (options["no_peers"] or against)
    timing = replace(timing, round_seconds=seconds or timing.round_seconds, peers=peers)
    drawing = options["fresh"], options["cliffs"], options["count"]
    choice = Choice(patterns, *drawing, options["slow"], timing, not options["no_compiler"])
    cases = choice.cases()
    if options["only_list"]:
        click.echo("\n".join(case.name for case in cases))
        return
    rows = read(results) if results and results.exists() else []
    if not cases and not rows:
        raise click.UsageError("No case matches. See --list, with --slow for the long ones.")
    threads = sorted(threads or (1, 2))
    runs = [
        (case, Run(n, data, options["avx2"]))
        for case in cases
        for n in ([case.threads] if case.threads else threads[-1:] if case.once else threads)
    ]
    if against:
        ratios = [Row(*row) for row in compare_checkouts(against, choice, runs)]
        click.echo(f"Time of this checkout over that of {against}.\n\n{report.tables(ratios)}")
        return

    failed = run_all(runs, rows, results)
    click.echo(report.markdown(rows), nl=False)
    if failed:
        sys.exit(f"Failed: {', '.join(dict.fromkeys(failed))}")
    if options["publish"]:
        publishing.publish(rows)


if __name__ == "__main__":
    main()

"""Finding the cases that the command line names, and running one."""

import importlib
import os
import pkgutil
import re
from contextlib import suppress
from dataclasses import dataclass

import click
from threadpoolctl import threadpool_limits

from benchmarks import cliffs, features, harness, internals, report, shapes
from benchmarks.harness import CASES, Case, Run
from benchmarks.report import Row

CORE = ["shapes", "targets", "cores", "startup"]


@dataclass(frozen=True)
class Choice:
    """Which cases to run, and how."""

    patterns: tuple[str, ...]
    fresh: int | None
    cliffs: int | None
    count: int | None
    slow: bool
    timing: harness.Timing
    compiled: bool

    def cases(self, older_release: bool = False) -> list[Case]:
        """Set this process up for the cases, and return them."""
        harness.TIMING = self.timing
        internals.use_kernels(self.compiled)
        topics = [f"features.{found.name}" for found in pkgutil.iter_modules(features.__path__)]
        for topic in CORE + topics:
            # An older release lacks the names that the cases of newer features import.
            with suppress(*[ImportError, AttributeError] * older_release):
                importlib.import_module(f"benchmarks.{topic}")
        cases = CASES
        if self.fresh is not None:
            cases = shapes.fresh_cases(self.fresh, self.count or 12)
        elif self.cliffs is not None:
            cases = cliffs.drawn_cases(self.cliffs, self.count or 300)
        wanted = re.compile("|".join(self.patterns))
        return [case for case in cases if wanted.search(case.name) and (self.slow or not case.slow)]


def measure(case: Case, run: Run, quiet: bool = False) -> list[Row]:
    """Run one case at one thread count, printing each result as it comes."""
    rows = []
    os.environ["OMP_NUM_THREADS"] = str(run.threads)  # for what has no n_jobs, and subprocesses
    internals.reread_thread_settings()
    with threadpool_limits(run.threads):
        for result in case.measure(run):
            rows.append(Row(case.name, run.threads, result, run.avx2))
            if not quiet:
                line = f"{report.figure(result):>10}  {result.label}  [{result.detail}]"
                click.echo(f"  {run.threads}t {line}", err=True)
    return rows

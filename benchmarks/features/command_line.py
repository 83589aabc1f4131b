"""The command line: how soon it starts, how fast it reads and writes, and what memory it takes."""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from click.testing import CliRunner

import vicinal
from benchmarks.harness import Result, Run, case, compare, duration, seconds
from vicinal._cli import main
from vicinal._io.file import TableFile
from vicinal._io.writing import write_csv

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
VICINAL = [sys.executable, "-m", "vicinal"]
# A process starts with its parent's peak memory, so a small one stands between us and the command.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def penguins(n_rows: int) -> pd.DataFrame:
    """Resample the penguins, with noise so that the measurements do not repeat."""
    random = np.random.default_rng(0)
    table = pd.read_csv(PENGUINS).sample(n_rows, replace=True, random_state=0, ignore_index=True)
    for name in table.select_dtypes(float):
        table[name] = (table[name] * random.normal(1, 0.02, n_rows)).round(2)
    return table


@case(once=True)
def start(run: Run) -> Iterator[Result]:
    ask = partial(subprocess.run, [*VICINAL, "--help"], capture_output=True, check=True)
    yield Result("vicinal --help", min(seconds(ask) for _ in range(5)), unit=" s", at_most=0.3)


@case(once=True)
def reading(run: Run) -> Iterator[Result]:
    table = penguins(500_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "penguins.csv")
        for label, form in (("commas", {}), ("decimal commas", {"sep": ";", "decimal": ","})):
            table.to_csv(path, index=False, **form)
            pd.testing.assert_frame_equal(vicinal.read_table(path), table)
            yield compare(
                f"Reading 500k rows of CSV, {label}",
                partial(vicinal.read_table, path),
                {"pandas": partial(pd.read_csv, path, **form)},
            )


@case(once=True)
def plumbing(run: Run) -> Iterator[Result]:
    """Time all that ``predict`` does but the model's own work: read a table, write its answers."""
    table = penguins(100_000)
    model = vicinal.TableClassifier().fit(vicinal.read_table(PENGUINS), "species")
    answers, kinds = model.assess(table), model.summary().columns["read_as"].to_dict()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "penguins.csv")
        table.to_csv(path, index=False)

        def ours() -> None:
            for block in TableFile(path).blocks():
                block.frame_as(kinds)
            write_csv(pa.Table.from_pandas(answers), io.BytesIO(), header=True)

        def theirs() -> None:
            pd.read_csv(path)
            answers.to_csv(io.BytesIO(), index=False)

        yield compare(
            "predict: reading and writing 100k rows", ours, {"pandas": theirs}, at_least=1
        )


@case(once=True)
def commands(run: Run) -> Iterator[Result]:
    """Time each command that streams a file, once its imports and kernels are loaded."""
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder, "model.vicinal"), Path(folder, "new.csv")
        vicinal.save(vicinal.TableClassifier().fit(vicinal.read_table(PENGUINS), "species"), model)
        penguins(100_000).to_csv(path, index=False)
        for line in (
            ["predict", model, path],
            ["evaluate", model, path],
            ["explain", model, path, "--row", 99_999],
            ["join", path, path, "--on", "bill_length_mm,body_mass_g,island", "-k", 3],
        ):
            ask = partial(CliRunner().invoke, main, list(map(str, line)))
            assert ask().exit_code == 0
            yield Result(f"vicinal {line[0]} on 100k rows", seconds(ask), unit=" s")


@case(once=True, slow=True)
def streaming(run: Run) -> Iterator[Result]:
    header, _, rows = penguins(500_000).to_csv(index=False).partition("\n")
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder, "model.vicinal"), Path(folder, "new.csv")
        vicinal.save(vicinal.TableClassifier().fit(vicinal.read_table(PENGUINS), "species"), model)
        command = [sys.executable, "-c", PEAK, *VICINAL, "predict", model, path, "-o", os.devnull]
        peaks = []

        def predict() -> None:
            peaks.append(int(subprocess.check_output(command)))

        for copies in (1, 1, 10):  # The first run may have to compile.
            path.write_text(f"{header}\n{rows * copies}")
            taken = seconds(predict)
    detail = f"5M rows took {duration(taken)}"
    yield Result(
        "predict: peak memory, 5M rows over 500k", peaks[2] / peaks[1], detail, at_most=1.1
    )

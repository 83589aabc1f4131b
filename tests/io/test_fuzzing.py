"""A damaged file gives a table or a one-line error, in bounded time and memory.

The mutations run in a child process, which a reader that aborts or hangs cannot take the tests
down with. ``python tests/io/test_fuzzing.py FOLDER COUNT`` runs more of them.
"""

import csv
import io
import os
import random
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import pytest
import table_files as files

from vicinal import read_table

MEMORY_CAP = 1 << 30
SPLINTERS = [b"", b'"', b"'", b",", b"\n", b"\0", b"\xff", b"-", b"{", b"<", b" ", b"9" * 7, b"ZZ"]


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        other = generator.randrange(len(content) + 1)
        match generator.randrange(8):
            case 0:
                del content[start:]
            case 1:
                content[start:start] = content[other : other + 40]
            case 2 | 3 | 4:
                content[start : start + 1] = generator.randbytes(1)
            case _:
                content[start : start + generator.randrange(3)] = generator.choice(SPLINTERS)
    return bytes(content)


def mutated_inside(content, generator):
    """Change the XML of a workbook, and keep the checksums that would give that away."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = {name: archive.read(name) for name in archive.namelist()}
    name = generator.choice([n for n in members if "sheet" in n or "book" in n or "content" in n])
    return files.zipped(members | {name: mutated(members[name], generator)})


def samples():
    rows = [["site", "a", "b"], ["marsh", 1.5, "2.5"], [None, 3, 4]]
    book = files.xlsx(rows, ["A2:A3"])
    sheet = files.ods("".join(files.ods_row(*map(files.ods_cell, row)) for row in rows))
    yield from [("a.xlsx", book, mutated_inside), ("a.ods", sheet, mutated_inside)]
    plain = {
        "a.csv": files.CSV,
        "a.data": b'x y name\n18.0   8\t"a b"\n15.5   ?\t"c"\n',
        "a.arff": files.ARFF,
        "a.parquet": files.parquet(),
        "a.xlsx": book,
        "a.zip": files.zipped({"a.csv": files.CSV}),
    }
    plain |= {f"a.csv.{kind}": pack(files.CSV) for kind, pack in files.COMPRESSORS.items()}
    yield from ((name, content, mutated) for name, content in plain.items())


def fuzz(folder, count):
    import resource

    import psutil

    for name, content, _ in samples():  # Libraries and threads are loaded before the cap is set.
        (folder / name).write_bytes(content)
        read_table(folder / name)
    cap = psutil.Process().memory_info().vms + MEMORY_CAP
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    warnings.simplefilter("error")
    n_read = n_refused = 0
    for name, content, mutate in samples():
        for seed in range(count):
            print(name, mutate.__name__, seed, flush=True)
            (folder / name).write_bytes(mutate(content, random.Random(seed)))
            try:
                table = read_table(folder / name)
            except ValueError as error:
                assert str(error).startswith(str(folder / name))
                assert "\n" not in str(error)
                n_refused += 1
            else:
                n_read += 1
                if name.startswith(("a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip")):
                    assert table.equals(read_table(folder / "clean.csv"))  # These have checksums.
    assert n_read and n_refused


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_a_damaged_file_gives_a_table_or_one_line(tmp_path):
    paths = os.pathsep.join([str(Path(files.__file__).parent), os.environ.get("PYTHONPATH", ".")])
    command = [sys.executable, __file__, str(tmp_path), "80"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | {"PYTHONPATH": paths}
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-60:]


def test_a_damaged_csv_file_that_is_read_has_the_cells_that_the_csv_module_finds(read):
    clean = "kind,note,n\n" + "".join(f'k{i},"a, b {i}",{i}\n' for i in range(12))
    header, body = clean.encode().split(b"\n", 1)
    n_read = 0
    for seed in range(300):
        content = header + b"\n" + mutated(body, random.Random(seed))
        try:
            table = read(content, text=["kind", "note", "n"])
        except ValueError:
            continue
        n_read += 1
        rows = csv.reader(io.StringIO(content.decode(), newline=None), skipinitialspace=True)
        rows = [[cell.strip() for cell in row[:3]] for row in rows if "".join(row).strip()]
        expected = [["" if cell == "?" else cell for cell in row] for row in rows]
        assert [list(table), *table.fillna("").to_numpy().tolist()] == expected
    assert n_read > 20


if __name__ == "__main__":
    Path(sys.argv[1], "clean.csv").write_bytes(files.CSV)
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))

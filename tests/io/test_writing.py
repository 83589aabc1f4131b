import csv
import io
import os

import pyarrow as pa
import pytest

from vicinal._io.atomic import replacing
from vicinal._io.writing import write_csv


def written(columns):
    stream = io.BytesIO()
    write_csv(pa.table(columns), stream, header=True)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+a", "-2+3", "@SUM(A1)", " =A1", "\tx", "-\n=1", "--"])
def test_a_formula_stays_text_in_cells_and_names(text):
    assert written({text: [text]}) == [["'" + text]] * 2


@pytest.mark.parametrize("text", ["-1.5", "+3", "-1e-3", "-1,5", "+", "-", "a=b", 'a,"b"\nc', "é"])
def test_other_text_is_unchanged(text):
    assert written({"x": [text, "plain"]}) == [["x"], [text], ["plain"]]


def test_numbers_keep_every_digit_and_gaps_are_empty():
    rows = written({"x": [-0.1 - 0.2, None], "n": [None, -(2**62)]})
    assert rows[1:] == [[repr(-0.1 - 0.2), ""], ["", str(-(2**62))]]


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_replacing_keeps_links_and_permissions(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    with replacing(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)

"""A file as people save it reads as the clean one does, or is refused with the cause."""

import csv
import datetime
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal import read_table
from vicinal._io.file import TableFile
from vicinal._io.formats import delimited

CLEAN = "kind,mass,wing\nwren,9.5,48\nrook,310.25,\njay,,180\nwren,10,47\n"
EXPECTED = pd.DataFrame(
    {
        "kind": ["wren", "rook", "jay", "wren"],
        "mass": [9.5, 310.25, np.nan, 10],
        "wing": [48, np.nan, 180, 47],
    }
)


def column(*cells, separator=","):
    return "".join(f"{name}{separator}{cell}\n" for name, cell in [("a", "x"), *enumerate(cells)])


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("9.5", '"9,5"').replace("310.25", '"310,25"'),
    "byte-order mark": "\ufeff" + CLEAN.replace("kind", '"kind"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Birds, ringed\n\n" + CLEAN,
    "padded title": "Birds,,\nSite:,Marsh,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("9.5", ' "9.5"'),
    "aligned quotes": CLEAN.replace("9.5", '   "9.5"'),
    "question marks": CLEAN.replace(",,", ",?,").replace(",\n", ", ?\n"),
    "NA": CLEAN.replace(",,", ",NA,").replace(",\n", ",n/a\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": CLEAN.replace("\n", ",\n").replace("wing,", "wing"),
    "trailing separator on header": CLEAN.replace("wing", "wing,"),
    "trailing separator once": CLEAN.replace("180", "180,"),
    "empty margin": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "no final newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("block", [1, 1 << 20])
def test_each_way_of_saving_gives_the_clean_table(read, monkeypatch, form, block):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block)
    pd.testing.assert_frame_equal(read(SAVED[form]), EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    content = CLEAN.replace("jay", "geai bleuté").encode(encoding)
    assert read(content, encoding=encoding)["kind"][2] == "geai bleuté"
    with pytest.raises(ValueError, match=r"birds\.csv: .*encoding="):
        read(content)


@pytest.mark.parametrize(
    "labels",
    [
        ("NA", "EU", "None", "null"),
        ("NA", "None"),
        ("007", "010", "12"),
        ("12345678901234567890", "12345678901234567891"),
        ("2", "3", "more", "more"),
        ("1.2.10", "1.3.11"),
    ],
)
def test_labels_stay_as_written(read, labels):
    assert read(column(*labels))["x"].tolist() == list(labels)


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (['"1,234.5"', '"2,000"'], ",", [1234.5, 2000]),
        (["1.234,5", "2.000"], ";", [1234.5, 2000]),
        (["1 234,5", "\u22123"], ";", [1234.5, -3]),
        (["1.234", "2.345"], ",", [1.234, 2.345]),
        (["$12.50", "-$3"], ",", [12.5, -3]),
        (["$-12.50", "\u20b9 3", "4 \u20ba"], ",", [-12.5, 3, 4]),
        (["45%", "7.5 %"], ",", [0.45, 0.075]),
        (["1e3", "+.5"], ",", [1000, 0.5]),
    ],
)
def test_numbers_are_read_however_they_are_dressed(read, cells, separator, values):
    assert read(column(*cells, separator=separator))["x"].tolist() == values


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_doubtful_decimal_mark_is_asked_for(read, cell, point, comma):
    content = column("7", cell, separator=";")
    with pytest.raises(ValueError, match=r"column 'x', row 1 \(line 3\).*decimal="):
        read(content)
    assert read(content, decimal=".")["x"][1] == point
    assert read(content, decimal=",")["x"][1] == comma


@pytest.mark.parametrize("separator", ";\t|")
def test_a_later_column_shows_the_decimal_mark_of_an_earlier_one(read, separator):
    table = read("mass;bill\n3.750;39,1\n950;40\n".replace(";", separator))
    assert table.to_dict("list") == {"mass": [3750, 950], "bill": [39.1, 40]}


@pytest.mark.parametrize("stray", ["heavy", "12 kg", "inf", "1e999", "#DIV/0!", '"1,5"'])
@pytest.mark.parametrize("n_rows", [3, 500])
def test_a_stray_cell_among_numbers_is_named(read, stray, n_rows):
    content = "Title\n" + column(*[i + 0.5 for i in range(n_rows)], stray)
    place = rf"birds\.csv, column 'x', row {n_rows} \(line {n_rows + 3}\)"
    with pytest.raises(ValueError, match=place):
        read(content)
    assert read(content, text=["X"])["x"].iloc[-1] == stray.strip('"')


@pytest.mark.parametrize("form", ["({}.5)", "{}.5-", "{} kg", "{}.5mm", "USD {}.50", "(${}.50)"])
def test_amounts_in_a_notation_we_do_not_read_never_become_categories(read, form):
    with pytest.raises(ValueError, match=r"column 'x', row 0 .*not a plain"):
        read(column(*map(form.format, range(20))))


def test_a_frequent_word_among_measurements_is_named(read):
    with pytest.raises(ValueError, match="'unknown'"):
        read(column(*range(50), *["unknown"] * 50))


@pytest.mark.parametrize(
    "cells",
    [
        ("01/02/2024", "25/12/2023"),
        ("2/1/24", "12/25/23"),
        ("01.02.2024", "25.12.2023"),
        ("1-Feb-24", '"December 25, 2023"'),
        ("2024-02-01", "2023-12-25"),
    ],
)
def test_dates_become_iso_text(read, cells):
    assert read(column(*cells))["x"].tolist() == ["2024-02-01", "2023-12-25"]


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        ("29/02/2024 0:05:09.75", "2024-02-29 00:05:09"),
        ("1/3/69 12:00 AM", "1969-03-01"),
        ('"1/3/68, 12:30pm"', "2068-03-01 12:30:00"),
        ("3 Sept. 1590 23:59", "1590-09-03 23:59:00"),
        ("Mar 13 2024", "2024-03-13"),
        ("29/02/2023", "29/02/2023"),
        ("00/00/0000", "00/00/0000"),
        ("01/02/2023 24:10", "01/02/2023 24:10"),
        ("soon", "soon"),
    ],
)
def test_a_date_is_respelled_only_if_it_exists(read, cell, iso):
    dates = read(column("25/12/2023", "", "26/12/2023", cell))["x"]
    assert dates.fillna("").tolist() == ["2023-12-25", "", "2023-12-26", iso]


def test_the_command_gets_local_dates_already_parsed(tmp_path):
    path = tmp_path / "days.csv"
    path.write_text(column("25/12/2023 13:05", ""))
    days = TableFile(path).whole().frame()["x"]
    assert days.tolist() == [pd.Timestamp("2023-12-25 13:05"), pd.NaT]


def test_a_doubtful_order_of_day_and_month_is_asked_for(read):
    content = column("01/02/2024 3:04 PM")
    with pytest.raises(ValueError, match=r"row 0 .*dates="):
        read(content)
    assert read(content, dates="day-first")["x"][0] == "2024-02-01 15:04:00"
    assert read(content, dates="month-first")["x"][0] == "2024-01-02 15:04:00"
    with pytest.raises(ValueError, match=r"row 2 .*not a day-first"):
        read(column("25/12/2023", "26/12/2023", "12/27/2023"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "owl,1\n", "line 6 has 2 cells"),
        (CLEAN + "owl,1,2,3\n", "line 6 has 4 cells"),
        (CLEAN + '"owl,1,2\ntit,3,4\n', "line 6: a quotation mark"),
        (CLEAN + 'owl,1,"2\n', "line 6: a quotation mark"),
        (CLEAN + '5" owl,1,"2', "line 6: a quotation mark"),
        (CLEAN.replace("wing", "Mass"), "two columns are named"),
        (CLEAN.partition("\n")[2], "line 1 looks like data"),
        ("5.1,3.5,1.4,setosa\n7,3.2,4.7,other\n", "line 1 looks like data"),
        ("rook,310\nwren,9\n", "line 1 looks like data"),
        (CLEAN + "Total,329.75,275\n", "row of totals"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=rf"birds\.csv.*{cause}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("country,2020,2021\nPeru,5,6\n", ["country", "2020", "2021"]),
        ("0,1,label\n0,1,a\n3,4,b\n", ["0", "1", "label"]),
        (",mass\n0,5\n1,6\n", ["column_1", "mass"]),
        ("a,b,note\n1,2,\n3,4,\n5,6,\n7,8,\n", ["a", "b", "note"]),
        ("mass\n1\n2\n", ["mass"]),
        ("a,tags\n1,x;y;z\n2,x;y;w\n", ["a", "tags"]),
    ],
)
def test_unusual_headers_are_kept(read, content, names):
    assert read(content).columns.tolist() == names


@settings(max_examples=40)
@given(
    cells=st.lists(st.text('ab ,;"\né', max_size=6), min_size=1, max_size=30),
    block=st.integers(1, 60),
)
def test_blocks_agree_with_the_csv_module_wherever_they_are_cut(tmp_path_factory, cells, block):
    text = io.StringIO()
    plain = ["z"] * 8
    csv.writer(text).writerows([("n", "text"), *enumerate(plain + cells)])
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_CHARACTERS", block)
        patch.setattr(delimited, "SAMPLE_LINES", 6)
        table = read_table(path)
    assert table["text"].fillna("").tolist() == plain + [cell.strip() for cell in cells]
    assert table["n"].tolist() == list(range(len(table)))


@pytest.mark.parametrize("gap", ["", " "])
def test_lines_are_counted_through_long_cells_with_line_breaks(read, gap):
    essay = "word\n" * 40_000
    content = f'text,x\n"{essay}",1.5\n5" nail,{gap}"2.5"\nlast,'
    assert read(content + "3.5")["text"].tolist() == [essay.strip(), '5" nail', "last"]
    with pytest.raises(ValueError, match=r"row 2 \(line 40004\)"):
        read(content + "oops")


def test_a_very_wide_row_is_read(read):
    names = [f"{i:0200}x" for i in range(700)]
    assert read(",".join(names) + "\n" + ",".join("1" * 700)).columns.tolist() == names


def test_later_blocks_keep_the_decimal_mark_and_the_numbering(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 40)
    path = tmp_path / "long.csv"
    path.write_text(column("0,5", *["1,250"] * 400, "oops", separator=";"))
    seen = []
    with pytest.raises(ValueError, match=r"row 401 \(line 403\)"):
        for block in TableFile(path).blocks():
            seen += block.numbers("x").tolist()
    assert len(seen) > 390
    assert set(seen) == {0.5, 1.25}


def test_parquet_keeps_its_types(tmp_path):
    table = EXPECTED.assign(
        seen=pd.to_datetime(["2024-01-02"] * 4),
        ringed=[True, False, True, True],
        size=pd.Categorical(["s", "l", "m", "s"], ["s", "m", "l"], ordered=True),
    )
    table.set_axis([9, 4, 7, 1]).to_parquet(tmp_path / "birds.PARQUET")
    pd.testing.assert_frame_equal(read_table(tmp_path / "birds.PARQUET"), table)


def test_parquet_lists_become_text(tmp_path):
    pd.DataFrame({"tags": [[1, 2], None]}).to_parquet(tmp_path / "tags.parquet")
    assert read_table(tmp_path / "tags.parquet")["tags"].dropna().tolist() == ["[1, 2]"]


def test_a_workbook_reads_like_text(tmp_path):
    path = tmp_path / "birds.xlsx"
    table = EXPECTED.assign(ring=["007", "NA", "010", "011"], seen=datetime.date(2024, 1, 2))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["ringing"]}).to_excel(book, sheet_name="Notes", index=False)
        table.to_excel(book, sheet_name="Marsh", index=False, startrow=2, startcol=1)
        book.sheets["Marsh"]["A1"] = "Birds"
    pd.testing.assert_frame_equal(read_table(path), table.assign(seen="2024-01-02"))

    with pd.ExcelWriter(path, mode="a") as book:
        EXPECTED.to_excel(book, sheet_name="Wood", index=False)
    with pytest.raises(ValueError, match=r"\['Marsh', 'Wood'\] with `sheet="):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(path, sheet="Wood"), EXPECTED)


@pytest.mark.parametrize("name", ["birds.xlsx", "birds.parquet"])
def test_a_file_of_another_format_is_refused(read, name):
    with pytest.raises(ValueError, match=f"{name}: this is not a readable"):
        read(CLEAN, name)

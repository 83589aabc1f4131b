"""Workbooks, ARFF, compression, and codes for missing values."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_files import ARFF, COMPRESSORS, CSV, ods, ods_cell, ods_row, parquet, xlsx, zipped


@pytest.mark.parametrize("kind", COMPRESSORS)
@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CSV), ("a.arff", ARFF), ("a.parquet", parquet()), ("a.xlsx", xlsx(["ab", [1, 2]]))],
    ids=["csv", "arff", "parquet", "xlsx"],
)
def test_a_compressed_file_reads_as_the_plain_one(read, kind, name, content):
    packed = COMPRESSORS[kind](content)
    pd.testing.assert_frame_equal(read(packed, f"{name}.{kind}"), read(content, name))
    with pytest.raises(ValueError, match=rf"\.{kind}: this is not a readable"):
        read(packed[:-9], f"{name}.{kind}")


def test_a_zip_file_must_hold_one_table(read):
    packed = zipped({"data/": "", "data/a.arff": ARFF, "__MACOSX/data/._a.arff": "x"})
    pd.testing.assert_frame_equal(read(packed, "a.zip"), read(ARFF, "a.arff"))
    with pytest.raises(ValueError, match="holds 2 files"):
        read(zipped({"a.csv": CSV, "b.csv": CSV}), "a.zip")
    with pytest.raises(ValueError, match="another archive"):
        read(COMPRESSORS["gz"](CSV), "a.tar.gz")


def test_arff_keeps_its_declared_types(read):
    table = read(ARFF, "birds.arff")
    assert table["kind"].tolist() == ["wren", "rook, old", "geai_bleuté"]
    np.testing.assert_array_equal(table["mass in g"], [9.5, 310.25, np.nan])
    assert table["clutch"].dtype == "category"
    assert table["clutch"].dropna().tolist() == ["1", "2"]
    assert table["seen"].dropna().tolist() == ["2023-12-25", "2023-12-26"]


def test_arff_may_be_sparse_and_hold_text(read):
    attributes = "@attribute n\tINTEGER\n@attribute on{no,yes}\n@attribute note string"
    rows = "{0 1.5, 2 'it\\'s'}\n{1 yes, 2 b}"
    table = read(f"@relation r\n{attributes}\n@data\n{rows}", "a.arff")
    assert table.to_numpy().tolist() == [[1.5, "no", "it's"], [0, "yes", "b"]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"{1,2}", b"relational", "line 5"),
        (b"9.5", b"heavy", "numerical value, at line 9"),
        (b"wren,9.5", b"owl,9.5", "owl"),
        (b"wren,9.5,1,2023-12-25", b"wren,9.5", "not a readable ARFF"),
        (b"wren,9.5,1,2023-12-25", b"wren,9.5,1,2023-12-25,7", "not a readable ARFF"),
        (b"@data", b"", "not a readable ARFF"),
    ],
)
def test_arff_that_cannot_be_read_is_refused_with_the_cause(read, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        read(ARFF.replace(old, new), "birds.arff")


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_numeric_cell_is_never_parsed_as_text(read, decimal):
    rows = [["a", "b", "c"], [1.234, "1,5", 1.234], [2.375, "2,5", "1,5"], [1000, "3,5", "2.000"]]
    assert read(xlsx(rows), "a.xlsx", decimal=decimal).to_dict("list") == {
        "a": [1.234, 2.375, 1000],
        "b": [1.5, 2.5, 3.5],
        "c": [1.234, 1.5, 2000],
    }


def test_numeric_cells_do_not_settle_the_decimal_mark_of_text(read):
    with pytest.raises(ValueError, match="'1,500' may hold a decimal mark"):
        read(xlsx([["a", "b"], [1.5, "1,500"], [2.5, 7]]), "a.xlsx")


def test_merged_cells_give_their_value_to_each_row(read):
    rows = [["Birds"], ["site", "a", "b"], ["marsh", 1, 2], [None, 3], ["wood", 5, 6], []]
    merged = ["A1:C1", "A3:A4", "B4:C4", "A5:A6", "B5:B6", "C5:C6"]
    assert read(xlsx(rows, merged), "a.xlsx").to_dict("list") == {
        "site": ["marsh", "marsh", "wood"],
        "a": [1, 3, 5],
        "b": [2, 3, 6],
    }


def test_names_merged_over_two_rows_are_one_header(read):
    rows = [["site", "size", None, "kind"], [None, "mass", "wing"], ["marsh", 1, 2, "wren"]]
    table = read(xlsx(rows, ["A1:A2", "B1:C1", "D1:D2"]), "a.xlsx")
    assert table.to_dict("records") == [{"site": "marsh", "mass": 1, "wing": 2, "kind": "wren"}]


def test_merged_cells_of_an_ods_file_are_filled_too(read):
    rows = [
        ods_row(ods_cell("site"), ods_cell("n")),
        ods_row(ods_cell("marsh", 'table:number-rows-spanned="2"'), ods_cell(1)),
        ods_row("<table:covered-table-cell/>", ods_cell(2)),
    ]
    assert read(ods("".join(rows)), "a.ods")["site"].tolist() == ["marsh", "marsh"]


def test_a_hidden_sheet_is_read_only_by_name(read):
    content = xlsx(["ab", [1, 2]], hidden={"A1": "x", "B1": "y", "A2": 3, "B2": 4})
    assert read(content, "a.xlsx").columns.tolist() == ["a", "b"]
    assert read(content, "a.xlsx", sheet="Lists").columns.tolist() == ["x", "y"]
    assert read(xlsx(["ab", [1, 2]], hidden={"XFD1048576": 1}), "a.xlsx").shape == (1, 2)


@pytest.mark.parametrize(
    ("place", "reach"),
    [("XFD6000", "row 6,000 and column 16,384"), ("Z1048576", "row 1,048,576 and column 26")],
)
def test_a_cell_far_from_the_table_is_refused_before_it_is_loaded(read, place, reach):
    with pytest.raises(ValueError, match=f"reaches {reach}, but holds only 5 values"):
        read(xlsx(["ab", [1, 2]], cells={place: " "}), "a.xlsx")


def test_a_far_cell_of_an_ods_file_is_refused_too(read):
    far = '<table:table-cell table:number-columns-repeated="9000"/>'
    table = ods_row(ods_cell("a"), ods_cell("b")) + ods_row(ods_cell(1), ods_cell(2))
    table += ods_row(far, repeated=6000)
    assert read(ods(table), "a.ods").shape == (1, 2)
    with pytest.raises(ValueError, match="reaches row 6,003 and column 9,001"):
        read(ods(table + ods_row(far, ods_cell("x"))), "a.ods")


def test_far_formatting_and_near_blanks_do_no_harm(read):
    book, stream = openpyxl.load_workbook(io.BytesIO(xlsx(["ab", [1, 2]]))), io.BytesIO()
    book.active["XFD1048576"].number_format, book.active["Z900"] = "0.00", " "
    book.save(stream)
    assert read(stream.getvalue(), "a.xlsx").to_dict("records") == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("missing", [[-200, "lost"], ["lost", "-200.0"]])
def test_codes_for_missing_values_match_however_a_number_is_written(read, missing):
    table = read("a;b;c\n-200;-200,0;lost\n1;2,5;wren\nlost;-200,5;jay\n", missing=missing)
    assert table.isna().to_numpy().tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert (table["a"][1], table["b"][2]) == (1, -200.5)
    assert table.attrs["missing"] == list(map(str, missing))


def test_codes_for_missing_values_match_stored_numbers(read):
    stored = pd.DataFrame({"a": np.float32([-999.9, 1]), "b": [7, -200]}).to_parquet()
    table = read(stored, "a.parquet", missing=[-999.9, -200])
    assert table.isna().to_numpy().tolist() == [[1, 0], [0, 1]]
    assert read(ARFF, "a.arff", missing="wren")["kind"].isna().tolist() == [1, 0, 0]

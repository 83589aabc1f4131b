"""No row is taken for the header in silence, and columns may be set apart by spaces."""

import numpy as np
import pytest

from vicinal._io.header import MAX_COLUMNS

HEADERLESS = [
    "1.5,2.5,a\n1.7,?,b\n1.1,2.0,a\n",
    "1,2,a\n3,4,b\n5,6,c\n",
    "0,1,a\n1,0,b\n1,1,c\n",
    "low,small,bad\nhigh,big,good\nlow,big,good\n",
    "no,good\nyes,bad\nno,good\n",
    "y,n,y\nn,n,y\ny,y,n\n",
    "?,small\nhigh,big\nlow,big\n",
    "1,2,3,4.5,6\n2,3,4,5,7\n1,3,3,4,6\n",
    "3504.,.5,1e-3\n3693.,.25,2e-3\n",
    "$12,45%\n$13,7%\n",
    "2024-01-05,red\n2024-02-11,blue\n2024-03-12,green\n",
    "A001,red\nA002,blue\nA003,green\n",
    "NA,1.5\n2,2.5\n3,4\n",
    "2019,2020\n2018,2021\n2015,2019\n",
    "what a fine day,happy\nit rains again,sad\nsun at last,happy\n",
    "vhigh,more,4\nlow,2,2\nlow,more,4\n",
]


@pytest.mark.parametrize("content", HEADERLESS)
def test_a_first_row_of_data_is_never_lost(read, content):
    with pytest.raises(ValueError, match=r"line 1 looks like data.*`header=False`"):
        read(content)
    table = read(content, header=False)
    width = content.partition("\n")[0].count(",") + 1
    assert table.columns.tolist() == [f"column_{i + 1}" for i in range(width)]
    assert len(table) == content.count("\n")


@pytest.mark.parametrize(
    "content",
    [
        "size,colour\nlow,red\nhigh,red\n",
        "0,1,2,3\n5,1,2,7\n0,4,4,3\n",
        "0,1\n0.5,0.25\n0.75,1.5\n",
        "400,402,404,406,408\n0.1,0.2,0.2,0.4,0.1\n0.3,0.2,0.1,0.4,0.2\n",
        "country,2020-01,2020-02\nPeru,5,6\nChad,7,8\n",
        "x1,x2\n1,2\n3,4\n",
        "day,7\n2024-01-05,7\n2024-01-06,8\n",
        "word,kind\nword,noun\n" + "".join(f"{'ab' * i},verb\n" for i in range(1, 40)),
    ],
)
def test_names_that_resemble_data_are_still_names(read, content):
    assert read(content).columns.tolist() == content.partition("\n")[0].split(",")


def test_numbers_between_spaces_beside_an_unquoted_name_are_not_a_header(read):
    with pytest.raises(ValueError, match="looks like data"):
        read("18.0   8\tford torino\n9.0    8\thi\n25.0  14\tamc rebel sst\n")


def test_a_repeated_header_is_named_as_a_stray_row(read):
    with pytest.raises(ValueError, match=r"line 4\): 'n' is not a plain"):
        read("kind,n\na,1\nb,2\nkind,n\nc,3\n")


def test_a_header_can_be_insisted_on(read):
    assert read("7,3\n1,2\n", header=True).to_dict("list") == {"7": [1], "3": [2]}


def test_the_header_of_pandas_is_not_taken_for_false(read):
    with pytest.raises(ValueError, match="True, False or None"):
        read("a,b\n1,2\n", header=0)


def test_without_a_header_a_first_row_with_missing_values_is_kept(read):
    table = read("Birds\n\n1,,\n2,3,4\n5,6,7\n", header=False)
    np.testing.assert_array_equal(table, [[1, np.nan, np.nan], [2, 3, 4], [5, 6, 7]])
    with pytest.raises(ValueError, match="line 1 has 2 cells"):
        read("1,2\n2,3,4\n5,6,7\n", header=False)


@pytest.mark.parametrize(
    "rows",
    [
        ['18.0   8   3504.\t"ford  torino"', '15.5   4   ?    \t"vw, golf"'],
        ['  18 8 3504 "ford  torino" ', '15.5 4 ? "vw, golf"'],
        ['18\t8\t3504\t"ford  torino"', '15.5\t\t4\t?\t"vw, golf"'],
        ['18,0 8 3504 "ford  torino"', '15,5 4 ? "vw, golf"'],
    ],
)
@pytest.mark.parametrize("names", ["", "mpg cyl weight name\n"])
def test_columns_between_runs_of_spaces_are_read(read, rows, names):
    table = read(names + "\r\n".join(rows * 3), header=None if names else False)
    assert table.fillna(0).to_numpy().tolist() == 3 * [
        [18, 8, 3504, "ford  torino"],
        [15.5, 4, 0, "vw, golf"],
    ]


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        ("full name\nAnn Lee\nBo Diddley\n", (2, 1)),
        ("address\n12 Main St\n4 High St\n5 Low Rd\n", (3, 1)),
        ("full name\tage\nAnn Lee\t5\nBo Diddley\t6\n", (2, 2)),
        ("room no\ta\tb\nRoom 12\t5\t6\nRoom 13\t7\t8\n", (2, 3)),
        ("net sum\tb\n1 234\t5\n2 345\t6\n", (2, 2)),
        ("a, b, c\n1, 2, 3\n4, 5, 6\n", (2, 3)),
        ("a , b , c\n1 , 2 , 3\n4 , 5 , 6\n", (2, 3)),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n", (2, 3)),
        ("size kind\n" + "low bad\nhigh good\n" * 6, (12, 2)),
        ("size rank kind\nlow small bad\nhigh big good\n", (2, 3)),
    ],
)
def test_spaces_within_cells_do_not_separate_them(read, content, shape):
    assert read(content).shape == shape


@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize("header", [None, False])
def test_too_many_columns_are_refused_by_their_count(read, separator, header):
    width = MAX_COLUMNS + 1
    content = separator.join(f"c{i}" for i in range(width)) + "\n" + separator.join("1" * width)
    with pytest.raises(ValueError, match="25,001 columns, and the limit is 25,000"):
        read(content, header=header)

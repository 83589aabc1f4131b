import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import vicinal
from vicinal._join import joiner


@pytest.mark.parametrize("raw", [False, True])
def test_matches_are_those_of_a_full_scan(shell, monkeypatch, raw):
    monkeypatch.setattr(joiner, "_MATCHES_AT_ONCE", 50)
    random = np.random.default_rng(0)
    left, right = (random.normal(size=(n, 2)) * [1, 1000] for n in (40, 90))
    for name, rows in (("left", left), ("right", right)):
        pd.DataFrame(rows, columns=["a", "b"]).to_csv(f"{name}.csv", index=False)
    output = shell("join left.csv right.csv --on A,b -k 3" + " --raw" * raw).stdout
    pairs = pd.read_csv(io.StringIO(output))

    scale = 1 if raw else right.std(axis=0)
    distances = cdist(left / scale, right / scale)
    nearest = distances.argsort(axis=1)[:, :3].ravel()
    assert pairs["left_row"].tolist() == np.repeat(range(40), 3).tolist()
    assert pairs["right_row"].tolist() == nearest.tolist()
    assert pairs["rank"].tolist() == [1, 2, 3] * 40
    np.testing.assert_allclose(pairs["distance"], np.sort(distances)[:, :3].ravel())
    np.testing.assert_allclose(pairs[["a_right", "b_right"]], right[nearest])


def test_categories_and_dates_count_too(shell):
    Path("left.csv").write_text("shop,day\nNORTH,25/01/2024\n")
    Path("right.csv").write_text("shop,day\nsouth,2024-01-25\nnorth,2024-01-26\nnorth,2024-03-01\n")
    rows = shell.rows("join left.csv right.csv --on shop,day -k 2")
    assert [row["right_row"] for row in rows] == ["1", "0"]
    assert float(rows[1]["distance"]) == pytest.approx(1)


def test_places_are_compared_on_the_globe(shell):
    Path("left.csv").write_text("name,lat,lon\nship,0,179.5\nlost,?,3\n")
    Path("right.csv").write_text("port,Lat,Lon\nunknown,,\n=west,0,177\neast,0,-179.5\n")
    line = "join left.csv right.csv --latlon lat,lon -k 2"
    first, second, lost = shell.rows(line)
    assert (first["port"], first["right_row"], second["port"]) == ("east", "2", "'=west")
    assert float(first["distance_km"]) == pytest.approx(111.195, abs=1e-3)
    assert (lost["name"], lost["port"], lost["distance_km"]) == ("lost", "", "")
    assert shell(line).stderr.count("not matched: 1") == 2


def test_every_option_reaches_the_join(shell):
    Path("left.csv").write_text("y;x;zip;day\n0;0;007;25/01/2024\n0;5,5;7;25/01/2024\n")
    stops = ["0,0.1,007,2024-01-25", "0,0.2,007,2024-01-25", "0,0,7,2024-01-25"]
    stops += ["0,0,007,2024-01-26", "0,0.3,007,2024-01-25"]
    Path("right.csv").write_text("\n".join(["lat,lon,code,day", *stops]))
    options = "--latlon y=lat,x=lon --same zip=code,day --max-distance 25 --all"
    rows = shell.rows(f"join left.csv right.csv {options}")
    assert [(row["left_row"], row["right_row"]) for row in rows] == [
        ("0", "0"),
        ("0", "1"),
        ("1", ""),
    ]


def test_one_table_is_joined_with_its_other_rows(shell):
    Path("firms.csv").write_text("name\nAcme Ltd\nZenith Ltd\nACME Limited\n")
    result = shell("join firms.csv --on name")
    assert [line.split(",")[1] for line in result.stdout.splitlines()[1:]] == ["2", "", "0"]
    assert "text unlike any in firms.csv were not matched: 1" in result.stderr


def test_one_huge_cell_that_no_row_matches_costs_little(shell):
    Path("left.csv").write_text("x\n" + "1\n" * 20_000)
    Path("right.csv").write_text(f"x,note\n1,near\n9,{'z' * 2_000_000}\n")
    assert [row["note"] for row in shell.rows("join left.csv right.csv --on x")] == 20_000 * [
        "near"
    ]


def test_text_makes_a_category_of_numbers(shell):
    Path("left.csv").write_text("zip\n10\n12\n")
    Path("right.csv").write_text("zip\n11\n10\n")
    rows = shell.rows("join left.csv right.csv --on zip --text zip")
    assert [row["right_row"] for row in rows] == ["1", ""]


def test_parquet_output_has_the_types_of_the_python_function(shell, monkeypatch):
    monkeypatch.setattr(joiner, "_MATCHES_AT_ONCE", 100)
    shell("join penguins.csv penguins.csv --on body_mass_g --same island -k 2 -o pairs.parquet")
    table = vicinal.read_table("penguins.csv")
    with pytest.warns(UserWarning, match="missing value"):
        expected = vicinal.join(table, table, on="body_mass_g", same="island", k=2)
    written = pd.read_parquet("pairs.parquet")
    pd.testing.assert_frame_equal(written.convert_dtypes(), expected.convert_dtypes())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either --on or --latlon"),
        ("--on lat --latlon lat,lon", "either --on or --latlon"),
        ("--latlon lat", "two columns"),
        ("--latlon lon,lat", "column 'lon', row 1 (line 3): 120 is beyond 90"),
        ("--on latt", "mean 'lat'?"),
        ("--on lat -k 3", "only 2 rows"),
        ("--on name --raw", "not a plain, finite number"),
        ("--on lat --all", "--all gives every match within --max-distance"),
        ("--on lat --all -k 2 --max-distance 1", "either -k or --all"),
        ("--on lat --same town", "no column 'town'"),
        ("--on lat -o out.xlsx", "CSV or Parquet"),
        ("--on lat -o places.csv", "already uses"),
    ],
)
def test_a_mistake_gets_one_line(shell, options, cause):
    Path("places.csv").write_text("name,lat,lon\na,10,20\nb,30,120\n")
    assert cause in shell.error(f"join places.csv places.csv {options}")

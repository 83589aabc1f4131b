"""fit, predict, evaluate, explain and info."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

import vicinal
from vicinal._io.formats import delimited


def labelled(*labels):
    lines = [
        f"{10 * place + i / 7},{label}" for place, label in enumerate(labels) for i in range(8)
    ]
    Path("labels.csv").write_text("\n".join(["x,y", *lines]))
    return [label for label in labels for _ in range(8)]


def test_fit_prints_what_info_does_and_takes_its_options(shell):
    summary = shell(
        "fit penguins.csv --target Species --ignore year,SEX -k 7 --balanced -o m"
    ).stdout
    assert summary == shell("info m").stdout
    assert "k = 7" in summary
    assert "Adelie, Chinstrap, Gentoo" in summary
    model = vicinal.load("m")
    assert model.class_weight == "balanced"
    assert not {"year", "sex"} & set(model.columns_)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--target year", vicinal.TableClassifier),
        ("--target year --task regression", vicinal.TableRegressor),
        ("--target flipper_length_mm", vicinal.TableRegressor),
    ],
)
def test_the_task_follows_the_target(shell, options, kind):
    shell(f"fit penguins.csv {options} -k 3 -o m")
    assert type(vicinal.load("m")) is kind


def test_text_makes_a_category_of_numbers(shell):
    shell("fit penguins.csv --target species --text year -o m")
    assert vicinal.load("m").summary().columns["read_as"]["year"] == "category"


@pytest.mark.parametrize("name", ["species", "mass"])
def test_predict_gives_pythons_answers_whatever_the_blocks(shell, monkeypatch, name):
    whole = shell(f"predict {name}.vicinal penguins.csv").stdout
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 900)
    shell(f"predict {name}.vicinal penguins.csv -o out.csv")
    assert Path("out.csv").read_text() == whole
    expected = vicinal.load(f"{name}.vicinal").assess(vicinal.read_table("penguins.csv"))
    written = pd.read_csv("out.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(written, expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("labels", [("NA", "None", "007"), ("1.0", "2.0", "10.0"), ("+", "-")])
def test_labels_come_back_as_they_were_spelled(shell, labels):
    expected = labelled(*labels)
    shell("fit labels.csv --target y -o m")
    assert [row["prediction"] for row in shell.rows("predict m labels.csv")] == expected
    assert json.loads(shell("evaluate m labels.csv --json").stdout)["accuracy"] == 1


def test_na_among_numbered_classes_is_a_gap(shell):
    labelled("0", "1", "NA")
    assert "Classes (2): 0, 1" in shell("fit labels.csv --target y -o m").stdout


def test_users_text_stays_text(shell):
    labelled("=1+1", "a\x1b[31m$^$")
    screens = [
        shell("fit labels.csv --target y -o m").stdout,
        shell("evaluate m labels.csv").stdout,
        shell("explain m labels.csv --row 9 --plot why.svg").stdout,
    ]
    assert all(r"a\x1b[31m" in screen for screen in screens)
    first = shell.rows("predict m labels.csv --keep y")[0]
    assert first["y"] == first["prediction"] == "'=1+1"


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
@pytest.mark.parametrize(
    "line", ["predict m labels.csv --keep y", "join labels.csv labels.csv --on x"]
)
def test_csv_for_a_terminal_has_its_escape_codes_escaped(shell, line):
    labelled("a\x1b[31m", "b\x9b\x07")
    shell("fit labels.csv --target y -o m")
    screen, device = os.openpty()
    shell(f"{line} -o {os.ttyname(device)}")
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(device)
    assert r"a\x1b[31m" in shown
    assert shown.replace("\r\n", "").isprintable()
    assert "b\x9b\x07" in shell(line).stdout


def test_one_huge_cell_costs_and_prints_little(shell):
    table = pd.DataFrame({"x": np.arange(6000) / 7, "kind": ["a", "b"] * 3000, "y": "u"})
    table.loc[3000:, "y"], table.loc[50, "kind"] = "v", "z" * 2_000_000
    table.to_csv("big.csv", index=False)
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    assert len(shell("fit big.csv --target y -k 3 -o m").stdout) < 5000
    assert len(shell("explain m big.csv --row 50").stdout) < 20_000
    assert pool.total_bytes_allocated() - before < 500 << 20


def test_a_file_with_no_header_is_read_by_position(shell):
    rows = [(f"{i % 2}", f"{10 * (i % 2) + i / 50}", f"{i % 7}.5", f"n{i}") for i in range(40)]
    for name, part in (("all", slice(4)), ("new", slice(1, 4)), ("short", slice(2))):
        Path(f"{name}.data").write_text("\n".join("  ".join(row[part]) for row in rows))
    assert "add --no-header" in shell.error("fit all.data --target column_1 -o m")
    shell("fit all.data --no-header --target column_1 -o m")
    for name in ("all", "new"):
        answers = shell.rows(f"predict m {name}.data --no-header")
        assert [row["prediction"] for row in answers] == ["0", "1"] * 20
    assert "needs the 4 of the training file" in shell.error("predict m short.data --no-header")
    assert "needs a header" in shell.error("predict mass.vicinal all.data --no-header")


def test_the_model_remembers_the_codes_for_missing_values(shell):
    table = vicinal.read_table("penguins.csv")
    table.fillna({"body_mass_g": -200, "bill_length_mm": -200}).astype(object).fillna(
        {"bill_depth_mm": "lost"}
    ).to_csv("coded.csv", index=False)
    shell("fit coded.csv --target body_mass_g --missing -200 --missing lost -o m")
    for command in ("predict", "evaluate"):
        clean = shell(f"{command} mass.vicinal penguins.csv").stdout
        assert shell(f"{command} m coded.csv").stdout == clean


def test_an_undeclared_code_in_the_target_is_refused_with_the_option(shell):
    table = vicinal.read_table("penguins.csv")
    table.loc[::10, "bill_length_mm"] = -200
    table.to_csv("coded.csv", index=False)
    line = "fit coded.csv --target bill_length_mm -k 3 -o m"
    assert "--missing -200; if it is real, with --missing ''" in shell.error(line)
    assert "from 342 rows" in shell(f"{line} --missing ''").stdout


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"x;y\n1,234;a\n", "--decimal . or --decimal ,"),
        (b"x,y\n01/02/2024,a\n", "--dates day-first or --dates month-first"),
        (b"x,y\n\xe9,a\n", "--encoding cp1252"),
        (b"x z,y\n1,a\n2,a\noops,b\n", "--text 'x z'"),
    ],
)
def test_advice_names_options_and_not_keywords(shell, content, advice):
    Path("odd.csv").write_bytes(content)
    assert advice in shell.error("fit odd.csv --target y -o m")


def test_predict_keeps_cells_as_written_and_flags_odd_rows(shell):
    Path("new.csv").write_text(
        "flags;Island;sex;year;bill_length_mm;bill_depth_mm;flipper_length_mm;body_mass_g\n"
        "007;biscoe;male;2008;5010,0;15,2;221;5000\n"
    )
    (row,) = shell.rows("predict species.vicinal new.csv --keep flags --proba")
    assert list(row)[:5] == ["flags_input", "prediction", "confidence", "unusualness", "flags"]
    assert (row["flags_input"], row["flags"]) == ("007", "bill_length_mm: far out of range")
    assert float(row["confidence"]) == 1 / 3 < float(row[f"probability_{row['prediction']}"])


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_flagged_rows_are_counted_in_a_warning(shell, monkeypatch, command):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 900)
    table = vicinal.read_table("penguins.csv").dropna()
    table.to_csv("new.csv", index=False)
    assert shell(f"{command} species.vicinal new.csv").stderr == ""
    table.iloc[[250, 340], 1] = "Mars"
    table.to_csv("new.csv", index=False)
    assert shell(f"{command} species.vicinal new.csv").stderr == (
        "Warning: new.csv: rows flagged as doubtful: 2 of 342, "
        "starting with row 250 (island: unseen category)\n"
    )


def test_evaluate_agrees_with_scikit_learn(shell):
    table = vicinal.read_table("penguins.csv")
    table.loc[::9, "species"] = "Gentoo"
    table.loc[::50, "species"] = "Emperor"
    table.to_csv("test.csv", index=False)
    report = json.loads(shell("evaluate species.vicinal test.csv --json").stdout)
    predicted = vicinal.load("species.vicinal").predict(table)
    theirs = metrics.classification_report(
        table["species"], predicted, output_dict=True, zero_division=0
    )
    assert report["accuracy"] == theirs["accuracy"]
    for label, figures in report["classes"].items():
        names = ["precision", "recall", "f1", "support"]
        assert [figures[name] or 0 for name in names] == list(theirs[label].values())
    assert report["confusion"]["Gentoo"]["Adelie"] == np.sum(
        (table["species"] == "Gentoo") & (predicted == "Adelie")
    )

    report = json.loads(shell("evaluate mass.vicinal test.csv --json").stdout)
    errors = (vicinal.load("mass.vicinal").predict(table) - table["body_mass_g"]).abs()
    assert (report["rows"], report["skipped"]) == (342, 2)
    assert report["mean_absolute_error"] == pytest.approx(errors.mean())


def test_explain_shows_the_row_above_its_neighbours(shell):
    lines = shell(
        "explain species.vicinal penguins.csv --row 200 --plot why.png"
    ).stdout.splitlines()
    assert lines[0].startswith("Row 200: species = Gentoo")
    assert lines[4].startswith("this row")
    assert lines[5].split()[:3] == ["200", "Gentoo", "0"]
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")


def test_explain_sums_up_a_crowd_of_tied_neighbours(shell):
    Path("tied.csv").write_text("x,y\n" + "a,up\nb,down\n" * 200)
    shell("fit tied.csv --target y --no-adjust -o m")
    assert "... and 150 more, with 75% of the vote" in shell("explain m tied.csv --row 0").stdout


def test_fit_draws_its_weights(shell):
    shell("fit penguins.csv --target species -o m --plot weights.svg")
    assert "bill_length_mm" in Path("weights.svg").read_text()


def test_a_model_of_arrays_is_described_but_reads_no_tables(shell):
    vicinal.save(vicinal.KNeighborsClassifier(1).fit([[0], [1]], [0, 1]), "plain")
    assert "KNeighborsClassifier(n_neighbors=1), fitted on 2 rows" in shell("info plain").stdout
    assert "takes arrays" in shell.error("predict plain penguins.csv")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit penguins.csv --target specis -o m", "mean 'species'?"),
        ("fit penguins.csv --target species --ignore iland -o m", "mean 'island'?"),
        ("fit absent.csv --target species -o m", "absent.csv: No such file"),
        ("fit penguins.csv --target species -o absent/m", "absent/m: No such file"),
        ("fit penguins.csv --target species -o ./penguins.csv", "already uses"),
        ("fit penguins.csv --target species -o m.png --plot m.png", "already uses"),
        ("fit penguins.csv --target species -o m --plot m.doc", ".png"),
        ("fit penguins.csv --target species -o m -k 999", "999 rows"),
        ("fit penguins.csv --target species -o m -k 0", "-k"),
        ("fit penguins.csv --target species -o m --encoding klingon", "klingon"),
        ("fit penguins.csv --target species -o m --task regression", "'species', row 0"),
        ("fit penguins.csv --target body_mass_g -o m --balanced", "--task classification"),
        ("fit penguins.csv -o m", "--target"),
        ("fit stray.csv --target species -o m", "stray.csv, column 'year', row 344 (line 346)"),
        ("predict species.vicinal stray.csv -o out.csv", "column 'year', row 344"),
        ("predict species.vicinal penguins.csv -o species.vicinal", "already uses"),
        ("predict species.vicinal penguins.csv -o out.parquet", "CSV"),
        ("predict species.vicinal penguins.csv --keep ilsand", "mean 'island'?"),
        ("predict mass.vicinal penguins.csv --proba", "--proba"),
        ("predict mass.vicinal penguins.csv --sets", "--sets is for classes"),
        ("predict species.vicinal penguins.csv --threshold 0.2", "--threshold needs two classes"),
        ("predict species.vicinal penguins.csv --threshold low", "LABEL=0.2"),
        ("predict mass.vicinal penguins.csv --confidence 90", "--confidence"),
        ("evaluate mass.vicinal penguins.csv --threshold 0.2", "--threshold is for classes"),
        ("fit penguins.csv --target species -o m --group species", "is the target"),
        ("fit penguins.csv --target species -o m --time yaer", "mean 'year'?"),
        ("predict penguins.csv species.vicinal", "penguins.csv: this is not a vicinal model"),
        ("explain species.vicinal penguins.csv --row 344", "0 to 343"),
        ("prediction", "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_touches_no_file(shell, line, cause):
    stray = Path("penguins.csv").read_text() + "Adelie,Dream,39,18,181,3750,male,soon\n"
    Path("stray.csv").write_text(stray)
    assert cause in shell.error(line)

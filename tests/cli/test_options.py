"""Time, groups, thresholds, sets and identifiers, as the command hands them to the model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import vicinal


@pytest.fixture
def loans(shell):
    """Write loans.csv, in which a fifth are bad, and fit the model m on it."""
    random = np.random.default_rng(0)
    debt = random.normal(size=300).round(3)
    table = pd.DataFrame(
        {
            "loan": [f"L{i:03}" for i in range(300)],
            "debt": debt,
            "state": np.where(debt + random.normal(size=300) > 1.2, "bad", "good"),
        }
    )
    table.to_csv("loans.csv", index=False)
    shell("fit loans.csv --target state -o m")
    return table


def test_time_and_group_reach_the_model(shell):
    shell("fit penguins.csv --target sex --time YEAR -k 5 -o later")
    shell("fit penguins.csv --target sex --group island -k 5 -o other")
    assert vicinal.load("later").summary().time == "year"
    assert vicinal.load("other").summary().group == "island"


def test_a_summary_names_the_option_and_a_later_row_is_flagged(shell):
    days = pd.date_range("2023-01-01", periods=400)
    walk = np.random.default_rng(0).normal(size=400).cumsum() + np.arange(400) / 4
    table = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "x": np.arange(400) % 3, "y": walk})
    table[:380].to_csv("old.csv", index=False)
    table[380:].to_csv("new.csv", index=False)
    assert "--time day" in " ".join(shell("fit old.csv --target y -o m").stdout.split())
    assert all("day" in row["flags"] for row in shell.rows("predict m new.csv"))


@pytest.mark.parametrize(("option", "label"), [("0.1", "bad"), ("GOOD=0.95", "good")])
def test_a_threshold_decides_by_one_classs_probability(shell, loans, option, label):
    rows = shell.rows(f"predict m loans.csv --proba --threshold {option}")
    level = float(option.rpartition("=")[2])
    reached = [float(row[f"probability_{label}"]) >= level for row in rows]
    assert [row["prediction"] == label for row in rows] == reached
    report = json.loads(shell(f"evaluate m loans.csv --json --threshold {option}").stdout)
    assert report["accuracy"] == np.mean(loans["state"] == [row["prediction"] for row in rows])


def test_evaluate_scores_the_probabilities_and_the_sets_that_predict_writes(shell, loans):
    assert "set" not in shell.rows("predict m loans.csv")[0]
    assert shell("predict m loans.csv --sets").stdout == (
        shell("predict m loans.csv --confidence 0.9").stdout
    )
    rows = pd.DataFrame(shell.rows("predict m loans.csv --proba --sets --confidence 0.8"))
    report = json.loads(shell("evaluate m loans.csv --confidence 0.8 --json").stdout)
    is_bad, probability = loans["state"] == "bad", rows["probability_bad"].astype(float)
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(is_bad, probability))
    assert report["brier_score"] == pytest.approx(2 * ((is_bad - probability) ** 2).mean())
    held = [
        truth in text.split("|") for truth, text in zip(loans["state"], rows["set"], strict=True)
    ]
    assert report["coverage"] == np.mean(held)

    text = shell("evaluate m loans.csv --confidence 0.8 --plot results.svg").stdout
    assert all(word in text for word in ("AUC", "Brier score", "coverage of 80% sets"))
    assert "AUC" in Path("results.svg").read_text()


def test_a_lower_confidence_gives_narrower_intervals(shell):
    wide, narrow = (
        shell.rows(f"predict mass.vicinal penguins.csv {option}")[0]
        for option in ("", "--confidence 0.5")
    )
    assert float(wide["low"]) < float(narrow["low"]) < float(narrow["high"]) < float(wide["high"])
    assert "coverage of 90% intervals" in shell("evaluate mass.vicinal penguins.csv").stdout


def test_explain_shows_identifiers_whether_or_not_the_new_row_has_one(shell, loans):
    lines = shell("explain m loans.csv --row 7").stdout.splitlines()
    assert lines[4].split()[:3] == ["this", "row", "L007"]
    assert lines[5].split()[:2] == ["7", "L007"]
    loans[["debt"]].to_csv("new.csv", index=False)
    assert shell("explain m new.csv --row 7").stdout.splitlines()[5].split()[:2] == ["7", "L007"]


@pytest.mark.parametrize("k", [3, 30])
def test_the_adjusted_neighbours_that_explain_prints_add_up_to_the_prediction(shell, k):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((300, 5)).round(3), columns=["adjusted", *"bcde"])
    table.assign(y=(table @ [900, 700, 500, 300, 200]).round()).to_csv("sum.csv", index=False)
    shell(f"fit sum.csv --target y -k {k} -o m")
    _, text = shell("explain m sum.csv --row 5").stdout.split("adjusted to this row:\n")
    heading, *lines, total = text.splitlines()
    assert re.fullmatch(r" +own( +\+ \w+){3} +\+ other columns +adjusted +vote", heading)
    rows = [
        [float(cell) for cell in line.removeprefix("trend").split("more")[-1].split()]
        for line in lines
    ]
    assert sum(row[0] == 5 and abs(sum(row[1:-2]) - row[-2]) < 3 for row in rows) == 1
    predicted = float(shell.rows("predict m sum.csv")[5]["prediction"])
    assert float(total.split()[1]) == pytest.approx(predicted, abs=0.5)
    assert sum(row[-2] * row[-1] for row in rows) == pytest.approx(predicted, rel=0.01)

    shell("fit sum.csv --target y --no-adjust -k 3 -o plain")
    assert "adjusted to" not in shell("explain plain sum.csv --row 5").stdout


def test_sentences_are_read_as_text_and_shown_beside_their_neighbours(shell):
    words = {"food": "bake a loaf of bread", "travel": "book a flight to town"}
    rows = [f"please {text} number {i},{label}" for label, text in words.items() for i in range(30)]
    Path("asked.csv").write_text("\n".join(["request,topic", *rows]))
    Path("new.csv").write_text("request\nwhich flight can I book\n")
    shell("fit asked.csv --target topic -o m")
    assert shell.rows("predict m new.csv")[0]["prediction"] == "travel"
    assert "please book a flight" in shell("explain m new.csv --row 0").stdout


def test_the_other_rows_show_how_to_read_the_one_that_is_explained(shell):
    rows = [f"{day:02}/01/2024;{day},250;{day % 2}" for day in range(1, 29)]
    Path("local.csv").write_text("\n".join(["day;x;y", *rows, "29/01/2024;0,5;1"]))
    shell("fit local.csv --target y -o m")
    assert shell("explain m local.csv --row 1").stdout.startswith("Row 1")


def test_info_says_that_the_file_holds_the_training_rows(shell):
    vicinal.save(vicinal.KDTree([[0.0], [1.0]]), "tree")
    vicinal.save(vicinal.KNNImputer().fit([[0.0], [1.0]]), "imputer")
    for name in ("mass.vicinal", "tree", "imputer"):
        assert "holds the training rows" in shell(f"info {name}").stdout

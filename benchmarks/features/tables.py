"""Table models: their scores on raw files, and their cost on tables of awkward shapes."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import vicinal
from benchmarks.harness import Result, Run, case, describe, race, seconds

FIT_SECONDS = 15


@case(once=True)
def diamonds(run: Run) -> Iterator[Result]:
    table = pd.read_csv(run.path("diamonds.csv"))
    model = vicinal.TableRegressor(n_jobs=run.threads)
    yield from judge("diamonds", model, table, "price", at_most=310)


@case(once=True)
def adult(run: Run) -> Iterator[Result]:
    table = pd.read_csv(run.path("adult.csv"))
    model = vicinal.TableClassifier(n_jobs=run.threads)
    yield from judge("adult", model, table, "income", at_least=0.855)


@case(once=True)
def noisy_penguins(run: Run) -> Iterator[Result]:
    table = pd.read_csv(run.path("penguins.csv"))
    noise = np.random.default_rng(0).normal(size=(len(table), 20))
    table = table.join(pd.DataFrame(noise).add_prefix("noise"))
    model = vicinal.TableClassifier(n_jobs=run.threads)
    yield from judge("penguins with 20 columns of noise", model, table, "species", at_least=0.97)


@case(once=True)
def shapes(run: Run) -> Iterator[Result]:
    yield from costs(run, 20_000)


@case(once=True, slow=True)
def large_shapes(run: Run) -> Iterator[Result]:
    yield from costs(run, 200_000)


def awkward_tables(size: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield tables that grow with ``size``, each in its own direction."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(size, 3)).round(3), columns=["a", "b", "c"])
    signal = table["a"] + table["b"] * table["c"]
    table["y"] = np.where(signal > 0, "up", "down")
    shops = pd.Series(random.integers(size // 10, size=size)).map("shop {}".format)
    times = pd.to_datetime(random.integers(10**9, size=size), unit="s").strftime("%d/%m/%Y %H:%M")
    essays = [f"Note {row}:\n" + "so, so " * 300 for row in range(size // 10)]
    letters = pd.DataFrame(random.choice(list("pqrst"), (2000, size // 400))).add_prefix("w")
    numbers = pd.DataFrame(random.normal(size=(2000, size // 100)).round(3)).add_prefix("w")
    yield f"{size:,} rows with IDs and local times", table.assign(id=table.index.map(hex), at=times)
    yield f"{size:,} rows of {size // 10:,} categories", table.assign(shop=shops)
    classes = signal.rank(method="first") // 50
    yield f"{size:,} rows of {size // 50:,} classes", table.assign(y=classes.map("c{}".format))
    yield f"{len(essays):,} rows with long text", table[: len(essays)].assign(note=essays)
    yield f"2,000 rows of {letters.shape[1]:,} categorical columns", letters.join(table)
    yield f"2,000 rows of {numbers.shape[1]:,} numeric columns", numbers.join(table)


def costs(run: Run, size: int) -> Iterator[Result]:
    """Time each step from a file to its answers, beside the bare search that they need."""
    for label, table in awkward_tables(size):
        with tempfile.TemporaryDirectory() as folder:
            path, saved = Path(folder, "table.csv"), Path(folder, "model.vicinal")
            table.to_csv(path, index=False)
            table, model = vicinal.read_table(path), vicinal.TableClassifier(n_jobs=run.threads)
            model.fit(table, "y").assess(table)  # Loads the kernels.
            steps = {
                "read": partial(vicinal.read_table, path),
                "search": model.estimator_.kneighbors,
                "assess": partial(model.assess, table),
                "predict one": partial(model.predict, table[:1]),
                "explain 100": partial(model.explain, table[:100]),
                "save": partial(vicinal.save, model, saved),
                "load": partial(vicinal.load, saved),
            }
            detail = describe(race(steps))
        yield Result(f"{label}: fit", seconds(partial(model.fit, table, "y")), detail, unit=" s")


def judge(
    name: str, model: Any, table: pd.DataFrame, target: str, **goal: float
) -> Iterator[Result]:
    """Fit with no options, and score on every fifth row."""
    held_out = table.index % 5 == 0
    X, y = table.drop(columns=target), table[target]
    classifies = is_classifier(model)

    def quality(fitted: Any) -> float:
        predicted, truth = fitted.predict(X[held_out]), y[held_out]
        return float(np.mean(predicted == truth if classifies else np.abs(predicted - truth)))

    model.fit(X[~held_out], y[~held_out])  # Loads the kernels.
    taken = seconds(lambda: model.fit(X[~held_out], y[~held_out]))
    usual = usual_pipeline(classifies).fit(X[~held_out], y[~held_out])
    metric = "accuracy" if classifies else "mean absolute error"
    detail = f"scikit-learn's usual pipeline {quality(usual):.3g}"
    yield Result(f"{name}: {metric}", quality(model), detail, unit="", **goal)
    yield Result(f"{name}: fit", taken, unit=" s", at_most=FIT_SECONDS)


def usual_pipeline(classifies: bool) -> Any:
    """Impute, standardise, one-hot encode, and tune k."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    search = GridSearchCV(
        KNeighborsClassifier() if classifies else KNeighborsRegressor(),
        {"n_neighbors": [5, 10, 30]},
        scoring=None if classifies else "neg_mean_absolute_error",
        cv=3 if classifies else KFold(3, shuffle=True, random_state=0),
    )
    return make_pipeline(encode, search)

"""Table models on raw files, with no options, and every fifth row held out."""

from collections.abc import Iterator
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
from benchmarks.harness import Result, Run, case, seconds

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


def judge(
    name: str, model: Any, table: pd.DataFrame, target: str, **goal: float
) -> Iterator[Result]:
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

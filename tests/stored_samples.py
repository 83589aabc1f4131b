"""Small models of every kind, and all that a model says, for the tests of what users store.

Running this file writes the installed release's samples into ``persistence/samples``. Do so once
for each release, on the lowest versions of the dependencies, since those cannot read what later
ones pickle.
"""

import contextlib
import dataclasses
import datetime
import json
import pickle
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cityblock, minkowski
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vicinal
import vicinal.dask

SAMPLES = Path(__file__).with_name("persistence") / "samples"
METHODS = ["predict", "predict_proba", "predict_set", "predict_interval", "kneighbors", "query"]
METHODS += ["radius_neighbors", "score_samples", "decision_function", "transform", "unusualness"]
METHODS += ["explain", "flags", "assess"]
ATTRIBUTES = ["classes_", "n_features_in_", "feature_names_in_", "n_samples_fit_", "offset_"]
ATTRIBUTES += ["n_neighbors_", "negative_outlier_factor_", "outlier_label_", "best_params_"]
ATTRIBUTES += ["best_score_", "best_index_", "cv_results_", "column_weights_", "target_name_"]
ATTRIBUTES += ["n_jobs", "n_neighbors", "class_weight", "ignore"]

random = np.random.default_rng(0)
X, QUERIES = random.random((24, 2)), random.random((2, 2)).tolist()
Y = (X[:, 0] + 0.3 * random.normal(size=24) > 0.5).astype(int)
WORDS = np.array(["low", "high"], object)[Y]


def answers(model, queries):
    """Return all that a model says, as flat lists of plain values under the names of the parts."""
    if dataclasses.is_dataclass(model):
        return dict(parts("summary", model))
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    if queries is not None:
        queries = pd.DataFrame(queries) if isinstance(queries, dict) else np.array(queries)
        if type(model).__module__.startswith("vicinal.dask"):
            queries = da.from_array(queries)
        with warnings.catch_warnings(action="ignore"):
            found |= {n: getattr(model, n)(queries) for n in METHODS if hasattr(model, n)}
        if hasattr(model, "summary"):
            found["summary"] = model.summary()
    if isinstance(model, GridSearchCV):
        del found["cv_results_"]  # It holds the time that each fit took.
    return {key: values for name, answer in found.items() for key, values in parts(name, answer)}


def parts(name, answer):
    """Split tables by column, so that a later release may add to them."""
    if dataclasses.is_dataclass(answer):
        answer = vars(answer)
    if isinstance(answer, dict | pd.DataFrame):
        for key, part in answer.items():
            yield from parts(f"{name}.{key}", part)
    else:
        yield name, list(flat(answer))


def flat(answer):
    if isinstance(answer, pd.Series):
        answer = answer.astype(object).where(answer.notna(), None).tolist()
    elif isinstance(answer, dict):
        answer = sorted(answer.items())
    elif sparse.issparse(answer):
        answer = answer.toarray()
    elif isinstance(answer, da.Array):
        answer = answer.compute()
    elif isinstance(answer, np.ndarray):
        answer = np.atleast_1d(answer)
    if isinstance(answer, list | tuple | range | np.ndarray):
        for part in answer:
            yield from flat(part)
    elif isinstance(answer, datetime.date):
        yield answer.isoformat()
    else:
        yield answer.item() if isinstance(answer, np.generic) else answer


def every_class():
    for name in vicinal.__all__:
        kind = getattr(vicinal, name)
        if name.endswith("Tree"):
            yield name, kind(X), QUERIES
        elif hasattr(kind, "fit"):
            yield f"unfitted {name}", kind(), None
            settings = {"novelty": True, "n_neighbors": 3} if name == "LocalOutlierFactor" else {}
            yield name, kind(**settings).fit(X, Y), QUERIES
    yield "spatial.KDTree", vicinal.spatial.KDTree(X), QUERIES
    yield "periodic spatial.cKDTree", vicinal.spatial.cKDTree(X, boxsize=1), QUERIES
    for name in vicinal.dask.__all__:
        kind, lazy = getattr(vicinal.dask, name), (da.from_array(X, (8, 2)), da.from_array(Y, 6))
        yield f"unfitted dask.{name}", kind(), None
        yield f"dask.{name}", kind().fit(*lazy), QUERIES
        with dask.config.set({"vicinal.broadcast-limit": "1 B"}):
            yield f"sharded dask.{name}", kind().fit(*lazy), QUERIES


def every_metric():
    names = ["manhattan", "chebyshev", "cosine", "sqeuclidean", "hamming", "correlation"]
    names += ["jaccard", "haversine", "canberra", "braycurtis", "dice", "nan_euclidean"]
    names += ["inner_product"]
    searches = {metric: {"metric": metric} for metric in names}
    searches |= {f"p={p}": {"p": p} for p in (0.5, 1.5, 3, 40)}
    searches |= {f"weighted p={p}": {"p": p, "metric_params": {"w": [1, 3]}} for p in (1.5, 2)}
    with_parameters = {
        "mahalanobis V": ("mahalanobis", {"V": np.cov(X.T)}),
        "mahalanobis VI": ("mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))}),
        "seuclidean": ("seuclidean", {"V": X.var(axis=0)}),
        "weighted canberra": ("canberra", {"w": [1, 3]}),
        "function": (minkowski, {"w": [1, 3]}),
        "pyfunc": ("pyfunc", {"func": cityblock}),
        "DistanceMetric": (DistanceMetric.get_metric("minkowski", p=3), None),
    }
    searches |= {n: {"metric": m, "metric_params": p} for n, (m, p) in with_parameters.items()}
    for name, settings in searches.items():
        rows, queries = X, QUERIES
        if name in ("hamming", "jaccard", "dice"):
            rows, queries = (X * 20).astype(int) % 2, [[1, 0], [1, 1]]
        elif name == "correlation":
            rows, queries = X.reshape(12, 4), [[0.1, 0.7, 0.2, 0.4]]
        model = vicinal.KNeighborsTransformer(n_neighbors=11, **settings)
        yield name, model.fit(rows), queries
    distances = abs(X[:, None] - X).sum(axis=2)
    model = vicinal.KNeighborsRegressor(metric="precomputed").fit(distances, X)
    yield "precomputed", model, distances[:2].tolist()


def every_form_of_fit():
    yield "sparse", vicinal.KNeighborsRegressor().fit(sparse.csr_matrix(X), Y), QUERIES
    yield "float32", vicinal.BallTree(X.astype(np.float32), 3, "manhattan", n_jobs=1), QUERIES
    yield "float16", vicinal.KDTree(X.astype(np.float16)), QUERIES
    yield "bytes", vicinal.NearestNeighbors().fit((X * 3).astype(np.uint8)), QUERIES
    yield "lent", vicinal.NearestNeighbors().fit(vicinal.KDTree(X, metric="chebyshev")), QUERIES
    two_outputs = np.column_stack([Y, X[:, 1] > 0.5])
    yield "two outputs", vicinal.KNeighborsClassifier().fit(X, two_outputs), QUERIES
    groups = np.arange(24) // 3
    yield "groups", vicinal.KNeighborsRegressor(3).fit(X, X[:, 0], groups=groups), QUERIES
    days = np.array([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)])
    yield "dates as labels", vicinal.KNeighborsClassifier().fit(X, days[Y]), QUERIES
    imputer = vicinal.KNNImputer(add_indicator=True).fit(np.where(X < 0.1, np.nan, X))
    yield "imputer", imputer, [[np.nan, 0.5], [0.2, np.nan]]
    model = vicinal.RadiusNeighborsClassifier(0.1, outlier_label="most_frequent")
    yield "outlier label", model.fit(X, WORDS), [*QUERIES, [9, 9]]
    model = vicinal.LocalOutlierFactor(4, contamination=0.2)
    yield "outliers among copies", model.fit(np.vstack([X, [X[0]] * 6])), QUERIES

    frame = pd.DataFrame(X, columns=["a", "b"])
    model = vicinal.KNeighborsClassifier(class_weight="balanced", include_ties=True)
    model.partial_fit(frame[:8], WORDS[:8], classes=["high", "low", "unseen"])
    model.partial_fit(frame[8:], WORDS[8:]).remove([1])
    yield "updated", model, frame[:2].to_dict("list")
    model = vicinal.KNeighborsRegressor(3, weights="distance").fit(X, X[:, 0] ** 2)
    model.predict_interval(QUERIES)
    yield "calibrated", model, QUERIES
    model = vicinal.KNeighborsClassifierCV(range(1, 6), p=[1, 2], cv=KFold(3))
    yield "tuned by folds", model.fit(frame, WORDS), frame[:2].to_dict("list")
    model = vicinal.KNeighborsRegressorCV([2, 4], weights=["uniform", "distance"]).fit(X, X[:, 1])
    yield "tuned and updated", model.partial_fit(X[:3] + 0.1, X[:3, 0]), QUERIES
    pipeline = make_pipeline(StandardScaler(), vicinal.KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 3]}, cv=2)
    yield "inside scikit-learn", search.fit(X, Y), QUERIES


def every_kind_of_column():
    random, rows = np.random.default_rng(1), np.arange(60)
    sizes = random.normal(size=60)
    table = pd.DataFrame(
        {
            "size": np.where(rows == 4, np.nan, sizes + 0.5 * random.normal(size=60)),
            "price": [f"${1000 + 90 * size:,.2f}" for size in sizes + random.normal(size=60)],
            "seeds": random.integers(9, size=60),
            "skin": np.array(["Red", "red ", "green", None])[np.digitize(sizes, [-1, 0, 1])],
            "tree": pd.Categorical([f"tree {n}" for n in (sizes.argsort().argsort() // 3)]),
            "grade": pd.cut(sizes, 3, labels=["small", "medium", "large"]),
            "ripe": sizes > 0.3,
            "picked": pd.Timestamp("2024-06-01") + pd.to_timedelta(rows % 19 * 29, "h"),
            "sold": [f"2024-07-{day:02}" for day in 1 + rows % 17],
            "stored": pd.to_timedelta(rows % 5, "D"),
            "code": [f"F-{row:04}" for row in rows],
            "farm": "Hill",
        }
    )
    new = {"size": [0.1, None], "price": ["$1,010.00", "$950"], "seeds": [3, 5]}
    new |= {"skin": ["RED", "blue"], "tree": ["tree 3", "tree 12"], "grade": ["small", "large"]}
    new |= {"ripe": [True, False], "picked": ["2024-06-03 07:00", "?"]}
    new |= {"sold": ["2024-07-02", "2024-07-09"], "stored": [86400, 0]}
    fruit = np.where(rows == 2, None, np.where(sizes > 0, "apple", "plum"))
    classifier = vicinal.TableClassifier().fit(table, fruit)
    yield "table of labels", classifier, new
    yield "table of numbers", vicinal.TableRegressor(ignore=["farm"]).fit(table, sizes**2), new
    model = vicinal.TableClassifier(4, class_weight={"apple": 3}).fit(table, fruit)
    yield "table with class weights", model, new
    model = vicinal.TableClassifier(class_weight="balanced").fit(table.assign(big=sizes > 1), "big")
    yield "balanced table", model, new
    for name in ("price", "tree", "grade", "picked", "sold", "stored"):
        model = vicinal.TableRegressor().fit(table[[name]], sizes + rows % 19 / 9)
        yield f"table of {name} alone", model, {name: new[name]}
    yield "plain vote", vicinal.TableClassifier(adjust=False).fit(table, fruit), new
    model = vicinal.TableRegressor(time="picked", missing=-200)
    yield "table in time", model.fit(table.replace({"seeds": {3: -200}}), sizes + rows / 9), new
    yield "table in groups", vicinal.TableClassifier(group="sold").fit(table, fruit), new
    words = np.array(["sweet crisp core pie cider", "sour stone jam prune purple"], object)
    notes = [" ".join(random.choice(text.split(), 7)) for text in words[(sizes < 0) * 1]]
    model = vicinal.TableClassifier().fit(table[["seeds"]].assign(note=notes), fruit)
    yield "table of text", model, {"seeds": [1, 2], "note": ["a crisp pie", "jam or prunes"]}
    yield "summary", classifier.summary(), None


def approximate():
    """A search is approximate only on many wide rows. Repeating columns lets these compress."""
    rows = np.tile(np.random.default_rng(2).integers(16, size=(10_002, 4), dtype=np.uint8), 6)
    yield "recall", vicinal.NearestNeighbors(recall=0.9).fit(rows[2:]), rows[:2].tolist()


def samples():
    """Yield the name of each model, the model, and some queries."""
    for group in (every_class, every_metric, every_form_of_fit, every_kind_of_column, approximate):
        with warnings.catch_warnings(action="ignore"):
            models = list(group())
        yield from models


def write_samples(path):
    """Write each model in each way that it can be stored, with what it answered."""
    said = {}
    with (
        zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        file = Path(folder, "model")
        for name, model, queries in samples():
            said[name] = {"queries": queries, "answers": answers(model, queries)}
            archive.writestr(f"{name}.pickle", pickle.dumps(model))
            if name in ("KDTree", "tuned by folds", "table of labels", "mahalanobis V"):
                archive.writestr(f"{name}.pickle2", pickle.dumps(model, protocol=2))
                joblib.dump(model, file)
                archive.writestr(f"{name}.joblib", file.read_bytes())
            with contextlib.suppress(TypeError, ValueError):  # Not every model has a model file.
                vicinal.save(model, file)
                archive.writestr(f"{name}.vicinal", file.read_bytes())
        archive.writestr("answers.json", json.dumps(said))


if __name__ == "__main__":
    release = sys.argv[1] if sys.argv[1:] else vicinal.__version__
    write_samples(SAMPLES / f"{release}.zip")

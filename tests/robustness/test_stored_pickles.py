"""Models pickled by each release still open, and answer as they did.

Running this file adds the samples of the installed version. Do so once for each release, on the
lowest versions of the dependencies, since those cannot read what later ones pickle.
"""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import vicinal
import vicinal.dask

STORED = Path(__file__).with_name("stored_pickles")
METHODS = ["predict", "predict_proba", "kneighbors", "radius_neighbors", "score_samples", "query"]
METHODS += ["transform", "unusualness", "explain", "flags"]


def answers(model, queries):
    """Return all that the model says, as flat lists, which any version of NumPy can read."""
    queries = pd.DataFrame(queries) if isinstance(queries, dict) else np.array(queries)
    if type(model).__module__.startswith("vicinal.dask"):
        queries = da.from_array(queries)
    found = {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "summary"):
        found["summary"] = model.summary().columns
    return {name: list(flat(answer)) for name, answer in found.items()}


def flat(answer):
    if isinstance(answer, pd.DataFrame):
        answer = [answer.columns, answer.astype(object).where(answer.notna(), None).to_numpy()]
    elif sparse.issparse(answer):
        answer = answer.toarray()
    elif isinstance(answer, da.Array):
        answer = answer.compute()
    if isinstance(answer, list | tuple | np.ndarray | pd.Index):
        for part in answer:
            yield from flat(part)
    elif isinstance(answer, pd.Timestamp):
        yield answer.isoformat()
    else:
        yield answer.item() if isinstance(answer, np.generic) else answer


@pytest.mark.parametrize(
    ("pickled", "queries", "expected"),
    [
        pytest.param(*sample, id=f"{path.stem}-{name}")
        for path in sorted(STORED.iterdir())
        for name, sample in pickle.loads(path.read_bytes()).items()
    ],
)
def test_a_pickle_from_a_release_answers_as_it_did(pickled, queries, expected):
    found = answers(pickle.loads(pickled), queries)
    for method, values in expected.items():
        assert found[method] == pytest.approx(values), method


@pytest.mark.parametrize("release", sorted(STORED.iterdir()), ids=lambda path: path.stem)
def test_a_pickled_table_model_can_be_saved(release, tmp_path):
    pickled, queries, expected = pickle.loads(release.read_bytes())["TableClassifier"]
    vicinal.save(pickle.loads(pickled), tmp_path / "model.vicinal")
    found = answers(vicinal.load(tmp_path / "model.vicinal"), queries)
    assert found["explain"] == pytest.approx(expected["explain"])


def samples():
    """Yield the name of each model, the model, and some queries."""
    random = np.random.default_rng(0)
    X, queries = random.random((12, 2)), random.random((2, 2)).tolist()
    y = (X[:, 0] > 0.5).astype(int)
    for name in vicinal.__all__:
        kind = getattr(vicinal, name)
        if name.endswith("Tree"):
            yield name, kind(X), queries
        elif isinstance(kind, type) and not name.startswith("Table"):
            settings = {"novelty": True, "n_neighbors": 3} if name == "LocalOutlierFactor" else {}
            yield name, kind(**settings).fit(X, y), queries
    for name in vicinal.dask.__all__:
        model = getattr(vicinal.dask, name)()
        yield f"dask.{name}", model.fit(da.from_array(X, (6, 2)), da.from_array(y, 6)), queries

    metrics = ["manhattan", "chebyshev", "cosine", "sqeuclidean", "hamming", "correlation"]
    metrics += ["jaccard", "haversine", "canberra", "dice", "nan_euclidean"]
    searches = {metric: {"metric": metric} for metric in metrics}
    searches |= {f"p={p}": {"p": p} for p in (1.5, 3, 40)}
    searches |= {f"weighted p={p}": {"p": p, "metric_params": {"w": [1, 3]}} for p in (1.5, 2)}
    searches["mahalanobis"] = {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}}
    for name, settings in searches.items():
        yield name, vicinal.KNeighborsTransformer(n_neighbors=11, **settings).fit(X), queries
    distances = abs(X[:, None] - X).sum(axis=2)
    model = vicinal.KNeighborsRegressor(metric="precomputed").fit(distances, X)
    yield "precomputed", model, distances[:2].tolist()
    yield "sparse", vicinal.KNeighborsRegressor().fit(sparse.csr_matrix(X), y), queries
    frame, words = pd.DataFrame(X, columns=["a", "b"]), np.array(["low", "high"], object)[y]
    model = vicinal.KNeighborsClassifier(class_weight="balanced", include_ties=True)
    model.fit(frame[:8], words[:8]).partial_fit(frame[8:], words[8:]).remove([1])
    yield "updated", model, frame[:2].to_dict("list")

    sizes = random.normal(size=30)
    table = pd.DataFrame(
        {
            "size": np.where(np.arange(30) == 4, np.nan, sizes),
            "skin": np.array(["Red", "red ", "green", None])[np.digitize(sizes, [-1, 0, 1])],
            "grade": pd.cut(sizes, 3, labels=["small", "medium", "large"]),
            "ripe": sizes > 0.3,
            "picked": pd.Timestamp("2024-06-01") + pd.to_timedelta(np.arange(30) % 9, "D"),
            "farm": "Hill",
        }
    )
    new = {"size": [0.1, None], "skin": ["RED", "blue"], "grade": ["small", "large"]}
    new |= {"ripe": [True, False], "picked": ["2024-06-03", "?"]}
    fruit = np.where(np.arange(30) == 2, None, np.where(sizes > 0, "apple", "plum"))
    yield "TableClassifier", vicinal.TableClassifier().fit(table, fruit), new
    yield "TableRegressor", vicinal.TableRegressor(ignore=["farm"]).fit(table, sizes**2), new


if __name__ == "__main__":
    stored = {name: (pickle.dumps(m), new, answers(m, new)) for name, m, new in samples()}
    with open(STORED / f"{vicinal.__version__}.pickle", "xb") as file:
        pickle.dump(stored, file)

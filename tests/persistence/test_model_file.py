import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import vicinal
from vicinal._persistence import archive
from vicinal._state import KEY, VERSION

STORED = Path(__file__).with_name("samples")
random = np.random.default_rng(0)
X, QUERIES = random.normal(size=(60, 3)), random.normal(size=(7, 3))
Y = np.digitize(X[:, 0], [-0.5, 0.5])
WORDS = np.array(["low", "mid", "high"], dtype=object)[Y]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vicinal"


def reloaded(model, path):
    vicinal.save(model, path)
    loaded = vicinal.load(path)
    assert type(loaded) is type(model)
    return loaded


def answers(model, queries=QUERIES):
    names = ["predict", "predict_proba", "kneighbors", "radius_neighbors", "score_samples", "query"]
    found = [getattr(model, name)(queries) for name in names if hasattr(model, name)]
    return [[np.asarray(part).tolist() for part in each] if isinstance(each, tuple) else each
            for each in found]  # fmt: skip


def rewrite(path, edit=None, members=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        content = {name: old.read(name) for name in old.namelist()}
    if edit:
        document = json.loads(content["model.json"])
        edit(document)
        content["model.json"] = json.dumps(document)
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in (content | (members or {})).items():
            new.writestr(name, data)


def is_model(name):
    return name.endswith("Tree") or hasattr(getattr(vicinal, name), "fit")


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("name", [name for name in vicinal.__all__ if is_model(name)])
def test_every_model_answers_alike_after_loading(name, path):
    cls = getattr(vicinal, name)
    if name.endswith("Tree"):
        model = cls(X)
    else:
        settings = {"radius": 3.0, "novelty": True, "contamination": 0.1}
        model = cls(**{key: value for key, value in settings.items() if key in cls().get_params()})
        model.fit(X, Y)
    loaded = reloaded(model, path)
    np.testing.assert_equal(answers(loaded), answers(model))
    assert set(vars(loaded)) == set(vars(model))


@pytest.mark.parametrize(
    "settings",
    [
        {"p": np.inf, "n_neighbors": np.int64(3)},
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}},
        {"metric_params": {"w": [1, 0, 2]}, "weights": "distance"},
        {"class_weight": {"low": 2, "mid": 1.5}},
    ],
)
def test_settings_are_kept(settings, path):
    model = vicinal.KNeighborsClassifier(**settings).fit(X, WORDS)
    loaded = reloaded(model, path)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_equal(answers(loaded), answers(model))


@pytest.mark.parametrize("rows", [X.astype(np.float32), sparse.csr_matrix(X.clip(0))])
def test_the_rows_keep_their_form(rows, path):
    model = vicinal.KNeighborsRegressor().fit(rows, X[:, :2])
    np.testing.assert_equal(answers(reloaded(model, path)), answers(model))


def test_names_updates_and_announced_classes_are_kept(path):
    frame = pd.DataFrame(X, columns=["a", "$b", "c"])
    model = vicinal.KNeighborsClassifier().partial_fit(frame, Y, classes=[0, 1, 2, 9]).remove([3])
    loaded = reloaded(model, path)
    assert loaded.feature_names_in_.tolist() == ["a", "$b", "c"]
    for each in (model, loaded):
        each.partial_fit(frame[:5], Y[:5])
    np.testing.assert_equal(answers(loaded, frame), answers(model, frame))


def test_a_tuner_keeps_its_results_whatever_split_its_rows(path):
    model = vicinal.KNeighborsClassifierCV(range(1, 6), p=[1, 2], cv=KFold(3)).fit(X, Y)
    loaded = reloaded(model, path)
    np.testing.assert_equal(answers(loaded), answers(model))
    np.testing.assert_equal(loaded.cv_results_, model.cv_results_)


def test_many_texts_survive(path):
    labels = np.array([f"é{i}\0" * (i % 3) + str(i) for i in range(300)], dtype=object)
    model = vicinal.KNeighborsClassifier(1).fit(np.arange(600)[:, None], np.repeat(labels, 2))
    assert reloaded(model, path).classes_.tolist() == sorted(labels)


def test_the_widest_table_fits_within_the_limit_whatever_its_categories(path):
    levels = np.array([f"a level with a long name, number {n}" for n in range(20)])
    table = pd.DataFrame(levels[random.integers(20, size=(60, 25))]).add_prefix("measurement ")
    vicinal.save(vicinal.TableRegressor().fit(table, X[:, 0]), path)
    with zipfile.ZipFile(path) as stored:
        assert 1000 * stored.getinfo("model.json").file_size < archive.MAX_DOCUMENT_BYTES


def test_equal_models_give_equal_bytes(path):
    vicinal.save(vicinal.KNeighborsClassifier().fit(X, WORDS), path)
    first = path.read_bytes()
    vicinal.save(vicinal.load(path), path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("version", range(1, VERSION))
def test_stored_files_of_every_version_still_load(version):
    """The files are never written again. A new version of the format adds its own."""
    plain = vicinal.load(STORED / f"v{version}-plain.vicinal")
    assert plain.predict([[0.9, 0], [5, 6]]).tolist() == ["near", "far"]
    assert plain.kneighbors([[0, 0]])[0].tolist() == [[0, 1, 10]]

    table = vicinal.load(STORED / f"v{version}-table.vicinal")
    new = pd.DataFrame({"grams": [160, 7], "skin": ["red", "blue"], "picked": ["2024-06-03", "?"]})
    answer = table.assess(new)
    assert answer["prediction"].tolist() == ["apple", "cherry"]
    assert answer["flags"].tolist() == ["", "skin: unseen category"]


@pytest.mark.parametrize(
    ("model", "error", "cause"),
    [
        (vicinal.NearestNeighbors(), NotFittedError, "not fitted"),
        (vicinal.NearestNeighbors(metric=max), ValueError, "only data"),
        (make_pipeline(vicinal.NearestNeighbors()), TypeError, "Pipeline"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(model, error, cause, path):
    path.write_text("old")
    with pytest.raises(error, match=cause):
        vicinal.save(model.fit(X) if cause == "only data" else model, path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


@pytest.fixture
def saved(path):
    vicinal.save(vicinal.KNeighborsClassifier().fit(X, Y), path)
    return path


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"edit": lambda d: d.update(version=99)}, "format 99.*upgrade"),
        ({"edit": lambda d: d.update({"class": "Popen"})}, "not a kind of model"),
        ({"edit": lambda d: d["state"]["fitted"].pop("index")}, "'index' is missing"),
        ({"edit": lambda d: d["state"]["fitted"].update(outputs=[])}, "targets"),
        ({"edit": lambda d: d["state"]["parameters"].update(n_neighbors=-1)}, "n_neighbors"),
        ({"edit": lambda d: d["state"].update(extra={"$array": "0.npy"})}, "missing"),
        ({"members": {"0.npy": npy(np.array([print]))}}, "not an array of numbers"),
        ({"members": {"0.npy": npy(X).replace(b"(60, 3), }" + b" " * 9, b"(60000000000, 3), }")}},
         "another size"),
        ({"members": {"0.npy": npy(X * np.nan)}}, "NaN"),
        ({"members": {"0.npy": npy(X[:5])}}, "differ in number"),
        ({"members": {"2.npy": npy(Y + 10**9)}}, "not among its classes"),
        ({"members": {"model.json": "[" * 100_000}}, "damaged"),
        ({"members": {"model.json": " " * (archive.MAX_DOCUMENT_BYTES + 1)}}, "over the limit"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    ],
)  # fmt: skip
def test_a_bad_file_is_refused_with_the_cause(saved, damage, cause):
    rewrite(saved, **damage)
    with pytest.raises(ValueError, match=rf"model\.vicinal: .*{cause}"):
        vicinal.load(saved)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda learned: learned["table"]["skin"].update(texts=["red"]), "not among"),
        (
            lambda learned: learned["table"].update(grams=learned["targets"]["rows"][:2]),
            "differ in length",
        ),
    ],
)
def test_a_table_that_does_not_add_up_is_refused(edit, cause):
    state = vicinal.load(STORED / "v1-table.vicinal").__getstate__()
    edit(state[KEY]["fitted"])
    with pytest.raises(ValueError, match=cause):
        vicinal.TableClassifier().__setstate__(state)


def test_a_pickle_is_not_opened(path):
    path.write_bytes(pickle.dumps(vicinal.NearestNeighbors().fit(X)))
    with pytest.raises(ValueError, match="not a vicinal model"):
        vicinal.load(path)


def test_a_cut_or_a_flipped_bit_is_refused_or_harmless(saved):
    content, right = saved.read_bytes(), answers(vicinal.load(saved))
    for place in range(0, len(content), 29):
        saved.write_bytes(content[:place])
        with pytest.raises(ValueError, match="vicinal model"):
            vicinal.load(saved)
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        saved.write_bytes(flipped)
        try:
            model = vicinal.load(saved)
        except ValueError:
            continue
        np.testing.assert_equal(answers(model), right)

"""Pickles and model files hold one state: plain data, and all that `fit` chose."""

import datetime
import decimal
import fractions
import io
import os
import pickle
import subprocess
import sys
import uuid
import zipfile

import numpy as np
import pandas as pd
import pytest
from stored_samples import QUERIES, SAMPLES, WORDS, X, Y, answers, samples

import vicinal
from vicinal._state import KEY, VERSION


def through_a_file(model, folder):
    vicinal.save(model, folder / "model.vicinal")
    return vicinal.load(folder / "model.vicinal")


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


PUBLIC = {"vicinal", "vicinal.dask", "vicinal.spatial"}
each_way = pytest.mark.parametrize("copied", [through_a_file, through_pickle])


class Watcher(pickle.Unpickler):
    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


def test_a_pickle_names_only_public_modules_and_answers_alike():
    for name, model, queries in samples():
        said = answers(model, queries)
        watcher = Watcher(io.BytesIO(pickle.dumps(model)))
        watcher.modules = set()
        np.testing.assert_equal(answers(watcher.load(), queries), said, name)
        ours = {module for module in watcher.modules if module.startswith("vicinal")}
        assert ours <= PUBLIC or name == "summary", name  # which is no model
        if hasattr(model, "fit") and type(model).__module__.startswith("vicinal"):
            assert model.__getstate__().keys() == {*model.get_params(), KEY}, name


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_serves(protocol):
    model = vicinal.KNeighborsClassifier().fit(X, WORDS)
    assert answers(pickle.loads(pickle.dumps(model, protocol)), QUERIES) == answers(model, QUERIES)


class Noted(vicinal.KNeighborsRegressor):
    def __init__(self, note=""):
        super().__init__(3)
        self.note = note

    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return super().fit(X, y)


def test_a_subclass_keeps_its_own_attributes():
    model = Noted("mine").fit(X, Y)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.note, copy.mean_) == ("mine", Y.mean())
    assert answers(copy, QUERIES) == answers(model, QUERIES)


def test_a_pickle_from_a_later_release_is_refused():
    state = vicinal.KDTree(X).__getstate__()
    state[KEY]["version"] = VERSION + 1
    with pytest.raises(ValueError, match="upgrade vicinal"):
        object.__new__(vicinal.KDTree).__setstate__(state)


@each_way
@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (vicinal.LocalOutlierFactor(3, novelty=True), {"contamination": 0.4, "n_neighbors": 9}),
        (vicinal.LocalOutlierFactor(3, novelty=True), {"metric": "cosine"}),
        (vicinal.KNeighborsClassifier(), {"p": 1, "n_neighbors": 2, "weights": "distance"}),
        (vicinal.KNeighborsClassifierCV(), {"n_neighbors": [20], "p": [1]}),
        (vicinal.KNeighborsRegressor(), {"metric": "precomputed"}),
        (vicinal.RadiusNeighborsClassifier(0.01, outlier_label=0), {"outlier_label": 1}),
        (vicinal.TableClassifier(), {"class_weight": {0: 50}, "n_neighbors": 1, "ignore": "x0"}),
    ],
    ids=str,
)
def test_parameters_that_changed_after_fit_change_no_more_in_a_copy(
    model, changes, copied, tmp_path
):
    model = type(model)(**model.get_params()).fit(X, Y).set_params(**changes)
    copy = copied(model, tmp_path)
    assert copy.get_params() == model.get_params()
    np.testing.assert_equal(answers(copy, QUERIES), answers(model, QUERIES))


@each_way
def test_a_wrong_parameter_can_be_mended_in_a_copy(copied, tmp_path):
    model = vicinal.KNeighborsClassifier().fit(X, Y)
    expected = answers(model, QUERIES)
    copy = copied(model.set_params(class_weight={"no such class": 2}), tmp_path)
    assert answers(copy.set_params(class_weight=None), QUERIES) == expected


def test_a_model_that_load_would_refuse_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="n_neighbors"):
        vicinal.save(vicinal.NearestNeighbors().fit(X).set_params(n_neighbors=-1), tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "label",
    [
        lambda n: datetime.date(2024, 1, 1 + n),
        lambda n: datetime.datetime(2024, 1, 1, n, 0, 0, 7),
        lambda n: datetime.datetime(2024, 1, 1, n, tzinfo=datetime.UTC),
        lambda n: datetime.time(n, 30),
        lambda n: datetime.timedelta(-n, 5, 7),
        lambda n: decimal.Decimal(n) / 8,
        lambda n: fractions.Fraction(n, 3),
        lambda n: uuid.UUID(int=n),
        lambda n: bytes([n, 255]),
        lambda n: 10**30 + n,
        lambda n: pd.Timestamp("2024-01-01 00:00:00.000000001", tz="Asia/Tokyo") + pd.Timedelta(n),
        lambda n: pd.Timedelta(n, "ns"),
        lambda n: pd.Period("2024Q1") + n,
        lambda n: pd.Interval(n / 2, n + 1, "left"),
    ],
    ids=lambda label: type(label(1)).__name__,
)
def test_labels_keep_their_type(label, tmp_path):
    labels = np.fromiter(map(label, Y.tolist()), object)
    model = vicinal.KNeighborsClassifier(1, class_weight={labels[0]: 2}).fit(X, labels)
    loaded = through_a_file(model, tmp_path)
    assert [(type(x), x) for x in loaded.predict(X)] == [(type(x), x) for x in labels]
    assert loaded.class_weight == model.class_weight


def test_mahalanobis_distances_keep_their_bits_under_another_blas_kernel(tmp_path):
    script = """if True:
        import sys, numpy as np, vicinal
        rows = np.random.default_rng(0).integers(0, 4, (300, 8))
        if sys.argv[1] == "save":
            V = np.full((8, 8), 0.3) + 0.7 * np.eye(8)
            vicinal.save(vicinal.BallTree(rows, metric="mahalanobis", V=V), "model")
        print(np.array(vicinal.load("model").query(rows, 5)).tobytes().hex())
    """
    saved, loaded = (
        subprocess.check_output(
            [sys.executable, "-c", script, step], cwd=tmp_path, env=os.environ | blas
        )
        for step, blas in (("save", {}), ("load", {"OPENBLAS_CORETYPE": "Nehalem"}))
    )
    assert saved == loaded


def test_old_pickles_open_as_a_process_s_first_use_and_trees_need_no_pandas(tmp_path):
    with zipfile.ZipFile(SAMPLES / "0.2.0.zip") as archive:
        archive.extract("KDTree.pickle", tmp_path)
    script = """if True:
        import pickle, sys
        sys.modules["pandas"] = sys.modules["pyarrow"] = None  # so that importing either fails
        tree = pickle.load(open("KDTree.pickle", "rb"))
        import vicinal
        vicinal.save(tree, "tree")
        print(vicinal.load("tree").data.shape)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"(24, 2)\n"

"""`recall` reaches the index through every estimator, and `verbose` changes no answer."""

import copy
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import vicinal
import vicinal.dask
from vicinal import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from vicinal._neighborhoods import progress

RNG = np.random.default_rng(0)
CLUSTERS = RNG.integers(40, size=12_500)
POINTS = RNG.normal(size=(40, 10))[CLUSTERS] + RNG.normal(size=(12_500, 10))
POINTS = POINTS @ RNG.normal(size=(10, 32)) + 0.1 * RNG.normal(size=(12_500, 32))
ROWS, QUERIES = np.split(POINTS.astype(np.float32), [12_000])
Y = CLUSTERS[:12_000] % 3


@pytest.fixture(scope="module")
def approximate():
    return NearestNeighbors(n_neighbors=10, recall=0.9).fit(ROWS)


@pytest.fixture(scope="module")
def exact():
    return NearestNeighbors(n_neighbors=10).fit(ROWS)


def fraction_shared(found, true):
    return (found[:, :, None] == true[:, None, :]).any(axis=2).mean()


def test_the_measured_recall_is_the_fraction_of_true_neighbours(approximate, exact):
    expected = fraction_shared(approximate.kneighbors(QUERIES)[1], exact.kneighbors(QUERIES)[1])
    assert 0.89 < approximate.measure_recall(QUERIES) == expected < 1
    assert 0.89 < approximate.measure_recall(n_neighbors=3) < 1
    assert exact.measure_recall(QUERIES) == 1


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(10),
        KNeighborsRegressor(10, include_ties=True),
        vicinal.KNeighborsClassifierCV([10]),
        vicinal.KNeighborsRegressorCV([10]),
        vicinal.KNeighborsTransformer(n_neighbors=10),
    ],
    ids=repr,
)
def test_each_estimator_searches_at_its_own_recall(model, approximate):
    assert model.fit(approximate, Y).measure_recall(QUERIES) == 1
    model.set_params(recall=0.9).fit(approximate, Y)
    assert_array_equal(model.kneighbors(QUERIES), approximate.kneighbors(QUERIES))


def test_a_graph_takes_a_recall(approximate, exact):
    graph = vicinal.kneighbors_graph(approximate, 10, recall=0.9)
    assert 0.89 < fraction_shared(graph.indices.reshape(-1, 10), exact.kneighbors()[1]) < 1


def test_a_recall_outlasts_updates_and_storage_until_it_is_changed(approximate, tmp_path):
    model = copy.copy(approximate).partial_fit(QUERIES[:50]).remove(3)
    assert 0.89 < model.measure_recall(QUERIES) < 1
    vicinal.save(model, tmp_path / "model")
    for twin in vicinal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.kneighbors(QUERIES), model.kneighbors(QUERIES))
    assert model.set_params(recall=None).remove(0).measure_recall(QUERIES) == 1


def test_dask_shards_take_a_recall():
    rows = np.vstack([ROWS, ROWS + np.float32(0.5)])
    with dask.config.set({"vicinal.broadcast-limit": 0}):
        model = vicinal.dask.NearestNeighbors(recall=0.9).fit(da.from_array(rows, (12_000, 32)))
    true = NearestNeighbors().fit(rows).kneighbors(QUERIES)[1]
    assert 0.89 < fraction_shared(model.kneighbors(QUERIES)[1].compute(), true) < 1


@pytest.mark.parametrize("recall", [0, 99, -0.5, "0.9", np.nan])
def test_a_recall_is_a_fraction(recall):
    with pytest.raises(ValueError, match="'recall' parameter"):
        NearestNeighbors(recall=recall).fit([[0]])


def test_verbose_shows_only_a_long_search_and_changes_no_answer(monkeypatch, capsys):
    rows, keys, radii = ROWS[:700, :3].round(), np.arange(700) % 7, np.linspace(0, 2, 700)

    def answers(verbose):
        finder = NearestNeighbors(verbose=verbose).fit(rows)
        voter = KNeighborsClassifier(include_ties=True, verbose=verbose).fit(rows, Y[:700])
        return [
            finder.kneighbors(different=(keys, keys), max_distance=radii),
            [list(part) for part in finder.radius_neighbors(rows, radii, same=(keys, keys))],
            [
                getattr(voter, name)(None)
                for name in ("predict_proba", "predict_set", "unusualness")
            ],
            voter.explain(rows).to_numpy(),
        ]

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e9)
    assert_equal(answers(True), answers(False))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    NearestNeighbors().fit(rows).kneighbors()
    assert capsys.readouterr().err == ""
    for search in (NearestNeighbors.kneighbors, KNeighborsRegressor.predict):
        search(KNeighborsRegressor(verbose=True).fit(rows, keys), rows)
        assert "700/700" in capsys.readouterr().err

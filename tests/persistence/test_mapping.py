"""``load(path, mmap=True)`` searches the rows where they lie in the file."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from stored_samples import SAMPLES

import vicinal
from vicinal._search.storage import is_mapped

random = np.random.default_rng(0)
X, Y = random.random((500, 4)) * 100, random.integers(3, size=500)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vicinal"


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.uint8])
def test_the_rows_stay_in_the_file(dtype, path):
    tree = vicinal.KDTree(X.astype(dtype))
    vicinal.save(tree, path)
    loaded = vicinal.load(path, mmap=True)
    assert is_mapped(loaded.data) and loaded.data.ctypes.data % 64 == 0
    assert not is_mapped(vicinal.load(path).data)
    np.testing.assert_equal(loaded.query(X, 3), tree.query(X, 3))


def test_loading_takes_little_memory(path):
    rows = random.random((20_000, 200))
    vicinal.save(vicinal.NearestNeighbors().fit(rows), path)
    tracemalloc.start()
    vicinal.load(path, mmap=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 5


def test_a_mapped_model_can_be_updated_and_saved_over_its_own_file(path):
    vicinal.save(vicinal.KNeighborsClassifier().fit(X[:400], Y[:400]), path)
    model = vicinal.load(path, mmap=True).partial_fit(X[400:], Y[400:])
    vicinal.save(model, path)
    expected = vicinal.KNeighborsClassifier().fit(X[1:], Y[1:]).predict_proba(X)
    for each in (model, vicinal.load(path, mmap=True)):
        np.testing.assert_equal(each.remove([0]).predict_proba(X), expected)


def test_damaged_rows_are_still_refused(path):
    vicinal.save(vicinal.KDTree(X), path)
    path.write_bytes(path.read_bytes().replace(X[-1].tobytes(), X[0].tobytes()))
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        vicinal.load(path, mmap=True)


def test_what_cannot_be_mapped_is_read_into_memory(path):
    model = vicinal.NearestNeighbors().fit(sparse.csr_matrix(X))
    vicinal.save(model, path)
    np.testing.assert_equal(vicinal.load(path, mmap=True).kneighbors(X), model.kneighbors(X))
    old = vicinal.load(SAMPLES / "v1-plain.vicinal", mmap=True)
    assert old.kneighbors([[0, 0]])[0].tolist() == [[0, 1, 10]]

import numpy as np
import pytest

from vicinal._search import planner


@pytest.fixture(autouse=True)
def compiled_engines(monkeypatch):
    monkeypatch.setattr(planner.compiling, "LOAD_SECONDS", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)

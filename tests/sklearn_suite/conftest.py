"""The fixtures that scikit-learn's tests ask for, and the tests of its own that we must fail."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

# A pattern for the test's name, with (parameters) in place of [parameters], and the reason.
EXPECTED_FAILURES = {}


@pytest.fixture
def global_dtype():
    return np.float64


@pytest.fixture
def global_random_seed():
    return 42


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent != Path(__file__).parent:
            continue
        name = item.name.replace("[", "(").replace("]", ")")
        for pattern, reason in EXPECTED_FAILURES.items():
            if fnmatch(name, pattern):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

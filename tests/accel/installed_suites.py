"""Run the tests that scikit-learn and imbalanced-learn install, under `vicinal.accel`.

They take minutes, so a plain ``pytest`` leaves them out. ``.ci/run accel`` runs::

    python -m vicinal.accel --report tests/accel/installed_suites.py [pytest's options]
"""

import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import pytest

PACKAGES = ["neighbors", "cluster", "manifold", "semi_supervised", "feature_selection", "impute"]
SUITES = [f"sklearn.{name}" for name in PACKAGES] + ["imblearn"]

# A pattern for the test's name, with (parameters) in place of [parameters], and why it must fail.
EXPECTED_FAILURES = {
    "test_k_and_radius_neighbors_duplicates(*)": "tie order: of equal rows, we give the first",
    "test_tsne_with_different_distance_metrics(barnes_hut-cosine-*)": (
        "exactness: it wants the very bits of cosine distances that were rounded to float32"
    ),
}
# This one fails with or without us, as it reads a file that is not installed.
LEFT_OUT = "not test_min_dependencies_readme"


class ExpectedFailures:
    def pytest_collection_modifyitems(self, items):
        for item in items:
            name = item.name.replace("[", "(").replace("]", ")")
            for pattern, reason in EXPECTED_FAILURES.items():
                if fnmatch(name, pattern):
                    item.add_marker(pytest.mark.xfail(reason=reason))


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from internals import accelerating_every_size

    # From elsewhere, so that this project's settings for pytest do not apply.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        options = [
            "-p",
            "no:cacheprovider",
            "-rfEx",
            "-k",
            LEFT_OUT,
            *sys.argv[1:],
            "--pyargs",
            *SUITES,
        ]
        # Nearly all of their data is so small that it would be left to scikit-learn.
        with accelerating_every_size():
            sys.exit(pytest.main(options, plugins=[ExpectedFailures()]))

"""What each release stored still opens, and answers as it did."""

import json
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from stored_samples import SAMPLES, answers, approximate

import vicinal
from vicinal._state import KEY

OPENERS = {
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
    ".pickle2": lambda path: pickle.loads(path.read_bytes()),
    ".joblib": lambda path: joblib.load(path, mmap_mode="r"),
    ".vicinal": vicinal.load,
}
REFITTED = "0.3.0", "recall"  # It may miss other neighbours than it did, and has its own test.

# scikit-learn warns of its own estimators, which some samples are inside.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored():
    for release in sorted(SAMPLES.glob("*.zip")):
        with zipfile.ZipFile(release) as archive:
            said = json.loads(archive.read("answers.json"))
            for member in map(Path, archive.namelist()):
                if member.suffix in OPENERS and (release.stem, member.stem) != REFITTED:
                    sample = member.name, archive.read(member.name), said[member.stem]
                    has_file = f"{member.stem}.vicinal" in archive.namelist()
                    yield pytest.param(*sample, has_file, id=f"{release.stem}-{member}")


def assert_answers(model, said):
    found = answers(model, said["queries"])
    for part, values in said["answers"].items():
        near = [pytest.approx(x, rel=1e-9, nan_ok=True) if type(x) is float else x for x in values]
        assert found[part] == near, part


@pytest.mark.parametrize(("name", "content", "said", "has_file"), list(stored()))
def test_a_stored_model_answers_as_it_did_and_can_be_stored_again(
    name, content, said, has_file, tmp_path
):
    path = tmp_path / name
    path.write_bytes(content)
    model = OPENERS[path.suffix](path)
    assert_answers(model, said)
    assert_answers(pickle.loads(pickle.dumps(model)), said)
    if has_file:
        vicinal.save(model, tmp_path / "again")
        assert_answers(vicinal.load(tmp_path / "again"), said)


@pytest.mark.parametrize("suffix", [".pickle", ".vicinal"])
def test_an_approximate_model_in_format_2_gets_the_cells_of_a_fresh_fit(suffix, tmp_path):
    with zipfile.ZipFile(SAMPLES / "0.3.0.zip") as archive:
        old = OPENERS[suffix](Path(archive.extract(f"recall{suffix}", tmp_path)))
        said = json.loads(archive.read("answers.json"))["recall"]
    found = answers(old, said["queries"])
    for part, values in said["answers"].items():
        assert found[part] == (pytest.approx(values, abs=0.02) if part == "unusualness" else values)
    _, fresh, _ = next(approximate())
    indexes = [model.__getstate__()[KEY]["fitted"]["index"] for model in (old, fresh)]
    assert indexes[0]["cells"] is not None
    np.testing.assert_equal(*indexes)

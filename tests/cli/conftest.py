import csv
import io
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from vicinal._cli import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


class Shell:
    """Runs command lines in this process."""

    def __call__(self, line):
        result = self._run(line)
        assert result.exit_code == 0, result.stderr
        return result

    def rows(self, line):
        return list(csv.DictReader(io.StringIO(self(line).stdout)))

    def error(self, line):
        """Return the one line that a mistake gets, having checked that no file was touched."""
        before = {path: path.read_bytes() for path in Path().iterdir()}
        result = self._run(line)
        assert result.exit_code != 0
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        (message,) = result.stderr.splitlines()
        return message

    def _run(self, line):
        return CliRunner(catch_exceptions=False).invoke(
            main, shlex.split(line), prog_name="vicinal"
        )


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    shutil.copyfile(PENGUINS, folder / "penguins.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Shell()("fit penguins.csv --target species -o species.vicinal")
        Shell()("fit penguins.csv --target body_mass_g -o mass.vicinal")
    return folder


@pytest.fixture
def shell(fitted, tmp_path, monkeypatch):
    """A shell in a folder that holds penguins.csv, species.vicinal and mass.vicinal."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Shell()

"""What shows only in a real process: imports, pipes, signals and terminals."""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vicinal import _search
from vicinal._cli import main, terminal
from vicinal._io.file import TableFile

PREDICT = [sys.executable, "-m", "vicinal", "predict", "species.vicinal", "-"]
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_has_examples(shell, command):
    assert "Examples:" in shell(f"{command} --help").stdout


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vicinal", "fit", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert not imported & {"numpy", "pandas", "pyarrow", "sklearn", "numba", "matplotlib"}


def test_a_pipe_gives_the_files_answers_and_no_progress(shell):
    done = subprocess.run(PREDICT, input=Path("penguins.csv").read_bytes(), capture_output=True)
    expected = shell("predict species.vicinal penguins.csv")
    assert (done.returncode, done.stdout) == (0, expected.stdout_bytes)
    assert done.stderr == expected.stderr_bytes.replace(b"penguins.csv", b"standard input")


def test_a_closed_pipe_is_quiet(shell):
    with subprocess.Popen(PREDICT, **PIPES) as process:
        process.stdout.close()
        process.stdin.write(Path("penguins.csv").read_bytes())
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_being_stopped_leaves_no_file(shell):
    before = set(os.listdir())
    with subprocess.Popen([*PREDICT, "-o", "out.csv"], **PIPES) as process:
        while set(os.listdir()) == before and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.stderr.read()
    assert set(os.listdir()) == before


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_in_a_terminal(shell, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(terminal, "PROGRESS_DELAY", 0)
    assert sum(map(len, terminal.tracked(TableFile("penguins.csv"), 100))) == 344
    assert ("rows" in screen.getvalue()) == is_terminal


def test_warmup_compiles_the_kernels(shell, monkeypatch):
    calls = []
    monkeypatch.setattr(_search, "warm_up", lambda: calls.append("warm_up"))
    shell("warmup")
    assert calls == ["warm_up"]

"""Seeded damage to model files gives a one-line error or a model that works, quickly.

ZIP's checksums catch a changed byte, so the damage is done inside, and the checksums made anew.
It runs in another process, under a cap on memory and time.
"""

import copy
import io
import json
import random
import signal
import subprocess
import sys
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

MOST_BYTES = 2 << 30  # on top of what the process has taken already
MOST_SECONDS = 5  # of CPU time for one file
VALUES = [None, True, -1, 0, 1, 2, 3, 10**6, 10**12, 10**30, 0.5, 1e308, "", "a\n\x1b[2J", [], {}]
VALUES += [[[]], [1, 2], ["x"] * 3, {"$float": "nan"}, {"$range": [0, 10**15, 1]}, "minkowski"]
VALUES += [{"$tuple": []}, {"$date": ["2024-01-01"]}, {"$fraction": ["1e999999999"]}]
ARRAY_EDITS = [
    lambda x: x[:0],
    lambda x: x[1:],
    lambda x: x[..., 1:],
    lambda x: x[None],
    lambda x: x[::-1],
    lambda x: x.T,
    lambda x: x.ravel(),
    lambda x: x.ravel()[0],
    lambda x: np.concatenate([x, x]),
    lambda x: x.astype(str),
    lambda x: x.astype(bool),
    lambda x: x.astype(np.int64),
    lambda x: x.astype(np.float16),
    lambda x: x.astype(x.dtype.newbyteorder()),
    lambda x: x * np.nan,
    lambda x: x + np.inf,
    lambda x: x * 0,
    lambda x: -1 - x,
    lambda x: x + np.int64(10**9),
    lambda x: np.empty((10**12, 0)),
]


def places(value):
    """Yield each container in a JSON document with each of its keys, but few of a long list's."""
    keys = list(value) if isinstance(value, dict) else range(min(len(value), 3))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damaged(content, draw):
    """Return a file with one value or array changed, and what was done."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if draw.random() < 0.4:
        name, edit = draw.choice(sorted(members.keys() - {"model.json"})), draw.choice(ARRAY_EDITS)
        stream, array = io.BytesIO(), np.load(io.BytesIO(members[name]))
        try:
            np.save(stream, edit(array))
        except (TypeError, ValueError, IndexError, OverflowError):
            np.save(stream, array[:0])
        members[name], what = stream.getvalue(), f"{name}: edit {ARRAY_EDITS.index(edit)}"
    else:
        document = json.loads(members["model.json"])
        spots = list(places(document))
        (parent, key), (other, other_key) = draw.choice(spots), draw.choice(spots)
        value = copy.deepcopy(draw.choice([draw.choice(VALUES)] * 4 + [other[other_key]]))
        parent[key], what = value, f"{key!r} = {value!r:.60}"
        if draw.random() < 0.1:
            del parent[key]
            what = f"no {key!r}"
        members["model.json"] = json.dumps(document)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue(), what


class TooSlow(Exception):
    pass


def too_slow(*_):
    raise TooSlow


def faults(folder, seed, rounds):
    """Yield a line for each damaged file that ends in anything but an answer or a ValueError."""
    import resource

    import psutil
    from stored_samples import SAMPLES, answers

    import vicinal

    files = []
    for release in sorted(SAMPLES.glob("*.zip")):
        with zipfile.ZipFile(release) as archive:
            said = json.loads(archive.read("answers.json"))
            names = [name for name in archive.namelist() if name.endswith(".vicinal")]
            files += [
                (name, archive.read(name), said[Path(name).stem]["queries"]) for name in names
            ]
    cap = psutil.Process().memory_info().vms + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    signal.signal(signal.SIGPROF, too_slow)

    draw, path, refused = random.Random(seed), Path(folder, "model.vicinal"), 0
    for name, content, queries in files * rounds:
        content, what = damaged(content, draw)
        path.write_bytes(content)
        model = None
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            model = vicinal.load(path, mmap=draw.random() < 0.2)
            answers(model, queries)
        except ValueError as error:
            refused += model is None
            message = str(error)
            is_plain = message.isprintable() and message.startswith(f"{path}: ")
            if model is None and ("memory" in message or not is_plain):
                yield f"{name}, {what}: {message!r}"
        except Exception as error:
            if str(error).startswith(("n_neighbors does not take", "outlier_label ")):
                continue  # `set_params` allows these settings too, and the error names them.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            yield f"{name}, {what}: {error!r:.90} in {Path(frame.filename).name}:{frame.lineno}"
    signal.setitimer(signal.ITIMER_PROF, 0)
    if not 0.3 < refused / (len(files) * rounds) < 0.98:
        yield f"{refused} files were refused, so the damage is not a fair test"


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_damaged_file_is_refused_in_one_line_or_works(tmp_path):
    command = [sys.executable, __file__, tmp_path, "0", "8"]
    assert subprocess.check_output(command, text=True, timeout=600) == ""


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from internals import never_compile

    with warnings.catch_warnings(action="ignore"), never_compile():
        for fault in faults(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])):
            print(fault, flush=True)

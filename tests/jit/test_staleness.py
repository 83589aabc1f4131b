"""A kernel is read from the cache only for the code that it was compiled from."""

import compileall
import shutil
from collections import namedtuple

import numba
import numpy as np
import pytest

from vicinal._jit.compiler import bound, kernel
from vicinal._jit.fingerprint import UnknownValue, fingerprint

ANSWER = "import toy; print(toy.exercise())"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_an_upgrade_between_import_and_compiling_leaves_no_old_code_in_the_cache(run):
    upgraded_meanwhile = """
import pathlib, toy, toy.parts
source = pathlib.Path(toy.parts.__file__)
source.write_text(source.read_text().replace("SHIFT = 10", "SHIFT = 20"))
print(toy.exercise())
"""
    assert run(upgraded_meanwhile) == ["22.0"]
    assert run(ANSWER) == ["42.0"]


@pytest.mark.parametrize("form", ["zipped", "bytecode"])
def test_an_install_with_no_source_files_is_cached_and_never_stale(form, run, toy, tmp_path):
    def answer_and_kernels():
        place = tmp_path / "install"
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(toy, place / "toy")
        if form == "zipped":
            place = shutil.make_archive(place, "zip", place)
        else:
            compileall.compile_dir(place, legacy=True, quiet=2)
            for source in place.rglob("*.py"):
                source.unlink()
        answer = run(f"import sys; sys.path[0] = {str(place)!r}; {ANSWER}")
        return answer, len(list(tmp_path.glob("cache/*/kernels/total-*")))

    assert answer_and_kernels() == answer_and_kernels() == (["22.0"], 1)
    edit(toy / "parts.py", "value * self.factor", "value / self.factor")
    assert answer_and_kernels() == (["5.5"], 2)


SOURCE = """
import numpy as np
from typing import NamedTuple

LIMIT, TABLE = 1.0, np.arange(2000)

def make(step):
    return lambda x: x + step

stepped = make(3)

def callee(x, power=2):
    return np.sqrt(stepped(x) ** power) + LIMIT + TABLE[0]

class Norm(NamedTuple):
    p: float

    def outer(self, x):
        return self.inner(x)

    def inner(self, x):
        return abs(x)

    def only_in_python(self):
        return "unused"

def root(norm, x):
    return norm.outer(callee(x))
"""


def digest(source):
    module = {"__name__": "sample"}
    exec(source, module)
    return fingerprint([module["root"], module["Norm"]])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 1.0", "= 1"),
        ("np.arange(2000)", "np.where(np.arange(2000) == 1000, 0, np.arange(2000))"),
        ("make(3)", "make(4)"),
        ("x + step", "x - step"),
        ("power=2", "power=3"),
        ("np.sqrt", "np.cbrt"),
        ("abs(x)", "-x"),
        ("p: float", "q: float"),
    ],
)
def test_any_change_that_a_kernel_can_reach_changes_its_fingerprint(old, new):
    assert digest(SOURCE.replace(old, new)) != digest(SOURCE)


def test_other_changes_do_not():
    assert digest("\n\nUNUSED = 1" + SOURCE.replace("unused", "idle")) == digest(SOURCE)


def test_a_value_known_only_by_its_address_has_no_fingerprint():
    with pytest.raises(UnknownValue):
        digest(SOURCE.replace("= 1.0", "= object()"))


def test_kernels_that_differ_only_in_a_users_function_keep_apart():
    def applying(function):
        class Formula(namedtuple("Formula", "unused")):
            def apply(self, x):
                return function(x)

        return Formula(0.0)

    apply = kernel(lambda formula, x: formula.apply(x))
    double, halve = numba.njit(lambda x: x * 2), numba.njit(lambda x: x / 2)
    assert bound(apply, applying(double), 6.0)() == 12
    assert bound(apply, applying(halve), 6.0)() == 3


@kernel
def first(values):
    return values[0]


@kernel
def twice_first(values):
    return 2 * first(values)


def test_a_kernel_may_call_another():
    assert (first(np.array([4.0])), twice_first(np.array([4.0]))) == (4, 8)

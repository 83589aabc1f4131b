"""Getting kernels now or in the background, and doing without them."""

import ast
import os
import time
from pathlib import Path

import psutil
import pytest

import vicinal

HEAD = """
import os, sys, time, warnings, toy
from vicinal._jit import ledger
from vicinal._jit.health import is_available
from vicinal._jit.readiness import *
"""
PATIENCE_SECONDS = 600  # only so that a fault fails the test instead of hanging it
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_kernels_compiled_in_the_background_are_only_loaded_here(run):
    script = """
print(is_cached("toy"))
while not is_cached("toy"):
    assert compile_in_background("toy", toy.exercise)
    time.sleep(0.02)
print("numba" in sys.modules, is_ready("toy"), is_cached("another"))
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    print(compile_now("toy", toy.exercise), is_ready("toy"), len(compiles.buffer))
"""
    assert run(HEAD + script) == ["False", "False", "False", "False", "True", "True", "0"]
    assert run(HEAD + "print(is_cached('toy'), is_ready('toy'))") == ["True", "False"]
    assert run(HEAD + "print(is_cached('toy'))", NUMBA_CPU_NAME="generic") == ["False"]


@pytest.mark.parametrize("ending", ["exit", "kill", pytest.param("fork", marks=needs_fork)])
def test_the_background_compiler_ends_with_its_script(ending, start):
    script = f"""
from functools import partial
print(compile_in_background("endless", partial(time.sleep, 2 * {PATIENCE_SECONDS})), flush=True)
if input() == "fork" and not os.fork():
    input()  # this process outlives its parent
"""
    process = start(HEAD + script)
    assert process.stdout.readline() == "True\n"
    (child,) = psutil.Process(process.pid).children()
    if ending == "kill":
        process.kill()
    else:
        print(ending, file=process.stdin, flush=True)
    process.wait(PATIENCE_SECONDS)
    assert ending == "kill" or not child.is_running()
    deadline = time.monotonic() + PATIENCE_SECONDS
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(child.pid)
            time.sleep(0.01)


def test_with_no_writable_cache_kernels_are_compiled_here(run, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder below a file
    script = """
ledger.record("toy", 3)
print(compile_in_background("toy", toy.exercise))
print(compile_now("toy", toy.exercise), is_cached("toy"))
"""
    unwritable = str(tmp_path / "file" / "cache")
    assert run(HEAD + script, NUMBA_CACHE_DIR=unwritable) == ["False", "True", "False"]


def test_a_background_compile_that_fails_is_not_tried_again(run):
    script = """
while compile_in_background("toy", os.abort if os.name == "nt" else sys.exit):
    time.sleep(0.02)
print(compile_in_background("toy", toy.exercise), is_cached("toy"))
"""
    assert run(HEAD + script) == ["False", "False"]


BREAKAGES = {
    "missing": "sys.modules['numba'] = None",
    "disabled": "os.environ['NUMBA_DISABLE_JIT'] = '1'",
    "a name has gone": "from numba.core import typed_passes; del typed_passes.PreLowerStripPhis",
    "a method has changed": "from numba.core import compiler as c; c.CompileResult._reduce = None",
    "wrong code": "from llvmlite import ir; ir.IRBuilder.fadd = ir.IRBuilder.fsub",
    "a later kernel fails": "import toy.parts; toy.parts.SHIFT = 'text'",
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_numba_gives_one_warning(breakage, run):
    script = f"""
{BREAKAGES[breakage]}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(compile_now("toy", toy.exercise), compile_now("another", toy.exercise), is_available())
print(*(warning.category.__name__ for warning in caught), is_cached("toy"))
"""
    assert run(HEAD + script) == ["False", "False", "False", "CompilerWarning", "False"]


def test_only_one_module_imports_from_numbas_private_packages():
    def imported(source):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + alias.name for alias in node.names)

    users = {
        source.name
        for source in Path(vicinal.__file__).parent.rglob("*.py")
        for name in imported(source)
        if name.startswith("numba.") and name.split(".")[1] not in ("types", "extending")
    }
    assert users == {"internals.py"}


def test_later_runs_see_the_time_spent_without_kernels(run):
    script = """
for _ in range(8):
    ledger.record("toy", 0.125)
print(*ledger.earlier_runs("toy"), len(ledger.earlier_runs("another")))
"""
    assert [run(HEAD + script) for _ in range(3)] == [["0"], ["1.0", "0"], ["1.0", "1.0", "0"]]


@needs_fork
@pytest.mark.parametrize("moment", ["importing", "compiling"])
def test_a_process_forked_while_a_thread_gets_kernels_can_compile(moment, run):
    script = f"""
import signal, threading
if {moment == "importing"}:
    thread = threading.Thread(target=compile_now, args=("toy", toy.exercise))
    thread.start()
    while "numba" not in sys.modules:
        time.sleep(0.001)
else:
    import toy.kernels
    from numba.core import event

    compiling = threading.Event()
    class Listener(event.Listener):
        on_start = on_end = lambda *_: compiling.set()
    event.register("numba:compile", Listener())
    threading.Thread(target=toy.exercise).start()
    compiling.wait()
if not os.fork():
    signal.alarm({PATIENCE_SECONDS} // 2)
    print(compile_now("toy", toy.exercise), toy.exercise(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run(HEAD + script) == ["True", "22.0"]

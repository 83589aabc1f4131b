"""``python -m vicinal.accel``: run a script or a module as Python would, with `install` on."""

import argparse
import atexit
import os
import runpy
import sys

from vicinal.accel import install, report


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m vicinal.accel",
        description="Run a Python program with scikit-learn's neighbour searches on vicinal.",
    )
    parser.add_argument("--report", action="store_true", help="say at the end what ran where")
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="PROGRAM ...", help="it, and its arguments"
    )
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script to run, or a module after -m")
    program = options.command[0]
    if not options.is_module and not os.path.exists(program):
        parser.error(f"there is no file {program!r}")

    if options.report:
        atexit.register(lambda: print(report(), file=sys.stderr))
    install()
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()

"""Run the command line as ``python -m vicinal``."""

from vicinal._cli import main

main(prog_name="vicinal")

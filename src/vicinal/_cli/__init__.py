"""The ``vicinal`` command.

`commands` declares the options and imports nothing heavy, so that ``--help`` is instant. Each
command then loads the module that does its work.
"""

from vicinal._cli.commands import main

__all__ = ["main"]

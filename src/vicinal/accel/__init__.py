"""Run scikit-learn's neighbour searches on vicinal, in programs whose imports cannot be changed.

Turn it on in one of three ways::

    python -m vicinal.accel script.py
    %load_ext vicinal.accel
    import vicinal.accel; vicinal.accel.install()

scikit-learn's classes stay its own, and so do their attributes and their pickles. Only the methods
that search are replaced, and each hands back to scikit-learn whatever vicinal cannot take.
"""

from typing import Any

from vicinal.accel._installing import install, uninstall
from vicinal.accel._report import report

__all__ = ["install", "report", "uninstall"]


def load_ipython_extension(ipython: Any) -> None:
    """Serve ``%load_ext vicinal.accel``."""
    install()


def unload_ipython_extension(ipython: Any) -> None:
    """Serve ``%unload_ext vicinal.accel``."""
    uninstall()

"""Turning the acceleration on and off, here and in joblib's workers."""

import functools
import importlib
import sys
import threading
import warnings
from collections import Counter
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from vicinal._import_hook import AfterImport
from vicinal.accel._patching import replace
from vicinal.accel._report import Outcome, record, recorded

TESTED_VERSIONS = ("1.6", "1.7", "1.8", "1.9")

# Each module of scikit-learn that is patched, and ours whose `patch` does it. Neither is imported
# until the program imports the first, so one that never searches loses no time.
_PATCHES = {
    "sklearn.neighbors": "vicinal.accel._estimators",
    "sklearn.impute": "vicinal.accel._imputer",
}

_undo = ExitStack()
_lock = threading.RLock()


def install() -> None:
    """Make scikit-learn's neighbour searches and its ``KNNImputer`` run on vicinal.

    It applies to whatever is imported or fitted, before or after, and in joblib's workers. A second
    call changes nothing.

    Examples
    --------
    >>> import vicinal.accel
    >>> from sklearn.cluster import DBSCAN
    >>> vicinal.accel.install()
    >>> DBSCAN(eps=2, min_samples=2).fit_predict([[0], [1], [9]])
    array([ 0,  0, -1])
    >>> vicinal.accel.uninstall()
    """
    with _lock:
        if _hook in sys.meta_path:
            return
        loaded = [name for name in _ACTIONS if name in sys.modules]
        sys.meta_path.insert(0, _hook)
        _undo.callback(sys.meta_path.remove, _hook)
        for name in loaded:
            _ACTIONS[name](importlib.import_module(name))


def uninstall() -> None:
    """Give the searches back to scikit-learn. Models that were fitted meanwhile keep working."""
    with _lock:
        _undo.close()


def _patch_scikit_learn(module: ModuleType) -> None:
    version = ".".join(sys.modules["sklearn"].__version__.split(".")[:2])
    if version not in TESTED_VERSIONS:
        _warn_untested(version)
    importlib.import_module(_PATCHES[module.__name__]).patch(module, _undo)


@functools.cache
def _warn_untested(version: str) -> None:
    warnings.warn(
        f"vicinal.accel is tested with scikit-learn {TESTED_VERSIONS[0]} to {TESTED_VERSIONS[-1]}, "
        f"and this is {version}. Check your results against a run without it, or upgrade vicinal.",
        stacklevel=4,
    )


def _patch_joblib(module: ModuleType) -> None:
    """Make each batch of tasks that is sent to another process arrive as a `_WorkerBatch`."""
    reduce = module.BatchedCalls.__reduce__
    replace(_undo, module.BatchedCalls, "__reduce__", lambda batch: (_WorkerBatch, reduce(batch)))


class _WorkerBatch:
    """Tasks that run with the acceleration on. Workers are reused, so it is turned off after."""

    def __init__(self, batch_class: type, arguments: tuple[Any, ...]) -> None:
        self._batch = batch_class(*arguments)

    def __len__(self) -> int:
        return len(self._batch)

    def __call__(self) -> list[Any]:
        was_on, before = _hook in sys.meta_path, recorded()
        install()
        try:
            return _Results(self._batch(), recorded() - before)
        finally:
            if not was_on:
                uninstall()


class _Results(list[Any]):
    """A batch's results, which add the worker's calls to the report where they are unpickled."""

    def __init__(self, results: list[Any], calls: Counter[Outcome]) -> None:
        super().__init__(results)
        self._calls = calls

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (list(self), self._calls)


def _received(results: list[Any], calls: Counter[Outcome]) -> list[Any]:
    record(calls)
    return results


_ACTIONS = dict.fromkeys(_PATCHES, _patch_scikit_learn) | {"joblib.parallel": _patch_joblib}
_hook = AfterImport(_ACTIONS)

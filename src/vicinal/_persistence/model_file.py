"""Saving and loading models. docs/model-file.md describes the format."""

from __future__ import annotations

import inspect
import os
from numbers import Integral
from typing import IO, Any

import vicinal
from vicinal._io.atomic import replacing
from vicinal._persistence.archive import Reader, Writer
from vicinal._persistence.migrations import from_format_1
from vicinal._state import KEY, VERSION, State, Stateful, try_out

FORMAT = "vicinal"

# A tuner's splitter and scorer are code, but their work is done, so a description will do.
_DESCRIBED = ("cv", "scoring")
_LONGEST_CAUSE = 300
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator or a tree to a file that `load` reads on any machine.

    The file holds the training rows and the settings, and no index or code. It replaces ``path``
    only once it is complete.

    Parameters
    ----------
    model : estimator, KDTree or BallTree
        A fitted model of this package.
    path : str or path-like
        Where to write. The usual extension is ``.vicinal``.

    Raises
    ------
    TypeError
        If the model is of another class, such as a pipeline or a subclass.
    ValueError
        If it is not fitted, or a setting is code, such as a metric that is a function.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import vicinal
    >>> model = vicinal.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     vicinal.save(model, pathlib.Path(folder, "levels.vicinal"))
    ...     vicinal.load(pathlib.Path(folder, "levels.vicinal")).predict([[2]]).tolist()
    ['low']
    """
    with replacing(path) as stream:
        write_model(model, stream)


def write_model(model: Any, stream: IO[bytes]) -> None:
    """Write what `save` does to an open file."""
    name = type(model).__name__
    if _class_named(name) is not type(model):
        raise TypeError(f"save takes one of vicinal's own estimators or trees, not a {name}.")
    writer = Writer()
    state = writer.encode(_state_of(model))
    writer.write({"format": FORMAT, "version": VERSION, "class": name, "state": state}, stream)


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Read a model written by `save` or ``vicinal fit``. No code in the file can run.

    Parameters
    ----------
    path : str or path-like
        The model file.
    mmap : bool, default=False
        Whether to leave dense rows in the file and search them there, so that they need not fit
        in memory and processes can share them. The file must not be edited meanwhile.

    Returns
    -------
    estimator, KDTree or BallTree
        A model that answers exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or is in a newer format.
    """
    with open(path, "rb") as stream:
        if stream.read(4) != b"PK\3\4":
            raise ValueError(f"{path}: this is not a vicinal model file")
        try:
            reader = Reader(stream, "rows" if mmap else None)
            document = reader.document()
            if document["format"] != FORMAT or document["version"] < 1:
                raise ValueError("it is in another format")
            if document["version"] <= VERSION:
                state = reader.decode(document["state"])
                return _model_of(document["class"], document["version"], state)
        except MemoryError:
            raise ValueError(f"{path}: the model is too large for this machine's memory") from None
        except (*Reader.DAMAGE, *_MALFORMED) as error:
            cause = _cause(error)
            raise ValueError(f"{path}: damaged, or not a vicinal model ({cause})") from error
    raise ValueError(
        f"{path}: the file is in format {document['version']}, and this release reads up to "
        f"{VERSION}; upgrade vicinal"
    )


def _class_named(name: Any) -> type | None:
    """Return the public class of model with this name. A file can name no other."""
    cls = getattr(vicinal, name) if name in dir(vicinal) else None
    return cls if isinstance(cls, type) and issubclass(cls, Stateful) else None


def _state_of(model: Any) -> State:
    state = model.__getstate__()
    if state[KEY]["fitted"] is None:
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Fit it, then save.")
    names = inspect.signature(type(model)).parameters
    parameters = {name: state[name] for name in names if name in state}
    for name in _DESCRIBED:
        if not isinstance(parameters.get(name), str | Integral | list | None):
            parameters[name] = repr(parameters[name])
    return {"parameters": _checked(type(model), parameters), "fitted": state[KEY]["fitted"]}


def _model_of(name: str, version: int, state: State) -> Any:
    cls = _class_named(name)
    if cls is None:
        raise ValueError(f"{name!r} is not a kind of model")
    if version == 1:
        state = from_format_1(cls, state)
    if not isinstance(state["fitted"], dict):
        raise ValueError("it holds no fitted state")
    model: Any = object.__new__(cls)
    stored = {"version": max(version, 2), "fitted": state["fitted"]}
    model.__setstate__(_checked(cls, state["parameters"]) | {KEY: stored})
    try_out(model)
    return model


def _checked(cls: type, parameters: State) -> State:
    """Return all of a class's parameters, once those given have passed the checks of `fit`."""
    if not hasattr(cls, "get_params"):  # A tree keeps its other settings in its index.
        if not isinstance(parameters["n_jobs"], Integral | None):
            raise ValueError("n_jobs must be an integer or None")
        return {"n_jobs": parameters["n_jobs"]}
    described = {name: parameters[name] for name in _DESCRIBED if name in parameters}
    model = cls(**parameters | dict.fromkeys(described))
    model._validate_params()
    return model.get_params(deep=False) | described


def _cause(error: Exception) -> str:
    """Return an error as one short line that is safe to print, whatever the file put in it."""
    text = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    line = " ".join(text[:_LONGEST_CAUSE].split())
    return "".join(character if character.isprintable() else "?" for character in line)

"""Saving and loading models. docs/model-file.md describes the format."""

from __future__ import annotations

import importlib
import os
from numbers import Integral
from typing import IO, Any

import numpy as np

from vicinal._estimators.base import NeighborsBase, Predictor
from vicinal._estimators.snapshot import Snapshot
from vicinal._estimators.targets import Column, Labels, Values
from vicinal._metrics import resolve_metric
from vicinal._search import Corpus
from vicinal._tables.archive import Reader, Writer
from vicinal._tables.writing import replacing

FORMAT = "vicinal"
VERSION = 1

# The only classes that a file can name.
_CLASSES = {
    "_estimators.classification": ("KNeighborsClassifier", "RadiusNeighborsClassifier"),
    "_estimators.graphs": ("KNeighborsTransformer", "RadiusNeighborsTransformer"),
    "_estimators.neighbors": ("NearestNeighbors",),
    "_estimators.outliers": ("LocalOutlierFactor",),
    "_estimators.regression": ("KNeighborsRegressor", "RadiusNeighborsRegressor"),
    "_estimators.trees": ("KDTree", "BallTree"),
    "_estimators.tuning": ("KNeighborsClassifierCV", "KNeighborsRegressorCV"),
    "_tables.models": ("TableClassifier", "TableRegressor"),
}
_MODULES = {name: f"vicinal.{module}" for module, names in _CLASSES.items() for name in names}
# What `fit` learns that the rows, the targets and the parameters do not give again.
_ATTRIBUTES = ("feature_names_in_", "best_params_", "best_score_", "best_index_", "cv_results_")
_TUNING = ("cv", "scoring")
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
    if _MODULES.get(name) != type(model).__module__:
        raise TypeError(f"save takes one of vicinal's own estimators or trees, not a {name}.")
    writer = Writer()
    state = writer.encode(_state_of(model))
    writer.write({"format": FORMAT, "version": VERSION, "class": name, "state": state}, stream)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or ``vicinal fit``. No code in the file can run.

    Parameters
    ----------
    path : str or path-like
        The model file.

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
            reader = Reader(stream)
            document = reader.document()
            if document["format"] != FORMAT or document["version"] < 1:
                raise ValueError("it is in another format")
            if document["version"] <= VERSION:
                return _model_of(document["class"], reader.decode(document["state"]))
        except MemoryError:
            raise ValueError(f"{path}: the model is too large for this machine's memory") from None
        except (*Reader.DAMAGE, *_MALFORMED) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: damaged, or not a vicinal model ({cause})") from error
    raise ValueError(
        f"{path}: the file is in format {document['version']}, and this release reads up to "
        f"{VERSION}; upgrade vicinal"
    )


def _state_of(model: Any) -> dict[str, Any]:
    if hasattr(model, "_to_state"):
        return model._to_state()
    if not isinstance(model, NeighborsBase):
        return {"corpus": _corpus_state(model._corpus), "n_jobs": model.n_jobs}
    snapshot, parameters = model._fitted(), model.get_params(deep=False)
    # A tuner's splitter and scorer are code, but their work is done, so a description will do.
    described = {
        name: repr(parameters.pop(name))
        for name in _TUNING
        if not isinstance(parameters.get(name), str | Integral | list | None)
    }
    return {
        "parameters": parameters,
        "described": described,
        "attributes": {name: getattr(model, name) for name in _ATTRIBUTES if hasattr(model, name)},
        "corpus": _corpus_state(snapshot.corpus),
        "outputs": [
            {"classes": output.classes, "codes": output.codes}
            if isinstance(output, Labels)
            else {"values": output.values}
            for output in snapshot.outputs
        ],
        "outputs_2d": snapshot.outputs_2d,
    }


def _model_of(name: str, state: dict[str, Any]) -> Any:
    if name not in _MODULES:
        raise ValueError(f"{name!r} is not a kind of model")
    cls = getattr(importlib.import_module(_MODULES[name]), name)
    if hasattr(cls, "_from_state"):
        return cls._from_state(state)
    corpus = _corpus_of(**state["corpus"])
    if not issubclass(cls, NeighborsBase):
        tree = object.__new__(cls)
        tree._corpus, tree.n_jobs = corpus, state["n_jobs"]
        return tree
    model = cls(**state["parameters"])
    model._validate_params()
    model.set_params(
        **{key: str(state["described"][key]) for key in _TUNING if key in state["described"]}
    )
    attributes = state["attributes"]
    vars(model).update({name: attributes[name] for name in _ATTRIBUTES if name in attributes})
    model.n_features_in_ = corpus.n_columns
    outputs = tuple(_output_of(output, len(corpus)) for output in state["outputs"])
    if bool(outputs) != isinstance(model, Predictor):
        raise ValueError("its targets do not suit its class")
    model._adopt(Snapshot(corpus, outputs, bool(state["outputs_2d"])))
    return model


def _corpus_state(corpus: Corpus) -> dict[str, Any]:
    return {
        "rows": corpus.rows,
        "metric": corpus.metric.name,
        "metric_params": corpus.metric.params,
        "algorithm": corpus.algorithm,
        "leaf_size": corpus.leaf_size,
    }


def _corpus_of(
    rows: Any, metric: str, metric_params: dict[str, Any], algorithm: str, leaf_size: int
) -> Corpus:
    """Put the rows through the checks of `fit`, since kernels trust what they are given."""
    if algorithm not in ("auto", "ball_tree", "kd_tree", "brute") or not leaf_size >= 1:
        raise ValueError("its search settings are invalid")
    resolved = resolve_metric(metric, None, metric_params, rows)
    return Corpus.of(rows, resolved, algorithm, int(leaf_size))


def _output_of(state: dict[str, np.ndarray], n_rows: int) -> Labels | Values:
    targets = state["values" if "values" in state else "codes"]
    if targets.shape != (n_rows,):
        raise ValueError("its rows and targets differ in number")
    if "values" in state:
        return Values.of(targets)
    classes = state["classes"]
    if targets.dtype.kind != "i" or targets.min() < 0 or targets.max() >= len(classes):
        raise ValueError("a row's class is not among its classes")
    codes = targets.astype(np.intp, copy=False)
    return Labels(classes, np.bincount(codes, minlength=len(classes)), Column(codes))

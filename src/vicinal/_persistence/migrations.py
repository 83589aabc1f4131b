"""What earlier releases stored, as today's state.

0.2.0's model files are format 1. Its pickles hold each model's ``__dict__``, full of private
objects under the names that they had then. An import hook answers for those names with empty
stand-ins, from which the data is read. Where a name still exists, the real class is built instead,
so this module reads only the raw fields of either, and calls none of their methods.

``import vicinal`` runs `install`, so nothing heavy is imported at the top.
"""

import importlib
import inspect
import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace
from typing import Any

from vicinal._import_hook import AfterImport
from vicinal._state import KEY, MIGRATIONS, State

_SEARCH = ("metric", "p", "metric_params", "algorithm", "leaf_size")
_TUNING = ("best_params_", "best_score_", "best_index_", "cv_results_")
# What 0.2.0's `fit` set. Whatever else a pickle holds is a parameter, or belongs to a subclass.
_FITTED = (
    *_TUNING,
    *("_snapshot", "_corpus", "_densities", "_learned", "_shards", "_outputs", "_target_shape"),
    *("n_features_in_", "feature_names_in_", "n_samples_fit_", "classes_", "outputs_2d_"),
    *("effective_metric_", "effective_metric_params_", "outlier_label_", "estimator_"),
    *("n_neighbors_", "offset_", "negative_outlier_factor_"),
)


def install() -> None:
    """Let old models open."""
    MIGRATIONS.update({1: _from_pickle, 2: _without_cells})
    actions = {f"vicinal.{module}": _add_old_names for module in _OLD_NAMES}
    sys.meta_path.insert(0, AfterImport(actions, create_missing=True))


def from_format_1(cls: type, state: State) -> State:
    """Return the `state` of a model file in format 1 as format 2 has it."""
    if "learned" in state:
        parameters = dict(state["parameters"])
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        return {"parameters": parameters, "fitted": _table(state["learned"], parameters)}
    corpus = dict(state["corpus"])
    corpus["metric"] = _metric(corpus["metric"], corpus.pop("metric_params"))
    if "parameters" not in state:
        return {"parameters": {"n_jobs": state["n_jobs"]}, "fitted": {"index": corpus}}
    attributes = state["parameters"] | state["attributes"]
    fitted = _estimator(corpus, state["outputs"], state["outputs_2d"], attributes)
    if cls.__name__ == "LocalOutlierFactor":
        # Format 1 left out the scores, so the rows are scored again.
        rows = object.__new__(importlib.import_module("vicinal").NearestNeighbors)
        rows.__setstate__({KEY: {"version": 2, "fitted": fitted}})
        fitted = cls(**state["parameters"]).fit(rows).__getstate__()[KEY]["fitted"]
    return {"parameters": state["parameters"] | state["described"], "fitted": fitted}


def _without_cells(cls: type, old: State) -> State:
    """Version 2 chose an approximate index's cells by another rule, so they are made afresh."""

    def migrated(owner: State) -> State:
        index = owner.get("index")
        if not isinstance(index, dict):
            return owner
        return owner | {"index": {name: part for name, part in index.items() if name != "cells"}}

    if fitted := old[KEY]["fitted"]:
        fitted = migrated(fitted)
        if "shards" in fitted:
            fitted = fitted | {"shards": [migrated(shard) for shard in fitted["shards"]]}
    return old | {KEY: {"version": 3, "fitted": fitted}}


def _from_pickle(cls: type, old: State) -> State:
    """Return the ``__dict__`` that 0.2.0 pickled as the state of version 2."""
    fitted = None
    if "_corpus" in old:
        fitted = {"index": _index(old["_corpus"])}
    elif "_snapshot" in old:
        snapshot = old["_snapshot"]
        outputs = [_output(output) for output in snapshot.outputs]
        fitted = _estimator(_index(snapshot.corpus), outputs, snapshot.outputs_2d, old)
    elif "_learned" in old:
        fitted = _table(_learned(old["_learned"].__dict__), old["estimator_"].__dict__)
    elif "_shards" in old:
        fitted = _sharded(old)
    kept = {name: value for name, value in old.items() if not (fitted and name in _FITTED)}
    return _defaults(cls) | kept | {KEY: {"version": 2, "fitted": fitted}}


def _defaults(cls: type) -> State:
    """Return an estimator's default parameters, for those that came after 0.2.0."""
    ours = next(base for base in cls.__mro__ if base.__module__ in ("vicinal", "vicinal.dask"))
    parameters = inspect.signature(ours).parameters if hasattr(ours, "get_params") else {}
    return {name: parameter.default for name, parameter in parameters.items()}


def _estimator(index: State, outputs: list[State], outputs_2d: bool, attributes: State) -> State:
    fitted = {
        "index": index,
        "outputs": outputs,
        "outputs_2d": outputs_2d,
        "feature_names": attributes.get("feature_names_in_"),
        "fitted_with": {name: attributes[name] for name in _SEARCH},
        "groups": None,
    }
    if "best_params_" in attributes:
        fitted["tuning"] = {name.removesuffix("_"): attributes[name] for name in _TUNING}
    if "_densities" in attributes:
        radii, densities = attributes["_densities"]
        fitted["outliers"] = {
            "n_neighbors": attributes["n_neighbors_"],
            "offset": attributes["offset_"],
            "scores": attributes["negative_outlier_factor_"],
            "radii": radii,
            "densities": densities,
        }
    return fitted


def _table(learned: State, parameters: State) -> State:
    """Return a table model's state. With no calibration, it answers as 0.2.0 did."""
    import numpy as np

    from vicinal._neighborhoods.targets import Labels
    from vicinal._tables.inputs import class_factors

    y, classes, factors = learned["y"], None, None
    if learned["score"]["metric"].endswith("accuracy"):
        labels = Labels.of(np.array(y["texts"], object)[y["codes"]] if isinstance(y, dict) else y)
        y, classes = labels.codes, labels.classes
        factors = class_factors(labels, parameters["class_weight"])
    targets = {"name": learned["target"], "y": y, "classes": classes, "class_weights": factors}
    settings = {name: learned[name] for name in ("n_neighbors", "weights", "tuning")}
    same = ("names", "named", "notes", "table", "part_weights")
    renamed = {"has_gaps": "has_missing"}
    return {name: learned[name] for name in same} | {
        "targets": targets | {name: learned[name] for name in ("rows", "n_dropped")},
        "columns": [{renamed.get(k, k): x for k, x in c.items()} for c in learned["columns"]],
        "predictor": {"kind": "vote"} | settings,
        "report": learned["score"],
        "n_jobs": parameters["n_jobs"],
        "calibration": None,
        **{name: [] for name in ("missing", "shifts", "time_columns", "common_missing")},
    }


def _has_coefficients(params: State) -> bool:
    """Tell whether a Mahalanobis or Minkowski distance multiplied the differences by anything."""
    return "V" in params or "VI" in params or (params["w"] is not None and params["p"] >= 1)


def _metric(name: str, params: State) -> State:
    """Work out a metric's coefficients as 0.2.0 did, since their last bits settle near ties."""
    import numpy as np

    metric = {"name": name, "params": params}
    if name == "minkowski" and _has_coefficients(params):
        metric["coefficients"] = np.where(params["w"] > 0, params["w"] ** (1 / params["p"]), 0.0)
    elif name == "mahalanobis":
        (matrix,) = params.values()
        scales = np.sqrt(np.abs(matrix.diagonal()))
        scales[scales == 0] = 1
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / scales / scales[:, None])
        if "V" in params:
            metric["coefficients"] = (vectors / np.sqrt(values)).T / scales
        else:
            metric["coefficients"] = (vectors * np.sqrt(values.clip(min=0))).T * scales
    return metric


def _index(corpus: Any) -> State:
    fields = vars(corpus.metric)
    # A metric that is a function was always given the rows in float64.
    metric = {"name": fields["name"], "params": fields["params"], "dtype": "float64"}
    if metric["name"] in ("mahalanobis", "minkowski") and _has_coefficients(metric["params"]):
        _, metric["coefficients"] = fields["formula"]
    settings = {"algorithm": corpus.algorithm, "leaf_size": corpus.leaf_size}
    return {"rows": corpus.rows, "metric": metric} | settings


def _output(targets: Any) -> State:
    if len(targets) == 1:
        return {"values": targets[0].array}
    classes, _, codes = targets
    return {"classes": classes, "codes": codes.array}


def _learned(old: State) -> State:
    """Return a table model's pickled knowledge as format 1 has it."""
    import numpy as np

    def cells(column: Any) -> Any:
        is_text = not isinstance(column, np.ndarray)
        return {name: vars(column)[name] for name in ("texts", "codes")} if is_text else column

    encoder, n_neighbors, weights, tuning = old["choice"]
    same = ("names", "named", "notes", "rows", "target", "y", "n_dropped")
    learned = {name: old[name] for name in same} | {
        "table": {name: cells(column) for name, column in old["table"].items()},
        "columns": [
            {name: value for name, value in vars(column).items() if name != "_positions"}
            for column in vars(encoder)["columns"]
        ],
        "part_weights": vars(encoder)["weights"],
        "n_neighbors": n_neighbors,
        "weights": weights,
        "tuning": tuning,
        "score": dict(zip(("metric", "score", "baseline", "n_scored"), old["score"], strict=True)),
    }
    if old["y"].dtype == object:
        texts, codes = np.unique(old["y"], return_inverse=True)
        learned["y"] = {"texts": texts.tolist(), "codes": codes}
    return learned


def _sharded(old: State) -> State:
    shards = []
    for corpus, start, length, targets in old["_shards"]:
        # On a cluster the graph holds a future, and on one machine the rows themselves.
        if hasattr(held := corpus.dask[corpus.key], "leaf_size"):
            corpus, targets = _index(held), targets.compute(scheduler="sync")
        shards.append({"index": corpus, "start": start, "length": length, "targets": targets})
    labels = old.get("_outputs", [])
    return {
        "shards": shards,
        "n_features": old["n_features_in_"],
        "feature_names": old.get("feature_names_in_"),
        "labels": [{"classes": classes, "counts": counts} for classes, counts, _ in labels],
        "target_shape": old.get("_target_shape"),
    }


class _Object:
    """Stands in for a class that pickle fills through its ``__dict__``."""


class _Tuple(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *fields: Any) -> "_Tuple":
        return super().__new__(cls, fields)


_Corpus = namedtuple("_Corpus", "rows metric algorithm leaf_size")


def _each(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


# For each module of 0.2.0, what its names stand for. A string is the module that has the name now.
_OLD_NAMES: dict[str, dict[str, Any]] = {
    "_estimators.classification": _each(
        "KNeighborsClassifier RadiusNeighborsClassifier", "vicinal"
    ),
    "_estimators.graphs": _each(
        "KNeighborsTransformer RadiusNeighborsTransformer kneighbors_graph radius_neighbors_graph",
        "vicinal",
    ),
    "_estimators.neighbors": {"NearestNeighbors": "vicinal"},
    "_estimators.outliers": {"LocalOutlierFactor": "vicinal", "_Densities": _Tuple},
    "_estimators.regression": _each("KNeighborsRegressor RadiusNeighborsRegressor", "vicinal"),
    "_estimators.snapshot": {"Snapshot": namedtuple("Snapshot", "corpus outputs outputs_2d")},
    "_estimators.targets": _each("Labels Values", _Tuple)
    | {"Column": namedtuple("Column", "array")},
    "_estimators.trees": _each("KDTree BallTree", "vicinal"),
    "_estimators.tuning": _each("KNeighborsClassifierCV KNeighborsRegressorCV", "vicinal"),
    "_metrics.compiled": _each("Minkowski Cosine Weighted Mahalanobis SquaredEuclidean", _Object)
    | _each("Hamming Correlation Jaccard Haversine", _Object),
    "_metrics.formulas": _each("Total Scaled ScaledPower Whitened", _Tuple),
    "_metrics.norms": _each("Euclidean Manhattan Chebyshev Hamming Power", _Tuple)
    | _each("Minkowski AnyPower", _Tuple),
    "_metrics.scanned": _each("FromSciPy OnSets NanEuclidean Precomputed", _Object)
    | _each("Function PairwiseFunction", _Object),
    "_search.corpus": {"Corpus": SimpleNamespace(of=_Corpus)},
    "_tables.cells": {"Text": _Object},
    "_tables.columns": _each("Scale Category", _Object),
    "_tables.encoder": {"Encoder": _Object},
    "_tables.learned": {"Learned": _Object},
    "_tables.models": _each("TableClassifier TableRegressor", "vicinal"),
    "_tables.tasks": _each("Choice Score", _Tuple),
    "dask._estimators": _each(
        "NearestNeighbors KNeighborsClassifier KNeighborsRegressor", "vicinal.dask"
    ),
    "dask._shards": {"Shard": _Tuple},
}


def _add_old_names(module: ModuleType) -> None:
    """Make a module of 0.2.0 answer for the names that it has since lost."""
    names = _OLD_NAMES[module.__name__.removeprefix("vicinal.")]

    def old_name(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        value = names[name]
        return getattr(importlib.import_module(value), name) if type(value) is str else value

    vars(module)["__getattr__"] = old_name

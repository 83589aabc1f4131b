"""scikit-learn's ``KNNImputer``, with its values filled in by vicinal's."""

import inspect
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils._set_output import _wrap_method_output
from sklearn.utils.validation import validate_data

import vicinal
from vicinal.accel._patching import Declined, replace, with_fallback
from vicinal.accel._searcher import is_small

_SETTINGS = ("missing_values", "n_neighbors", "weights", "copy", "keep_empty_features")
_FLOATS = (np.float64, np.float32, np.float16)


def patch(impute: ModuleType, undo: ExitStack) -> None:
    """Patch ``sklearn.impute``."""
    theirs = impute.KNNImputer

    def transform(model: Any, X: Any) -> np.ndarray:
        if model.metric != "nan_euclidean":
            raise Declined("a metric that is a function")
        if type(model)._calc_impute is not theirs._calc_impute:
            raise Declined("a subclass that works out its own values")
        if is_small(X, model._fit_X):
            raise Declined("too small a search to gain")
        settings = {name: getattr(model, name) for name in _SETTINGS}
        ours = vicinal.KNNImputer(**settings, add_indicator=model.indicator_ is not None)
        ours.set_output(transform="default").fit(model._fit_X)
        X = validate_data(model, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)
        return ours.transform(X)

    # `set_output` wraps the method, and that wrapper has to stay outermost.
    method = with_fallback(transform, inspect.unwrap(theirs.transform))
    replace(undo, theirs, "transform", _wrap_method_output(method, "transform"))

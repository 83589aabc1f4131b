"""The training rows' targets, one immutable object for each column of `y`."""

from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets

_LARGEST_TARGET = 1e290


class Column:
    """An immutable 1-D array that can be extended in time proportional to the addition.

    `array` may be the front of a longer buffer. The first extension takes that buffer over and
    writes beyond the front, where this column never looks; any later one has to copy.
    """

    def __init__(self, array: np.ndarray, buffer: np.ndarray | None = None) -> None:
        self.array = array
        self._spare = {} if buffer is None else {"buffer": buffer}

    def __reduce__(self) -> tuple[type[Self], tuple[np.ndarray]]:
        return type(self), (self.array,)

    def extended(self, items: np.ndarray) -> Self:
        start = len(self.array)
        stop = start + len(items)
        buffer = self._spare.pop("buffer", None)  # atomic, so a buffer never has two heirs
        if buffer is None or len(buffer) < stop:
            buffer = np.zeros(stop + stop // 4, dtype=self.array.dtype)
            buffer[:start] = self.array
        buffer[start:stop] = items
        return type(self)(buffer[:stop], buffer)


class Values(NamedTuple):
    """A regressor's targets, in float64."""

    column: Column

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        return cls(Column(_check_values(y)))

    @property
    def values(self) -> np.ndarray:
        return self.column.array

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]

    def extended(self, y: np.ndarray) -> "Values":
        return Values(self.column.extended(_check_values(y)))

    def without(self, rows: np.ndarray) -> "Values":
        return Values(Column(np.delete(self.values, rows)))


class Labels(NamedTuple):
    """A classifier's targets: row ``i`` is of class ``classes[codes[i]]``."""

    classes: np.ndarray  # ascending
    counts: np.ndarray  # of the rows in each class; 0 for a class that was only announced
    column: Column

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        classes, codes = _encode(y)
        return cls(classes, np.bincount(codes), Column(codes))

    @property
    def codes(self) -> np.ndarray:
        return self.column.array

    def can_hold(self, label: Any) -> bool:
        """Say whether `label` is of the same kind as the classes: a number, or text."""
        return _kind_of(label) is _kind_of(self.classes[0])

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.classes[self.codes[rows]]

    def knowing(self, classes: ArrayLike) -> "Labels":
        """Return the same labels, with a place among the classes for each of `classes`."""
        return self._admitting(_encode(np.ravel(classes))[0]) if np.size(classes) else self

    def extended(self, y: np.ndarray) -> "Labels":
        labels, codes = self, self._known_codes(y)
        if codes is None:
            arriving, codes = _encode(y)
            labels = self._admitting(arriving)
            codes = labels.classes.searchsorted(arriving)[codes]
        counts = labels.counts + np.bincount(codes, minlength=len(labels.classes))
        return Labels(labels.classes, counts, labels.column.extended(codes))

    def without(self, rows: np.ndarray) -> "Labels":
        """Drop `rows`, and each class that loses its last row with them."""
        counts = self.counts - np.bincount(self.codes[rows], minlength=len(self.classes))
        kept = (counts > 0) | (self.counts == 0)
        new_codes = np.cumsum(kept) - 1
        column = Column(new_codes[np.delete(self.codes, rows)])
        return Labels(self.classes[kept], counts[kept], column)

    def weights(self, class_weight: str | Mapping[Any, float]) -> np.ndarray:
        """Return the factor by which `class_weight` multiplies each class's votes."""
        if class_weight == "balanced":
            return self.counts.sum() / (np.count_nonzero(self.counts) * np.maximum(self.counts, 1))
        if not isinstance(class_weight, Mapping):
            raise ValueError(f'class_weight must be "balanced" or a dict, not {class_weight!r}.')
        known = set(self.classes)
        unknown = [label for label in class_weight if label not in known]
        if unknown and len(class_weight) - len(unknown) < len(known):
            raise ValueError(
                f"class_weight names {unknown}, which are not among the classes {self.classes}."
            )
        weights = np.array([class_weight.get(label, 1) for label in self.classes])
        if weights.dtype.kind not in "fiub" or not np.all((weights > 0) & np.isfinite(weights)):
            raise ValueError(f"class_weight must be positive and finite, but is {class_weight}.")
        return weights.astype(float)

    def _known_codes(self, y: np.ndarray) -> np.ndarray | None:
        """Return the codes of `y`, if it is of the classes' own plain type and has no new one."""
        if y.dtype != self.classes.dtype or y.dtype.hasobject:
            return None
        codes = self.classes.searchsorted(y)
        return codes if (self.classes.take(codes, mode="clip") == y).all() else None

    def _admitting(self, arriving: np.ndarray) -> "Labels":
        if not self.can_hold(arriving[0]):
            raise ValueError(
                f"The new labels {arriving} are of another type than the classes {self.classes}. "
                "Convert them to that type."
            )
        classes = np.union1d(self.classes, arriving)
        if len(classes) == len(self.classes):
            return Labels(classes, self.counts, self.column)
        new_codes = classes.searchsorted(self.classes)
        counts = np.zeros(len(classes), dtype=np.intp)
        counts[new_codes] = self.counts
        return Labels(classes, counts, Column(new_codes[self.codes]))


def _check_values(y: np.ndarray) -> np.ndarray:
    _refuse_gaps(y)  # as a number, a missing time is merely a very early one
    try:
        values = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs a number in y for each row ({error}). For labels, use a classifier."
        ) from None
    _refuse_gaps(values)
    if abs(values).max() > _LARGEST_TARGET:
        raise ValueError(f"y has values beyond {_LARGEST_TARGET}, whose sums overflow. Rescale it.")
    return values


def _refuse_gaps(y: np.ndarray) -> None:
    if y.dtype.kind in "fmM" and not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity. Drop the rows that have no target.")


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, ascending, and each row's place among them."""
    if y.dtype == object:
        return _encode_objects(y)
    classes = np.unique(y)
    _refuse_gaps(classes)
    if classes.dtype.kind == "f" and np.any(classes % 1):
        check_classification_targets(y)  # raises scikit-learn's error for a continuous target
    return classes, classes.searchsorted(y)


def _encode_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode by hashing, since NumPy sorts Python objects slowly."""
    distinct = set(y)
    if all(isinstance(label, Number) for label in distinct):
        numbers = np.array(y.tolist())
        if numbers.dtype != object:
            return _encode(numbers)
    try:
        if not all(label is not None and label == label for label in distinct):
            raise TypeError("a label is missing")
        places = {label: code for code, label in enumerate(sorted(distinct))}
    except TypeError:
        types = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"y has missing labels (None, NaN), or labels that cannot be sorted: it holds {types}. "
            "Drop the rows that have no label, and give the rest one type."
        ) from None
    return np.fromiter(places, object), np.fromiter(map(places.get, y), np.intp, len(y))


def _kind_of(label: Any) -> type:
    """Labels of one kind can share an array without being turned into something else."""
    if isinstance(label, Number | np.bool_):
        return Number
    return str if isinstance(label, str) else type(label)

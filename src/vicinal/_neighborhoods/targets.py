"""The training rows' targets, as immutable objects that are cheap to extend."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets

from vicinal._search.threads import pieces, run

_LARGEST_TARGET = 1e290
_MANY_LABELS = 1 << 14  # fewer are quickly sorted
_SAMPLED_LABELS = 1 << 11
_FIRST_INEXACT = 2.0**53  # from here on, float64 cannot hold every integer
# Additions wait to be encoded until there is one for this many rows, which bounds their memory.
_ROWS_PER_PENDING = 16


class GrowableArray:
    """An immutable array that can be extended in time proportional to the addition.

    `array` may be the front of a longer buffer. The first extension takes that buffer over and
    writes beyond the front, where this array never looks; any later one has to copy.
    """

    def __init__(self, array: np.ndarray, buffer: np.ndarray | None = None) -> None:
        self.array = array
        self._spare = {} if buffer is None else {"buffer": buffer}

    def extended(self, items: np.ndarray) -> Self:
        start = len(self.array)
        stop = start + len(items)
        buffer = self._spare.pop("buffer", None)  # atomic, so a buffer is never taken twice
        if buffer is None or len(buffer) < stop:
            buffer = np.zeros((stop + stop // 4, *self.array.shape[1:]), self.array.dtype)
            buffer[:start] = self.array
        buffer[start:stop] = items
        return type(self)(buffer[:stop], buffer)


class Values(NamedTuple):
    """A regressor's targets, in float64: a number or a row of them for each training row."""

    storage: GrowableArray

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        return cls(GrowableArray(_check_values(y)))

    @property
    def values(self) -> np.ndarray:
        return self.storage.array

    @property
    def n_columns(self) -> int:
        return self.values.size // len(self.values)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]

    def extended(self, y: np.ndarray) -> "Values":
        return Values(self.storage.extended(_check_values(y).reshape(-1, *self.values.shape[1:])))

    def without(self, rows: np.ndarray) -> "Values":
        return Values(GrowableArray(np.delete(self.values, rows, axis=0)))


class _Encoded(NamedTuple):
    classes: np.ndarray
    counts: np.ndarray
    storage: GrowableArray


class _Pending(NamedTuple):
    """Labels that were added and are not encoded yet, as a linked list with the newest first."""

    labels: np.ndarray
    earlier: "_Pending | None"
    length: int


class Labels:
    """A classifier's targets: row ``i`` is of class ``classes[codes[i]]``.

    A new class changes the code of every class that sorts after it. So added labels are only
    checked at first, and are encoded together when they are next read.
    """

    n_columns = 1

    def __init__(
        self,
        classes: np.ndarray,
        counts: np.ndarray,
        storage: GrowableArray,
        pending: _Pending | None = None,
    ) -> None:
        # One attribute, so that another thread never sees half of a change.
        self._parts = _Encoded(classes, counts, storage), pending

    @classmethod
    def counted(cls, classes: np.ndarray, counts: np.ndarray) -> Self:
        """Make labels that know only the classes' sizes, for rows that are held elsewhere."""
        return cls(classes, counts, GrowableArray(np.empty(0, np.intp)))

    def to_state(self) -> dict[str, np.ndarray]:
        return {"classes": self.classes, "codes": self.codes}

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> Self:
        classes, codes = state["classes"], state["codes"]
        if classes.ndim != 1 or not (classes[:-1] < classes[1:]).all():
            raise ValueError("its classes are not a list in ascending order")
        if codes.dtype.kind != "i" or codes.min() < 0 or codes.max() >= len(classes):
            raise ValueError("a row's class is not among its classes")
        codes = codes.astype(np.intp, copy=False)
        return cls(classes, np.bincount(codes, minlength=len(classes)), GrowableArray(codes))

    @classmethod
    def of(cls, y: np.ndarray, threads: int = 1) -> Self:
        classes, codes = _encode(y, threads)
        cls._check_classes(classes)
        return cls(classes, np.bincount(codes), GrowableArray(codes))

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, ascending."""
        return self._encoded().classes

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in each class; 0 for a class that was only announced."""
        return self._encoded().counts

    @cached_property
    def codes(self) -> np.ndarray:
        return self._encoded().storage.array

    def can_hold(self, label: Any) -> bool:
        """Say whether `label` is of the same kind as the classes: a number, or text."""
        return _kind_of(label) is _kind_of(self._parts[0].classes[0])

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.classes[self.codes[rows]]

    def with_classes(self, classes: ArrayLike) -> Self:
        """Return the same labels, with a place among the classes for each of `classes`."""
        if not np.size(classes):
            return self
        announced = _encode(as_labels(classes).ravel())[0]
        self._check_kind(announced)
        return type(self)(*_adding_classes(self._encoded(), announced)[0])

    def extended(self, y: np.ndarray) -> Self:
        arriving, codes = _encode(y)
        self._check_kind(arriving)
        encoded, earlier = self._parts
        pending = _Pending(arriving[codes], earlier, 1 + (earlier.length if earlier else 0))
        labels = type(self)(*encoded, pending)
        # Only numbers and text are sure to sort among the classes; others must fail here.
        is_plain = _kind_of(arriving[0]) in (Number, str)
        if not is_plain or pending.length * _ROWS_PER_PENDING > len(encoded.storage.array):
            labels._encoded()
        return labels

    def without(self, rows: np.ndarray) -> Self:
        """Drop `rows`, and each class that loses its last row with them."""
        counts = self.counts - np.bincount(self.codes[rows], minlength=len(self.classes))
        kept = (counts > 0) | (self.counts == 0)
        new_codes = np.cumsum(kept) - 1
        storage = GrowableArray(new_codes[np.delete(self.codes, rows)])
        return type(self)(self.classes[kept], counts[kept], storage)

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

    @staticmethod
    def _check_classes(classes: np.ndarray) -> None:
        if classes.dtype.kind == "f" and np.any(classes % 1):
            check_classification_targets(classes)  # raises scikit-learn's error for a measurement

    def _check_kind(self, arriving: np.ndarray) -> None:
        self._check_classes(arriving)
        if not self.can_hold(arriving[0]):
            raise ValueError(
                f"The new labels {arriving} are of another type than the classes {self.classes}. "
                "Convert them to that type."
            )

    def _encoded(self) -> _Encoded:
        encoded, pending = self._parts
        if pending is None:
            return encoded
        added = []
        while pending is not None:
            added.append(pending.labels)
            pending = pending.earlier
        arriving, codes = _encode(join_labels(added[::-1]))
        (classes, counts, storage), places = _adding_classes(encoded, arriving)
        counts = counts + np.bincount(places[codes], minlength=len(classes))
        encoded = _Encoded(classes, counts, storage.extended(places[codes]))
        self._parts = encoded, None
        return encoded


class Groups(Labels):
    """Each training row's group. Unlike a class, a group may be named by any number."""

    @staticmethod
    def _check_classes(classes: np.ndarray) -> None:
        pass


def columns_of(y: np.ndarray) -> np.ndarray:
    """Return `y` with one output in each row."""
    return y.reshape(len(y), math.prod(y.shape[1:])).T


def as_labels(labels: Any) -> np.ndarray:
    """Return `labels` as an array in which each keeps its value.

    NumPy turns the numbers and NaNs in a list of text into text. It also turns a list of integers
    into floats if no integer type holds them all, or if one float is among them.
    """
    array = np.asarray(labels)
    if isinstance(labels, np.ndarray) or not array.size:
        return array
    if array.dtype.kind == "U" or _may_be_rounded(array):
        objects = np.asarray(labels, dtype=object)
        if list(map(_plain, objects.flat)) != array.ravel().tolist():
            return objects
    return array


def join_labels(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of labels, in a type that holds each exactly."""
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        return np.concatenate(parts, dtype=object)
    joined = np.concatenate(parts)
    if len(kinds) > 1 and (_may_be_rounded(joined) or (joined.dtype.kind == "f") > ("f" in kinds)):
        return _integers(np.concatenate(parts, dtype=object))
    return joined


def _may_be_rounded(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and abs(array).max(initial=0) >= _FIRST_INEXACT


def _plain(label: Any) -> Any:
    """Return NumPy's scalar as Python's, whose comparisons of integers and floats are exact."""
    return label.item() if isinstance(label, np.generic) else label


def _integers(numbers: np.ndarray) -> np.ndarray:
    """Return whole numbers as int64 or uint64 if either holds them all, and else as objects."""
    values = [int(number) for number in numbers]
    for dtype in (np.int64, np.uint64):
        with suppress(OverflowError):
            return np.array(values, dtype)
    return np.array(values, object)


def _adding_classes(encoded: _Encoded, arriving: np.ndarray) -> tuple[_Encoded, np.ndarray]:
    """Add the distinct labels `arriving` to the classes. Also return the code of each."""
    known, counts, storage = encoded
    if known.dtype == arriving.dtype != object:
        places = known.searchsorted(arriving)
        if (known.take(places, mode="clip") == arriving).all():
            return encoded, places
    classes, places = _encode(join_labels([known, arriving]))
    if len(classes) > len(known):
        counts = np.zeros(len(classes), dtype=np.intp)
        counts[places[: len(known)]] = encoded.counts
        storage = GrowableArray(places[storage.array])
    return _Encoded(classes, counts, storage), places[len(known) :]


def _check_values(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "mM":
        _refuse_missing(y)  # as a number, a missing time is merely a very early one
    try:
        values = y.astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs a number in y for each row ({error}). For labels, use a classifier."
        ) from None
    extremes = np.array([values.min(), values.max()])  # a NaN comes out of both
    _refuse_missing(extremes)
    if abs(extremes).max() > _LARGEST_TARGET:
        raise ValueError(f"y has values beyond {_LARGEST_TARGET}, whose sums overflow. Rescale it.")
    return values


def _refuse_missing(y: np.ndarray) -> None:
    if y.dtype.kind in "fmM" and not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity. Drop the rows that have no target.")


def _encode(y: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, ascending, and each row's place among them."""
    if y.dtype == object:
        return _encode_objects(y)
    if len(y) > _MANY_LABELS and (encoded := _encode_few_classes(y, threads)) is not None:
        return encoded
    classes = np.unique(y)
    _refuse_missing(classes)
    return classes, classes.searchsorted(y)


def _encode_few_classes(y: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Encode without sorting all the labels, unless a sample misses many of their classes."""
    if y.dtype.kind == "i" and 0 <= y.min() <= y.max() < len(y):
        is_present = np.bincount(y) > 0
        codes = y.astype(np.intp) if is_present.all() else (is_present.cumsum() - 1)[y]
        return np.flatnonzero(is_present).astype(y.dtype), codes
    sample = y[:: len(y) // _SAMPLED_LABELS]
    classes, codes = _encode(sample)[0], np.empty(len(y), np.intp)
    if len(classes) > len(sample) // 4:
        return None

    def look_up(piece: slice) -> np.ndarray:
        codes[piece] = classes.searchsorted(y[piece])
        return piece.start + np.flatnonzero(classes.take(codes[piece], mode="clip") != y[piece])

    missed = np.concatenate(run(look_up, pieces(len(y), _MANY_LABELS), threads))
    if len(missed) > len(y) // 2:
        return None
    if not len(missed):
        return classes, codes
    all_classes, places = _encode(np.concatenate([classes, y[missed]]))
    codes = places.take(codes, mode="clip")
    codes[missed] = places[len(classes) :]
    return all_classes, codes


def _encode_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode by hashing, since NumPy sorts Python objects slowly."""
    distinct = set(y)
    if all(isinstance(label, Number) for label in distinct):
        numbers = np.array(y.tolist())
        if numbers.dtype != object:
            encoded = _encode(numbers)  # refuses NaN
            if not _may_be_rounded(numbers) or np.any(numbers % 1):
                return encoded
            y = _integers(y)
            if y.dtype != object:
                return _encode(y)
            distinct = set(y)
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

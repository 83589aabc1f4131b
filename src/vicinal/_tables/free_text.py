"""A column of free text as coordinates, and whether it is worth having.

Its TF-IDF vectors are folded into `WIDTH` coordinates by a sparse random projection, which keeps
the angles between them to within about 1 / sqrt(WIDTH). Then the column is one more part of the
distance, with a weight like any other.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils import murmurhash3_32

from vicinal._io.missing import MISSING_MARKS
from vicinal._tables.cells import RawColumn, Text, as_text
from vicinal._tables.columns import ColumnEncoder
from vicinal._tables.encoder import TableEncoder
from vicinal._tables.parsing import Floats, ParsedColumn
from vicinal._tables.predictor import TrainingSet
from vicinal._tables.text import TfIdf
from vicinal._tables.validation import Rows

WIDTH = 512
_COORDINATES_PER_TERM = 4  # With one, two rare words that shared it would be the same word.
_MAX_TEXTS_FOR_IDF = 30_000
_TEXTS_AT_ONCE = 4_096

# Thai to Myanmar, Khmer, kana and the Chinese characters. About two of these make a word.
_WITHOUT_SPACES = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")

_TEST_ROWS, _TEST_NEIGHBORS = 3_000, 10
# In standard errors. It is high because rows that are each other's neighbours count twice.
_MIN_EVIDENCE = 3.5


def mean_words(labels: list[str]) -> float:
    """Return about how many words a label has, in any script."""
    parts = (_WITHOUT_SPACES.subn(" ", label) for label in labels)
    return float(np.mean([len(spaced.split()) + n_others / 2 for spaced, n_others in parts]))


class _Texts:
    """A column's distinct texts. Each is encoded when it is first needed, and only once."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts
        self._places = np.full(len(texts), -1)
        self._points = np.empty((0, WIDTH), np.float32)

    def points(self, column: TextEncoder, codes: Rows) -> NDArray[np.float32]:
        new = np.unique(codes[self._places[codes] < 0])
        blocks = [self._points]
        for start in range(0, len(new), _TEXTS_AT_ONCE):
            blocks.append(
                column.project([self._texts[i] for i in new[start : start + _TEXTS_AT_ONCE]])
            )
        if len(new):
            self._places[new] = len(self._points) + np.arange(len(new))
            self._points = np.concatenate(blocks)
        return self._points[self._places[codes]]


@dataclass(frozen=True, eq=False)
class ParsedText(ParsedColumn):
    """A column of text. Its `values` are hashes, which serve only to tell equal texts."""

    texts: _Texts
    codes: Rows

    def take(self, rows: Rows) -> ParsedText:
        return ParsedText(self.values[rows], self.unread[rows], self.texts, self.codes[rows])


@dataclass(frozen=True)
class TextEncoder(ColumnEncoder):
    """A column of sentences or names. With no terms, it has no coordinates and so no weight."""

    terms: NDArray[np.int32]
    idf: NDArray[np.float32]

    def __post_init__(self) -> None:
        if (
            self.terms.dtype != np.int32
            or self.terms.ndim != 1
            or self.idf.shape != self.terms.shape
        ):
            raise ValueError("a text column's terms and their weights do not match")

    @classmethod
    def of(cls, name: str, counts: Counter[str]) -> TextEncoder:
        """Learn which terms are rare among the counted texts, or among a sample of them."""
        texts = np.array(list(counts), dtype=object)
        tfidf = TfIdf.of(texts[_hashes(texts).argsort()[:_MAX_TEXTS_FOR_IDF]].tolist())
        return cls(name, "text", [], tfidf.terms, tfidf.idf)

    def without_terms(self) -> TextEncoder:
        """Return a column that is read, but takes no part in any answer."""
        return replace(self, terms=self.terms[:0], idf=self.idf[:0])

    def read(self, cells: RawColumn) -> ParsedText:
        """Read the cells as text, whatever they hold."""
        text = cells if isinstance(cells, Text) else as_text(pd.Series(cells))
        keys = np.array(
            ["" if key in MISSING_MARKS else key for key in text.keys] + [""], dtype=object
        )
        codes = text.codes.astype(np.intp) % len(keys)
        values = np.where(keys == "", np.nan, _hashes(keys))[codes]
        return ParsedText(values, np.zeros(len(codes), dtype=bool), _Texts(keys.tolist()), codes)

    @property
    def widths(self) -> list[int]:
        """The number of coordinates in each part."""
        return [WIDTH] if len(self.terms) else []

    def encode(self, parsed: ParsedColumn) -> Floats:
        """Return points that are about 1 apart for texts with nothing in common."""
        assert isinstance(parsed, ParsedText)
        return parsed.texts.points(self, parsed.codes).astype(np.float64)

    def project(self, texts: list[str]) -> NDArray[np.float32]:
        """Return the point of each text."""
        points = (TfIdf(self.terms, self.idf).transform(texts) @ self._projection).toarray()
        # A text with no known term gets the last axis. At the origin it would be nearer to every
        # text than most of them are to each other.
        points[:, -1] = ~points.any(axis=1)
        return points / np.sqrt(2 * (points**2).sum(axis=1, keepdims=True))

    @cached_property
    def _projection(self) -> sparse.csr_array:
        """Terms x coordinates of 1 or -1. Unlike a random generator, a hash never changes."""
        seeds = range(_COORDINATES_PER_TERM)
        hashes = np.column_stack([murmurhash3_32(self.terms, seed) for seed in seeds]).ravel()
        signs = np.where(hashes < 0, np.float32(-1), np.float32(1))
        starts = np.arange(len(self.terms) + 1, dtype=np.int32) * _COORDINATES_PER_TERM
        return sparse.csr_array((signs, hashes % (WIDTH - 1), starts), (len(self.terms), WIDTH))


def _hashes(texts: np.ndarray) -> Floats:
    """Return a whole number for each text, small enough for a float to hold exactly."""
    return (pd.util.hash_array(texts, categorize=False) >> np.uint64(11)).astype(np.float64)


def without_useless_text(data: TrainingSet) -> TrainingSet:
    """Take the weight from each text column whose alike texts do not have alike targets.

    Tuning would find the same, but less surely, and at the cost of searching `WIDTH` more
    coordinates. The rows must be shuffled. A table with nothing else keeps its text.
    """
    if not any(isinstance(column, TextEncoder) for column in data.encoder.columns):
        return data
    sample = data.take(np.arange(min(len(data), _TEST_ROWS)))
    columns = [
        column.without_terms()
        if isinstance(column, TextEncoder) and not _predicts(column, sample)
        else column
        for column in data.encoder.columns
    ]
    encoder = TableEncoder.unweighted(columns)
    return replace(data, encoder=encoder) if encoder.widths else data


def _predicts(column: TextEncoder, data: TrainingSet) -> bool:
    """Tell whether rows agree with their nearest texts' targets clearly more than by chance."""
    rows = data.validation.sample(len(data))
    if len(rows) < 2:
        return False
    points, k = (
        column.encode(data.parsed_table[column.name]),
        min(_TEST_NEIGHBORS, 1 + len(rows) // 10),
    )
    neighbors = data.validation.nearest(points, rows, k, data.threads).rows
    if data.n_classes:
        shares = np.bincount(data.y) / len(data)
        own, theirs = data.y[rows, None], data.y[neighbors]
        # The product of the two rows' class indicators, each less its mean.
        products = (own == theirs) - shares[own] - shares[theirs] + (shares**2).sum()
    else:
        ranks = rankdata(data.y) - (len(data) + 1) / 2
        products = ranks[rows, None] * ranks[neighbors]
    agreement = products.mean(axis=1)
    return bool(agreement.mean() * np.sqrt(len(rows)) > _MIN_EVIDENCE * agreement.std())

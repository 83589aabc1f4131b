"""Texts as TF-IDF vectors over their words and character n-grams."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

MAX_CHARACTERS = 2_000
"""How much of a text is read."""

N_TERMS = 1 << 20
"""Terms are known by their hash, so that no vocabulary is stored. Words take the lower half."""

_COUNTING = {"n_features": N_TERMS // 2, "alternate_sign": False, "norm": None, "lowercase": False}
_WORDS = HashingVectorizer(token_pattern=r"\w+", dtype=np.float32, **_COUNTING)
# Pairs of characters are the words of scripts that are written without spaces.
_NGRAMS = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), dtype=np.float32, **_COUNTING)


def count_terms(texts: Sequence[str]) -> sparse.csr_array:
    """Return texts x terms of counts, without regard to letter case or Unicode form."""
    folded = [unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold() for text in texts]
    # Runs between spaces repeat from text to text, so each distinct one is analysed only once.
    numbers: dict[str, int] = {"": 0}
    runs = [[numbers.setdefault(run, len(numbers)) for run in text.split()] for text in folded]
    starts = np.cumsum([0, *map(len, runs)])
    places = np.fromiter((number for text in runs for number in text), np.int32, starts[-1])
    ones = np.ones(len(places), np.float32)
    by_run = sparse.csr_array((ones, places, starts), (len(texts), len(numbers)))
    distinct = [run.encode(errors="replace").decode() for run in numbers]  # No lone surrogates.
    terms = sparse.hstack([_WORDS.transform(distinct), _NGRAMS.transform(distinct)], format="csr")
    # The product needs memory for each of its columns, so it is taken over those in use.
    used, columns = np.unique(terms.indices, return_inverse=True)
    counts = by_run @ sparse.csr_array(
        (terms.data, columns, terms.indptr), (len(numbers), len(used))
    )
    counts.sort_indices()
    return sparse.csr_array(
        (counts.data, used[counts.indices], counts.indptr), (len(texts), N_TERMS)
    )


@dataclass(frozen=True, eq=False)
class TfIdf:
    """The terms that some texts hold, in ascending order, and how rare each one is among them."""

    terms: NDArray[np.int32]
    idf: NDArray[np.float32]

    @classmethod
    def of(cls, texts: Sequence[str]) -> TfIdf:
        """Learn the inverse document frequencies of some texts."""
        frequencies = np.bincount(count_terms(texts).indices)
        terms = np.flatnonzero(frequencies)
        idf = 1 + np.log((1 + len(texts)) / (1 + frequencies[terms]))
        return cls(terms.astype(np.int32), idf.astype(np.float32))

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return texts x `terms`. A row has unit length, or is zero if none of its terms is known.

        A text's words together weigh as much as its n-grams.
        """
        counts = count_terms(texts)
        places = self.terms.searchsorted(counts.indices)
        known = places < len(self.terms)
        known[known] = self.terms[places[known]] == counts.indices[known]
        rows, places = np.arange(len(texts)).repeat(np.diff(counts.indptr))[known], places[known]
        values = (1 + np.log(counts.data[known], dtype=np.float64)) * self.idf[places]
        for owners in (2 * rows + (counts.indices[known] >= N_TERMS // 2), rows):
            values /= np.sqrt(np.bincount(owners, values**2))[owners]
        starts = rows.searchsorted(np.arange(len(texts) + 1))
        parts = values.astype(np.float32), places.astype(np.int32), starts.astype(np.int32)
        return sparse.csr_array(parts, (len(texts), len(self.terms)))
